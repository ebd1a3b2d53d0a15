"""A plain HTTP request, which needs nothing before it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from msgspec import structs

from connectors.http.answers import meaning_of
from connectors.http.exchange import Outbound, Reply
from connectors.http.wire import written
from jobs.encoding import Call
from jobs.rules.effects import verdicts
from jobs.rules.effects.verdicts import Result
from jobs.worker.transports.base import Courier, MaySend


@dataclass
class Http:
    courier: Courier
    is_ready = True
    definition = None

    def describe(self) -> None:
        return None

    def prepare(self, call: Call, effect_id: str, *, keyed: bool = True) -> Callable[[MaySend], Reply]:
        request = structs.replace(call.outbound((tool := self.courier.tool).timeout), repeatable=tool.read_only)
        return partial(self._send, written(self.courier.signed(request, effect_id, keyed=keyed)))

    def _send(self, request: Outbound, may_send: MaySend) -> Reply:
        courier, timeout = self.courier, request.timeout
        reply = courier.client(request, guard=courier.guard, may_send=may_send)
        if reply.ok or meaning_of(reply) != "done_elsewhere":
            return reply
        fetched = courier.client(Outbound("GET", reply.headers["location"], timeout=timeout), guard=courier.guard)
        if fetched.ok:
            return replace(fetched, fetched=True)
        return replace(reply, text="", error=fetched.error or f"HTTP {fetched.status}")

    def judge(self, reply: Reply, secrets: Sequence[str], *, after_doubt: bool = False) -> Result:
        return verdicts.judge(self.courier.tool, reply, secrets, after_doubt=after_doubt)

    def close(self) -> None:
        return None
