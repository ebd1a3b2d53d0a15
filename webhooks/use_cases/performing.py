"""Claiming an action, and reporting how it went."""

from msgspec import structs

from connectors.common.problem import Problem
from jobs.model import Run
from jobs.rules.effects import claims
from jobs.rules.reports.run_object import describe
from jobs.rules.runs import claiming
from jobs.rules.world import World
from webhooks.use_cases.caller import Caller
from webhooks.use_cases.requests import Report
from webhooks.use_cases.responses import ClaimObject

_GO = "Go ahead: do this step now, with these arguments, and then report how it went."


def claim(caller: Caller, run_id: str) -> ClaimObject:
    caller.require("perform")

    def rule(world: World) -> tuple[Run, bool]:
        run = _own(caller, run_id, world)
        return run, claiming.claim(run, caller.name, world)

    run, won = caller.service.store.change(rule)
    described, effect = describe(run, caller.service.setup), run.effects[0]
    if won:
        described.summary = _GO
    return ClaimObject(
        **structs.asdict(described),
        proceed=won,
        arguments=effect.arguments if won or run.spec.test else None,
        attempt=len(effect.attempts) if won else 1 if run.spec.test else None,
    )


def report(caller: Caller, run_id: str, fields: Report) -> Run:
    caller.require("perform")
    news = claims.Report(by=caller.name, **dict(fields))

    def rule(world: World) -> Run:
        claiming.report(run := _own(caller, run_id, world), news, world)
        return run

    # Nobody else knows the outcome, so even a full store takes it.
    return caller.service.store.change(rule, vital=True)


def _own(caller: Caller, run_id: str, world: World) -> Run:
    run = caller.visible(world.find(run_id))
    if run.spec.key_name != caller.name and not caller.has("admin"):
        detail = f"This run was started with the key '{run.spec.key_name}'. Claim it and report on it with that key."
        raise Problem(403, "not_own_run", detail)
    return run
