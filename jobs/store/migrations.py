"""Brings a run of an earlier format up to today's, as it is read from the store or from a backup.

To change the format: raise FORMAT, add its step here, and freeze its samples (see docs/architecture.md).
"""

from collections.abc import Callable

from connectors.common import jsontext
from connectors.common.jsontext import Json
from connectors.providers.responses_verdicts import calls_in, text_in
from jobs.model import FORMAT, Engine, Run, run_id_of
from jobs.rules.agent import transcript


def _to_format_2(run: Json) -> None:
    for part in [run["spec"], *run.get("effects", []), *run.get("earlier", [])]:
        part["format_1"] = True
    for effect in run.get("effects", []):
        effect["throttled"] = False  # it stands in no line, and keeps the time that it was given, and so its place
    firsts = {run_id_of(effect["duplicate_of"]) for effect in run.get("effects", []) if "duplicate_of" in effect}
    run["quotes"] = sorted(firsts - {run["id"]})
    replies = [effect["response"].get("body") for effect in run.get("effects", []) if "response" in effect]
    outputs = [turn.get("output") for turn in run.get("turns", [])]
    run["received"] = sum(map(jsontext.size, replies + outputs))
    for turn in run.get("turns", []):
        output = turn.get("output", [])
        turn |= {"text": text_in(output), "calls": calls_in(output)}
        turn["source"] = transcript.source("responses", Engine(model=run["spec"]["agent"]["model"]))


# By the format that each leads to. Fields that were added with a default need no step.
_STEPS: dict[int, Callable[[Json], None]] = {2: _to_format_2}


_read = jsontext.reader(Run)


def migrated(text: str, written_in: int) -> Run:
    if written_in == FORMAT:
        return _read(text)
    run = jsontext.load(text)
    for target in range(written_in + 1, FORMAT + 1):
        _STEPS[target](run)
    return _read(jsontext.encode(run))
