"""Starting a run, and waiting a little for its end."""

import time
from contextlib import suppress
from functools import partial

from jobs.model import AT_REST, Run
from jobs.rules.reports.run_object import RunObject, describe
from jobs.rules.runs.start import Start, accept, rehearse
from jobs.store.faults import StoreUnavailable
from jobs.store.reader import Reader
from webhooks.use_cases.caller import Caller
from webhooks.use_cases.requests import EffectsStart, QuestionStart, RunStart
from webhooks.use_cases.start_specs.agent import agent
from webhooks.use_cases.start_specs.effects import effects, question


def start(caller: Caller, fields: RunStart | EffectsStart | QuestionStart, key: str | None = None) -> RunObject:
    """The run is durable when this returns. `key` is an idempotency key that came beside the fields."""
    caller.require("start")
    if isinstance(fields, RunStart):
        wanted = agent(fields, caller, key)
    elif isinstance(fields, EffectsStart):
        wanted = effects(fields, caller, key)
    else:
        wanted = question(fields, caller, key)
    store, (run, replayed) = caller.service.store, commit(caller, wanted)
    run = wait_for(run, fields.wait, store.read)
    described = describe(run, store.setup)
    described.replayed = replayed
    if isinstance(fields, RunStart) and not store.setup.providers(caller.space, caller.name):
        described.warnings.append(
            "A real agent run needs a model provider. Add one under Settings, or set OPENAI_API_KEY."
        )
    if fields.context is not None:
        described.context = fields.context
    return described


def commit(caller: Caller, wanted: Start) -> tuple[Run, bool]:
    """The run, and whether it had been started before."""
    if wanted.spec.test:
        return caller.service.store.change(partial(rehearse, wanted)), False
    return caller.service.store.change(partial(accept, wanted), hopeful=not wanted.spec.together)


def wait_for(run: Run, seconds: float, read: Reader) -> Run:
    """The run once it is at rest, or as it stands after that time."""
    if seconds <= 0 or run.status in AT_REST:
        return run
    deadline, pause = time.monotonic() + seconds, 0.005
    with suppress(StoreUnavailable):  # the run is accepted, so the answer must say so
        while (left := deadline - time.monotonic()) > 0 and read.status(run.id) not in AT_REST:
            time.sleep(min(pause := min(pause * 1.5, 0.25), left))
        run = read.run(run.id) or run
    return run
