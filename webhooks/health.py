"""For the host and for Prometheus. These need no key, and show nothing but counts."""

from collections.abc import Iterator
from itertools import accumulate
from typing import get_args

from flask import Blueprint, Response, current_app
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from connectors.common.problem import Problem
from jobs.model import Status
from jobs.rules import indexes
from jobs.store.counters import APPROVAL_BUCKETS
from webhooks.service import service
from webhooks.writing import as_json

health = Blueprint("health", __name__)


@health.get("/healthz")
def healthz() -> Response:
    return as_json({"status": "ok"})


@health.get("/readyz")
def readyz() -> Response:
    store = service().store
    store.connection.check_format()
    store.read.check_room()
    if not store.read.worker_alive():
        detail = (
            "No worker is running, or it keeps failing and its log says why. Unless `serve` runs it, start one with "
            f"`{current_app.config['PROGRAM']} worker`; accepted runs wait for it."
        )
        raise Problem(503, "no_worker", detail)
    return as_json({"status": "ready"})


@health.get("/metrics")
def metrics() -> Response:
    return Response(generate_latest(_Collector()), content_type=CONTENT_TYPE_LATEST)


class _Collector:
    def collect(self) -> Iterator[Metric]:
        read = service().store.read
        counters, statuses = read.counters(), get_args(Status)

        settled = CounterMetricFamily("stopline_runs_settled", "Runs by outcome.", labels=["status", "stop_reason"])
        for name, count in counters.items():
            if name.startswith("settled:"):
                settled.add_metric(name.split(":")[1:], count)
        yield settled

        stored = GaugeMetricFamily("stopline_runs", "Stored runs by status.", labels=["status"])
        for status, count in zip(statuses, read.counts([indexes.status(status) for status in statuses]), strict=True):
            stored.add_metric([status], count)
        yield stored

        depth, age = read.queue()
        unknown, undelivered = read.counts([indexes.UNKNOWN, indexes.UNDELIVERED])
        yield GaugeMetricFamily("stopline_queue_depth", "Jobs waiting for a worker.", depth)
        yield GaugeMetricFamily("stopline_queue_age_seconds", "How long the first of them has waited.", age)
        yield GaugeMetricFamily("stopline_unknown_effects", "Runs with an effect to reconcile.", unknown)
        yield GaugeMetricFamily("stopline_undelivered_callbacks", "Runs whose result has not arrived.", undelivered)
        yield GaugeMetricFamily("stopline_pauses", "Pauses that are on.", len(read.controls().pauses))
        yield GaugeMetricFamily("stopline_worker_alive", "1 while a worker is running.", read.worker_alive())

        if (history := service().history).exists:
            mark = (trail := service().store.trail).mark(history.name)
            about = "How long the oldest change that is not in the history yet has waited."
            yield GaugeMetricFamily("stopline_history_lag_seconds", about, trail.lag(mark))
            yield GaugeMetricFamily("stopline_history_failing", "1 while a worker cannot reach it.", bool(mark.fault))

        totals = accumulate(counters.get(f"decided:{bound}", 0) for bound in APPROVAL_BUCKETS)
        buckets = [(floatToGoString(bound), total) for bound, total in zip(APPROVAL_BUCKETS, totals, strict=True)]  # type: ignore[no-untyped-call]
        yield HistogramMetricFamily(
            "stopline_approval_seconds",
            "From the question to its decision.",
            buckets,
            counters.get("decided:seconds", 0),
        )
