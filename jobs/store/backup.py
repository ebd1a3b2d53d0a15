"""Backups, as JSON Lines: a header with the stored settings, a line for each run, the history's, and a closing count.

Indexes, timers and shared records are left out. Restoring rebuilds them from the runs, so they agree with the runs even
when the backup was taken while work went on.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from connectors.common import jsontext
from connectors.common.jsontext import Json
from connectors.common.plain import Plain
from connectors.common.problem import Problem
from jobs.model import FORMAT, Controls, Run
from jobs.rules import controls, indexes
from jobs.rules.controls import Hold
from jobs.rules.runs.restore import bring_back
from jobs.settings.entries import Address, Stored
from jobs.store import live_settings, migrations
from jobs.store.faults import NewerFormat
from jobs.store.store import Store
from jobs.store.transaction import Transaction
from jobs.vault import SetupChanged

_UNFINISHED = "A restore has not finished. If it was interrupted, run it again."
_FINISHED = "Restored from a backup. Review the unfinished runs, then unpause."


class Header(Plain, omit_defaults=False):
    stopline_backup: int
    controls: Controls
    seal: str
    settings: dict[str, Stored] = {}


@dataclass(frozen=True)
class Restored:
    runs: int
    kept: int  # older runs, which went to the history
    same_secret: bool


def dump(
    store: Store, history: Callable[[set[str]], Iterable[Json]] = lambda _: (), counts: Counter[str] | None = None
) -> Iterator[str]:
    """`history` gives its lines, told which runs are there already. `counts` is filled in by kind of line."""
    seal = store.setup.vault.seal("")  # tells a restore whether it has the same secret
    yield jsontext.dump(
        Header(stopline_backup=FORMAT, controls=store.read.controls(), seal=seal, settings=store.settings.everything())
    )
    stored, counts = set[str](), Counter() if counts is None else counts
    for run in store.read.every(indexes.ALL):
        stored.add(run.id)
        counts["run"] += 1
        yield jsontext.dump({"run": run, "events": store.read.events(run.id)})
    for entry in history(stored):
        counts[_kind(entry)] += 1
        yield jsontext.dump(entry)
    yield jsontext.dump(_closing(counts))


def restore(
    store: Store, open_lines: Callable[[], Iterable[str]], history: Callable[[Iterable[Json]], int] = lambda _: 0
) -> Restored:
    """Read the whole backup once to check it, then again to store it. One that was interrupted can be run again."""
    header, count = check(open_lines())
    interrupted = any(pause.note == _UNFINISHED for pause in store.read.controls().pauses)
    if store.read.counts([indexes.ALL])[0] and not interrupted:
        raise Problem(409, "store_not_empty", "This store already holds runs. Restore into an empty one.")

    kept = history(of_history(open_lines()))

    def begin(world: Transaction) -> None:
        world.change_controls(header.controls, {"type": "store.restored"})
        controls.pause(Hold(), "restore", _UNFINISHED, world)
        if settings := {Address.read(address): stored for address, stored in header.settings.items()}:
            latest = max(stored.version for stored in settings.values())
            world.change_settings(settings, live_settings.next_version(world.settings, latest))

    store.change(begin)
    store.settings.refresh()
    for line in open_lines():
        if "run" in (entry := jsontext.load(line)):
            store.change(partial(_restore_run, entry, header.stopline_backup))
    store.change(partial(controls.pause, Hold(), "restore", _FINISHED))
    try:
        store.setup.vault.open(header.seal)
    except SetupChanged:
        return Restored(count, kept, same_secret=False)
    return Restored(count, kept, same_secret=True)


def of_history(lines: Iterable[str]) -> Iterator[Json]:
    return (entry for entry in map(jsontext.load, lines) if _kind(entry) in ("kept", "event"))


def _kind(entry: Json) -> str:
    return next(iter(entry))


def _closing(counts: Counter[str]) -> Json:
    return {"runs": counts["run"]} | {kind: counts[kind] for kind in ("kept", "event") if counts[kind]}


def _restore_run(entry: Json, written_in: int, world: Transaction) -> None:
    run = _run_of(entry, written_in)
    if not world.find(run.id):
        world.add(run)
        bring_back(run, world)


def _run_of(entry: Json, written_in: int) -> Run:
    run = migrations.migrated(jsontext.dump(entry["run"]), written_in)
    for event in entry["events"]:
        facts = {name: fact for name, fact in event.items() if name not in ("id", "run_id")}
        run.events.append(facts | {"at": datetime.fromisoformat(event["at"]).timestamp()})
    return run


def check(lines: Iterable[str]) -> tuple[Header, int]:
    entries = (jsontext.load(line) for line in lines)
    try:
        header = next(entries)
        if header["stopline_backup"] > FORMAT:
            raise NewerFormat(header["stopline_backup"])
        counts = Counter[str]()
        for entry in entries:
            if entry == _closing(counts):
                return jsontext.reader(Header)(jsontext.encode(header)), counts["run"]
            counts[kind := _kind(entry)] += 1
            if kind == "event":
                datetime.fromisoformat(entry["event"]["at"])
            else:
                _run_of(entry | {"run": entry[kind]}, header["stopline_backup"])
    except (ValueError, KeyError, TypeError, AttributeError, StopIteration):
        pass
    raise Problem(422, "bad_backup", "This file is not a whole Stopline backup. Nothing was restored.")
