"""Searches among 100,000 varied runs in the history, against 10,000."""

import asyncio
import random
import sys
import time
from collections import defaultdict
from contextlib import AsyncExitStack, closing
from datetime import UTC, datetime
from statistics import median
from urllib.parse import urlencode

from benchmarks import variety, workload
from benchmarks.options import Options
from benchmarks.report import Row, ms
from benchmarks.service import DATABASES, Stopline, stopline
from benchmarks.sink import Sink
from benchmarks.waiting import Invalid, until
from connectors.common.jsontext import Json
from connectors.common.text import DAY
from jobs.history import writing
from jobs.history.database import Database
from jobs.history.rows import Rows
from jobs.model import Run
from jobs.store import codec, keys

_BATCH, _PAGE = 5000, 25
_Search = tuple[dict[str, str], bool | None]


async def measure(options: Options) -> list[Row]:
    few, now = options.sized(10_000, least=100), time.time()
    times: dict[tuple[str, int], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    async with Sink() as sink, AsyncExitStack() as stack:
        sides = {
            (name, every): await stack.enter_async_context(stopline(history=name))
            for name in options.databases
            for every in (10, 1)  # the smaller has every tenth run of the larger
        }
        await _fill(sides, *await _real_run(sides[options.databases[0], 1], sink), 10 * few, now)
        draw, turns = random.Random(0), list(sides.items())
        for sample in range(options.sized(51) + 1):  # the first warms up
            turns.reverse()
            number = 10 * draw.randrange(few)
            for kind, search in _searches(number, _time_of(number, 10 * few, now)).items():
                for side, service in turns:
                    seconds = await _timed(service, search, variety.order(number))
                    times[side][kind] += [seconds] if sample else []
    rows = []
    for name in options.databases:
        for kind, taken in times[name, 1].items():
            before, after = median(times[name, 10][kind]), median(taken)
            title = f"Search for {kind}, among {10 * few:,} runs in {DATABASES[name]}"
            figure = f"{ms(after)}, slowest {ms(max(taken))}; {after / before:.2f}× its time among {few:,}"
            rows.append(Row(title, figure, "within 200 ms and 2×", after <= min(0.2, 2 * before)))
    return rows


def _searches(number: int, at: float) -> dict[str, _Search]:
    """Each with whether it must find this order (True), something (None) or nothing (False)."""
    order = variety.order(number)
    since, before = (datetime.fromtimestamp(at + days * DAY, UTC).date().isoformat() for days in (-7, 7))
    return {
        "an order number": ({"q": order.reference}, True),
        "a mail address": ({"q": order.mail}, True),
        "a surname": ({"q": order.surname}, None),
        "a common word, a tool and dates": (
            {"q": order.channel, "tool": order.tool, "since": since, "until": before},
            None,
        ),
        "a word that no run has": ({"q": f"nowhere{number}"}, False),
        "two common words that never meet": ({"q": "online counter"}, False),
    }


async def _timed(service: Stopline, search: _Search, order: variety.Order) -> float:
    (query, finds), began = search, time.monotonic()
    answer = await service.client.get(f"/v1/runs?{urlencode(query | {'limit': _PAGE})}")
    subjects = [run["subject"] for run in answer.json["data"]]
    if not (subjects if finds is None else subjects == [order.mail] * finds):
        raise Invalid(f"The search {query} found {subjects}.")
    return answer.at - began


async def _real_run(service: Stopline, sink: Sink) -> tuple[Run, list[Json]]:
    """One that was approved with a comment, sent and called back."""
    run_id = (await workload.start(service, sink, sink.expect(), "always")).json["id"]
    [approval] = (await service.client.get("/v1/approvals")).json["data"]
    yes = {"decision": "approve", "comment": "Yes"}
    await service.client.post(f"/v1/approvals/{approval['id']}/decision", yes, expect=200)
    await until(lambda: service.store.zscore(keys.CLOSED, run_id), "the first run to be over", 60)
    await service.caught_up()
    run = codec.decode({name.decode(): part.decode() for name, part in service.store.hgetall(keys.run(run_id)).items()})
    return run, (await service.client.get(f"/v1/runs/{run_id}/events")).json["data"]


def _time_of(number: int, runs: int, now: float) -> float:
    return now - variety.SPAN * (1 - number / runs)


async def _fill(sides: dict[tuple[str, int], Stopline], real: Run, events: list[Json], runs: int, now: float) -> None:
    for first in range(0, runs, _BATCH):
        numbers = range(first, min(first + _BATCH, runs))
        copies = [variety.copy_of(real, events, number, _time_of(number, runs, now)) for number in numbers]
        saving = [(service.history.database, copies[::every]) for (_, every), service in sides.items()]
        await asyncio.gather(*(asyncio.to_thread(_save, *each) for each in saving))
        print(f"{numbers.stop:,} runs are in", file=sys.stderr)


def _save(database: Database, copies: list[Rows]) -> None:
    with closing(database), database.writing() as connection:
        writing.save(connection, copies)
