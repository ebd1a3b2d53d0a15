"""What can be done with a run. `next_actions` and every 409 come from the same answer, so they cannot disagree."""

from collections.abc import Callable
from typing import Literal

from jobs.config import Setup
from jobs.encoding import Unfillable
from jobs.model import Effect, Run
from jobs.rules import lifecycle
from jobs.rules.effects import outgoing
from jobs.vault import SetupChanged

Action = Literal["reconcile", "resume", "undo", "retry", "cancel"]
_IN_DOUBT = "an action may or may not have happened. Check with the receiver, and reconcile it first"
_PASSING = ("effect_failed", "claim_expired", "provider_unavailable")
_ERASED = "it has been erased, so Stopline no longer knows what it sent"
_BUSY = "it is still going. Cancel it first, or wait until it has settled"


def available(run: Run, setup: Setup) -> list[Action]:
    return [action for action in _OBSTACLES if obstacle(run, action, setup) is None]


def obstacle(run: Run, action: Action, setup: Setup) -> str | None:
    """Why the action cannot be taken, to follow "This run cannot be resumed: "."""
    if run.erased_at and action != "cancel":  # a late safety alert still asks for a review, which a cancel closes
        return _ERASED
    return _OBSTACLES[action](run, setup)


def done(run: Run) -> list[Effect]:
    """The writes that stand, oldest first, those of the runs that this one retries included."""
    own = sorted(run.writes("applied"), key=lambda effect: effect.attempts[-1].at if effect.attempts else 0)
    return [effect for effect in run.earlier if effect.state == "applied"] + own


def can_undo(run: Run, effect: Effect, setup: Setup) -> bool:
    try:
        tool = None if effect.undoes else setup.tool(run, effect).undoing()
        return bool(tool and outgoing.undo_call(tool, effect, outgoing.undoing(effect), setup))
    except (Unfillable, SetupChanged):
        return False


def safe_to_retry(run: Run) -> bool:
    return _may_go_again(run) and not done(run)


def _may_go_again(run: Run) -> bool:
    if run.stop is None or _follow_up(run) or run.cancelled or run.restored or run.erased_at:
        return False
    unsafe = ("provider_safety_stop", "model_refused", "approval_rejected", "cancelled")
    return run.stop.reason not in unsafe and not run.stop.unrecognised


def starts_again(run: Run) -> bool:
    """Whether a repeat of its request starts the work again. For a batch, that is the rows that did not go."""
    passing = run.stop is not None and run.stop.reason in _PASSING
    return passing and (_may_go_again(run) if run.spec.batch else safe_to_retry(run))


def _reconcile(run: Run, setup: Setup) -> str | None:
    if not run.has("unknown"):
        return "none of its actions is in doubt"
    return None if run.settled else "Stopline is still finding out what happened. Wait until it needs review"


def _resume(run: Run, setup: Setup) -> str | None:
    if lifecycle.is_safety(run):
        return "a safety stop is never resumed. Once a person has checked it, retry it with a note"
    if run.stop is None:
        return "it has completed" if run.finished else "it has not stopped"
    if not run.settled:
        return "it is still stopping. Wait until it has settled"
    if run.has("unknown"):
        return _IN_DOUBT
    return "its stop is final. Retry it instead" if run.closed or not run.stop.resumable else None


def _undo(run: Run, setup: Setup) -> str | None:
    if common := _follow_up(run):
        return common
    if not (standing := done(run)):
        return "it did nothing that needs undoing"
    if not any(can_undo(run, effect, setup) for effect in standing):
        return "none of the tools it used has an `undo`. Take its actions back by hand"
    return None


def _retry(run: Run, setup: Setup) -> str | None:
    return "it completed. Start a new run, with a new idempotency_key" if run.finished else _follow_up(run)


def _follow_up(run: Run) -> str | None:
    if not run.settled:
        return _BUSY
    if run.has("unknown"):
        return _IN_DOUBT
    if run.retried_as:
        return f"it was retried as {run.retried_as}. Carry on with that run"
    if run.undo_news:
        return f"it has an undo already, {run.undone_by}. Carry on with that run"
    return f"it is being undone by {run.undone_by}. Carry on with that run" if run.undone_by else None


def _cancel(run: Run, setup: Setup) -> str | None:
    if run.status in ("completed", "stopped"):
        return f"it has already {run.status}"
    if run.settled and run.has("unknown"):
        return _IN_DOUBT
    return "it is already stopping" if run.closed else None


_OBSTACLES: dict[Action, Callable[[Run, Setup], str | None]] = {
    "reconcile": _reconcile,
    "resume": _resume,
    "undo": _undo,
    "retry": _retry,
    "cancel": _cancel,
}
