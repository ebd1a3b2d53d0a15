"""A bounded set of connections to Redis or Valkey. Hosted stores allow few: Heroku's smallest takes 40 in all."""

import threading
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry
from redis.sentinel import Sentinel

from connectors.common.inputs import Input

T = TypeVar("T")
# The store works on one command at a time, so more connections would only overlap their waits for its disk.
SIZE = 7
_LONGEST_WAIT = 5
_IDLE_LIFE = 10


class RedisSettings(Input):
    url: str | None = None
    ca_file: str | None = None
    verify_certificate: bool = True


class Pool:
    def __init__(self, client: Any, size: int = SIZE) -> None:
        self._source = client.connection_pool
        self._room = SimpleQueue[None]()  # as a semaphore, since threading's own is written in Python
        for _ in range(size):
            self._room.put(None)
        self._lock = threading.Lock()
        self._idle: list[tuple[float, Any]] = []  # with when each was last used, oldest first
        self._closing = False

    def lend(self, use: Callable[[Any], T]) -> T:
        try:
            self._room.get(timeout=_LONGEST_WAIT)
        except Empty:
            raise redis.TimeoutError("every connection is waiting for an answer") from None
        try:
            with self._lock:
                link = self._idle.pop()[1] if self._idle else None
            link = link or self._source.get_connection()
            try:
                result = use(link)
            except BaseException:
                # The idle ones go too. Only redis-py's own pool knows where to reconnect after a failover.
                self._close(link)
                self._close_idle(used_before=time.monotonic(), keep=0)
                raise
            self._give_back(link)
            return result
        finally:
            self._room.put(None)

    def _give_back(self, link: Any) -> None:
        with self._lock:
            self._idle.append((time.monotonic(), link))
            if len(self._idle) > 1 and not self._closing:
                threading.Thread(target=self._close_spares, name="pool", daemon=True).start()
                self._closing = True

    def _close_spares(self) -> None:
        while True:
            time.sleep(_IDLE_LIFE / 2)
            self._close_idle(used_before=time.monotonic() - _IDLE_LIFE, keep=1)
            with self._lock:
                if len(self._idle) <= 1:
                    self._closing = False
                    return

    def _close_idle(self, used_before: float, keep: int) -> None:
        with self._lock:
            while len(self._idle) > keep and self._idle[0][0] <= used_before:
                self._close(self._idle.pop(0)[1])

    def _close(self, link: Any) -> None:
        link.disconnect()
        self._source.release(link)


def client_for(settings: RedisSettings) -> Any:
    url = urlsplit(settings.url or "")
    options: dict[str, Any] = {
        "protocol": 2,
        "socket_timeout": 3,
        "socket_connect_timeout": 2,
        "retry": Retry(NoBackoff(), 1),  # for a pooled connection that went stale
    }
    if url.scheme.startswith("rediss"):
        checked = settings.verify_certificate
        options |= {"ssl_cert_reqs": "required" if checked else "none", "ssl_check_hostname": checked}
        options |= {"ssl_ca_certs": settings.ca_file}
    if not url.scheme.endswith("+sentinel"):
        return redis.Redis.from_url(settings.url or "", **options)
    addresses = [urlsplit(f"//{address}") for address in url.netloc.rpartition("@")[2].split(",")]
    master, _, database = url.path.strip("/").partition("/")
    login = {"username": unquote(url.username or "") or None, "password": unquote(url.password or "") or None}
    options |= {"ssl": True} if url.scheme.startswith("rediss") else {}
    sentinels = [(address.hostname or "", address.port or 26379) for address in addresses]
    finder: Any = Sentinel(sentinels, sentinel_kwargs=options)
    return finder.master_for(master, db=int(database or 0), **login, **options)
