"""Who is calling, and what their key allows.

A caller's `service` holds only its workspace, and commits only under the settings that let it in.
"""

from dataclasses import dataclass
from typing import Literal, Self

from connectors.common.inputs import suggest
from connectors.common.problem import Problem
from jobs.config import Grant, Workspace
from jobs.history.history import History
from jobs.model import Run
from jobs.rules import scope
from jobs.settings.keys import Scope
from webhooks.use_cases.service import Service

Task = Literal[
    "start",
    "perform",
    "read",
    "cancel",
    "deliver",
    "subscribe",
    "decide",
    "repair",
    "audit",
    "pause",
    "configure",
    "erase",
]
# Any one of a task's scopes is enough, and `admin` may do everything.
SCOPES: dict[Task, tuple[Scope, ...]] = {
    "start": ("run",),
    "perform": ("run",),
    "read": ("run", "review"),
    "cancel": ("run", "review"),
    "deliver": ("run", "review"),
    "subscribe": ("run", "review"),
    "decide": ("approve",),
    "repair": ("review",),
    "audit": ("review",),
    "pause": ("admin",),
    "configure": ("admin",),
    "erase": ("admin",),
}


@dataclass(frozen=True)
class Caller:
    name: str  # as the whole server knows the key
    workspace: str  # the key's own, or the one that a server-wide key has asked for. "" is the whole server
    service: Service

    @classmethod
    def of(cls, name: str, service: Service, asked_for: str = "", task: Task | None = None) -> Self:
        own, known = service.setup.grant(name).workspace, service.setup.workspaces
        if asked_for and asked_for not in ([own] if own else known):
            hint = suggest(asked_for, known) if not own and service.setup.grant(name).has("admin") else ""
            detail = f"workspace: there is no workspace '{asked_for[:80]}' for this key. {hint}"
            raise Problem(404, "workspace_not_found", detail.strip(), field="workspace")
        # A key that has been moved into a workspace must not send again what it had sent before.
        earlier = name if own and task and "run" in SCOPES[task] else None
        seen = scope.Scope(workspace, earlier) if (workspace := own or asked_for) else None
        return cls(name, workspace, service.within(seen, pinned=True))

    @property
    def key(self) -> Grant:
        return self.service.setup.grant(self.name)

    @property
    def own_name(self) -> str:
        """As its workspace knows it."""
        return self.name.rpartition("/")[2]

    @property
    def space(self) -> Workspace:
        return self.service.setup.space(self.workspace)

    @property
    def history(self) -> History:
        """Its workspace's and, unless it may review, only its own runs."""
        return self.service.history.within(self.service.store.read.scope, None if self.has("review") else self.name)

    @property
    def is_server_wide(self) -> bool:
        return not self.key.workspace

    @property
    def is_confined(self) -> bool:
        return self.service.setup.is_confined(self.space, self.name)

    def has(self, *scopes: Scope) -> bool:
        """Any one of them."""
        return self.key.has(*scopes)

    def may(self, task: Task) -> bool:
        return self.has(*SCOPES[task]) and (task != "start" or self._is_at_home)

    def require(self, task: Task, to: str = "do this") -> None:
        if not self.may(task):
            detail = (
                f"The key '{self.own_name}' may not {to}. It needs the scope {' or '.join(SCOPES[task])}: "
                f"add that to keys.{self.own_name}.scopes in the settings, or use another key."
            )
            raise Problem(403, "scope_required", detail)

    @property
    def may_name_urls(self) -> bool:
        return self.key.inline or self.has("admin")

    def may_use(self, tool: str) -> bool:
        return self._is_at_home and self.service.setup.may_use(self.name, tool)

    def may_name(self, approver: str) -> bool:
        return self.service.setup.may_name(self.space, self.name, approver)

    def may_see(self, run: Run) -> bool:
        return run.spec.key_name == self.name or self.has("review")

    def visible(self, run: Run | None) -> Run:
        """Another key's run is not found, rather than forbidden: its id is nobody else's business."""
        if run is None or not self.may_see(run):
            detail = (
                "There is no such run for this key. Check the id; runs older than the server's retention are removed "
                "or, in a longer history, can only be read."
            )
            raise Problem(404, "run_not_found", detail)
        return run

    @property
    def _is_at_home(self) -> bool:
        """Of the server-wide keys, only an admin uses a workspace's tools."""
        return self.workspace == self.key.workspace or self.has("admin")
