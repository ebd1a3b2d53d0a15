"""A plain HTTP request, which needs nothing before it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from connectors.http.answers import meaning_of
from connectors.http.exchange import Outbound, Reply
from jobs.encoding import Call
from jobs.rules.effects import verdicts
from jobs.rules.effects.verdicts import Result
from jobs.worker.transports.base import Courier


@dataclass
class Http:
    courier: Courier
    is_ready = True
    definition = None

    def describe(self) -> None:
        return None

    def send(self, call: Call, effect_id: str, may_send: Callable[[], bool], *, keyed: bool = True) -> Reply:
        courier, timeout = self.courier, self.courier.tool.timeout
        request = structs.replace(call.outbound(timeout), repeatable=courier.tool.read_only)
        reply = courier.send(request, effect_id, keyed=keyed, may_send=may_send)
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
