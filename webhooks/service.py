"""The service as the current request sees it."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

from flask import current_app, g

from connectors.common.problem import Problem
from jobs.store.live_settings import Outdated
from webhooks.use_cases.caller import Caller
from webhooks.use_cases.service import Service

T = TypeVar("T")
_TRIES = 100


def service() -> Service:
    """Under the current settings and, once the caller is known, within its workspace."""
    found: Service | None = getattr(g, "service", None)
    if found is None:
        g.service = found = current_app.extensions["stopline"].up_to_date()
    return found


def last_known() -> Service:
    """For a page that needs no key, and must open while the store is away."""
    found: Service = current_app.extensions["stopline"]
    return found.under(found.store.settings.current)


def serve(caller: Caller) -> Caller:
    g.caller, g.service = caller, caller.service
    return caller


def hopefully(handle: Callable[[], T]) -> T:
    """For a request that ends in a commit, which checks the settings itself. Only a refusal needs a look at them."""
    g.service = known = last_known()
    try:
        return handle()
    except Problem as problem:
        if problem.status < 500 and known.up_to_date().settings is not known.settings:
            raise Outdated from None
        raise


def under_current_settings(handle: Callable[[], T]) -> T:
    """If the settings change between letting a caller in and its commit, its request is judged anew."""
    for attempt in range(_TRIES):
        try:
            return handle()
        except Outdated:
            del g.service
            time.sleep(random.random() * min(attempt, 20) / 200)
    raise Problem(503, "store_busy", "The settings are being changed too often. Send this again.", retry_after=1)
