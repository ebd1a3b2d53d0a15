"""The running sums behind a policy's totals, and each effect's share in them.

A sum is a shared record, so of twenty requests at once each is judged with all those before it. It holds what is on its
way as one figure, and what was sent as a list of [first, last, amount], oldest first.
"""

from decimal import Decimal
from typing import Any

from msgspec import structs

from approval.totals import Reached, Total
from connectors.common import jsontext
from connectors.common.jsontext import Json
from jobs.model import Effect, Run, Share
from jobs.rules.world import World

# In a busy sum, sends that lie within this part of their age, or of the window, are kept as one. That keeps the record
# short, and has a send count for that much longer.
_GRAIN, _FEW = 0.01, 20
_Sent = list[Any]


def count(run: Run, effect: Effect, totals: list[Total], world: World) -> None:
    """Give the effect a share in just these totals. One that it has keeps what the sum made when it joined."""
    if not (totals or effect.shares):
        return
    windows: dict[tuple[str, Decimal], list[float]] = {}
    for total in totals:
        if (name := _name(run, effect, total)) and (amount := total.amount_in(effect.arguments)) is not None:
            windows.setdefault((name, amount), []).append(total.within)
    had, shares = {share.record: share for share in effect.shares}, []
    for (name, amount), spans in windows.items():
        old = had.pop(name, None)
        makes = _makes(old, amount, spans) if old else None
        if old is None or makes != old.makes:
            if old:
                _book(old, -1, world)
            sums = makes or [(span, str(_sum(world.read(name) or {}, world.now - span) + amount)) for span in spans]
            old = Share(record=name, amount=str(amount), makes=sums, sent_at=_sent_at(effect, world))
            _book(old, 1, world)
        shares.append(old)
    for share in had.values():
        _book(share, -1, world)
    if shares != effect.shares:
        effect.shares = shares


def follow(effect: Effect, world: World) -> None:
    """After a change of its state. What provably did not go is given back, and counts again if it turns out to have."""
    counts, sent_at, shares = effect.state not in ("failed", "not_sent", "duplicate"), _sent_at(effect, world), []
    for share in effect.shares:
        shares.append(now := structs.replace(share, counts=counts, sent_at=sent_at))
        if now != share:
            _book(share, -1, world)
            _book(now, 1, world)
    if shares != effect.shares:
        effect.shares = shares


def bring_back(effect: Effect, world: World) -> None:
    """A backup holds the shares, and not the sums."""
    for share in effect.shares:
        _book(share, 1, world)


def reached(run: Run, effect: Effect, total: Total) -> Reached | None:
    """None if it cannot be told, as for arguments that have not been counted."""
    name, amount = _name(run, effect, total), total.amount_in(effect.arguments)
    share = next((share for share in effect.shares if share.record == name), None)
    makes = _makes(share, amount, [total.within]) if share and amount is not None else None
    return Reached(total=total.total, by=total.by, within=total.within, makes=makes[0][1]) if makes else None


def _makes(share: Share, amount: Decimal, spans: list[float]) -> list[tuple[float, str]] | None:
    """An amount that has been lowered keeps its place among the others. One that has been raised must join anew."""
    less, known = Decimal(share.amount) - amount, dict(share.makes)
    if less < 0 or not known.keys() >= set(spans):
        return None
    return [(span, str(Decimal(known[span]) - less) if less else known[span]) for span in spans]


def _name(run: Run, effect: Effect, total: Total) -> str | None:
    """A workspace's keys share the sums of its tools. A caller's own tools have sums of that caller's."""
    if (group := total.group_of(effect.arguments)) is None:
        return None
    owner = [run.spec.workspace] if effect.inline is None else run.spec.key_name
    return "total:" + jsontext.digest(owner, effect.tool.casefold(), total.total, total.by, group)


def _sent_at(effect: Effect, world: World) -> float | None:
    if effect.state in ("planned", "awaiting_approval", "ready"):
        return None
    return effect.attempts[-1].at if effect.attempts else world.now


def _sum(record: Json, since: float) -> Decimal:
    sent = (Decimal(amount) for _, last, amount in record.get("sent", []) if last > since)
    return sum(sent, Decimal(record.get("coming", 0)))


def _book(share: Share, sign: int, world: World) -> None:
    if not share.counts:
        return
    record, amount, spans = world.read(share.record) or {}, Decimal(share.amount), [span for span, _ in share.makes]
    coming = Decimal(record.get("coming", 0))
    longest = max(*spans, record.get("longest", 0))
    sent: list[_Sent] = [entry for entry in record.get("sent", []) if entry[1] > world.now - longest]
    if (at := share.sent_at) is None:
        coming = max(coming + sign * amount, Decimal(0))
    elif sign > 0:
        sent = _thinned(sorted([*sent, [at, at, str(amount)]]), min(spans), world.now)
    elif entry := next((e for e in sent if e[0] <= at <= e[1] and Decimal(e[2]) >= amount), None):
        entry[2] = str(Decimal(entry[2]) - amount)
    sent = [entry for entry in sent if Decimal(entry[2])]
    kept = {"coming": str(coming), "sent": sent, "longest": longest} if coming or sent else None
    world.write(share.record, kept, life=None if coming else longest)


def _thinned(sent: list[_Sent], window: float, now: float) -> list[_Sent]:
    if len(sent) <= _FEW:
        return sent
    kept = sent[:1]
    for entry in sent[1:]:
        first, last = kept[-1][0], max(kept[-1][1], entry[1])
        if last - first <= _GRAIN * max(window, now - last):
            kept[-1] = [first, last, str(Decimal(kept[-1][2]) + Decimal(entry[2]))]
        else:
            kept.append(entry)
    return kept
