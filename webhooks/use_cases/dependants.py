"""What would miss a setting if it were removed."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from jobs.model import Run
from jobs.rules import indexes
from jobs.rules.scope import Scope
from jobs.settings.entries import Section
from webhooks.use_cases.caller import Caller

_MOST_READ = 300


@dataclass(frozen=True)
class Dependants:
    runs: list[Run] = field(default_factory=list)  # that are under way
    more_runs: bool = False  # older ones were not looked at
    keys: list[str] = field(default_factory=list)
    tools: list[str] = field(default_factory=list)
    approvers: list[str] = field(default_factory=list)


def of(caller: Caller, section: Section, name: str) -> Dependants:
    caller.require("configure")
    if section == "workspaces":
        caller = replace(caller, workspace=name, service=caller.service.within(Scope(name)))
    space, setup = caller.space, caller.service.setup
    asked = dict.fromkeys([*space.approvers, *(a for tool in space.tools.values() for a in tool.policy.approvers)])

    def under_way(uses: Callable[[Run], object], *labels: str) -> Dependants:
        page = caller.service.store.read.page([indexes.ACTIVE, *labels], _MOST_READ)
        own = [run for run in page.runs if (run.spec.workspace or "") == caller.workspace and uses(run)]
        return Dependants(own, page.next_cursor is not None)

    match section:
        case "tools":
            keys = [own for own, key in space.keys.items() if name in (setup.grant(key).tools or [])]
            return replace(under_way(lambda run: _uses(run, name)), keys=keys)
        case "keys":
            tools = [own for own, tool in space.tools.items() if f"key:{name}" in tool.policy.approvers]
            return replace(under_way(bool, indexes.key(space.keys[name])), tools=tools)
        case "providers":
            return under_way(lambda run: run.spec.agent and run.engine.provider == name)
        case "workspaces":
            return replace(under_way(bool), keys=list(space.keys), tools=list(space.tools))
    channel = "mail" if section == "email" else section
    return Dependants(approvers=[a for a in asked if (found := space.channels.of(a)) and found.name == channel])


def _uses(run: Run, tool: str) -> bool:
    offered = [*run.agent.tools, *filter(None, [run.agent.post_to])] if run.spec.agent else []
    return any(target.tool == tool and target.inline is None for target in [*run.effects, *offered])
