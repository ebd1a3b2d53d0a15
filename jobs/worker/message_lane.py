"""The errands of telling people: callbacks, approval messages and notices."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any
from urllib.parse import urlsplit

import structlog

from approval.channels.base import Channel, Gathered, Request, Spaced
from approval.links import Links
from approval.notice import Notice
from approval.policy import DEFAULT_EXPIRY
from connectors.channels import callbacks
from connectors.common import redact
from connectors.common.jsontext import Json
from connectors.http.exchange import Delivery, Outbound
from connectors.http.wire import written
from jobs.config import Setup
from jobs.model import Lane, Message, Run
from jobs.rules import indexes
from jobs.rules.messages import outbox, pacing, retries
from jobs.rules.reports import approval_view, callback_body, notices
from jobs.rules.scope import Scope
from jobs.rules.world import World
from jobs.store.faults import StoreUnavailable
from jobs.store.store import Store
from jobs.store.transaction import Transaction
from jobs.vault import SetupChanged
from jobs.worker.errands import Act, Errand, Finish
from jobs.worker.leases import Lease
from jobs.worker.outside import Outside

log = structlog.get_logger()
_DIGEST_LINES = 5
_MOST_RUNS_READ = 1000
# Spam filters and workflows quote what they refuse, and a delivery's error is shown to keys that may not approve.
_LINK_TOKEN = re.compile(r"(?:(?<=/a/)|(?<=/inbox/))[\w-]+")


class MessageLane:
    def __init__(self, outside: Outside, store: Store, links: Links) -> None:
        self._outside = outside
        self._store = store
        self._links = links

    def errands(self, run: Run, lane: Lane, world: Transaction) -> Iterator[Errand]:
        """Those that are due, the oldest first. Each lane has slots of its own at a peer."""
        space = world.setup.of(run)
        for at, position in outbox.upcoming(run, lane, world):
            if at > world.now:
                return
            message = run.messages[position]
            channel = None if message.kind == "callback" else space.channels.of(message.to)
            peer = (
                space.line(channel.name, channel.name)
                if channel
                else urlsplit(outbox.waiter_of(run, message).shown_url).netloc
            )
            yield Errand(str(position), f"{lane} {peer}", partial(self._begin, run, position, channel, world))

    def _begin(self, run: Run, position: int, channel: Channel[Any] | None, world: Transaction) -> Act | None:
        message, began, setup = run.messages[position], world.now, world.setup
        pace = channel.pace(message.to, updating=bool(message.ref)) if channel else None
        if channel and isinstance(pace, Spaced):
            pace = replace(pace, line=setup.of(run).line(channel.name, pace.line))
        if (way := pacing.choose(run, message, pace, world)) == "later":
            return None
        face = outbox.face(run, message) if message.kind in ("ask", "remind") else None
        message.attempts += 1
        message_id = f"msg_{run.id.removeprefix('run_')}_{position + 1}"
        if channel is None:
            prepared = world.meanwhile(partial(_prepare_callback, run, message, message_id, began, setup))
            deliver = partial(self._call_back, run, message, prepared, setup)
        else:
            digest = pace if isinstance(pace, Gathered) and way == "digest" else None
            deliver = partial(self._tell, run, message, message_id, began, channel, digest, setup)

        def act(lease: Lease) -> Finish:
            try:
                delivery = deliver()
            except (SetupChanged, StoreUnavailable) as error:
                delivery = Delivery("retry", error.detail)
            except Exception as error:  # it would only happen again, and is no reason to stop the run
                log.exception("message.fault", run=run.id)
                fault = f"Stopline could not write it ({type(error).__name__}). The worker's log has the details"
                delivery = Delivery("failed", fault, may_have_arrived=True)
            if delivery.error:
                delivery = replace(delivery, error=_LINK_TOKEN.sub(redact.MASK, delivery.error))

            def finish(run: Run, world: World) -> None:
                retries.record(run, run.messages[position], delivery, face, world)
                if way == "digest":
                    pacing.digest_sent(run, message, began if delivery.outcome == "delivered" else None, world)

            return finish

        return act

    def _tell(
        self,
        run: Run,
        message: Message,
        message_id: str,
        now: float,
        channel: Channel[Any],
        digest: Gathered | None,
        setup: Setup,
    ) -> Delivery:
        to, wires = message.to, self._outside.wires(setup, setup.of(run), channel.name, run.spec.loopback)
        if setting := channel.missing(to):
            raise SetupChanged(f"{setting} is no longer set")
        if digest is None:
            content = channel.render(self._news(run, message, now, setup), to)
        elif (content := self._digest(digest, to, run, now, setup)) is None:
            return Delivery("delivered")  # all that it was for were decided in the last moment
        if message.ref:
            return channel.update(content, message.ref, wires)
        return channel.send(content, to, message_id, now, wires)

    def _call_back(
        self, run: Run, message: Message, prepared: Callable[[], tuple[Json, Outbound]], setup: Setup
    ) -> Delivery:
        message.body, request = prepared()  # which the next commit would otherwise work out again
        waiter = outbox.waiter_of(run, message)
        confined = setup.is_confined(setup.space(waiter.workspace), waiter.key_name or "")
        guard = self._outside.guard(setup, run.spec.loopback, confined=confined)
        return callbacks.post(request, partial(self._outside.send, guard=guard))

    def _digest(self, digest: Gathered, to: str, sample: Run, now: float, setup: Setup) -> Any:
        workspace = sample.spec.workspace or ""
        label, read = indexes.approver(to), self._store.view(Scope(workspace)).read
        waiting = [
            question
            for run in islice(read.every(label), _MOST_RUNS_READ)
            for question in approval_view.pending(run, now, setup)
            if question.awaits(to)
        ]
        if not waiting:
            return None
        # The link may be this person's only way to these requests, so it lasts as long as they do.
        until = max(now + DEFAULT_EXPIRY, *(question.approval.expires_at for question in waiting))
        total = max(len(waiting), *read.counts([label]))
        url = self._links.inbox_url(setup.base_url(sample), to, until, workspace)
        return digest.render(waiting[:_DIGEST_LINES], total, url, until)

    def _news(self, run: Run, message: Message, now: float, setup: Setup) -> Request | Notice:
        if message.kind == "notice" and message.status == "paused":
            return notices.of_changed_tool(run, setup)
        about = run.effect(message.effect_id or "")
        if message.kind == "notice" and (not (about and about.approval) or message.to in setup.of(run).approvers):
            return notices.of_trouble(run, about, setup)
        effect = run.known_effect(message.effect_id)
        question = approval_view.question(run, effect, now, setup)
        if message.to not in question.approval.approvers:
            return notices.of_reassignment(run, setup)
        url = self._links.approval_url(setup.base_url(run), question.approval.id, message.to)
        if message.kind == "notice":
            return notices.of_failure(question, effect, url)
        return Request(question, url, reminder=message.kind == "remind")


def _prepare_callback(run: Run, message: Message, message_id: str, now: float, setup: Setup) -> tuple[Json, Outbound]:
    """Its run object, and the request that carries it."""
    waiter, described = outbox.waiter_of(run, message), outbox.body_of(run, message, setup)
    body = callback_body.stamped(described, message.queued_at, proceed=outbox.carries_proceed(run, message))
    body |= {"replayed": waiter.replayed} | ({} if waiter.context is None else {"context": waiter.context})
    space = setup.space(waiter.workspace)  # that of whoever listens, who knows no other secret
    return described, written(callbacks.signed(setup.vault.open(waiter.url), message_id, body, now, space.signer))
