"""One run at a time on a `Stage`, for the paths that need exact timing or a rare answer."""

import json
import secrets
from functools import partial

from approval.votes import Voter
from connectors.http.exchange import Reply
from connectors.providers.base import Answer
from connectors.providers.conversation import Call, Conversation
from jobs.config import Grant, Setup, Workspace
from jobs.model import Agent, Limits, Spec, Target
from jobs.rules.effects.claims import Report
from jobs.rules.effects.decide import Ballot, decide
from jobs.rules.messages import outbox
from jobs.rules.reports.run_object import describe
from jobs.rules.runs import claiming, review, start
from jobs.tools import Tool
from jobs.vault import Vault
from tests.engine.stage import SIGNER, Stage

OK, BROKEN, REFUSED = Reply(True, 200, text='{"id": 1}'), Reply(True, 500), Reply(True, 400)
ASKER = review.Asker("reviewer", "checked")


def setup_of(approvers=(), **tools):
    """Each tool is given by its settings. Unless they say otherwise, it needs no approval."""
    built = {
        name: Tool(
            **{"url": None if "performed_by" in given else f"https://shop.example/{name}", "approval": "never"} | given
        )
        for name, given in tools.items()
    }
    return Setup(
        Vault(["secret"]),
        Workspace(tools=built, approvers=list(approvers), signer=SIGNER),
        grants={"k": Grant(["admin"])},
    )


def calls(*made):
    """A model's answer that makes these calls, each a tool's name and its arguments."""
    made = [Call(id=secrets.token_hex(4), name=name, arguments=json.dumps(arguments)) for name, arguments in made]
    return Answer("completed", secrets.token_hex(4), calls=made)


def says(text):
    return Answer("completed", secrets.token_hex(4), text=text)


class Scene(Stage):
    def __init__(self, server, **tools):
        self.requests = []  # all that reached a peer
        super().__init__(server, setup_of(**tools), lambda waiting: self.requests.append(waiting.request))

    def effects(self, *steps, callback=None, **spec):
        tools = self.store.setup.home.tools
        planned = [start.Planned(Target(tool=name), arguments, tools[name].read_only) for name, arguments in steps]
        return self._start("effects", None, Limits(), planned, callback, **spec)

    def batch(self, name, rows, **spec):
        planned = [start.Planned(Target(tool=name), arguments) for arguments in rows]
        return self._start("effects", None, Limits(), planned, None, batch=True, together=True, **spec)

    def action(self, name, arguments=None, callback=None):
        return self._start("action", None, Limits(), [start.Planned(Target(tool=name), arguments or {})], callback)

    def claim(self, run_id):
        return self.store.change(lambda world: claiming.claim(world.find(run_id), "k", world))

    def report(self, run_id, outcome, **fields):
        self.store.change(lambda world: claiming.report(world.find(run_id), Report(outcome, "k", **fields), world))
        return self.described(run_id)

    def question(self):
        return self._start("question", None, Limits(), [start.Planned(Target(tool="approval"), {}, True)], None)

    def agent(self, limits=None, **fields):
        tools = [Target(tool=name) for name in self.store.setup.home.tools]
        return self._start(
            "agent", Agent(**{"input": "x", "model": "m", "tools": tools} | fields), limits or Limits(), [], None
        )

    def go(self, *replies, within=5):
        """Work whatever falls due within this many seconds, and give these replies to the requests in turn."""
        replies, until = list(replies), self.now + within
        for _ in range(500):
            if self.waiting and replies:
                self.waiting.pop(0).answer(replies.pop(0))
            elif (due := self.due()) and due[0][0] <= until:
                self.now = due[0][0]
                self.work(due[0][1])
            else:
                assert not replies, "nothing asked for these"
                return
        raise AssertionError("it never comes to rest")

    def review(self, run_id, action, *arguments):
        """The run that the action gives. `arguments` are those of the rule, without its run and its world."""
        self.now += 0.001
        return self.store.change(lambda world: action(world.find(run_id), *arguments, world)).id

    def approve(self, run_id, name="key:k", **fields):
        approval = self.run(run_id).having("awaiting_approval")[0].approval
        voter = Voter(name=name, via="key" if name == "key:k" else "link")
        self.store.change(
            partial(
                decide, approval.id, Ballot(voter, **{"decision": "approve", "digest": approval.shown.digest} | fields)
            )
        )

    def described(self, run_id):
        return describe(self.run(run_id), self.store.setup)

    def states(self, run_id):
        return [effect.state for effect in self.run(run_id).effects]

    def sent(self):
        return [request.url.rpartition("/")[2] for request in self.requests if hasattr(request, "url")]

    def told(self):
        """What the model was last told about its calls."""
        said = next(request for request in reversed(self.requests) if isinstance(request, Conversation))
        return [json.loads(result.text) for exchange in said.exchanges for result in exchange.results]

    def _start(self, kind, agent, limits, planned, callback, **fields):
        self.now += 0.001
        spec = Spec(kind=kind, key_name="k", idempotency_key=secrets.token_hex(4), agent=agent, **fields)
        waiter = callback and outbox.new_waiter(callback, [], None, self.store.setup)
        return self.store.change(partial(start.accept, start.Start(spec, limits, planned, waiter)))[0].id
