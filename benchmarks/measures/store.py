"""What the service asks of its store: memory for each finished run, connections, and commands while it is idle."""

import asyncio

from benchmarks import workload
from benchmarks.options import Options
from benchmarks.report import Row
from benchmarks.service import Stopline, stopline
from benchmarks.sink import Sink
from benchmarks.waiting import each


async def measure(options: Options) -> list[Row]:
    runs, watched = options.sized(2000), options.sized(20)
    async with Sink() as sink, stopline() as service:
        await workload.throughput(service, sink, options.sized(100))
        before = _memory(service)
        started = [sink.expect() for _ in range(runs)]
        await each(lambda key: workload.start(service, sink, key), started, at_once=60)
        busy = _connections(service)
        await sink.called_back(started)
        await asyncio.sleep(3)
        commands = _commands(service)
        await asyncio.sleep(watched)
        sent, run = ((after - then) / watched for then, after in zip(commands, _commands(service), strict=True))
        each_run, idle = (_memory(service) - before) / runs, _connections(service)
    return [
        Row("Store memory for each finished run of one small request", f"{each_run / 1000:.1f} KB"),
        Row("Connections to the store", f"{busy} under 60 callers at once; {idle} at rest", "at most 20", busy <= 20),
        Row("Store commands of an idle `serve`", f"{sent:.0f} a second; {run:.0f} with those inside its scripts"),
    ]


def _memory(service: Stopline) -> int:
    return int(service.store.info("memory")["used_memory"])


def _connections(service: Stopline) -> int:
    return int(service.store.info("clients")["connected_clients"]) - 1  # our own


def _commands(service: Stopline) -> tuple[int, int]:
    """Round trips that reached the store, and all the commands that it ran."""
    stats = service.store.info("stats")
    return stats["total_reads_processed"], stats["total_commands_processed"]
