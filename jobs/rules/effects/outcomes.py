"""What an attempt's outcome, or its silence, does to an effect."""

from connectors.common import jsontext
from jobs.model import Attempt, Effect, Run, run_id_of
from jobs.rules import budgets, ledger, lifecycle
from jobs.rules.effects import gate, result_checks
from jobs.rules.effects.verdicts import Result
from jobs.rules.world import World
from jobs.tools import Tool

READ_TRIES = 4
LOST = Result("unknown", "the worker stopped while it was sending")


def record(run: Run, effect: Effect, number: int, result: Result, tool: Tool | None, world: World) -> None:
    """Take the outcome of attempt `number`, however late it comes."""
    attempt = effect.attempts[number - 1]
    if attempt.outcome not in (None, "unknown"):
        return
    awaited = effect.state == "sending" and number == len(effect.attempts)
    effect.amend_attempt(number, outcome=result.outcome)
    if tool and tool.rate_limit:
        gate.answered(run, effect, attempt, tool.rate_limit, world)
    if not awaited:
        run.log("effect.late_outcome", effect_id=effect.id, tool=effect.tool, attempt=number, outcome=result.outcome)
    if result.response and (result.outcome == "applied" or (awaited and not _succeeded(effect))):
        keep_reply(run, effect, result, world)

    if effect.state == "sending" and not awaited:
        return  # a newer attempt is out, and this outcome is weighed when it lands
    if _succeeded(effect) and "applied" in ledger.TRANSITIONS[effect.state]:
        apply(run, effect, world, status=effect.response and effect.response.status)
        if tool and (stop := result_checks.odd_result(run, effect, tool)):
            lifecycle.halt(run, stop)
    elif awaited:
        _retry_or_give_up(run, effect, result, world)
    elif effect.state == "unknown" and not effect.doubtful:
        if result.outcome == "refused":
            ledger.move(run, effect, "failed", world, result.detail, "effect_failed")
        else:
            ledger.move(run, effect, "planned", world, result.detail)


def unreached(run: Run, effect: Effect, result: Result, tool: Tool, world: World) -> None:
    """What must come before its request failed. That counts as a try, and provably sent nothing."""
    if effect.state == "ready" and not run.stop:
        effect.attempts = [*effect.attempts, Attempt(at=world.now, outcome=result.outcome)]
        effect.throttled, effect.retry_until = False, effect.retry_until or world.now + tool.retry_for
        _retry_or_give_up(run, effect, result, world)


def keep_reply(run: Run, effect: Effect, result: Result, world: World) -> None:
    """An undo is built from the true reply, so that is kept too if it differs from the one that is shown."""
    assert result.response is not None
    needed = result.true_body is not None and result.outcome == "applied" and not effect.read_only
    effect.response = result.response
    effect.true_reply = world.setup.vault.seal(jsontext.dump(result.true_body)) if needed else None
    budgets.count_received(run, result.response.body)


def apply(run: Run, effect: Effect, world: World, **facts: object) -> None:
    ledger.move(run, effect, "applied", world, None, None, **facts)
    if effect.undoes and (run.settled or not run.spec.batch):  # or each row would have to load the whole other run
        mark_undone(run, [effect], world)


def mark_undone(run: Run, undos: list[Effect], world: World) -> None:
    """Each effect stands in the run that made it, and as a copy in each retry of that run."""
    undone = {undo.undoes.effect_id for undo in undos if undo.undoes}
    for first in sorted({run_id_of(effect_id) for effect_id in undone}):
        holder = world.find(first) or world.find(run.spec.parent_id or "")
        while holder:
            for original in [effect for effect in holder.having("applied") if effect.id in undone]:
                ledger.move(holder, original, "undone", world, None, None, by=run.id)
            for copy in holder.earlier:
                if copy.id in undone and copy.state == "applied":
                    ledger.change_state(copy, "undone")
            holder = world.find(holder.retried_as) if holder.retried_as else None


def _succeeded(effect: Effect) -> bool:
    return any(attempt.outcome == "applied" for attempt in effect.attempts)


def _retry_or_give_up(run: Run, effect: Effect, result: Result, world: World) -> None:
    tries = len(effect.attempts)
    again_at = world.now + max(result.retry_after or 0, min(2 ** min(tries, 8) / 4, 60))
    harmless = result.outcome == "unsent" or (
        result.outcome == "unknown" and not result.final and (effect.read_only or effect.receiver_dedupes)
    )
    in_time = again_at <= (effect.retry_until or 0) and not (effect.read_only and tries >= READ_TRIES)
    status = result.response and result.response.status
    if harmless and in_time:
        effect.not_before = again_at
        if effect.state == "ready":
            effect.detail = result.detail
            run.log("effect.ready", effect_id=effect.id, tool=effect.tool, detail=result.detail)
        else:
            ledger.move(run, effect, "ready", world, result.detail, status=status)
    elif result.outcome == "unknown" and not effect.read_only:
        ledger.move(run, effect, "unknown", world, result.detail, status=status)
    else:
        ledger.move(run, effect, "failed", world, result.detail, "effect_failed", status=status)
