"""The web process, as gunicorn loads it."""

import gc
import os
import signal
from collections.abc import Callable
from functools import partial

from stopline.loading import uncollected

with uncollected():
    import structlog
    from flask import Flask
    from gevent import Timeout
    from gevent.threadpool import ThreadPool

    from connectors.http.guard import is_loopback
    from jobs.history.history import History, HistoryUnavailable
    from jobs.store.faults import NewerFormat
    from jobs.worker.outside import Outside
    from stopline import address, config, logs, program, wiring
    from stopline.file_watch import FileWatch
    from webhooks.app import create_app
    from webhooks.use_cases.service import Service

# SQL runs on real threads, or a long report would hold up every request, a stop among them.
_HISTORY_THREADS = 4
_HISTORY_PATIENCE = 25  # seconds. A database that is frozen keeps its connections open, so no driver's limit applies


def _aside(threads: ThreadPool, work: Callable[[], object]) -> object:
    with Timeout(_HISTORY_PATIENCE, HistoryUnavailable(f"it did not answer within {_HISTORY_PATIENCE} s")):
        return threads.apply(work)


def application(host: str, port: int) -> Flask:
    settings = config.load(config.environment())
    logs.configure(settings.log_level)
    store = wiring.store_of(settings, wiring.WEB_PATIENCE)
    store.connection.when_superseded = _give_way
    FileWatch(store, "web").start()
    app = create_app(
        Service(
            store=store,
            settings=store.settings.current,
            history=History(wiring.history_url(settings), partial(_aside, ThreadPool(_HISTORY_THREADS))),
            outside=Outside(),
            links=wiring.links_of(settings),
            local_url=address.local_url(host, port),
            loopback=is_loopback(host),
        ),
        program=program.public_name(),
        key_hint=program.key_hint(),
        key_file=os.environ.get(program.KEY_FILE) or None,
    )
    gc.freeze()
    return app


def _give_way(error: NewerFormat) -> None:
    """Gunicorn then finishes the requests in hand, and exits."""
    structlog.get_logger().error("web.stopping", why=error.detail)
    os.kill(os.getppid(), signal.SIGTERM)
