"""A tool on an MCP server. The handshake and the list of tools come before each call, or each spell of calls."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

from connectors.common.inputs import suggest
from connectors.common.text import shorten
from connectors.http.exchange import Reply
from connectors.mcp.definitions import Definition
from connectors.mcp.session import Session, Unreached
from jobs import templating
from jobs.encoding import Call
from jobs.rules.effects import verdicts
from jobs.rules.effects.verdicts import Result
from jobs.worker.transports.base import Courier, MaySend

_FRESH_FOR = 10  # seconds. The rows of a batch share a look at the definition for this long
_PATIENCE = 20  # seconds, for the handshake and the list together


@dataclass
class Mcp:
    courier: Courier
    definition: Definition | None = field(default=None, compare=False)
    _described_at: float = field(default=0, compare=False)

    @property
    def is_ready(self) -> bool:
        return self._session.is_open and self.definition is not None and self._age < _FRESH_FOR

    def listing(self, patience: float) -> dict[str, Definition]:
        """All of the server's tools. Raises Unreached."""
        return self._session.tools(patience)

    def describe(self) -> Result | None:
        self.definition = None
        try:
            self.definition = picked(self.courier.tool.mcp_tool or "", self.listing(_PATIENCE))
        except Unreached as fault:
            detail = f"its MCP server was not called, because {fault.detail}"
            return Result("refused" if fault.lasting else "unsent", detail, retry_after=fault.retry_after)
        self._described_at = time.monotonic()
        return None

    def prepare(self, call: Call, effect_id: str, *, keyed: bool = True) -> Callable[[MaySend], Reply]:
        return partial(self._send, call, effect_id, keyed)

    def _send(self, call: Call, effect_id: str, keyed: bool, may_send: MaySend) -> Reply:
        assert self.definition is not None
        send = partial(self.courier.send, effect_id=effect_id, keyed=keyed, may_send=may_send)
        params, headers = {"name": call.mcp_tool, "arguments": call.body}, self.definition.mirrored(call.body)
        return self._session.call(params, call.headers | headers, self.courier.tool.timeout, send)

    def judge(self, reply: Reply, secrets: Sequence[str], *, after_doubt: bool = False) -> Result:
        return verdicts.judge_mcp(self.courier.tool, reply, secrets)

    def close(self) -> None:
        self._session.close()

    @property
    def _age(self) -> float:
        return time.monotonic() - self._described_at

    @cached_property
    def _session(self) -> Session:
        """A header that is filled from the arguments goes only with the call."""
        tool = self.courier.tool
        fixed = {name: value for name, value in tool.headers.items() if not templating.names_in(value)}
        return Session(tool.url, fixed, self.courier.send, list(self.courier.hidden))


def picked(name: str, listed: Mapping[str, Definition]) -> Definition:
    """Raises Unreached."""
    if name not in listed:
        raise Unreached(
            f"it has no tool named '{name}'. {shorten(suggest(name, listed), 300)}".rstrip("."), lasting=True
        )
    if fault := listed[name].fault:
        raise Unreached(f"its definition of {name} {fault}", lasting=True)
    return listed[name]
