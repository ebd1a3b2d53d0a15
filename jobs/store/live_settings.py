"""Keeps a process's settings in step with the stored layer. Each commit checks that it used the current one."""

import secrets
import threading
from collections.abc import Mapping, Sequence

from connectors.common import jsontext
from connectors.common.jsontext import Json
from jobs.settings import snapshot
from jobs.settings.entries import Address, Entry, Stored
from jobs.settings.model import FileSettings
from jobs.settings.snapshot import SettingsSnapshot
from jobs.store import codec, keys
from jobs.store.connection import Connection

REPORT_EVERY = 2
_HEARD_FOR, _FORGOTTEN_AFTER = 5, 600
_read = jsontext.reader(Stored)


class Outdated(Exception):
    """The settings have changed since the caller was let in. Nothing was committed, and its request is judged anew."""


class LiveSettings:
    def __init__(self, connection: Connection, first: SettingsSnapshot) -> None:
        self.current = first
        self._connection = connection
        self._building = threading.Lock()

    def refresh(self) -> SettingsSnapshot:
        """While nothing has changed, this costs one small read."""
        while (
            version := (self._connection.one("HGET", keys.SETTINGS, "version") or b"").decode()
        ) != self.current.version:
            with self._building:
                if version != (old := self.current).version and (found := self._load(old)):
                    self.current = snapshot.build(old.file, old.file_notes, *found, old.setup.vault)
        return self.current

    def use_file(self, file: FileSettings, notes: Sequence[str]) -> None:
        with self._building:
            old = self.current
            self.current = snapshot.build(file, notes, old.version, old.stored, old.setup.vault)

    def everything(self) -> dict[str, Stored]:
        fields = codec.text_fields(self._connection.one("HGETALL", keys.SETTING_VALUES))
        return {address: _read(text) for address, text in sorted(fields.items())}

    def report(self, process: str, state: Json) -> None:
        """For `doctor`, which cannot look into another process."""
        text = jsontext.dump(state | {"at": self._connection.now()})
        self._connection.one("HSET", keys.PROCESSES, process, text, patience=0)

    def reports(self) -> dict[str, Json]:
        """Of the processes that are running."""
        fields = codec.text_fields(self._connection.one("HGETALL", keys.PROCESSES))
        found, now = {process: jsontext.load(text) for process, text in fields.items()}, self._connection.now()
        if gone := [process for process, state in found.items() if state["at"] < now - _FORGOTTEN_AFTER]:
            self._connection.one("HDEL", keys.PROCESSES, *gone)
        return {process: state for process, state in sorted(found.items()) if state["at"] > now - _HEARD_FOR}

    def _load(self, old: SettingsSnapshot) -> tuple[str, dict[Address, Entry]] | None:
        """Only what has changed or was unreadable is fetched and opened. None if it changed again meanwhile."""
        listed = codec.text_fields(self._connection.one("HGETALL", keys.SETTINGS))
        version = listed.pop("version", "")
        revisions = {Address.read(text): revision for text, revision in listed.items()}
        found = {
            address: entry
            for address, entry in old.stored.items()
            if entry.stored and entry.stored.revision == revisions.get(address) and not entry.fault
        }
        if wanted := [address for address in revisions if address not in found]:
            texts, still = self._connection.ask(
                ("HMGET", keys.SETTING_VALUES, *(address.text for address in wanted)),
                ("HGET", keys.SETTINGS, "version"),
            )
            if (still or b"").decode() != version:
                return None
            for address, text in zip(wanted, texts, strict=True):
                if text:
                    found[address] = Entry.opened(address, _read(text), old.setup.vault)
        return version, found


def next_version(current: SettingsSnapshot, after: int = 0) -> str:
    return f"{max(current.number, after) + 1}-{secrets.token_hex(6)}"


def commands(changes: Mapping[Address, Stored | None], version: str) -> list[list[str]]:
    found = [["HSET", keys.SETTINGS, "version", version]]
    for address, stored in changes.items():
        if stored is None:
            found += [["HDEL", key, address.text] for key in (keys.SETTINGS, keys.SETTING_VALUES)]
        else:
            found.append(["HSET", keys.SETTINGS, address.text, stored.revision])
            found.append(["HSET", keys.SETTING_VALUES, address.text, jsontext.dump(stored)])
    return found
