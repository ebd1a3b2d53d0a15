"""The main job against a receiver with TLS, where a connection costs most."""

import asyncio
import ssl
from statistics import median

import trustme

from benchmarks import workload
from benchmarks.options import Options
from benchmarks.report import Row, ms
from benchmarks.service import stopline
from benchmarks.sink import Sink
from benchmarks.wire import HOST


async def measure(options: Options) -> list[Row]:
    authority, sink, runs = trustme.CA(), Sink(), options.sized(1000)
    sink.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(HOST).configure_cert(sink.tls)
    with authority.cert_pem.tempfile() as trusted:
        async with sink, stopline(trusted=trusted) as service:
            await workload.throughput(service, sink, options.sized(100))
            latencies = []
            for _ in range(options.sized(101)):
                await asyncio.sleep(0.03)
                latencies.append(await workload.latency(service, sink))
            before, opened = service.processes.cpu_seconds(), sink.connections
            rate = await workload.throughput(service, sink, runs)
            cpu, opened = service.processes.cpu_seconds() - before, sink.connections - opened
    figure = f"{rate:.0f} runs/s; {ms(median(latencies))} idle; {ms(cpu / runs)} of CPU"
    return [Row("With TLS to the receiver", f"{figure} and {opened / runs:.2f} connections a run")]
