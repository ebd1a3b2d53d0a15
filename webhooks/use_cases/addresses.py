"""Refusing an address that the guard would block, when it is given."""

from contextlib import suppress
from urllib.parse import urlsplit

from connectors.common.problem import invalid
from connectors.http.guard import Blocked
from webhooks.use_cases.service import Service


def check_address(url: str, field: str, service: Service, *, confined: bool) -> None:
    """A name that does not resolve now may later: every request is checked again when it is sent."""
    guard = service.outside.guard(service.setup, service.loopback, confined=confined)
    try:
        with suppress(OSError):
            guard.addresses(urlsplit(url).hostname or "")
    except Blocked as error:
        raise invalid(field, f"{error}", "address_blocked") from None
