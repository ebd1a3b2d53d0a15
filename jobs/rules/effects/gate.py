"""The one place where an effect becomes `sending`.

It judges the real request under the settings of this process, and trusts nothing that was copied onto the effect
earlier. The commit that carries its change holds only if the run, its lease, the pauses and every shared record that
was read are unchanged. So a cancel or a pause either came first and is seen here, or comes after the send has begun.
"""

from jobs.config import Setup
from jobs.model import Attempt, Effect, Run
from jobs.rules import budgets, controls, indexes, ledger, lifecycle, rates
from jobs.rules.effects import admit
from jobs.rules.world import World
from jobs.tools import Rate

PROBES = 3
# A receiver counts a request from when it arrives. Until its answer tells better, that is taken to be this much later.
_ARRIVES_WITHIN = 1


def candidates(run: Run, world: World) -> list[Effect]:
    """The effects that only time keeps from the gate."""
    if run.stop or not (ready := run.having("ready")) or run.has("sending"):
        return []
    if run.has("unknown") and not run.spec.batch:
        return []
    return [effect for effect in ready if not controls.is_held(run, effect, world)]


def open_for(run: Run, effect: Effect, world: World, claimed_by: str | None = None) -> bool:
    """True if it is to be sent once this is committed. Otherwise the effect must wait or go back."""
    if all(effect is not other for other in candidates(run, world)) or budgets.exceeded(run, before_step=False):
        raise ValueError(f"{effect.id} was brought to the gate out of turn")
    if lifecycle.is_early(run, effect, world):
        return False
    tool = world.setup.tool(run, effect)
    if effect.business_key and (world.read(effect.business_key) or {}).get("effect_id") != effect.id:
        ledger.move(run, effect, "not_sent", world, "another run turned out to have done it", "duplicate_conflict")
        return False
    if (request := admit.vetted(run, effect, world)) is None:
        return False
    if tool.rate_limit and not rates.take_turn(
        line_of(run, effect, world.setup), tool.rate_limit, world, in_line=effect.throttled, lag=_ARRIVES_WITHIN
    ):
        effect.throttled, effect.detail = True, "it is queued behind the tool's rate_limit"
        return False

    effect.attempts = [*effect.attempts, Attempt(at=world.now, request=request.fingerprint)]
    effect.throttled, effect.retry_until = False, effect.retry_until or world.now + tool.retry_for
    effect.receiver_dedupes, effect.probes_left = tool.receiver_dedupes, PROBES if tool.verify else 0
    digest = approval.shown.digest if (approval := run.approval_of(effect)) else None
    policy = "approved" if digest else "read_only" if effect.read_only else "no_approval_needed"
    facts = {"attempt": len(effect.attempts), "method": request.method, "destination": effect.destination}
    ledger.move(run, effect, "sending", world, None, None, policy=policy, digest=digest, by=claimed_by, **facts)
    return True


def answered(run: Run, effect: Effect, attempt: Attempt, rate: Rate, world: World) -> None:
    """Against a long period, the guess costs too little to be worth a write."""
    if rate.period < 60 * _ARRIVES_WITHIN:
        rates.correct(line_of(run, effect, world.setup), rate, attempt.at + _ARRIVES_WITHIN, world)


def line_of(run: Run, effect: Effect, setup: Setup) -> str:
    """Inline tools on one host share a name, and a line if they also share their key and their rate."""
    name = indexes.within(run.spec.workspace, effect.tool)
    if effect.inline is not None and (tool := setup.find_tool(run, effect)) and (rate := tool.rate_limit):
        return f"rate:{name}:{run.spec.key_name}:{rate.sends}/{rate.period:g}"
    return f"rate:{name}"
