"""What the copy into the history costs the main job, and how far it falls behind."""

import asyncio
import sys
import time
from collections import defaultdict
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass
from statistics import harmonic_mean, mean

from benchmarks import workload
from benchmarks.options import Options
from benchmarks.report import Row
from benchmarks.service import DATABASES, Stopline, stopline
from benchmarks.sink import Sink
from benchmarks.waiting import Invalid
from jobs.rules import indexes
from jobs.store import keys


@dataclass(frozen=True)
class Burst:
    runs_per_second: float
    cpu_ms: float
    lag: float


async def measure(options: Options) -> list[Row]:
    names, runs, warm = ["off", *options.databases], options.sized(1000), options.sized(100)
    taken: dict[str, list[Burst]] = defaultdict(list)
    rounds = options.rounds * len(names)  # a tenth is less than one burst differs from the next
    async with Sink() as sink, AsyncExitStack() as stack:
        services = {name: await stack.enter_async_context(stopline(history=name)) for name in names}
        for service in services.values():
            await _burst(service, sink, warm)
        for number in range(rounds):
            first = number % len(names)
            for name in names[first:] + names[:first]:
                taken[name].append(burst := await _burst(services[name], sink, runs))
                print(f"round {number + 1}, {name}: {burst.runs_per_second:.0f} runs/s", file=sys.stderr)
        for name in options.databases:
            _check(services[name], warm + runs * rounds)
    rows = []
    for name in options.databases:
        pairs = list(zip(taken[name], taken["off"], strict=True))
        ratios = [on.runs_per_second / off.runs_per_second for on, off in pairs]
        cpu, lag = mean(on.cpu_ms - off.cpu_ms for on, off in pairs), max(burst.lag for burst in taken[name])
        with_it, without = (harmonic_mean([burst.runs_per_second for burst in taken[each]]) for each in (name, "off"))
        figure = f"{with_it / without:.2f}× (rounds: {min(ratios):.2f} to {max(ratios):.2f})"
        title = f"Runs per second with the history in {DATABASES[name]}, against none"
        rows += [
            Row(title, f"{figure}; {cpu:+.1f} ms of CPU a run", "over 0.9×", with_it / without > 0.9),
            Row("Its longest lag meanwhile", f"{lag:.1f} s", "within 2 s", lag <= 2),
        ]
    return rows


async def _burst(service: Stopline, sink: Sink, runs: int) -> Burst:
    """Its CPU time includes the copy of the last runs."""
    before, lag = service.processes.cpu_seconds(), 0.0
    work = asyncio.create_task(workload.throughput(service, sink, runs))
    while not (await asyncio.wait([work], timeout=0.5))[0]:
        if service.variables.get("STOPLINE_HISTORY_URL") != "off":
            lag = max(lag, await asyncio.to_thread(_wait_for_newest, service))
    await asyncio.sleep(1.5)
    await service.caught_up()
    cpu = service.processes.cpu_seconds() - before
    await service.log_rewritten()
    return Burst(work.result(), cpu / runs * 1000, lag)


def _wait_for_newest(service: Stopline) -> float:
    """Seconds until the newest run in the store is in the history."""
    began, newest = time.monotonic(), service.store.zrevrangebylex(keys.index(indexes.ALL), "+", "-", 0, 1)
    while newest and not service.history.ask(lambda view: view.events(newest[0].decode())):
        if time.monotonic() - began > 60:
            raise Invalid("A run did not reach the history within a minute.")
        time.sleep(0.2)
    return time.monotonic() - began


def _check(service: Stopline, runs: int) -> None:
    with closing(service.history.database) as database, database.reading() as connection:
        copied = connection.exec_driver_sql("SELECT count(*) FROM stopline_runs WHERE status = 'completed'").scalar()
    if copied != runs:
        raise Invalid(f"The history has {copied:,} completed runs, not {runs:,}.")
