"""The run object as a callback carries it: stamped, and no larger than the platforms accept."""

from typing import Annotated

from msgspec import Meta

from connectors.common import jsontext
from connectors.common.jsontext import Json
from connectors.common.text import iso
from jobs.config import Setup
from jobs.model import Run
from jobs.rules.reports.run_object import RunObject, describe

# Zapier's raw hook takes 2 MB, which is the least of the three platforms.
MAX_BYTES = 1_900_000


class CallbackObject(RunObject):
    type: Annotated[str, Meta(examples=["run.completed"])]
    timestamp: str
    proceed: Annotated[
        bool,
        Meta(description="True for just one waiter of a completed run, and never for an action, whose claim gives it."),
    ]


def of(run: Run, setup: Setup) -> Json:
    """Detail is left out, the largest first, until it fits. The answer, as approved, and the context never are."""
    body: Json = jsontext.load(text := jsontext.encode(describe(run, setup)))
    if (excess := len(text) - MAX_BYTES) <= 0:
        return body
    replies = [effect["response"] for effect in body["effects"] if effect["response"]]
    places = _largest_first(replies, "body") + _largest_first(body["effects"], "arguments")
    places += [(effect, "approval") for effect in body["effects"] if effect["approval"] and run.spec.batch]
    for holder, name in [*places, (body, "evidence"), (body, "result")]:
        if excess > 0:
            excess -= jsontext.size(holder[name]) - len("null")
            holder[name] = {} if name == "arguments" else None
            if name == "body":
                holder["truncated"] = True
    body["warnings"].append(
        f"This run is too large for a callback, so parts are left out. Read it at /v1/runs/{run.id}."
    )
    return body


def stamped(described: Json, at: float, *, proceed: bool) -> Json:
    """A CallbackObject. The run object in it is passed on as it was stored, even by an earlier release."""
    return described | {"type": f"run.{described['status']}", "timestamp": iso(at), "proceed": proceed}


def _largest_first(holders: list[Json], name: str) -> list[tuple[Json, str]]:
    return [(holder, name) for holder in sorted(holders, key=lambda holder: -jsontext.size(holder[name]))]
