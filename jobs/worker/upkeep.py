"""All that a worker does besides its jobs, each on a thread of its own."""

from functools import partial

import structlog

from jobs.store import upgrade
from jobs.store.rewrites import Rewriter
from jobs.worker import sweeper
from jobs.worker.runner import Runner

log = structlog.get_logger()
_BEAT = 1
_LOOK_AT_SETTINGS = 0.5
_LOOK_AT_ROOM = 5
_LOOK_AT_FILES = 0.5


class Upkeep:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._store = runner.store
        self._started_at = runner.store.read.now()
        self._newest = False
        self._followed: dict[
            str, str
        ] = {}  # by workspace, the digest that its waiting runs have been brought in line with
        self._resealed: str | None = None
        self._filling = False
        self._rewriter = Rewriter(runner.store.connection, runner.draining)

    def start(self) -> None:
        stop = self._runner.draining
        with self._runner.vitals.attempt("heartbeat"):
            self._beat()
            for _ in ("to join", "to be seen"):  # before the first lease, which would outlast this worker otherwise
                self._store.presence.follow(self._store.sweep().present)
        for duty, work, every in (
            ("heartbeat", self._beat, _BEAT),
            ("sweeper", sweeper.Sweeper(self._store, stop, lambda: self._runner.worked_at).sweep, sweeper.TICK),
            ("retention", self._purge, min(self._store.setup.retention / 2, 60)),
            ("files", self._rewrite_files, _LOOK_AT_FILES),
            ("room", self._look_at_room, _LOOK_AT_ROOM),
            ("settings", self._follow_settings, _LOOK_AT_SETTINGS),
            ("sealing", self._reseal, 10),
            ("upgrade", self._upgrade, 10),
        ):
            self._runner.vitals.repeat(duty, work, every, stop)

    def _beat(self) -> None:
        self._store.shelf.tidy()
        beat = self._store.beat(self._started_at, sound=self._runner.vitals.sound)
        self._newest = beat.newest
        self._runner.host_limits.serve(beat.host_lines)

    def _purge(self) -> bool:
        return self._store.purge(self._store.setup.retention) and not self._runner.draining.wait(0.1)

    def _rewrite_files(self) -> None:
        if self._newest:
            self._rewriter.rewrite_if_due(self._store.setup.retention)

    def _look_at_room(self) -> None:
        warnings = self._store.read.check_room()
        for warning in [] if self._filling else warnings:
            log.warning("store.filling_up", warning=warning)
        self._filling = bool(warnings)

    def _follow_settings(self) -> None:
        """Only the newest worker, or two with different settings would undo each other's work in a rolling restart."""
        digests = self._store.settings.refresh().setup.digests
        if not self._newest:
            return
        for workspace in upgrade.met_other_settings(self._store):
            self._followed.pop(workspace, None)
        changed = [workspace for workspace, digest in digests.items() if self._followed.get(workspace) != digest]
        for workspace in [""] if "" in changed else changed:  # the server's lists hold every workspace's runs
            upgrade.follow_settings(self._store, self._runner.draining.is_set, workspace)
        self._followed = dict(digests)

    def _reseal(self) -> None:
        if self._newest and self._resealed != (version := self._store.settings.refresh().version):
            self._store.change(partial(upgrade.reseal_settings, stored=self._store.settings.everything()))
            self._resealed = version

    def _upgrade(self) -> None:
        if self._newest and upgrade.is_upgrading(self._store):
            log.info("upgrade.started")
            left = upgrade.reindex(self._store, self._runner.draining.is_set)
            log.info("upgrade.interrupted" if left else "upgrade.finished")
