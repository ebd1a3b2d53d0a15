"""The many requests of one question, as a table with its totals."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

from approval import display, previews
from approval.display import Path
from approval.fields import Field, Look, fields_of, leaves
from approval.money import Money
from connectors.common.jsontext import Json, as_text
from connectors.common.text import counted, shorten

_MOST_COLUMNS = 5
_CELL = 80
IN_A_MESSAGE = 5  # a batch of more rows is only summed up there


@dataclass(frozen=True)
class Request:
    """One row in full."""

    fields: list[Field]
    sent_as: list[Field]
    where: str | None


@dataclass(frozen=True)
class Row:
    id: str
    number: int
    tool: str
    title: str
    arguments: Json
    look: Look
    state: str
    dropped: str | None  # by whom
    request: Callable[[], Request]

    @cached_property
    def values(self) -> dict[Path, Any]:
        return dict(leaves(self.arguments)) if self.arguments else {}


@dataclass(frozen=True)
class Sheet:
    rows: list[Row]
    is_batch: bool  # or else steps, which have little in common and are each shown in full

    @property
    def noun(self) -> str:
        return "row" if self.is_batch else "step"

    @cached_property
    def kept(self) -> list[Row]:
        return [row for row in self.rows if not row.dropped]

    @property
    def count(self) -> str:
        return counted(len(self.kept), self.noun)

    @property
    def is_abridged(self) -> bool:
        """In a message or a list, which is then no place to approve it."""
        return self.is_batch and len(self.kept) > IN_A_MESSAGE

    def without(self, ids: set[str]) -> "Sheet":
        return replace(self, rows=[row for row in self.rows if row.id not in ids])

    @cached_property
    def totals(self) -> list[Field]:
        """The count, and a sum for each field that is money. Two currencies are never added up."""
        sums = defaultdict[tuple[str, Path], dict[Money, Decimal]](dict)
        labels: dict[tuple[str, Path], str] = {}
        for row in self.kept:
            for path, value in row.values.items() if row.look.display or row.look.callers else []:
                if (money := _money(row, path)) and (amount := money.amount(value)) is not None:
                    name: tuple[str, Path] = row.tool, tuple(part for part in path if isinstance(part, str))
                    sums[name][money] = sums[name].get(money, Decimal(0)) + amount
                    labels[name] = labels.get(name) or self._label(row, path)
        found = [(f"{self.noun.capitalize()}s", f"{len(self.kept):,}")]
        for name, parts in sums.items():
            found.append((labels[name], " and ".join(money.spoken(amount) for money, amount in parts.items())))
        return [_said(f"total_{number}", label, text) for number, (label, text) in enumerate(found)]

    @cached_property
    def common(self) -> list[Field]:
        """What every row of a batch has alike."""
        first = self.rows[:1] if self.is_batch and len(self.rows) > 1 else []
        return [f for row in first for f in fields_of(row.arguments, [], row.look) if f.path not in self._varying]

    @cached_property
    def columns(self) -> list[Field]:
        """Of the fields that differ, money comes first when there is no room for all, and long texts last."""
        ranked = sorted(self._differing, key=lambda field: (field.money is None, field.preview in ("html", "markdown")))
        chosen = {field.path for field in ranked[:_MOST_COLUMNS]}
        return [field for field in self._differing if field.path in chosen]

    @property
    def has_more_columns(self) -> bool:
        return len(self._varying) > len(self.columns)

    def cells(self, row: Row) -> Iterator[str]:
        for column in self.columns:
            value = row.values.get(column.path)
            value = value[: 20 * _CELL] if isinstance(value, str) else value
            cell = replace(column, value=value, money=column.money and _money(row, column.path))
            text = previews.words_of(cell) if cell.preview and isinstance(value, str) else cell.text
            yield shorten(" ".join(text[: 20 * _CELL].split()), _CELL)

    def line(self, row: Row) -> str:
        cells = zip(self.columns, self.cells(row), strict=True)
        return " · ".join(f"{shorten(column.label, 30)}: {text}" for column, text in cells if text)

    def matching(self, words: str) -> list[Row]:
        """Those that hold every word, in any of their values or as the table shows it."""
        wanted = _plain(words).split()

        def holds(row: Row) -> bool:
            text = _plain(" ".join([*map(as_text, row.values.values()), *self.cells(row)]))
            return all(word in text for word in wanted)

        return list(filter(holds, self.rows)) if wanted else self.rows

    @cached_property
    def summed_up(self) -> list[Field]:
        """For a message or a list: all of it if it is short, and otherwise its totals and its first rows."""
        found = list(self.totals)
        if not self.is_abridged:
            return found + [field for row in self.kept for field in self._in_full(row)]
        found += [replace(field, label=f"In every row › {field.label}") for field in self.common]
        found += [_said(row.id, f"Row {row.number}", self.line(row)) for row in self.kept[:IN_A_MESSAGE]]
        return [*found, _said("more", "And", counted(len(self.kept) - IN_A_MESSAGE, "more row"))]

    def _in_full(self, row: Row) -> Iterator[Field]:
        request, lead = row.request(), f"{self.noun.capitalize()} {row.number}"
        if request.where:
            yield _said(row.id, lead if self.is_batch else f"{lead}: {row.title}", request.where)
        for number, field in enumerate(request.fields + request.sent_as):
            yield replace(field, name=f"{row.id}_{number}", label=f"{lead} › {field.label}")

    def _label(self, row: Row, path: Path) -> str:
        field = next(field for field in fields_of(row.arguments, [], row.look) if field.path == path)
        name = " › ".join(part for part in field.label.split(" › ") if not part.isdecimal())
        return f"{name}, in total" if self.is_batch else f"{row.title} › {name}, in total"

    @cached_property
    def _varying(self) -> dict[Path, Row]:
        """With the first row that has it."""
        firsts: dict[Path, Row] = {}
        for row in self.rows:
            for path in row.values:
                firsts.setdefault(path, row)

        def differs(path: Path) -> bool:
            first = repr(firsts[path].values[path])
            return len(self.rows) == 1 or any(repr(row.values.get(path, ...)) != first for row in self.rows)

        return {path: row for path, row in firsts.items() if differs(path)}

    @cached_property
    def _differing(self) -> list[Field]:
        paths = list(self._varying)[: 10 * _MOST_COLUMNS]
        rows = {self._varying[path].id: self._varying[path] for path in paths}
        known = {f.path: f for row in rows.values() for f in fields_of(row.arguments, [], row.look)}
        return [known[path] for path in paths if path in known]


def _plain(text: str) -> str:
    """So that jurgen finds Jürgen."""
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold()))


def _money(row: Row, path: Path) -> Money | None:
    return display.money_at(path, row.look.kind_at(path), row.arguments)


def _said(name: str, label: str, text: str) -> Field:
    return Field(name, (name,), label, text, editable=False)
