"""Arguments as labelled fields that a person can read."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from functools import cached_property
from typing import Any

from approval import display, schemas, send_time
from approval.display import Path
from approval.money import Money
from approval.visible_text import visible
from connectors.common.jsontext import Json, as_text
from connectors.common.text import shorten, spoken_time

_FOLDED_LINES, _FOLDED_LENGTH = 16, 1200
SEND_TIME = "field_send_at"


@dataclass(frozen=True)
class Look:
    """What is known about some arguments, besides their values."""

    schema: Json | None = None
    display: Mapping[str, str] = field(default_factory=dict)
    callers: Mapping[str, str] = field(default_factory=dict)  # counts only for fields of which `display` says nothing

    def kind_at(self, path: Path) -> str:
        return display.kind_at(path, self.display) or display.kind_at(path, self.callers) or ""


@dataclass(frozen=True)
class Field:
    name: str  # of its box in a form
    path: Path
    label: str
    value: Any
    editable: bool
    hint: str = ""
    preview: str | None = None  # link, image, markdown or html
    money: Money | None = None

    @property
    def dotted(self) -> str:
        return dotted(self.path)

    @property
    def place(self) -> str:
        """What it is known by from one version of a request to the next."""
        return self.dotted

    @property
    def help(self) -> str:
        """Beside its box."""
        return self.hint

    @cached_property
    def exact(self) -> str:
        if isinstance(self.value, bool):
            return "Yes" if self.value else "No"
        return "" if self.value in ([], {}) else visible(as_text(self.value))

    @property
    def text(self) -> str:
        amount = self.money.amount(self.value) if self.money else None
        return self.exact if self.money is None or amount is None else self.money.spoken(amount)

    @property
    def in_box(self) -> str:
        amount = self.money.amount(self.value) if self.money else None
        return self.exact if self.money is None or amount is None else self.money.for_a_box(amount)

    @property
    def opening(self) -> str | None:
        """The start of a text that is too long to show unasked."""
        if len(self.exact) <= _FOLDED_LENGTH and self.exact.count("\n") < _FOLDED_LINES:
            return None
        return "\n".join(self.exact[: _FOLDED_LENGTH // 2].split("\n")[: _FOLDED_LINES // 2]) + "…"


@dataclass(frozen=True)
class SendTime(Field):
    """Its value is the moment, or None for as soon as it is approved."""

    zone: tzinfo = UTC

    @classmethod
    def of(cls, moment: float | None, zone: tzinfo) -> "SendTime":
        return cls(SEND_TIME, (), "Send at", moment, True, zone=zone)

    @property
    def help(self) -> str:
        return f"Year first, in {str(self.zone).replace('_', ' ')} time. Empty it to send as soon as it is approved."

    @property
    def dotted(self) -> str:
        return "send_at"

    @property
    def place(self) -> str:
        return ""

    @cached_property
    def exact(self) -> str:
        return "As soon as it is approved" if self.value is None else spoken_time(self.value, self.zone, weekday=True)

    @property
    def in_box(self) -> str:
        return send_time.for_a_box(self.value, self.zone)


def label(name: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", visible(name)).split()
    text = " ".join(word.upper() if word.lower() in ("id", "url", "cc", "bcc") else word.lower() for word in words)
    return text[:1].upper() + text[1:] or "Unnamed"


def fields_of(value: Any, editable: list[str] | None = None, look: Look = Look()) -> list[Field]:
    """One field for each plain value, however deeply it is nested. `editable` None means all of them."""

    def told(path: Path, keyword: str) -> str:
        text = schemas.at(look.schema, path).get(keyword) if look.schema else None
        return visible(text[:400]).strip() if isinstance(text, str) else ""

    def titles(path: Path) -> Iterator[str]:
        for depth, part in enumerate(path, 1):
            if isinstance(part, int):
                yield str(part + 1)
            else:  # a group's name is repeated in each of its rows
                yield shorten(told(path[:depth], "title"), 200) or label(
                    part if depth == len(path) else shorten(part, 200)
                )

    found = []
    for number, (path, leaf) in enumerate(leaves(value)):
        if path or leaf not in (None, {}):
            kind, plain = look.kind_at(path), not isinstance(leaf, dict | list)
            money = display.money_at(path, kind, value)
            bare_cents = money is None and kind.startswith("cents")
            found.append(
                Field(
                    name=f"field_{number}",
                    path=path,
                    label=(" › ".join(titles(path)) or "Content") + " (in cents)" * bare_cents,
                    value=leaf,
                    editable=plain and within(path, editable),
                    hint=shorten(told(path, "description"), 300) if path else "",
                    preview=kind if kind in display.PREVIEWS and isinstance(leaf, str) else None,
                    money=money if money and (leaf in (None, "") or money.amount(leaf) is not None) else None,
                )
            )
    return found


def leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, dict | list) and value:
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, (*path, name))
    else:
        yield path, value


def within(path: Path, editable: list[str] | None) -> bool:
    return editable is None or any(f"{dotted(path)}.".startswith(f"{name}.") for name in editable)


def dotted(path: Path) -> str:
    return ".".join(map(str, path))
