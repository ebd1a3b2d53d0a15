"""The settings at one moment: the file and the environment, over the stored layer."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from zoneinfo import ZoneInfo

from approval.brand import Brand
from approval.channels.registry import Channels
from connectors.channels.settings import ChannelSettings, SlackSettings
from connectors.http.signing import Signer
from jobs.config import DEFAULT_LIMITS, Grant, Setup, Workspace
from jobs.settings import entries, pins
from jobs.settings.entries import Address, Entry, Section
from jobs.settings.keys import ApiKey, hash_of
from jobs.settings.model import FileSettings, Profile
from jobs.vault import Vault

_CHANNELS: dict[Section, str] = {"email": "mail", "slack": "slack"}


@dataclass(frozen=True, eq=False)
class SettingsSnapshot:
    setup: Setup
    file: FileSettings = field(default_factory=FileSettings)
    file_notes: Sequence[str] = ()  # what of the file, as it reads now, is not in effect
    version: str = ""  # of the stored layer: a count, and a random part that tells one history from another
    stored: Mapping[Address, Entry] = field(default_factory=dict)
    spaces: Mapping[str, Mapping[Address, Entry]] = field(default_factory=dict)  # all that is in effect

    @property
    def number(self) -> int:
        return int(self.version.partition("-")[0] or 0)

    def entry(self, address: Address) -> Entry | None:
        return self.spaces.get(address.workspace, {}).get(address)

    @property
    def dormant(self) -> list[str]:
        unread = {address.workspace for address in self.stored if address.section == "workspaces"}
        chosen = {address.workspace for address in self.stored if address.section != "pins"}
        return sorted(chosen - unread - self.spaces.keys())

    def faults(self, workspace: str | None) -> list[str]:
        """For one workspace's admin or, given None, the server's."""
        found = [] if workspace else list(self.file_notes)
        for address, entry in self.stored.items():
            if entry.fault and workspace in (None, address.workspace):
                within = f" of {address.workspace}" if address.workspace and not workspace else ""
                found.append(f"The setting {address.path}{within} is not in effect: {entry.fault}.")
        for space in (self.setup.home, *self.setup.workspaces.values()):
            within = f" of {space.name}" if space.name and not workspace else ""
            found += [
                f"The MCP server of {name}{within} has changed that tool, so nothing is sent through it. Look at the "
                "change under Settings, Tools, and accept it if you expected it."
                for name in (space.changed_tools if workspace in (None, space.name) else [])
            ]
        for name in [] if workspace else self.dormant:
            found.append(
                f"The workspace {name} is no longer in the file, so what was stored for it is not in effect. Put it "
                f"back, or remove that too: DELETE /v1/settings/workspaces/{name}."
            )
        return found if len(found) <= 5 else [*found[:4], f"{len(found) - 4} more settings need a look."]


def build(
    file: FileSettings, file_notes: Sequence[str], version: str, stored: Mapping[Address, Entry], vault: Vault
) -> SettingsSnapshot:
    spaces = _layered(file, stored)
    home = _workspace("", spaces[""], None, file, vault)
    workspaces = {name: _workspace(name, own, home, file, vault) for name, own in sorted(spaces.items()) if name}
    # A worker need not be given STOPLINE_API_KEY, so it cannot tell whether that key exists.
    grants, holders = {"admin": Grant(["admin"], trusted=True)}, dict[str, str]()
    for address, entry in (pair for own in spaces.values() for pair in own.items() if pair[0].section == "keys"):
        key, name = entry.value, key_name(address, entry)
        proofs = [key.secret, *key.old_secrets] if isinstance(key, ApiKey) else [key.secret_hash]
        trusted = not address.workspace or (entry.trusted and "admin" not in key.scopes)
        grants[name] = Grant(
            key.scopes, key.tools, key.approvers, key.inline, address.workspace, trusted, proofs, key.providers
        )
        for proof in proofs:
            holders.setdefault(proof if entry.stored else hash_of(proof), name)
    setup = Setup(
        vault=vault,
        home=home,
        workspaces=workspaces,
        grants=grants,
        holders=holders,
        provider=file.provider,
        public_url=file.public_url,
        allow_hosts=tuple(file.allow_hosts),
        proxy_url=file.proxy_url,
        proxy_hosts=tuple(file.proxy_hosts),
        image_hosts=file.image_hosts,
        limits=file.limits.limits(DEFAULT_LIMITS),
        retention=file.retention,
        review_expires_in=file.review_expires_in,
        digest_after=file.digest_after,
        mcp_wait=file.mcp.wait,
        mcp_repeat_window=file.mcp.repeat_window,
        max_active_runs=file.max_active_runs,
        max_requests_per_minute=file.max_requests_per_minute,
    )
    return SettingsSnapshot(setup, file, file_notes, version, stored, spaces)


def key_name(address: Address, entry: Entry) -> str:
    """As the whole server knows it. One under the file's `keys` keeps its name, and so its runs, in any workspace."""
    return entry.server_wide_name or "/".join(filter(None, [address.workspace, address.name]))


def _layered(file: FileSettings, stored: Mapping[Address, Entry]) -> dict[str, dict[Address, Entry]]:
    spaces = defaultdict[str, dict[Address, Entry]](dict, {"": {}})
    for address, entry in entries.of_file(file).items():
        spaces[address.workspace][address] = entry
    for address, entry in sorted(stored.items(), key=lambda pair: (pair[1].stored and pair[1].stored.since, pair[0])):
        if not entry.fault and not (address.section == "keys" and key_name(address, entry) in file.keys):
            spaces[address.workspace].setdefault(address, entry)
    # What was stored for a workspace of the file lies dormant while the file does not have that workspace.
    return {name: own for name, own in spaces.items() if not name or Address(name, "workspaces") in own}


def _workspace(
    name: str, own: Mapping[Address, Entry], home: Workspace | None, file: FileSettings, vault: Vault
) -> Workspace:
    def one(section: Section) -> Any:
        return entry.value if (entry := own.get(Address(name, section))) else None

    def named(section: Section) -> dict[str, Any]:
        return {address.name: entry.value for address, entry in own.items() if address.section == section}

    profile: Profile = one("workspaces") or Profile()
    shared = home.channels.settings if home else file
    email, slack = one("email") or shared.email, slack_of(one("slack"), file) if one("slack") else shared.slack
    if email and profile.email_from and not one("email"):
        email = email.model_copy(update={"sender": profile.email_from})
    hooks = file.webhook_approvers if not name or profile.private_hosts else _hooks_given(own, file)
    channels = ChannelSettings.model_construct(email=email, slack=slack, webhook_approvers=hooks)
    derived, given = vault.signer(name), profile if name else file
    credentials = [credential for entry in own.values() for credential in entry.credentials]
    tools = named("tools")
    pinned = {tool: pin for tool, pin in named("pins").items() if tool in tools and pins.is_of(pin, tools[tool])}
    return Workspace(
        name=name,
        tools=tools | {tool: pins.described(tools[tool], pin.definition) for tool, pin in pinned.items()},
        pins=pinned,
        approvers=one("approvers") or [],
        channels=Channels(channels),
        providers=named("providers"),
        keys={address.name: key_name(address, entry) for address, entry in own.items() if address.section == "keys"},
        zone=home.zone if home and not one("timezone") else ZoneInfo(one("timezone") or "UTC"),
        brand=Brand(profile.title or name, profile.logo) if name else Brand(),
        signer=Signer(given.signing_secret or derived.webhook_secrets, given.jwt_secret or derived.jwt_secret),
        secrets=(*file.secret_values, *credentials),
        credentials=(*file.credential_values, *credentials),
        own_channels=frozenset(channel for section, channel in _CHANNELS.items() if name and one(section)),
        self_made=frozenset(address.path for address, entry in own.items() if not entry.trusted),
        private_hosts=profile.private_hosts,
        server_providers=profile.server_providers,
    )


def _hooks_given(own: Mapping[Address, Entry], file: FileSettings) -> dict[str, str]:
    """They are the server's own, and may be private, so a workspace has those that the server's admin named for it."""
    named = {name for entry in own.values() if entry.trusted for name in entries.hooks_in(entry.value)}
    return {name: url for name, url in file.webhook_approvers.items() if name in named}


def slack_of(own: SlackSettings, file: FileSettings) -> SlackSettings:
    """Unless it says where Slack's API is, the file does."""
    return own if "api_url" in own.model_fields_set else own.model_copy(update={"api_url": file.slack.api_url})
