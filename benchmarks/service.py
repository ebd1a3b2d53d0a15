"""`stopline serve` with its defaults, on a fresh data folder."""

import asyncio
import json
import re
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import redis

from benchmarks import postgres
from benchmarks.model import Model
from benchmarks.processes import Processes
from benchmarks.waiting import until
from benchmarks.wire import Client
from benchmarks.workload import System
from jobs.history.history import History
from stopline import program
from stopline.config import Settings
from stopline.datadir import DataDir
from stopline.demo.loopback import free_port

_COMMAND = [sys.executable, "-m", "stopline"]
# Nothing listens on port 9, so a measure that has no stand-in can never reach a hosted service.
_NOWHERE = "http://127.0.0.1:9"
OTHER_KEY = "the-key-of-another-client"
DATABASES = {"sqlite": "SQLite", "postgresql": "PostgreSQL"}


@dataclass(frozen=True)
class Stopline(System):
    store: Any  # a client of the embedded server
    variables: dict[str, str]  # what a further process needs to join it

    async def add_worker(self) -> None:
        before = self.store.scard("rq:workers")
        self.processes.start([*_COMMAND, "worker"], self.variables)
        await until(lambda: self.store.scard("rq:workers") > before, "a worker to register", 120)

    @cached_property
    def history(self) -> History:
        return History(
            self.variables.get("STOPLINE_HISTORY_URL") or f"sqlite:///{self.variables[program.HISTORY_FILE]}"
        )

    async def lag(self) -> float:
        """Seconds that the history is behind, by /metrics."""
        found = re.search(rb"^stopline_history_lag_seconds (.+)", (await self.client.get("/metrics")).body, re.M)
        return float(found[1]) if found else 0

    async def caught_up(self) -> None:
        async with asyncio.timeout(300):
            while await self.lag():
                await asyncio.sleep(0.2)

    async def log_rewritten(self) -> None:
        """The store compacts its log in a child process after a burst of writes, which is no part of being idle."""
        await until(lambda: not self.store.info("persistence")["aof_rewrite_in_progress"], "the store's log", every=0.5)


@asynccontextmanager
async def stopline(
    model: Model | None = None, *, other_key: bool = False, history: str = "sqlite", trusted: str = ""
) -> AsyncIterator[Stopline]:
    """`history` is one of DATABASES, or "off". `trusted` is the file of a certificate authority."""
    variables = {"OPENAI_BASE_URL": f"{model.url if model else _NOWHERE}/v1", "STOPLINE_SLACK_API_URL": _NOWHERE}
    variables |= {"SSL_CERT_FILE": trusted} if trusted else {}
    if other_key:
        other = {"secret": OTHER_KEY, "inline": True, "scopes": ["run", "approve"]}
        variables["STOPLINE_CONFIG_YAML"] = json.dumps({"keys": {"other": other}})
    async with Processes() as processes:
        if history != "sqlite":
            url = await postgres.start(processes, "postgres") if history == "postgresql" else history
            variables["STOPLINE_HISTORY_URL"] = url
        port, data = free_port(), DataDir(processes.folder / "data")
        processes.start([*_COMMAND, "serve", "--port", str(port), "--data-dir", data.path], variables)
        await processes.logged("Stopline is running")
        variables |= data.variables(Settings(), generate=False)
        client = Client(port, {"Authorization": f"Bearer {variables['STOPLINE_API_KEY']}"})
        with closing(client), redis.Redis.from_url(variables["REDIS_URL"], protocol=2, socket_timeout=60) as store:
            yield Stopline(client, processes, store, variables)
