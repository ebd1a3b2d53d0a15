"""Work that is done while the store syncs a commit, when its thread would only wait."""

from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

T = TypeVar("T")


class Meanwhile(Generic[T]):
    """It must reach nothing outside, since the commit may yet be refused."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._work = work
        self._done: list[T] = []

    def do(self) -> None:
        """Anew each time that the commit is sent, so that an outage leaves nothing stale."""
        self._done.clear()
        with suppress(Exception):  # it is no fault of the commit's, and comes up again in `result`
            self._done.append(self._work())

    def result(self) -> T:
        return self._done[0] if self._done else self._work()
