"""The settings as runs see them. jobs/settings/ makes them, and they never change: a new `Setup` takes their place."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from urllib.parse import SplitResult, urlsplit
from zoneinfo import ZoneInfo

from approval.brand import STOPLINE, Brand
from approval.channels.registry import Channels
from approval.fields import Look, leaves
from connectors.common import jsontext
from connectors.common.text import DAY, HOUR
from connectors.http.signing import Signer
from connectors.mcp.definitions import Pin
from connectors.providers.settings import ProviderSettings
from jobs.model import Effect, Engine, Limits, Run, Target
from jobs.tools import Tool
from jobs.vault import SetupChanged, Vault

UNNAMED = "default"  # what people call the setting `provider`
DEFAULT_LIMITS = Limits(max_seconds=600.0, max_steps=20)


@dataclass(frozen=True)
class Grant:
    """What an API key may do."""

    scopes: Sequence[str]
    tools: Sequence[str] | None = None  # None: every configured tool
    approvers: Sequence[str] = ()  # patterns, besides the default approvers
    inline: bool = False
    workspace: str = ""
    trusted: bool = False  # in a workspace it is still given the server's private hosts and providers
    proofs: Sequence[str] = field(default=(), repr=False)  # its secrets or their hash: logins and links end with them
    providers: Sequence[str] | None = None  # None: all that its workspace may use

    def has(self, *scopes: str) -> bool:
        """Any one of them."""
        return any(scope in self.scopes for scope in ("admin", *scopes))


@dataclass(frozen=True)
class Workspace:
    """What is one client's own. The server's own has no name."""

    name: str = ""
    tools: Mapping[str, Tool] = field(default_factory=dict)
    pins: Mapping[str, Pin] = field(default_factory=dict)  # of the tools on MCP servers, which are described by them
    approvers: list[str] = field(default_factory=list)
    channels: Channels = field(default_factory=Channels)
    providers: Mapping[str, ProviderSettings] = field(default_factory=dict)  # the oldest first
    keys: Mapping[str, str] = field(default_factory=dict)  # by its name here, the name that the whole server knows
    zone: tzinfo = UTC  # of the times in pages and messages
    brand: Brand = STOPLINE
    signer: Signer = field(default_factory=lambda: Signer((), ""), repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)  # values from the settings that must never be shown
    credentials: tuple[str, ...] = field(default=(), repr=False)  # those whose change leaves a request the same
    own_channels: frozenset[str] = frozenset()  # it shares the others with the server
    self_made: frozenset[str] = frozenset()  # the settings, such as tools.refund, whose addresses its own admin chose
    private_hosts: bool = False
    server_providers: bool = False

    @cached_property
    def changed_tools(self) -> list[str]:
        """Those whose server has changed their definition. Nothing is sent through them until an admin accepts it."""
        return [
            name
            for name, pin in self.pins.items()
            if pin.changed and not pin.admits(pin.changed, self.tools[name].description)
        ]

    def confines(self, setting: str) -> bool:
        """Whether its addresses must be public."""
        return setting in self.self_made and not self.private_hosts

    def approver(self, written: str) -> str:
        """`key:name` means this workspace's key of that name."""
        name = written.removeprefix("key:")
        return f"key:{self.keys.get(name, name)}" if name != written else written

    def line(self, channel: str, name: str) -> str:
        """A channel of its own holds up no other workspace's messages."""
        return f"{self.name}/{name}" if channel in self.own_channels else name


@dataclass(frozen=True)
class Setup:
    vault: Vault
    home: Workspace = field(default_factory=Workspace)
    workspaces: Mapping[str, Workspace] = field(default_factory=dict)
    grants: Mapping[str, Grant] = field(default_factory=dict)
    holders: Mapping[str, str] = field(default_factory=dict, repr=False)  # by the hash of a secret, its key's name
    provider: ProviderSettings = field(default_factory=ProviderSettings)  # the one that has no name
    public_url: str | None = None
    allow_hosts: tuple[str, ...] = ()
    proxy_url: str | None = field(default=None, repr=False)
    proxy_hosts: tuple[str, ...] = ()
    image_hosts: Sequence[str] = ()
    limits: Limits = field(default_factory=lambda: copy(DEFAULT_LIMITS))
    retention: float = 30 * DAY
    review_expires_in: float = 7 * DAY
    digest_after: float = 60
    mcp_wait: float = 20
    mcp_repeat_window: float = HOUR
    max_active_runs: int = 50_000
    max_requests_per_minute: int = 60_000

    def space(self, name: str | None) -> Workspace:
        """One that has been removed has nothing, and borrows nothing from the server."""
        if not name:
            return self.home
        return self.workspaces.get(name) or Workspace(name, signer=self.vault.signer(name))

    def of(self, run: Run) -> Workspace:
        return self.space(run.spec.workspace)

    def tool(self, run: Run, target: Target) -> Tool:
        """Named tools are looked up at each use, so their credentials are never stored in a run, and can be changed."""
        if run.spec.workspace and run.spec.workspace not in self.workspaces:
            raise SetupChanged(f"The workspace {run.spec.workspace} is no longer in the settings. Put it back.")
        tool = (
            self.of(run).tools.get(target.tool)
            if target.inline is None
            else _parsed(_opened(self.vault, run.spec.inline[target.inline]))
        )
        if tool and isinstance(target, Effect) and target.undoes:
            tool = tool.undoing()
        if tool is None or (tool.performed_by == "workflow") != run.is_action:
            raise SetupChanged(f"The tool {target.tool} is no longer in the settings as it was. Put it back.")
        return tool

    def find_tool(self, run: Run, effect: Effect) -> Tool | None:
        """None for a question, and for a tool that these settings lack."""
        try:
            return None if run.spec.kind == "question" else self.tool(run, effect)
        except SetupChanged:
            return None

    def awaits_acceptance(self, run: Run, effect: Effect) -> bool:
        configured = effect.inline is None and not effect.undoes and run.spec.kind != "question"
        return configured and effect.tool in self.of(run).changed_tools

    def address(self, run: Run, effect: Effect) -> SplitResult:
        """Where it would really go. Its `destination` is masked, and may be older than these settings."""
        return urlsplit(tool.url if (tool := self.find_tool(run, effect)) else effect.destination or "")

    def look(self, run: Run, effect: Effect) -> Look:
        """The operator's word on a field goes before the caller's."""
        tool = self.find_tool(run, effect)
        return Look(tool.parameters if tool else None, tool.display if tool else {}, run.spec.display | effect.display)

    def zone_of(self, run: Run) -> tzinfo:
        """In which its send_at is shown and edited."""
        return ZoneInfo(run.spec.timezone) if run.spec.timezone else self.of(run).zone

    def seal(self, tool: Tool) -> str:
        return _sealed(self.vault, jsontext.stored(tool))

    def grant(self, key_name: str) -> Grant:
        return self.grants.get(key_name) or Grant(())

    def may_read(self, key_name: str, run: Run) -> bool:
        grant = self.grant(key_name)
        reviews = grant.has("review") and grant.workspace in ("", run.spec.workspace)
        return reviews or (grant.has("run") and key_name == run.spec.key_name)

    def may_use(self, key_name: str, tool: str) -> bool:
        return (tools := self.grant(key_name).tools) is None or tool in tools

    def may_name(self, space: Workspace, key_name: str, approver: str) -> bool:
        grant = self.grant(key_name)
        listed = any(fnmatchcase(approver.lower(), pattern.lower()) for pattern in grant.approvers)
        return listed or approver in space.approvers or grant.has("admin")

    def is_confined(self, space: Workspace, key_name: str) -> bool:
        """Whether the addresses that this key names must be public."""
        return bool(space.name) and not (space.private_hosts or self.grant(key_name).trusted)

    def is_send_confined(self, run: Run, target: Target) -> bool:
        space = self.of(run)
        if target.inline is not None:
            return self.is_confined(space, run.spec.key_name)
        return space.confines(f"tools.{target.tool}")

    def providers(self, space: Workspace, key_name: str) -> dict[str | None, ProviderSettings]:
        """Those that this key may use, the default first."""
        found: dict[str | None, ProviderSettings] = dict(space.providers.items()) if space.name else {}
        if not space.name or space.server_providers or self.grant(key_name).trusted:
            found |= {None: self.provider} if self.provider.usable else {}
            found |= {name: known for name, known in self.home.providers.items() if name not in found}
        allowed = self.grant(key_name).providers
        return {name: known for name, known in found.items() if allowed is None or (name or UNNAMED) in allowed}

    def provider_of(self, run: Run, engine: Engine | None = None) -> ProviderSettings:
        """One that is gone, or no longer granted, cannot be called."""
        return (
            self.providers(self.of(run), run.spec.key_name).get((engine or run.engine).provider) or ProviderSettings()
        )

    @cached_property
    def digests(self) -> dict[str, str]:
        """By workspace: of all that decides what its waiting runs send, who is asked, and what holds them."""
        return {space.name: self._digest(space) for space in (self.home, *self.workspaces.values())}

    def base_url(self, run: Run) -> str:
        return self.public_url or run.spec.local_url

    def _digest(self, space: Workspace) -> str:
        tools = {name: jsontext.stored(tool) for name, tool in space.tools.items()}
        grants = {name: self.grant(name) for name in (*self.home.keys.values(), *space.keys.values())}
        granted = {name: [grant.scopes, grant.tools, grant.approvers] for name, grant in grants.items()}
        channels = [path for path, value in leaves(space.channels.settings.model_dump()) if value]
        return jsontext.digest(tools, space.approvers, granted, channels, *space.changed_tools)


# A run looks its tool up several times, and a workflow sends the same definition with every run.
_sealed, _opened = lru_cache(maxsize=256)(Vault.seal), lru_cache(maxsize=256)(Vault.open)


@lru_cache(maxsize=256)
def _parsed(text: str) -> Tool:
    return Tool.model_validate(jsontext.load(text))
