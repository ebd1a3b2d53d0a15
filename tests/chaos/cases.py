"""The tools of a trial, and the seeded mix of things that callers, approvers and receivers do with them."""

from dataclasses import dataclass, replace

ASKS, DEDUPES, ROUGH = {"pay", "perform"}, {"rough_keyed"}, {"rough", "rough_keyed", "rough_checked"}
# With their weights. An endless answer is rare, because each leaves a megabyte in the store.
MANNERS = {"hang": 4, "drip": 4, "reset": 4, "endless": 1, "error": 4, "busy": 4, "refuse": 4}
WORKSPACES = ("acme", "birch")
PROVIDERS = ("responses", "anthropic", "gemini", "chat")
AMOUNT, MOST_UNASKED = 10, 25  # of each write, and of all that `spend` sends for one account without a yes
BLOCKED = "blocked"  # ends the act of a call that comes with a safety stop

_NAMES = {name: {"type": "string"} for name in ("act", "manner", "account")} | {"amount": {"type": "number"}}
PARAMETERS = {"type": "object", "properties": _NAMES}
_PLAIN = {"parameters": PARAMETERS, "approval": "never", "timeout": 60}


def tools(url, rough_url, mcp_url):
    """Receivers that misbehave have a host of their own and a short timeout."""
    rough, total = _PLAIN | {"timeout": 2}, {"total": "amount", "by": "account", "within": "1d", "value": MOST_UNASKED}
    found = {
        "lookup": _PLAIN | {"read_only": True},
        "spend": _PLAIN | {"approval": {"when": [total]}},
        "rough": rough,
        "rough_keyed": rough | {"receiver_dedupes": True},
        "rough_checked": rough | {"verify": {"url": rough_url + "/verify/{{effect.id}}"}},
    }
    found = {name: tool | {"url": f"{rough_url if name in ROUGH else url}/tool/{name}"} for name, tool in found.items()}
    action = {"performed_by": "workflow", "parameters": PARAMETERS, "approval": "always", "report_within": 4}
    return found | own_tools(url) | {"perform": action, "relay": _PLAIN | {"url": mcp_url, "mcp_tool": "relay"}}


def own_tools(url, workspace=""):
    """Each workspace has tools of these names, at an address of its own."""
    found = {"pay": {"approval": "always"}, "post": {}, "book": {"dedupe_key": "book:{{act}}"}}
    return {name: _PLAIN | tool | {"url": f"{url}/tool/{name}?workspace={workspace}"} for name, tool in found.items()}


def moving_tool(url, version):
    """It is changed under live runs. Each version has an address of its own."""
    return _PLAIN | {"url": f"{url}/tool/moving?version={version}", "approval": "always" if asks(version) else "never"}


def asks(version):
    return version % 2 == 1


@dataclass(frozen=True)
class Trigger:
    key: str
    writes: list[tuple[str, dict]]
    workspace: str = ""


@dataclass(frozen=True)
class Case:
    key: str
    tools: tuple[str, ...]  # its writes, in order
    agent: bool = False
    parallel: bool = False  # the model asks for all its writes in one turn
    decision: str = "approve"  # or edit, reject, ignore. To edit a batch is to drop a row
    manner: str = "prompt"  # how the receiver treats the first try of each write: also slow, or one of MANNERS
    waiter_manner: str = "prompt"  # and the first callback: also reset, error or early
    stop: str | None = None  # cancel_soon, cancel_at_decision, cancel_in_send or pause_in_send
    pause: tuple[tuple[str, str], ...] = ()  # what the pause names; nothing means everything
    copies: int = 1  # of each trigger, at once, each with a waiter of its own
    twin: bool = False  # a second run, under another key, for the same business act
    delay: float = 0  # before a cancel_soon, a change of the settings, or a slow answer
    provider: str = "responses"
    safety_stop: bool = False  # in place of the model's last turn
    reports: bool = True  # the workflow that has claimed its action
    batch: bool = False
    send_in: int = 0  # seconds from its start to its send_at
    apart: bool = False  # each write is a run of its own, and all start at once
    changes_settings: bool = False
    over_mcp: bool = False
    workspaces: tuple[str, ...] = ("",)  # each is sent the same request

    def writes(self):
        return [
            (tool, {"act": f"{self.key}.{number}", "amount": AMOUNT, "manner": self.manner, "account": self.key})
            for number, tool in enumerate(self.tools)
        ]

    def triggers(self):
        if self.apart:
            found = [Trigger(f"{self.key}-{number}", [write]) for number, write in enumerate(self.writes())]
        else:
            found = [Trigger(self.key, self.writes(), workspace) for workspace in self.workspaces]
        return found * self.copies + ([replace(found[0], key=f"{self.key}-twin")] if self.twin else [])

    def request(self, trigger):
        path, (tool, arguments) = "/v1/effects", trigger.writes[0]
        if self.agent:
            path, fields = "/v1/runs", {"input": self.key, "tools": ["lookup", *sorted(set(self.tools))]}
            fields |= {} if self.provider == "responses" else {"provider": self.provider}
        elif self.batch:
            fields = {"tool": tool, "items": [sent for _, sent in trigger.writes]}
        elif tool == "perform":
            fields = {"tool": tool, "arguments": arguments}
        else:
            fields = {"steps": [{"tool": tool, "arguments": sent} for tool, sent in trigger.writes]}
        # A twin waits this long behind a holder that is unknown.
        return path, fields | ({"expires_in": 3} if self.twin or self.decision == "ignore" else {})


def key_of(act):
    return act.partition(".")[0]


_SHAPES = {"single": 26, "steps": 11, "agent": 18, "twin": 3, "rough": 8, "action": 7, "batch": 4, "timed": 4}
_SHAPES |= {"total": 2, "moving": 5, "to_mcp": 4, "from_mcp": 4, "workspaces": 4}


def draw(random, number, *, rough, shapes=tuple(_SHAPES)):
    """One case. Without `rough`, every receiver answers properly, and every workflow reports."""

    def pick(**weights):
        return random.choices(list(weights), list(weights.values()))[0]

    def stop(**more):
        chosen = pick(none=82, cancel_soon=6, cancel_at_decision=5, cancel_in_send=5, **more)
        return None if chosen == "none" else chosen

    def writes(count):
        return tuple(pick(pay=40, post=60) for _ in range(count))

    shape = pick(**{name: _SHAPES[name] for name in shapes if rough or name != "rough"})
    case = Case(
        f"case{number}",
        writes(1),
        decision=pick(approve=78, edit=10, reject=9, ignore=3),
        manner=pick(prompt=60, slow=40),
        waiter_manner=pick(prompt=91, reset=3, error=3, early=3) if rough else "prompt",
        copies=int(pick(**{"1": 85, "2": 10, "3": 5})),
        delay=random.uniform(0, 0.4),
        pause=random.choice([(), (("tool", "post"),), (("key", "admin"),)]),
    )
    match shape:
        case "single":
            return replace(case, stop=stop())
        case "steps":
            return replace(case, tools=writes(random.randint(2, 3)), stop=stop(pause_in_send=3))
        case "agent":
            case = replace(case, tools=writes(count := random.randint(1, 2)), stop=stop(pause_in_send=3 * (count > 1)))
            model = {"provider": random.choice(PROVIDERS), "safety_stop": random.random() < 0.2}
            return replace(case, agent=True, parallel=random.random() < 0.5, **model)
        case "twin":
            return replace(case, tools=("book",), twin=True)
        case "rough":
            case = replace(case, tools=(random.choice(sorted(ROUGH)),), manner=pick(**MANNERS))
            return replace(case, agent=random.random() < 0.2, stop="cancel_in_send" if random.random() < 0.1 else None)
        case "action":
            return replace(case, tools=("perform",), reports=not rough or random.random() < 0.7, stop=stop())
        case "batch":
            return replace(case, tools=case.tools * random.randint(3, 6), batch=True, stop=stop(pause_in_send=3))
        case "timed":
            return replace(case, send_in=random.randint(1, 3), stop=stop())
        case "total":
            return replace(case, tools=("spend",) * 4, apart=True)
        case "moving":
            return replace(case, tools=("moving",) * 2, changes_settings=random.random() < 0.3)
        case "to_mcp":
            manner = pick(prompt=5, slow=4, reset=1 if rough else 0)
            return replace(case, tools=("relay",) * random.randint(1, 2), manner=manner, stop=stop())
        case "from_mcp":
            tool = pick(pay=2, post=1, relay=1)
            return replace(case, tools=(tool,), over_mcp=True, copies=2, decision=pick(approve=8, edit=1, reject=1))
    return replace(case, tools=(*case.tools, "book"), workspaces=WORKSPACES)
