"""The real runner and store, driven by events in random order, against an account of what really happened."""

import json
import random
from collections import Counter, defaultdict
from contextlib import closing, suppress
from functools import partial
from urllib.parse import urlsplit

from structlog.processors import format_exc_info
from structlog.testing import capture_logs

from approval.votes import Voter
from connectors.common.problem import Problem
from connectors.http.exchange import Reply
from connectors.providers.base import Answer
from connectors.providers.conversation import Call
from jobs.config import Grant, Setup, Workspace
from jobs.model import Agent, Limits, ProviderNote, Spec, Target
from jobs.rules import controls, indexes, lifecycle
from jobs.rules.agent import steps
from jobs.rules.effects.decide import Ballot, decide
from jobs.rules.messages import outbox
from jobs.rules.reports import next_actions, run_object
from jobs.rules.runs import review, start
from jobs.rules.runs.settle import settle
from jobs.store import shelf, upgrade
from jobs.store.transaction import Transaction
from jobs.tools import Tool
from jobs.vault import Vault
from tests.engine.stage import SIGNER, Stage

PEOPLE = ["a@x.example", "b@x.example", "c@x.example"]
# What the operator may change, and to what. The first of each is how it begins.
CHOICES = {
    "host": ["shop.example", "other.example"],
    "account": ["sandbox", "live"],
    "token": ["first", "second"],
    "policy": [(2, PEOPLE[:2]), (1, PEOPLE[:2]), (2, PEOPLE[1:]), (1, PEOPLE[2:])],
    "dedupes": [True, False],
    "read_only": [True, False],
    "has_mail": [True, True, False],
}
NAMES = ["charge", "mail", "post", "refund", "sync"]
PAUSES = [None, "charge", "other.example"]
ASKER = review.Asker("reviewer", "checked")
# What comes back, and whether the receiver had acted.
REPLIES = [
    *[(Reply(True, 200, text="{}"), True)] * 4,
    (Reply(True, 500), True),
    (Reply(True, 500), False),
    (Reply(True, error="timeout"), True),
    (Reply(True, 400), False),
    (Reply(True, 429), False),
    (Reply(False, error="refused"), False),
]
HEARD = [Reply(True, 200), Reply(False, error="refused"), Reply(True, 500), Reply(True, 410)]


def setup_of(host, account, token, policy, dedupes, read_only, has_mail):
    def tool(name, **fields):
        return Tool(url=f"https://{host}/{name}", headers={"X-Account": account, "Authorization": token}, **fields)

    tools = {
        "refund": tool(
            "refund", dedupe_key="{{order}}", approval={"expires_in": 400}, undo={"url": f"https://{host}/undo"}
        ),
        "post": tool("post", approval={"quorum": policy[0], "approvers": policy[1]}, retry_for=30),
        "charge": tool("charge", approval="never", receiver_dedupes=dedupes, retry_for=300, rate_limit="2/10s"),
        "mail": tool("mail", approval="never", verify={"url": f"https://{host}/probe"}),
        "sync": tool("sync", approval="never", read_only=read_only),
    }
    tools = {name: tool for name, tool in tools.items() if has_mail or name != "mail"}
    # A masked host must be paused, and told from another, like any other.
    hidden = tuple(CHOICES["host"])
    return Setup(
        Vault(["secret"]),
        Workspace(tools=tools, secrets=hidden, signer=SIGNER),
        grants={"k": Grant(["admin"])},
        review_expires_in=5000,
    )


def signature(url, headers, body):
    """What an approver agrees to, and what a receiver takes for the same request."""
    return url, headers["X-Account"], json.dumps(body)


class Story:
    def __init__(self, seed, server):
        self.dice, self.settings = random.Random(seed), {name: values[0] for name, values in CHOICES.items()}
        self.stage = Stage(server, setup_of(**self.settings), self.check_request)
        self.acting = self.stage.store.setup  # the settings of the process that has the event in hand
        self.happened = Counter()  # by effect id: how often the receiver acted
        self.first_sent = {}  # by effect id: the last request that may count, and whether its receiver deduplicated
        self.taken = {}  # by lane: the fields that came with its job
        self.shown = {}  # by digest: the request that approvers saw
        self.yeses = defaultdict(set)  # by effect id and that request: who approved
        self.cancelled, self.unsafe, self.proceeded, self.seen = set(), set(), set(), Counter()

    def change(self, rule):
        return self.stage.store.change(rule)

    def runs(self):
        return list(self.stage.store.read.every(indexes.ALL))

    def any_run(self):
        return self.dice.choice(self.runs())

    def any_call(self, names=NAMES):
        return self.dice.choice(names), {"order": self.dice.choice("AB"), "amount": self.dice.choice([1, 1, 2])}

    def start(self):
        dice, setup = self.dice, self.stage.store.setup
        agent = Agent(
            input="x", model="m", tools=[Target(tool=n) for n in NAMES], on_reject=dice.choice(["stop", "continue"])
        )
        agent = dice.choice([agent, None])
        calls = [] if agent else [self.any_call(sorted(setup.home.tools)) for _ in range(dice.randint(1, 3))]
        planned = [start.Planned(Target(tool=tool), given, setup.home.tools[tool].read_only) for tool, given in calls]
        key = f"e{dice.randint(0, 5)}"
        spec = Spec(kind="agent" if agent else "effects", key_name="k", idempotency_key=key, agent=agent)
        waiter = outbox.new_waiter(f"https://n8n.example/webhook-waiting/{dice.random()}", [], None, setup)
        limits = Limits(max_steps=4, max_seconds=300) if agent else Limits()
        self.change(partial(start.accept, start.Start(spec, limits, planned, waiter)))

    def work(self):
        if due := [lane for at, lane in self.stage.due() if at <= self.stage.now]:
            # A job may have been taken, with its run as it was then, some events ago.
            self.stage.work(lane := self.dice.choice(due), self.taken.pop(lane, None))
            self.taken |= {other: self.stage.take(other) for other in due[:1] if other != lane}

    def reconfigure(self):
        name = self.dice.choice(sorted(CHOICES))
        self.settings[name] = self.dice.choice(CHOICES[name])
        self.stage.restart(setup_of(**self.settings))
        self.acting = self.stage.store.setup
        if self.dice.random() < 0.5:  # a vote or the gate may come before the worker has got that far
            upgrade.follow_settings(self.stage.store, lambda: False)

    def check_request(self, waiting):
        """As it leaves: no other event has come between its commit and now."""
        run, request = self.stage.run(waiting.lane.split()[0]), waiting.request
        if waiting.kind in ("create", "retrieve"):
            assert run.id not in self.unsafe | self.cancelled, "promises 4 and 6: the model was asked after a stop"
        if waiting.kind == "http" and "n8n.example" in request.url:
            message = run.messages[int(request.headers["webhook-id"].rpartition("_")[2]) - 1]
            assert json.loads(request.body)["status"] == message.status, "a callback tells of a later state"
        if waiting.kind != "http" or "Idempotency-Key" not in request.headers:
            return
        effect = run.known_effect(request.headers["Idempotency-Key"])
        tool, covered = (
            self.stage.store.setup.home.tools[effect.tool],
            (None, effect.tool, urlsplit(request.url).hostname),
        )
        assert effect.state == "sending", "promise 1: intent comes first"
        assert run.id not in self.cancelled, "promise 4: sent after a cancel"
        assert not any(p.tool in covered for p in self.stage.store.read.controls().pauses), "promise 4: sent in a pause"
        assert run.id not in self.unsafe or effect.undoes, "promise 6: sent after a safety stop"
        self.seen["sends"] += 1
        if effect.undoes:
            return
        sent = signature(request.url, request.headers, json.loads(request.body))
        assert tool.read_only or not effect.read_only, "promise 1: a write is recorded as a lookup"
        if not tool.read_only and (self.happened[effect.id] or len(self.in_flight(effect)) > 1):
            assert tool.receiver_dedupes and self.first_sent[effect.id] == (sent, True), "promise 2: a blind resend"
            self.seen["resends"] += 1
        self.first_sent[effect.id] = sent, tool.receiver_dedupes
        yeses = self.yeses[effect.id, sent] & set(tool.policy.approvers or ["key:k"])
        assert tool.policy.ask == "never" or len(yeses) >= tool.policy.quorum, "promise 3: sent without a yes"
        self.seen["approved sends"] += bool(yeses)

    def in_flight(self, effect):
        sends = [waiting.request for waiting in self.stage.waiting if waiting.kind == "http"]
        return [request for request in sends if request.headers.get("Idempotency-Key") == effect.id]

    def answer(self, *, heard=None):
        if not self.stage.waiting:
            return
        waiting = self.stage.waiting.pop(self.dice.randrange(len(self.stage.waiting)))
        request, self.acting = waiting.request, waiting.setup
        if waiting.kind != "http":
            reply = Answer("unrecognised", "r") if waiting.kind == "cancel" else self.model_answer(waiting)
        elif "n8n.example" in request.url:
            reply, told = heard or self.dice.choice(HEARD), json.loads(request.body)
            if told["proceed"] and reply.status in (200, 500):
                self.proceeded.add((told["id"], request.url))
        elif "/probe" in request.url:
            found = [{"id": 1}] if self.happened[request.headers["webhook-id"]] else []
            reply = Reply(True, 200, text=json.dumps({"object": "list", "data": found}))
        else:
            reply, acted = self.dice.choice(REPLIES)
            self.happened[request.headers["Idempotency-Key"]] += acted
        waiting.answer(reply)

    def model_answer(self, waiting):
        calls = [
            Call(id=str(self.dice.random()), name=name, arguments=json.dumps(given))
            for name, given in (self.any_call() for _ in range(self.dice.randint(0, 3)))
        ]
        verdict = self.dice.choice(["completed"] * 12 + ["working", "passing", "safety", "unrecognised"])
        self.unsafe |= {waiting.lane.split()[0]} if verdict == "safety" else set()
        return Answer(verdict, f"resp_{self.dice.random()}", text="Done.", calls=calls)

    def lose_lease(self):
        if leases := self.stage.leases():
            self.stage.end_lease(self.dice.choice(leases))

    def vote(self):
        asked = [effect for run in self.runs() for effect in run.effects if effect.approval]
        if asked := [effect for effect in asked if effect.approval.state == "pending" or self.dice.random() < 0.1]:
            effect, voter = self.dice.choice(asked), Voter(name=self.dice.choice(PEOPLE), via="link")
            voter = voter if effect.tool == "post" else Voter(name="key:k", via="key")
            decision = self.dice.choice(["approve"] * 9 + ["reject"])
            edit = self.any_call()[1] if self.dice.random() < 0.2 else None
            ballot = Ballot(voter, decision, effect.approval.shown.digest, None, edit)
            url, account, seen = self.shown[ballot.digest]
            self.change(partial(decide, effect.approval.id, ballot))
            if decision == "approve":
                self.yeses[effect.id, (url, account, json.dumps(edit) if edit else seen)].add(voter.name)

    def review(self):
        run_id, action = (
            self.any_run().id,
            self.dice.choice(["cancel", "resume", "retry", "undo", "reconcile"] * 2 + ["resume", "reconcile"] * 3),
        )

        def act(world):
            settle(run := world.find(run_id), world)
            listed, doubt = next_actions.available(run, world.setup), next(iter(run.having("unknown")), None)
            if action == "reconcile" and (doubt is None or self.in_flight(doubt)):
                return  # an honest reviewer cannot know yet
            repeat = {"cancel": run.cancelled and run.closed, "retry": run.retried_as, "undo": run.undone_by}.get(
                action
            )
            larger = Limits(max_steps=len(run.turns) + 5, max_seconds=run.usage.seconds + 400)
            try:
                {
                    "cancel": lambda: review.cancel(run, ASKER, world),
                    "resume": lambda: review.resume(run, ASKER, larger if run.spec.agent else Limits(), world),
                    "retry": lambda: review.retry(run, ASKER, None, None, world),
                    "undo": lambda: review.undo(run, ASKER, world),
                    "reconcile": lambda: review.reconcile(
                        run, doubt.id, bool(self.happened[doubt.id]), None, ASKER, world
                    ),
                }[action]()
            except Problem as problem:
                assert action not in listed, f"{action} is listed but refused: {problem}"
                raise
            assert action in listed or repeat, f"{action} is not listed but worked"
            self.seen["repairs"] += 1

        self.change(act)
        self.cancelled |= {run_id} if action == "cancel" else set()

    def alert(self):
        if (run := self.any_run()).spec.agent and self.dice.random() < 0.3:
            self.change(lambda world: steps.alerted(world.find(run.id), ProviderNote(code="other"), world))
            self.unsafe.add(run.id)

    def pause(self):
        tool = self.dice.choice(PAUSES)
        if self.dice.random() < 0.3:
            self.change(partial(controls.pause, controls.Hold(tool), "admin", None))
        else:
            self.change(partial(controls.unpause, controls.Hold(tool), "admin"))

    def tick(self):
        self.stage.now += self.dice.choice([1, 1, 1, 3, 3, 20, 200])

    def play(self, event):
        self.stage.now += 0.001  # so that run ids sort the same way each time
        self.acting = self.stage.store.setup
        with suppress(Problem):
            event()
        self.check()

    def check(self):
        applied_keys = Counter()
        for run in self.runs():
            for effect in run.effects:
                if effect.approval and effect.approval.shown.digest not in self.shown:
                    tool = self.acting.home.tools[effect.tool]
                    self.shown[effect.approval.shown.digest] = signature(tool.url, tool.headers, effect.arguments)
                if self.happened[effect.id] and not effect.read_only:
                    assert effect.state in ("applied", "undone", "unknown") or effect.doubtful, (
                        "promise 1: an unrecorded effect"
                    )
                assert effect.state != "applied" or self.happened[effect.id], "reported as done, and it was not"
                if effect.tool == "refund" and effect.state == "applied" and not effect.undoes:
                    applied_keys[effect.arguments["order"]] += 1
            assert len(run.having("sending")) <= 1
            assert not run.having("unknown") or run.status not in ("completed", "stopped")
            assert run.id not in self.unsafe or lifecycle.is_safety(run), "promise 6: a safety stop was lifted"
            assert sum(run_id == run.id for run_id, _ in self.proceeded) <= 1, "two waiters may proceed"
            if run_object.describe(run, self.stage.store.setup).safe_to_retry:
                assert not any(self.happened[e.id] for e in run.effects if e.state != "undone" and not e.read_only)
        assert max(applied_keys.values(), default=0) <= 1, "one business act was done twice"

    def wind_up(self):
        """With nobody acting any more, only the store's timers move a run: each must settle, and tell its waiters."""
        stage = self.stage
        stage.waiting.clear()  # those workers never come back
        for lane in stage.leases():
            stage.end_lease(lane)
        for tool in PAUSES:
            self.change(partial(controls.unpause, controls.Hold(tool), "admin"))
        for _ in range(3000):
            if not (due := stage.due()):
                break
            stage.now = due[0][0]
            self.play(partial(stage.work, due[0][1]))
            while stage.waiting:
                self.play(partial(self.answer, heard=HEARD[0]))
        assert not due, "a run never comes to rest"
        for run in self.runs():
            assert run.settled, "promise 5: a run is never answered"
            assert {waiter.id for waiter in run.waiters} <= {
                m.to for m in run.messages if m.state in ("delivered", "undelivered")
            }


EVENTS = (
    ["work", "answer"] * 7
    + ["vote", "review"] * 4
    + ["tick", "start", "reconfigure"] * 2
    + ["lose_lease", "alert", "pause"]
)


def test_the_six_promises_hold_after_every_event(server, monkeypatch):
    seeds, seen, commit = range(40), Counter(), Transaction.commit

    def checked_commit(transaction, terms):
        if (verdict := commit(transaction, terms)) == "committed":
            assert all(story.stage.is_stored_whole(s.run) for s in transaction.snapshots.values()), "a change was lost"
        return verdict

    monkeypatch.setattr(Transaction, "commit", checked_commit)
    monkeypatch.setattr(shelf, "WORTH_KEEPING", 1000)  # so that some of these small runs are kept, and some not
    for seed in seeds:
        story = Story(seed, server)
        # The runner survives any exception, so an assertion that fails under it shows only in its log.
        with closing(story.stage), capture_logs(processors=[format_exc_info]) as logs:
            for event in ["start", *story.dice.choices(EVENTS, k=150)]:
                story.play(getattr(story, event))
            story.wind_up()
        assert [f"seed {seed}: {line['exception']}" for line in logs if "exception" in line] == []
        seen += story.seen
    # Any event may be refused, so the promises would also hold if every one were.
    assert seen["sends"] > len(seeds)
    assert seen["approved sends"] and seen["resends"] and seen["repairs"], seen
