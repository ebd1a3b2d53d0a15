"""A run as the fields of a Redis hash: one for each part that can change by itself."""

from collections.abc import Mapping, Sequence
from copy import copy
from itertools import compress, count
from operator import ne

from msgspec import UNSET, structs

from connectors.common import jsontext
from jobs.model import FORMAT, Run
from jobs.store import migrations
from jobs.store.faults import NewerFormat
from jobs.watching import Changes

_EFFECTS, _OTHERS = ("effects", "earlier"), ("inherited", "turns", "responses", "waiters", "messages")
_LISTS = (*_EFFECTS, *_OTHERS)
_APPEND_ONLY = ("inherited", "turns", "responses")  # only the last of each can change
_NOT_HEAD = dict.fromkeys(("spec", "events", *_LISTS), UNSET)


class Encoder:
    """Keeps track of how a run differs from what is stored, at a cost that does not grow with what stays the same.

    A part is encoded again only if one of its attributes has been given another value. So a change inside such a
    value is missed, and rules replace the value instead, except in the approval of an effect that is `in_play`.
    """

    def __init__(self, run: Run, stored: Mapping[str, str]) -> None:
        self._run = run
        # A hash and a length stand for each field's text, without the memory that it takes.
        self._marks = {name: (hash(text), len(text)) for name, text in stored.items()}
        self.size = sum(len(text) for name, text in stored.items() if name == "spec" or "." in name)
        self._unsaved: dict[str, str] = {}
        current = stored.get("format") == str(FORMAT)
        self._seen = {name: list(map(copy, getattr(run, name))) if current else [] for name in _OTHERS}
        self._changes = {name: Changes() for name in _EFFECTS}
        self._in_play = {n for n, effect in enumerate(run.effects) if effect.in_play}
        for name, changes in self._changes.items() if current else []:
            changes.take(getattr(run, name))
        if not current:
            self._note("spec", jsontext.dump(run.spec))
            # These and the size are read without the JSON, as by the scripts.
            plain = {"format": str(FORMAT), "status": run.status, "key": run.spec.key_name}
            for name, text in (plain | ({"workspace": run.spec.workspace} if run.spec.workspace else {})).items():
                self._note(name, text)
        if stored and not current:
            self.refresh()  # a migration alone is no reason to write

    def refresh(self) -> bool:
        """Whether the run has changed since this was last asked."""
        run, changed = self._run, False
        for name, changes in self._changes.items():
            if not (effects := getattr(run, name)):
                continue
            in_play = self._in_play if name == "effects" else set()
            for position in changes.take(effects) | in_play:
                changed |= self._note(f"{name}.{position}", jsontext.dump(effects[position]))
                (in_play.add if effects[position].in_play else in_play.discard)(position)
        for name, seen in self._seen.items():
            if not (parts := getattr(run, name)):
                continue
            first = max(len(seen) - 1, 0) if name in _APPEND_ONLY else 0
            seen += [None] * (len(parts) - len(seen))
            for position in compress(count(first), map(ne, parts[first:], seen[first:])):
                changed |= self._note(f"{name}.{position}", jsontext.dump(parts[position]))
                seen[position] = copy(parts[position])
        if self._note("head", jsontext.dump(structs.replace(run, **_NOT_HEAD))):
            changed = True
            self._note("status", run.status)
        return self._note("size", str(self.size)) or changed

    def take_changes(self) -> dict[str, str]:
        self.refresh()
        changes, self._unsaved = self._unsaved, {}
        return changes

    @property
    def parts(self) -> set[str]:
        """The fields that hold the items of its lists."""
        self.refresh()
        return {name for name in self._marks if name.partition(".")[0] in _LISTS}

    def _note(self, name: str, text: str) -> bool:
        before, mark = self._marks.get(name, (0, 0)), (hash(text), len(text))
        if mark == before:
            return False
        self._marks[name], self._unsaved[name] = mark, text
        self.size += len(text) - before[1] if name == "spec" or "." in name else 0
        return True


def encode(run: Run) -> dict[str, str]:
    return Encoder(run, {}).take_changes()


def decode(parts: Mapping[str, str]) -> Run:
    if (written_in := int(parts["format"])) > FORMAT:
        raise NewerFormat(written_in)
    pieces = [parts["head"][:-1], f'"spec":{parts["spec"]}']
    for name in _LISTS:
        items: list[str] = []
        while (item := parts.get(f"{name}.{len(items)}")) is not None:
            items.append(item)
        pieces.append(f'"{name}":[{",".join(items)}]')
    return migrations.migrated(",".join(pieces) + "}", written_in)


def text_fields(reply: Sequence[bytes]) -> dict[str, str]:
    """From the reply to HGETALL."""
    texts = map(bytes.decode, reply)
    return dict(zip(texts, texts, strict=True))
