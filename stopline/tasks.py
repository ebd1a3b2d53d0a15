"""The function that a job names. A stock `rq worker stopline --serializer json` can run it too."""

from functools import cache

from jobs.model import Lane
from jobs.worker.outside import Outside
from jobs.worker.runner import Runner
from stopline import config, logs, wiring


@cache
def runner() -> Runner:
    config.load_env_file()
    settings = config.load()
    logs.configure(settings.log_level)
    store = wiring.store_of(settings, wiring.WORKER_PATIENCE)
    return Runner(store, Outside(), wiring.links_of(settings), settings.max_sends_per_host)


def advance(run_id: str, lane: Lane) -> None:
    runner().advance(run_id, lane)
