"""What the use cases work with."""

from dataclasses import dataclass, replace
from functools import lru_cache

from approval.links import Links
from jobs.config import Setup
from jobs.history.history import History
from jobs.rules.scope import Scope
from jobs.settings.snapshot import SettingsSnapshot
from jobs.store.store import Store
from jobs.worker.outside import Outside


@dataclass(frozen=True, eq=False)
class Service:
    store: Store
    history: History
    settings: SettingsSnapshot
    outside: Outside
    links: Links
    local_url: str
    loopback: bool  # bound to an address that only this machine can reach

    @property
    def setup(self) -> Setup:
        return self.settings.setup

    @property
    def base_url(self) -> str:
        return self.setup.public_url or self.local_url

    def up_to_date(self) -> "Service":
        """With every change of the settings that has been acknowledged so far."""
        return self.under(self.store.settings.refresh())

    def under(self, settings: SettingsSnapshot) -> "Service":
        return _under(self, settings)

    def within(self, scope: Scope | None, *, pinned: bool = False) -> "Service":
        return _within(self, scope, pinned)


# Every request asks for these, and nothing in them changes until the settings do.


@lru_cache(maxsize=4)
def _under(service: Service, settings: SettingsSnapshot) -> Service:
    return replace(service, settings=settings)


@lru_cache(maxsize=4)
def _within(service: Service, scope: Scope | None, pinned: bool) -> Service:
    store = service.store.view(scope, service.settings if pinned else None)
    return replace(service, store=store, history=service.history.within(scope))
