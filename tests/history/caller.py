"""The use cases on a `Desk`."""

from webhooks.use_cases.caller import Caller
from webhooks.use_cases.service import Service


def caller_at(desk, scope=None, history=None):
    settings = desk.store.settings.current
    service = Service(desk.store, history or desk.history, settings, None, None, "http://127.0.0.1:9", loopback=True)
    return Caller("k", scope.workspace if scope else "", service.within(scope))
