"""The lists that a run appears in. The store keeps an index for each label.

The indexes are stored, so a change to which labels a run has needs a new FORMAT, which has them rebuilt.
"""

import unicodedata
from functools import lru_cache

from connectors.common import jsontext
from jobs.model import Message, Run

ALL = "all"
ACTIVE = "active"
ASKING = "asking"
UNKNOWN = "unknown"
UNDELIVERED = "undelivered"
FAILED_UNDO = "failed-undo"
ACTIONS = "actions"
_BY_NAME = ("action", "approver:")
# A callback is worth a person's attention once its quick retries are used up.
_CALLBACK_GRACE = 5


def status(name: str) -> str:
    return f"status:{name}"


# Those that nothing wakes by itself when the settings change.
PARKED = (ASKING, status("paused"), status("awaiting_claim"), status("scheduled"))


def reason(name: str) -> str:
    return f"reason:{name}"


def key(name: str) -> str:
    return f"key:{name}"


@lru_cache(maxsize=64)  # each commit of a run asks
def request(idempotency_key: str) -> str:
    return "request:" + jsontext.digest(idempotency_key)


def spelled(text: str) -> str:
    """Without the differences that nobody can see."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def subject(text: str) -> str:
    return "subject:" + jsontext.digest(spelled(text).casefold())


def tried(text: str) -> str:
    """The dry runs with this subject. Only an erasure looks for them."""
    return f"test-{subject(text)}"


def quoting(run_id: str) -> str:
    return f"quoting:{run_id}"


def action(name: str) -> str:
    return "action:" + jsontext.digest(name.casefold())


def approver(name: str) -> str:
    return "approver:" + jsontext.digest(name)


def within(workspace: str | None, label: str) -> str:
    return f"in:{workspace}:{label}" if workspace else label


def is_troubled(message: Message) -> bool:
    grace = _CALLBACK_GRACE if message.kind == "callback" else 1
    if message.state == "delivered":
        return message.error is not None  # it may not have arrived
    return message.state == "undelivered" or (message.state == "pending" and message.failures >= grace)


def is_failed_undo(run: Run) -> bool:
    """It has stopped for good, but something that was to be taken back still stands."""
    seen_to = run.cancelled or run.retried_as or run.dismissed
    return run.spec.kind == "undo" and run.status == "stopped" and not seen_to


def of(run: Run) -> set[str]:
    """A run of a workspace is in that workspace's lists, and in those of the whole server that go by no name of its."""
    found = _labels(run)
    if not (workspace := run.spec.workspace):
        return found
    return {within(workspace, label) for label in found} | {label for label in found if not label.startswith(_BY_NAME)}


def _labels(run: Run) -> set[str]:
    if run.spec.test:
        return {tried(run.spec.subject)} if run.spec.subject else set()
    found = {ALL, status(run.status), key(run.spec.key_name), *map(quoting, run.quotes)}
    if not run.erased_at:
        found.add(request(run.spec.idempotency_key))
    if run.spec.subject:
        found.add(subject(run.spec.subject))
    if not run.settled:
        found.add(ACTIVE)
    if is_failed_undo(run):
        found.add(FAILED_UNDO)
    if run.is_action:
        found |= {ACTIONS, action(run.effects[0].tool)}
    if run.stop:
        found.add(reason(run.stop.reason))
    if run.has("unknown"):
        found.add(UNKNOWN)
    for effect in run.having("awaiting_approval"):
        if approval := effect.approval:
            found |= {ASKING, *(approver(name) for name in approval.approvers if name not in approval.agreed)}
    if _is_undelivered(run):
        found.add(UNDELIVERED)
    return found


def _is_undelivered(run: Run) -> bool:
    if not any(map(is_troubled, run.messages)):
        return False
    # A waiter that is gone needs nobody's attention once another has heard the same thing, `proceed` included.
    heard = {message.status for message in run.messages if message.state == "delivered"}
    heard -= set() if run.proceeds else {"completed"}
    if run.is_action and (run.effects[0].attempts or run.retried_as):  # a workflow has come for it
        heard |= {"awaiting_claim", "completed"}
    # One that may well have arrived is not listed, since nothing but sending it twice would take it off the list.
    return any(
        m.kind == "callback" and is_troubled(m) and m.state != "delivered" and not (m.gone and m.status in heard)
        for m in run.messages
    )
