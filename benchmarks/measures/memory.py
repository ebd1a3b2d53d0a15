"""Memory of the whole service at rest."""

import asyncio

from benchmarks import workload
from benchmarks.options import Options
from benchmarks.report import Row
from benchmarks.service import stopline
from benchmarks.sink import Sink


async def measure(options: Options) -> list[Row]:
    runs = options.sized(200)
    async with Sink() as sink, stopline() as service:
        fresh = service.processes.pss_bytes() / 1e6
        await workload.throughput(service, sink, runs)
        await asyncio.sleep(3)
        used = service.processes.pss_bytes() / 1e6
        await service.client.get("/v1/runs?q=order")
        searched = service.processes.pss_bytes() / 1e6
    figure = f"{used:.0f} MB PSS after {runs} runs; {fresh:.0f} MB when just started; {searched:.0f} MB after a search"
    return [Row("Memory of the whole service at rest", figure, "under 260 MB", max(fresh, used, searched) < 260)]
