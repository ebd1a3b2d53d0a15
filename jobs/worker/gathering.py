"""Lets one thread do for several what each would do by itself."""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Gathering(Generic[T]):
    def __init__(self, handle: Callable[[list[T]], None]) -> None:
        self._handle = handle
        self._lock = threading.Lock()
        self._items: list[T] = []

    def add(self, item: T, wait: float) -> None:
        """The first to come waits for others, and then handles them all. The others return at once."""
        with self._lock:
            self._items.append(item)
            if len(self._items) > 1:
                return
        if wait:
            time.sleep(wait)
        with self._lock:
            items, self._items = self._items, []
        self._handle(items)
