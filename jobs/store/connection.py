"""Talking to the store: the one way to send it commands, its clock, and what to do while it is away or full."""

import hashlib
import itertools
import math
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from importlib.resources import files
from typing import Any, Literal, TypeVar

import hiredis
import redis
import structlog
from redis.exceptions import NoScriptError

from connectors.common import jsontext
from connectors.common.jsontext import Json
from jobs.model import FORMAT
from jobs.store import capacity, keys
from jobs.store.faults import NewerFormat, StoreFull, StoreUnavailable
from jobs.store.meanwhile import UNDER_WAY, Meanwhile
from jobs.store.pool import SIZE, Pool, RedisSettings, client_for

log = structlog.get_logger()
T = TypeVar("T")
Command = Sequence[object]
Verdict = Literal["committed", "conflict", "held"]
_VERDICTS: dict[int, Verdict] = {1: "committed", 0: "conflict", -1: "held"}
_SCRIPT = files("jobs.store").joinpath("scripts.lua").read_bytes()
_SCRIPT_ID = hashlib.sha1(_SCRIPT, usedforsecurity=False).hexdigest()


class Connection:
    def __init__(self, settings: RedisSettings, patience: float, size: int = SIZE) -> None:
        """`patience` is how many seconds a call goes on trying while the server is away."""
        self.client = client_for(settings)  # RQ needs one
        self.patience = patience
        self.folder = capacity.embedded_folder(settings)
        self.when_superseded: Callable[[NewerFormat], None] = lambda _: None
        self._pool = Pool(self.client, size)
        self._committers: list[str] = []  # idle names
        self._tokens = itertools.count()
        self._told: tuple[float, float, float] | None = None  # the server's time, with our two clocks' at that moment
        self._quiet_until = 0.0

    def ask(self, *commands: Command, patience: float | None = None) -> list[Any]:
        """The raw replies to these commands, in one round trip. They must be harmless to repeat."""
        return self.persist(lambda: self._exchange(commands), patience) if commands else []

    def one(self, *command: object, patience: float | None = None) -> Any:
        return self.ask(command, patience=patience)[0]

    def scan(self, *command: object, match: str = "*") -> Iterator[bytes]:
        cursor = None
        while cursor != b"0":
            cursor, found = self.one(*command, cursor or 0, "MATCH", match, "COUNT", 1000)
            yield from found

    def script(
        self,
        name: str,
        argument: object,
        patience: float | None = None,
        after: Sequence[Command] = (),
        meanwhile: Sequence[Meanwhile[Any]] = (),
    ) -> Any:
        commands = *after, ("EVALSHA", _SCRIPT_ID, 0, name, jsontext.encode(argument))
        stamp, result = self.persist(lambda: self._exchange(commands, meanwhile), patience)[-1]
        self._told = int(stamp) / 1e6, time.monotonic(), time.time()
        return result

    def commit(self, change: Json, meanwhile: Sequence[Meanwhile[Any]] = ()) -> Verdict:
        """While its reply is missing a commit is sent again, so the store keeps each committer's last token."""
        try:
            committer = self._committers.pop()
        except IndexError:
            committer = secrets.token_hex(8)
        receipt = {"committer": committer, "token": str(next(self._tokens)), "remember": int(self.patience) + 60}
        answer = self.script("commit", change | receipt | {"format": FORMAT, "clock": self.now()}, meanwhile=meanwhile)
        self._committers.append(committer)
        self.check_format(answer)
        return _VERDICTS[answer]

    def now(self) -> float:
        """The server's time, carried forward since its last answer."""
        if self._told:
            told, steady, wall = self._told
            passed = time.monotonic() - steady
            if abs(time.time() - wall - passed) < 1:  # the steady clock stands still while a machine sleeps
                return told + passed
        self.script("renew", [])
        return self.now()

    def silent_for(self) -> float:
        """Seconds since the server last ran a script for this process."""
        return time.monotonic() - self._told[1] if self._told else math.inf

    def check_format(self, found: int | None = None) -> None:
        """This only looks. The format is raised by the first commit or heartbeat, so a backup leaves it as it is."""
        if found is None:
            found = int(self.one("GET", keys.FORMAT) or self.one("SET", keys.FORMAT, FORMAT, "NX", "GET") or FORMAT)
        if found > FORMAT:
            self.when_superseded(error := NewerFormat(found))
            raise error

    def info(self) -> dict[str, str]:
        return dict(line.split(":", 1) for line in self.one("INFO").decode().splitlines() if ":" in line)

    def persist(self, action: Callable[[], T], patience: float | None = None) -> T:
        """Try again while the server is away. A store with no memory left answers, so nothing is gained by waiting."""
        deadline = time.monotonic() + (self.patience if patience is None else patience)
        while True:
            try:
                return action()
            except redis.RedisError as error:
                full = capacity.full_by(error, self.folder)
                if full and time.monotonic() > self._quiet_until:
                    self._quiet_until = time.monotonic() + 60
                    log.error("store.full", why=StoreFull(full).cause)
                if full == "memory" or time.monotonic() >= deadline:
                    raise (StoreFull(full) if full else StoreUnavailable(error)) from None
                time.sleep(0.2)

    def _exchange(
        self, commands: Sequence[Command], meanwhile: Sequence[Meanwhile[Any]] = (), *, first_try: bool = True
    ) -> list[Any]:
        """Straight on a connection: the client's own layers cost more than the server's work does."""
        if UNDER_WAY.get():  # as for the time, after the clock was set. Threads would wait for each other's connections
            raise RuntimeError("the store cannot be asked during a commit")
        connected, packed = False, b"".join(map(hiredis.pack_command, map(tuple, commands)))  # type: ignore[arg-type]

        def exchange(link: Any) -> list[Any]:
            nonlocal connected
            connected = True
            link.send_packed_command([packed], check_health=False)
            for work in meanwhile:
                work.do()
            return [link.read_response() for _ in commands]

        try:
            return self._pool.lend(exchange)
        except (redis.ConnectionError, NoScriptError):
            if not (first_try and connected):
                raise
        # The server has been restarted, which closes idle connections and empties its cache of scripts.
        return self._exchange([("SCRIPT", "LOAD", _SCRIPT), *commands], meanwhile, first_try=False)[1:]
