"""A connection that a worker keeps open and never uses. The store sees it close the moment that the worker dies.

A lease whose worker has no such connection ends early. One that is only slow keeps it, and so has the whole lease.
"""

import secrets
import threading
import time
from contextlib import suppress
from typing import Any

import redis

from jobs.store import keys

_TRY_EVERY = 1


class Presence:
    def __init__(self, client: Any) -> None:
        self.name = secrets.token_hex(4)
        self._source = client.connection_pool
        self._lock = threading.Lock()
        self._link: Any = None
        self._seen = False
        self._tried_at = -float("inf")

    def sign(self, owner: str) -> str:
        """A lease's owner, with this worker's name if the store is known to see it. Some stores allow no channels."""
        return f"{self.name}.{owner}" if self._seen else owner

    def holds(self) -> bool:
        with self._lock, suppress(redis.RedisError):
            return self._seen and not self._link.can_read()
        return False

    def follow(self, present: set[str]) -> None:
        """Given the workers that the store sees."""
        self._seen = self.name in present
        if self._seen or time.monotonic() < self._tried_at + _TRY_EVERY:
            return
        self._tried_at = time.monotonic()
        with self._lock:
            if self._link:
                self._link.disconnect()
                self._source.release(self._link)
                self._link = None
        with suppress(redis.RedisError):
            self._link = self._source.get_connection()
            self._link.send_command("SUBSCRIBE", keys.presence(self.name))
            self._link.read_response()
