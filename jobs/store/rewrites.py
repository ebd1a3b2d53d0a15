"""Has the embedded store write its files anew, so that they lose what was erased or removed.

Its log keeps every write until then. A commit that takes text away also counts up `erased` or `removed`, and only a
rewrite that began later and is seen to end records those counts as done. So a crash at any point forgets nothing.
"""

import shutil
import threading
import time
from pathlib import Path
from typing import Literal

import structlog

from connectors.common.text import HOUR
from jobs.store.connection import Connection

log = structlog.get_logger()
Cause = Literal["erased", "removed"]
KEY = "stopline:rewrites"  # hash: each cause's count, the same as `<cause>:done`, and when the last rewrite was `at`
# After a rewrite the store rests this many times as long as that took, however many erasures come.
_REST = 5
_AFTER_FAILURE = 60


def ask(cause: Cause) -> list[str]:
    return ["HINCRBY", KEY, cause, "1"]


def own_folder(connection: Connection) -> Path | None:
    """None for someone else's Redis, whose files are theirs to look after."""
    folder = connection.folder
    return folder if folder and (folder / "valkey.log").exists() else None


def erasures(connection: Connection) -> tuple[int, int]:
    """How many there have been, and how many of them the files have lost."""
    asked, done = connection.one("HMGET", KEY, "erased", "erased:done")
    return int(asked or 0), int(done or 0)


class Rewriter:
    def __init__(self, connection: Connection, stop: threading.Event) -> None:
        self._connection = connection
        self._stop = stop
        self._rests_until = 0.0

    def rewrite_if_due(self, retention: float) -> None:
        """At once after an erasure. Retention removes runs all day long, and is followed once an hour."""
        if (folder := own_folder(self._connection)) is None or time.monotonic() < self._rests_until:
            return
        found = self._connection.one("HMGET", KEY, "erased", "erased:done", "removed", "removed:done", "at")
        erased, erased_done, removed, removed_done, at = (int(count or 0) for count in found)
        overdue = self._connection.now() >= at + min(retention, HOUR)
        if erased == erased_done and not (removed != removed_done and overdue):
            return
        if _is_busy(before := self._connection.info()):
            return  # that one may have begun too early
        began = time.monotonic()
        if fault := self._rewrite(folder, before):
            log.warning("store.not_rewritten", why=fault, note="Its files still hold what was erased or removed.")
            self._rests_until = time.monotonic() + _AFTER_FAILURE
        elif not self._stop.is_set():
            done = "erased:done", erased, "removed:done", removed, "at", int(self._connection.now())
            self._connection.one("HSET", KEY, *done)
            self._rests_until = time.monotonic() + _REST * (time.monotonic() - began)

    def _rewrite(self, folder: Path, before: dict[str, str]) -> str | None:
        if shutil.disk_usage(folder).free < int(before["used_memory"]):
            return "its disk has no room for a second copy"  # and a store whose disk fills up exits
        unfinished = list(folder.glob("temp-*"))  # what a rewrite leaves behind when it is killed
        self._connection.one("BGREWRITEAOF", patience=0)
        while _is_busy(after := self._connection.info()):
            if self._stop.wait(0.05):
                return None
        if after["run_id"] != before["run_id"]:
            return "the store was restarted meanwhile"
        if after["aof_last_bgrewrite_status"] != "ok":
            return f"the store could not write them: see {folder / 'valkey.log'}"
        for file in unfinished:
            file.unlink(missing_ok=True)
        return None


def _is_busy(info: dict[str, str]) -> bool:
    return "1" in (info["aof_rewrite_in_progress"], info["aof_rewrite_scheduled"])
