"""What the use cases work with."""

from dataclasses import dataclass

from approval.links import Links
from jobs.config import Setup
from jobs.history.history import History
from jobs.rules.scope import Scope
from jobs.settings.snapshot import SettingsSnapshot
from jobs.store.store import Store
from jobs.worker.outside import Outside


@dataclass(frozen=True)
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
        return Service(self.store, self.history, settings, self.outside, self.links, self.local_url, self.loopback)

    def within(self, scope: Scope | None, *, pinned: bool = False) -> "Service":
        store, history = self.store.view(scope, self.settings if pinned else None), self.history.within(scope)
        return Service(store, history, self.settings, self.outside, self.links, self.local_url, self.loopback)
