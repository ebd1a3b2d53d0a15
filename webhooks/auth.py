"""Finds the caller by the key that a request carries."""

import time

from flask import current_app, request

from connectors.common.problem import Problem
from jobs.settings.keys import GENERATED, hash_of
from webhooks.service import service
from webhooks.use_cases.caller import Caller

_STORED_KEY_HINT = "It may be cut short, or have been replaced or removed. An admin can make a new one under Settings."


def holder_of(secret: str) -> Caller | None:
    name = (current := service()).setup.holders.get(hash_of(secret.strip()))
    return Caller.of(name, current) if name else None


def authenticate() -> Caller:
    _count_request(caller := recognise())
    return caller


def recognise() -> Caller:
    """For a request that has been counted already."""
    header = (headers := request.headers).get("Authorization", "")
    basic = request.authorization if header.lower().partition(" ")[0] == "basic" else None
    bearer = header[7:] if header.lower().startswith("bearer ") else header
    offered = headers.get("X-API-Key") or ((basic.password or basic.username) if basic else bearer)
    if not offered:
        raise Problem(401, "key_required", "Send your Stopline API key in this header: Authorization: Bearer YOUR_KEY")
    if (caller := holder_of(offered)) is None:
        hint = _STORED_KEY_HINT if offered.strip().startswith(GENERATED) else current_app.config["KEY_HINT"]
        raise Problem(401, "invalid_key", f"That API key is not known. {hint}")
    return caller


def _count_request(caller: Caller) -> None:
    """Per web process and minute, which needs no trip to the store."""
    windows: dict[str, tuple[int, int]] = current_app.extensions.setdefault("stopline.requests", {})
    minute, second = divmod(int(time.monotonic()), 60)
    began, count = windows.get(caller.name, (minute, 0))
    windows[caller.name] = minute, (count := count + 1 if began == minute else 1)
    if count > (most := caller.service.setup.max_requests_per_minute):
        detail = f"The key '{caller.name}' has sent more than {most:,} requests in a minute (max_requests_per_minute)."
        raise Problem(429, "too_many_requests", f"{detail} Wait, then send this again.", retry_after=60 - second)
