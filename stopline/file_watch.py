"""Reads stopline.yaml and .env again when they are edited. A broken edit leaves the last good settings in effect."""

import hmac
import os
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path

import structlog

from connectors.common import jsontext
from jobs.store.faults import NewerFormat, StoreUnavailable
from jobs.store.live_settings import REPORT_EVERY
from jobs.store.store import Store
from jobs.store.transaction import Transaction
from jobs.vault import Vault
from stopline import config
from stopline.config import Settings
from stopline.config_files import ConfigError

log = structlog.get_logger()
# A file counts once it has stayed the same from one look to the next: half of one may be valid, and ask nobody.
_LOOK_EVERY = 0.3
READ_ONCE = ("redis", "secret", "old_secrets", "public_url", "log_level", "max_sends_per_host")
_LAST_EDIT = "settings-file"


class FileWatch:
    def __init__(self, store: Store, role: str) -> None:
        first = store.settings.current.file
        assert isinstance(first, Settings)
        self._store = store
        self._role = role
        self._settings = first
        self._fault: str | None = None
        self._seen = _contents()
        self._read: list[bytes | None] | None = None
        self._had_text = bool((self._seen[0] or b"").strip())
        self._digests = digests(first, store.setup.vault)
        self._unaudited: list[str] = []
        self._report_at = 0.0

    def start(self) -> None:
        threading.Thread(target=self._watch, name="file watch", daemon=True).start()

    def look(self) -> None:
        before, self._seen = self._seen, _contents()
        if before == self._seen != self._read:
            self._load()
        with suppress(StoreUnavailable, NewerFormat):
            if self._unaudited:
                self._store.change(self._audit)
                self._unaudited = []
            if time.monotonic() >= self._report_at:
                self._report_at = time.monotonic() + REPORT_EVERY
                # A process that is started again takes the place of the one before it.
                process = f"{self._role} {socket.gethostname()} {jsontext.digest(os.getcwd())[:8]}"
                self._store.settings.report(process, {"digests": self._digests, "fault": self._fault})

    def _watch(self) -> None:
        while True:
            time.sleep(_LOOK_EVERY)
            try:
                self.look()
            except Exception:
                log.exception("settings.fault")
                time.sleep(10)

    def _load(self) -> None:
        try:
            if self._had_text and not (self._seen[0] or b"").strip():
                raise ConfigError(f"{config.file_path()} is gone or empty. If that is meant, write {{}} in it.")
            wanted, fault = config.load(config.environment()), None
        except ConfigError as error:
            wanted, fault = self._settings, " ".join(str(error).splitlines())
        if _contents() != self._seen:
            return
        self._read, self._fault, self._report_at = self._seen, fault, 0
        self._had_text |= bool((self._seen[0] or b"").strip())
        notes = []
        if fault:
            log.error("settings.broken", why=fault, note="The last good settings stay in effect.")
            notes.append(f"An edit of the settings file is not in effect, and the last good settings are. {fault}")
        waiting = [name for name in READ_ONCE if getattr(wanted, name) != getattr(self._settings, name)]
        if waiting := waiting + ["history.url"] * (wanted.history.url != self._settings.history.url):
            log.warning("settings.need_restart", settings=waiting)
            notes.append(f"The change of {', '.join(waiting)} takes effect when Stopline is restarted.")
        kept = {name: getattr(self._settings, name) for name in READ_ONCE}
        kept["history"] = wanted.history.model_copy(update={"url": self._settings.history.url})
        self._settings = wanted.model_copy(update=kept)
        before, self._digests = self._digests, digests(self._settings, self._store.setup.vault)
        if changed := [name for name, digest in self._digests.items() if before[name] != digest]:
            log.info("settings.reloaded", changed=changed)
            self._unaudited = sorted({*self._unaudited, *changed})
        if changed or notes != list(self._store.settings.current.file_notes):
            self._store.settings.use_file(self._settings, notes)

    def _audit(self, world: Transaction) -> None:
        """Every process sees the edit, and the first of them records it."""
        edit = {name: self._digests[name] for name in self._unaudited}
        if world.read(_LAST_EDIT) != edit:
            world.write(_LAST_EDIT, edit)
            world.audit({"type": "settings.changed", "by": "the settings file", "fields": self._unaudited})


def digests(settings: Settings, vault: Vault) -> dict[str, str]:
    """For each top-level setting. They are keyed, so they tell nothing of the secrets among them."""
    key = vault.keys("settings")[0]
    return {name: hmac.digest(key, jsontext.encode(value), "sha256").hex()[:12] for name, value in settings}


def _contents() -> list[bytes | None]:
    return [_bytes_of(path) for path in (config.file_path(), config.ENV_FILE)]


def _bytes_of(path: Path) -> bytes | None:
    try:
        return path.read_bytes() if path.is_file() else None
    except OSError:
        return None
