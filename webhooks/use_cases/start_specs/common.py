"""What every kind of start has: its key, its fingerprint, its time and its waiter."""

from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

from msgspec import structs

from approval import send_time
from connectors.common.jsontext import Json
from connectors.common.problem import invalid
from jobs.model import Limits, Spec
from jobs.rules.runs.start import Planned, Start
from webhooks.use_cases import idempotency
from webhooks.use_cases.caller import Caller
from webhooks.use_cases.requests import (
    StartFields,
    Timed,
)
from webhooks.use_cases.targets import waiter_for


def start_of(
    body: StartFields,
    caller: Caller,
    header_key: str | None,
    limits: Limits,
    planned: list[Planned],
    before: StartFields | None,
    **parts: Any,
) -> Start:
    """`before` is the body as format 1 read it, whose keys must still replay."""
    if isinstance(body, Timed):
        parts |= _timing(body, caller)
    prints, old_prints = idempotency.fingerprint(body), None
    key = old_key = idempotency.key_of(body, header_key, prints)
    if before and not (parts.get("send_at") or parts.get("together")):
        old_prints = partial(idempotency.fingerprint, before, format_1=True)
        old_key = idempotency.key_of(before, header_key, old_prints() if body.idempotency_scope else {}, format_1=True)
    spec = Spec(
        key_name=caller.name,
        workspace=caller.workspace or None,
        idempotency_key=key,
        fingerprint=prints,
        title=body.title,
        subject=body.subject,
        context=body.context,
        display=body.display,
        approvers=body.approvers,
        expires_in=body.expires_in,
        test=body.dry_run,
        local_url=caller.service.local_url,
        loopback=caller.service.loopback,
        **parts,
    )
    derived = not (body.idempotency_key or header_key)
    return Start(
        spec,
        limits,
        planned,
        waiter_for(body, caller),
        return_first=derived or body.on_conflict == "return_first",
        format_1=None if key == old_key else structs.replace(spec, idempotency_key=old_key),
        format_1_fingerprint=old_prints,
    )


def _timing(body: Timed, caller: Caller) -> Json:
    """Leaves in the body what a repeat must match: the moment or, if the settings give its zone, the local time."""
    given, zone = body.send_at, body.timezone
    body.timezone = None
    if given is None:
        return {}
    try:
        moment = send_time.read(given, local := ZoneInfo(zone) if zone else caller.space.zone)
    except ValueError as error:
        raise invalid("send_at", f"{error}.") from None
    body.send_at = repr(moment) if zone or send_time.has_offset(given) else send_time.for_a_box(moment, local)
    return {"send_at": moment, "timezone": zone}
