"""The errands that go to a model provider: starting a step, polling it and cancelling it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from connectors.providers import prices
from connectors.providers.base import Answer, Provider, Tokens
from jobs.model import Engine, Run
from jobs.rules import budgets
from jobs.rules.agent import steps
from jobs.rules.world import World
from jobs.worker import rq_worker
from jobs.worker.errands import Act, Errand, Finish
from jobs.worker.leases import Lease
from jobs.worker.outside import Outside

_LONGEST_STEP = 600  # for a run with no time limit


class ModelSteps:
    def __init__(self, outside: Outside) -> None:
        self._outside = outside

    def errand(self, kind: str, run: Run, world: World) -> Errand:
        """Each provider has slots of its own, so one that is slow holds up no other, and no send."""
        begin = {"create": self._create, "poll": self._poll, "cancel": self._cancel}[kind]
        name, space = run.engine.provider, world.setup.of(run)
        peer = f"provider {kind} {space.name if name in space.providers else ''}/{name or ''}"
        slots = world.setup.provider_of(run).max_parallel if kind == "create" else None
        return Errand(kind, peer, partial(begin, run, world), slots)

    def _create(self, run: Run, world: World) -> Act | None:
        assert run.step is not None
        token = run.step.token
        if (conversation := steps.begin(run, world)) is None:
            return None
        timeout = left[0] + 0.05 if (left := budgets.seconds_left(run)) else _LONGEST_STEP
        provider, priced = self._reach(run, run.engine, world)

        def act(lease: Lease) -> Finish:
            # A draining worker sees it through: hanging up would have the step made, and billed, again.
            with rq_worker.waiting_on_model():
                answer = priced(provider.create(conversation, timeout, lambda: lease.run_stopped))
            return lambda run, world: steps.answered(run, token, answer, world)

        return act

    def _poll(self, run: Run, world: World) -> Act:
        assert run.step and run.step.response_id
        token, response_id = run.step.token, run.step.response_id
        provider, priced = self._reach(run, run.engine, world)

        def act(lease: Lease) -> Finish:
            answer = priced(provider.retrieve(response_id))
            return lambda run, world: steps.answered(run, token, answer, world)

        return act

    def _cancel(self, run: Run, world: World) -> Act:
        response_id = run.abandoned[0].response_id
        provider, priced = self._reach(run, run.abandoned[0].engine or run.engine, world)

        def act(lease: Lease) -> Finish:
            answer = priced(provider.cancel(response_id))
            return lambda run, world: steps.cancelled(run, response_id, answer, world)

        return act

    def _reach(self, run: Run, engine: Engine, world: World) -> tuple[Provider, Callable[[Answer], Answer]]:
        """The provider, and what puts a price on its answers."""
        setup, counted = world.setup, bool(run.limits.max_cost) or run.moved_to is not None
        settings = setup.provider_of(run, engine)
        guard = self._outside.guard_of(setup, setup.of(run), f"providers.{engine.provider}", run.spec.loopback)

        def priced(answer: Answer) -> Answer:
            look_up = counted and answer.tokens != Tokens()
            return replace(answer, cost=prices.cost(settings, engine.model, answer.tokens, look_up=look_up))

        return self._outside.provider(setup, settings, guard), priced
