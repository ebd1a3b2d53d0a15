"""Runs the chosen measures, and prints their figures as Markdown."""

import asyncio
import os
import platform
import signal
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import click

from benchmarks import report
from benchmarks.measures import (
    agents,
    approval,
    batch,
    blocking,
    cancel,
    copy,
    crowd,
    memory,
    parked,
    peers,
    scale,
    search,
    steps,
    store,
    tls,
    workers,
)
from benchmarks.options import Options
from benchmarks.service import DATABASES
from benchmarks.systems import TITLES
from benchmarks.waiting import Invalid

MEASURES = {
    module.__name__.rpartition(".")[2]: module
    for module in (
        peers,
        tls,
        cancel,
        approval,
        agents,
        blocking,
        parked,
        crowd,
        scale,
        search,
        copy,
        steps,
        batch,
        store,
        memory,
        workers,
    )
}


@click.command(epilog="\b\n" + "\n".join(f"{name:9}{module.__doc__}" for name, module in MEASURES.items()))
@click.argument("names", nargs=-1, type=click.Choice(list(MEASURES)), metavar="[MEASURE]...")
@click.option("--size", default=1.0, type=click.FloatRange(0, 4, min_open=True), help="Scales every count; try 0.02.")
@click.option("--rounds", default=7, type=click.IntRange(1, 50), show_default=True, help="Of `peers` and `copy`.")
@click.option("--systems", default=",".join(TITLES), show_default=True, help="What `peers` compares.")
@click.option("--peer-processes", default=1, type=click.IntRange(1, 16), show_default=True, help="For each peer.")
@click.option("--database", type=click.Choice(list(DATABASES)), help="Only this one, in `search` and `copy`.")
def main(
    names: Sequence[str], size: float, rounds: int, systems: str, peer_processes: int, database: str | None
) -> None:
    """Run the named measures, or all. A missed mark is reported; only a measure that could not be taken fails."""
    if sys.platform != "linux":
        raise click.ClickException("The benchmarks read CPU time and memory from /proc, so they need Linux.")
    chosen = list(dict.fromkeys(systems.split(",")))
    if unknown := set(chosen) - TITLES.keys():
        raise click.BadParameter(f"'{min(unknown)}' is not one of {', '.join(TITLES)}.", param_hint="--systems")
    # Either signal stops the servers, even in a background job, for which the shell ignores SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    print(_machine(), "" if size == 1 else f"Size {size:g}: the marks are meant for size 1.", end="\n\n", flush=True)
    options = Options(size, rounds, chosen, peer_processes, [database] if database else list(DATABASES))
    rows, failed = [], False
    for name in names or MEASURES:
        began = time.monotonic()
        try:
            rows += asyncio.run(MEASURES[name].measure(options))
        except (Invalid, OSError, EOFError) as error:
            failed = True
            rows.append(report.Row(name, "**could not be measured**"))
            click.echo(f"{name}: {type(error).__name__}: {error}", err=True)
        click.echo(f"{name} took {time.monotonic() - began:.0f} s", err=True)
    if rows:
        print(report.table(["Measure", "Figure", "Mark", "Aim"], [row.cells for row in rows]))
    sys.exit(failed)


def _machine() -> str:
    named = [line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")]
    processor = named[0].partition(": ")[2] if named else platform.machine()
    gigabytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9
    return (
        f"{len(os.sched_getaffinity(0))} cores of {processor}, {gigabytes:.0f} GB, "
        f"Python {platform.python_version()}; load {os.getloadavg()[0]:.2f} at the start."
    )


if __name__ == "__main__":
    main()
