"""Following a long list of models at a cost that grows with what changes in it, and not with its length."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, Generic, TypeVar

from connectors.common.plain import Plain


class Watched(Plain, dict=True):
    """It tells those who follow it of each assignment. A copy of it is followed by nobody."""

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        for changed, position in self.followers:
            changed.add(position)

    @cached_property
    def followers(self) -> list[tuple[set[int], int]]:
        return []


T = TypeVar("T", bound=Watched)


class Changes:
    """For a list that only grows, or is replaced as a whole."""

    def __init__(self) -> None:
        self._parts: Sequence[Watched] = ()
        self._followed = 0
        self._changed: set[int] = set()

    def take(self, parts: Sequence[Watched]) -> set[int]:
        """The positions of those that were added or assigned to since this was last asked."""
        if parts is not self._parts:
            self._parts, self._followed, self._changed = parts, 0, set()
        for position in range(self._followed, len(parts)):
            parts[position].followers.append((self._changed, position))
            self._changed.add(position)
        found, self._followed = set(self._changed), len(parts)
        self._changed.clear()
        return found


class Index(Generic[T]):
    """The positions of a list's parts, by their labels."""

    def __init__(self, labels_of: Callable[[T], Iterable[str]]) -> None:
        self._labels_of = labels_of
        self._changes = Changes()
        self._labels: dict[int, tuple[str, ...]] = {}
        self._positions = defaultdict[str, set[int]](set)

    def of(self, parts: Sequence[T]) -> dict[str, set[int]]:
        for position in self._changes.take(parts):
            for label in self._labels.get(position, ()):
                self._positions[label].discard(position)
            self._labels[position] = labels = tuple(self._labels_of(parts[position]))
            for label in labels:
                self._positions[label].add(position)
        return self._positions
