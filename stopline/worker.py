"""The worker process: job threads, their upkeep and, if it is set up, Slack's Socket Mode."""

import gc
import os
import signal
import threading
import time
from functools import partial

import structlog

from jobs.store.faults import NewerFormat, StoreUnavailable
from jobs.store.store import Store
from jobs.worker.rq_worker import ThreadedWorker
from jobs.worker.upkeep import Upkeep
from stopline import history_copy, program, tasks, wiring
from stopline.file_watch import FileWatch
from stopline.slack_sockets import SlackSockets

log = structlog.get_logger()


def work() -> None:
    """On SIGTERM, on Ctrl-C, or once a newer release has the store: take nothing new, and see the rest to its end."""
    runner = tasks.runner()
    store, stop = runner.store, runner.draining
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    if not _await_store(store, stop):
        return
    store.connection.check_format()
    store.connection.when_superseded = partial(_give_way, stop, superseded := list[NewerFormat]())
    for risk in store.read.ways_to_forget():
        log.warning("store.may_forget", warning=f"THE STORE CAN LOSE ACCEPTED RUNS: {risk}.")
    if (history := history_copy.history_of(store)).exists:
        store.copied_to = history.name
    if not os.environ.get(program.SUPERVISED):
        history_copy.start(store, stop)
    Upkeep(runner).start()
    FileWatch(store, "worker").start()
    runner.vitals.repeat("slack", SlackSockets(store).follow, 0.5, stop)
    gc.freeze()
    log.info("worker.started")
    ThreadedWorker(store, runner.advance, stop, runner.vitals).serve()
    log.info("worker.drained")
    if superseded:
        raise superseded[0]


def _give_way(stop: threading.Event, errors: list[NewerFormat], error: NewerFormat) -> None:
    errors.append(error)
    stop.set()


def _await_store(store: Store, stop: threading.Event) -> bool:
    """Say at once what is wrong, and wait for as long as it takes. False if told to stop first."""
    said = None
    while not stop.is_set():
        try:
            store.renew([])  # asks for nothing, and does not wait
        except StoreUnavailable as error:
            if said != (said := wiring.store_remedy(error)):
                log.warning("store.away", why=said)
            time.sleep(0.2)
        else:
            return True
    return False
