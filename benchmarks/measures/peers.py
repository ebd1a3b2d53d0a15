"""Throughput, latency and CPU, beside DBOS, LangGraph and no durability."""

import asyncio
import sys
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass
from statistics import median

from benchmarks import postgres, report, systems, workload
from benchmarks.options import Options
from benchmarks.report import Row
from benchmarks.sink import Sink

# A system still records a run after its callback has arrived. That work counts, and must not slow the next sample.
_AFTERMATH = 0.3


@dataclass(frozen=True)
class Figures:
    runs_per_second: float
    latency_ms: float
    cpu_ms: float
    pss_mb: float


Round = dict[str, Figures]


async def measure(options: Options) -> list[Row]:
    names, runs = options.systems, options.sized(1000)
    titles = systems.TITLES | ({"dbos": f"{systems.TITLES['dbos']} {postgres.version()}"} if "dbos" in names else {})
    rounds: list[Round] = []
    for number in range(options.rounds):
        rounds.append({})
        first = number % len(names)
        for name in names[first:] + names[:first]:
            rounds[-1][name] = figures = await _take(name, runs, options)
            print(f"round {number + 1}, {name}: {figures.runs_per_second:.0f} runs/s", file=sys.stderr)
    lines = []
    for name in names:
        columns = zip(*(astuple(taken[name]) for taken in rounds), strict=True)
        lines.append([titles[name], *(f"{median(column):.1f}" for column in columns)])
    heads = [f"Median of {len(rounds)} × {runs:,} runs", "Runs/s", "Idle latency, ms", "CPU per run, ms", "PSS, MB"]
    print(report.table(heads, lines), flush=True)
    return list(_comparisons(rounds)) if "stopline" in names else []


async def _take(name: str, runs: int, options: Options) -> Figures:
    async with Sink() as sink, systems.launch(name, options.peer_processes) as system:
        await workload.throughput(system, sink, options.sized(100))
        await asyncio.sleep(_AFTERMATH)
        latencies = []
        for _ in range(options.sized(101)):
            latencies.append(await workload.latency(system, sink))
            await asyncio.sleep(_AFTERMATH / 10)
        before = system.processes.cpu_seconds()
        rate = await workload.throughput(system, sink, runs)
        await asyncio.sleep(_AFTERMATH)
        cpu = system.processes.cpu_seconds() - before
        return Figures(rate, median(latencies) * 1000, cpu / runs * 1000, system.processes.pss_bytes() / 1e6)


def _comparisons(rounds: list[Round]) -> Iterator[Row]:
    def against(names: list[str], best: Callable[..., float], figure: str) -> tuple[float, str]:
        """Stopline's figure over the best of theirs in the same round: the median, and that with each round's."""
        ratios = [getattr(r["stopline"], figure) / best(getattr(r[name], figure) for name in names) for r in rounds]
        return median(ratios), f"{median(ratios):.2f}× (rounds: {', '.join(f'{ratio:.2f}' for ratio in ratios)})"

    if peers := [name for name in ("dbos", "langgraph") if name in rounds[0]]:
        whom = "the better peer" if len(peers) > 1 else systems.TITLES[peers[0]]
        ratio, text = against(peers, max, "runs_per_second")
        yield Row(f"Runs per second, against {whom}", text, "at least 2×", ratio >= 2, "3×", ratio >= 3)
        ratio, text = against(peers, min, "latency_ms")
        yield Row(
            f"Idle latency to the callback, against {whom}", text, "at most 0.85×", ratio <= 0.85, "0.5×", ratio <= 0.5
        )
    if all("floor" in taken and taken["floor"].cpu_ms for taken in rounds):  # a few runs may not fill one clock tick
        ratio, text = against(["floor"], min, "cpu_ms")
        yield Row("CPU per run, against no durability", text, "at most 2.3×", ratio <= 2.3, "2×", ratio <= 2)
