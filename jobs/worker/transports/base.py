"""What every transport does, and the signed and guarded sending that they share."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from msgspec import structs

from connectors.http.exchange import Outbound, Reply
from connectors.http.guard import Guard
from connectors.http.signing import Signer
from connectors.mcp.definitions import Definition
from jobs.encoding import Call
from jobs.rules.effects.verdicts import Result
from jobs.tools import Tool

MaySend = Callable[[], bool]  # is asked between connecting and the first byte


class Transport(Protocol):
    """For one tool. Two are equal if either could stand in for the other."""

    @property
    def is_ready(self) -> bool:
        """If not, `describe` must come before `prepare`."""

    @property
    def definition(self) -> Definition | None:
        """What the receiver last said that the tool is."""

    def describe(self) -> Result | None:
        """All that must be done before a call, and calls nothing. Gives the failure, if there was one."""

    def prepare(self, call: Call, effect_id: str, *, keyed: bool = True) -> Callable[[MaySend], Reply]:
        """No I/O. What it gives sends the call, once."""

    def judge(self, reply: Reply, secrets: Sequence[str], *, after_doubt: bool = False) -> Result: ...

    def close(self) -> None: ...

    @property
    def courier(self) -> "Courier": ...


@dataclass
class Courier:
    tool: Tool
    guard: Guard
    signer: Signer
    hidden: Sequence[str] = field(compare=False)  # the workspace's secrets
    claims: dict[str, str]  # for `auth: jwt`
    client: Callable[..., Reply]
    now: Callable[[], float]
    signatures: list[str] = field(default_factory=list, compare=False)  # of the last effect. A receiver may quote them

    def send(self, request: Outbound, effect_id: str | None = None, *, keyed: bool = False, **options: Any) -> Reply:
        return self.client(self.signed(request, effect_id, keyed=keyed), guard=self.guard, **options)

    def signed(self, request: Outbound, effect_id: str | None, *, keyed: bool) -> Outbound:
        """A request that is not an effect's own gets an id by itself, so that no receiver takes it for a repeat."""
        message_id, now, signer = effect_id or f"msg_{secrets.token_hex(12)}", self.now(), self.signer
        key = {"Idempotency-Key": message_id} if keyed else {}
        own = signer.headers(message_id, now, request.body)
        own |= {"Stopline-Run": self.claims["sub"]} if "sub" in self.claims else {}
        if self.tool.auth == "jwt":
            own["Authorization"] = f"Bearer {signer.token(now, {'jti': message_id} | self.claims)}"
        if effect_id:
            self.signatures = f"{own['webhook-signature']} {own.get('Authorization', '')}".split()
        return structs.replace(request, headers=key | request.headers | own)
