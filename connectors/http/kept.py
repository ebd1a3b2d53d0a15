"""Connections that are kept open for a moment, for requests that may be repeated."""

import socket
import threading
import time
from collections.abc import Hashable
from dataclasses import dataclass, field

from urllib3.util.wait import wait_for_read

# Servers close an idle connection after 2 s at the soonest, and a request must not meet that.
_IDLE = 1
# A host's name may come to mean another address, which the guard must then see.
_LIFE = 30


@dataclass
class Link:
    socket: socket.socket
    proxied: bool
    opened_at: float = field(default_factory=time.monotonic)
    usable_until: float = 0


class Kept:
    """There are never more than were in use at once within the last second."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: dict[Hashable, list[Link]] = {}

    def take(self, way: Hashable) -> Link | None:
        while True:
            with self._lock:
                if not self._idle.get(way):
                    return None
                link = self._idle[way].pop()
            # Whatever there is to read on an idle connection is its end, or belongs to no request.
            if time.monotonic() < link.usable_until and not wait_for_read(link.socket, timeout=0):
                return link
            link.socket.close()

    def put(self, way: Hashable, link: Link) -> None:
        link.usable_until = min(time.monotonic() + _IDLE, link.opened_at + _LIFE)
        with self._lock:
            if not self._idle:
                threading.Thread(target=self._close_idle, name="kept", daemon=True).start()
            self._idle.setdefault(way, []).append(link)

    def _close_idle(self) -> None:
        while True:
            time.sleep(_IDLE)
            with self._lock:
                now = time.monotonic()
                for way, links in list(self._idle.items()):
                    for link in [link for link in links if link.usable_until <= now]:
                        links.remove(link)
                        link.socket.close()
                    if not links:
                        del self._idle[way]
                if not self._idle:
                    return
