"""Work that is done while the store syncs a commit, when its thread would only wait."""

from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Generic, TypeVar

T = TypeVar("T")
UNDER_WAY = ContextVar("meanwhile", default=False)


class Meanwhile(Generic[T]):
    """It must reach nothing outside, since the commit may yet be refused."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._work = work
        self._done: list[T] = []

    def do(self) -> None:
        """Anew each time that the commit is sent, since an outage may lie between."""
        self._done.clear()
        UNDER_WAY.set(True)
        with suppress(Exception):  # it is no fault of the commit's, and `result` tries again
            self._done.append(self._work())
        UNDER_WAY.set(False)

    def result(self) -> T:
        return self._done[0] if self._done else self._work()
