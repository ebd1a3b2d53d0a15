"""The errands of a run's work: sends, probes, and calls to the model provider."""

from collections.abc import Callable, Iterator
from functools import partial

from connectors.common import echoes, jsontext
from jobs.config import Setup
from jobs.encoding import Call
from jobs.model import Effect, Run
from jobs.rules.effects import claims, gate, outcomes, outgoing, probes
from jobs.rules.effects.verdicts import Result
from jobs.rules.messages import outbox
from jobs.rules.runs import schedule
from jobs.rules.world import World
from jobs.store import pins
from jobs.store.store import Store
from jobs.store.transaction import Transaction
from jobs.tools import Tool
from jobs.worker.errands import Act, Errand, Finish
from jobs.worker.leases import Lease
from jobs.worker.model_steps import ModelSteps
from jobs.worker.outside import Outside
from jobs.worker.transports.base import Courier, MaySend, Transport
from jobs.worker.transports.http import Http
from jobs.worker.transports.mcp import Mcp


class WorkLane:
    def __init__(self, outside: Outside, store: Store) -> None:
        self._outside = outside
        self._store = store
        self._model = ModelSteps(outside)

    def errands(self, run: Run, lease: Lease, world: Transaction) -> Iterator[Errand]:
        """Those that are due, the most pressing first."""
        for work in schedule.work(run, world):
            if work.at > world.now:
                return
            if work.kind == "offer":
                yield Errand(work.name, "workflow", partial(claims.offer_in_turn, run, world))
            elif effect := work.effect:
                begin = partial(self._send, lease) if work.kind == "send" else self._probe
                yield Errand(
                    work.name, f"tool {world.setup.address(run, effect).netloc}", partial(begin, run, effect, world)
                )
            else:
                yield self._model.errand(work.kind, run, world)

    def _send(self, lease: Lease, run: Run, effect: Effect, world: Transaction) -> Act | None:
        tool = (setup := world.setup).tool(run, effect)
        transport = self._transport(run, effect, tool, setup)
        transport = lease.transport if lease.transport and lease.transport == transport else transport
        if not (transport.is_ready and _is_as_pinned(run, effect, transport, setup)):
            return partial(self._describe, run, effect, transport, setup)
        if not gate.open_for(run, effect, world):
            return None
        number = len(effect.attempts)
        after_doubt = any(attempt.outcome == "unknown" and not attempt.cleared for attempt in effect.attempts)
        prepared = world.meanwhile(
            lambda: _prepare(run, effect, outgoing.call_of(run, effect, setup), transport, after_doubt=after_doubt)
        )

        def act(lease: Lease) -> Finish:
            lease.keeps_slot = False
            send = prepared()
            result = send(lease.trusted)
            return lambda run, world: outcomes.record(run, run.known_effect(effect.id), number, result, tool, world)

        return act

    def _describe(self, run: Run, effect: Effect, transport: Transport, setup: Setup, lease: Lease) -> Finish:
        """An errand of its own, before the gate. So its failure, or its worker's death, leaves nothing in doubt."""
        if lease.transport is not transport:
            lease.hang_up()
        lease.transport, failure = transport, transport.describe()
        lease.keeps_slot, held = failure is None, list[str]()
        if transport.definition and not _is_as_pinned(run, effect, transport, setup):
            held = self._store.change(partial(pins.observe, setup.of(run), {effect.tool: transport.definition}))

        def finish(run: Run, world: World) -> None:
            if failure:
                outcomes.unreached(run, run.known_effect(effect.id), failure, transport.courier.tool, world)
            elif held:
                outbox.tell_of_change(run, world)

        return finish

    def _probe(self, run: Run, effect: Effect, world: World) -> Act | None:
        if (prepared := probes.prepare(run, effect, world)) is None:
            return None
        probe, call = prepared
        transport = self._transport(run, effect, probe, world.setup)

        def act(lease: Lease) -> Finish:
            if (result := transport.describe()) is None:
                result = _prepare(run, effect, call, transport, keyed=False)(lambda: True)
            transport.close()
            return lambda run, world: probes.record(run, run.known_effect(effect.id), probe, result, world)

        return act

    def _transport(self, run: Run, effect: Effect, tool: Tool, setup: Setup) -> Transport:
        guard = self._outside.guard(setup, run.spec.loopback, confined=setup.is_send_confined(run, effect))
        space, claims = setup.of(run), {"sub": run.id, "tool": effect.tool, "key": run.spec.key_name}
        courier = Courier(
            tool, guard, space.signer, space.secrets, claims, self._outside.send, self._store.connection.now
        )
        return Mcp(courier) if tool.mcp_tool else Http(courier)


def _is_as_pinned(run: Run, effect: Effect, transport: Transport, setup: Setup) -> bool:
    """Only a configured tool has a pin. An inline one, and an undo, show no model what their server says."""
    if transport.definition is None or effect.inline is not None or effect.undoes:
        return True
    pin = setup.of(run).pins.get(effect.tool)
    return pin is not None and pin.admits(transport.definition, transport.courier.tool.description)


def _prepare(
    run: Run, effect: Effect, call: Call, transport: Transport, *, keyed: bool = True, after_doubt: bool = False
) -> Callable[[MaySend], Result]:
    """No I/O. What it gives sends the call, and judges the reply."""
    courier = transport.courier
    send, secrets = transport.prepare(call, effect.id, keyed=keyed), _secrets(run, effect, call, courier)
    return lambda may_send: transport.judge(send(may_send), secrets + courier.signatures, after_doubt=after_doubt)


def _secrets(run: Run, effect: Effect, call: Call, courier: Courier) -> list[str]:
    """Those of a request. What the model or the caller put into it is theirs to see again."""
    given = jsontext.dump([run.id, effect.id, effect.arguments])
    # Stopline's own signature does not make the address any less of a secret.
    found = echoes.secrets_in(call.url, call.headers) + echoes.secrets_in_template(courier.tool.body)
    return [secret for secret in found if secret.lstrip("/") not in given] + list(courier.hidden)
