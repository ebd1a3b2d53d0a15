"""One setting, such as a tool or the approvers. The file and the store both come down to a set of these."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal, NamedTuple, Self, cast

from pydantic import BaseModel, TypeAdapter, ValidationError

from approval.conditions import FROM_FILE
from connectors.channels.settings import EmailSettings, SlackSettings
from connectors.common import echoes, jsontext
from connectors.common.plain import Plain
from connectors.mcp.definitions import Pin
from connectors.providers.settings import ProviderSettings
from jobs.settings.keys import StoredKey
from jobs.settings.model import Approvers, FileSettings, Profile, WorkspaceSettings, Zone
from jobs.tools import Tool
from jobs.vault import SetupChanged, Vault

Section = Literal["tools", "keys", "providers", "workspaces", "approvers", "email", "slack", "timezone", "pins"]
NAMED: tuple[Section, ...] = ("tools", "keys", "providers", "workspaces")
SINGLE: tuple[Section, ...] = ("approvers", "email", "slack", "timezone")
_TYPES: dict[Section, Any] = {
    "tools": Tool,
    "keys": StoredKey,
    "providers": ProviderSettings,
    "workspaces": Profile,
    "approvers": Approvers,
    "email": EmailSettings,
    "slack": SlackSettings,
    "timezone": Zone,
    "pins": Pin,  # Stopline keeps these itself, also for the tools of the file
}


class Address(NamedTuple):
    """A workspace's own profile is in its section `workspaces`, with no name."""

    workspace: str
    section: Section
    name: str = ""

    @classmethod
    def read(cls, text: str) -> Self:
        workspace, section, name = text.split("/")
        return cls(workspace, cast(Section, section), name)

    @property
    def text(self) -> str:
        return "/".join(self)

    @property
    def path(self) -> str:
        """As people write it, within its workspace."""
        name = self.workspace if self.section == "workspaces" else self.name
        return f"{self.section}.{name}" if name else self.section


class Stored(Plain):
    """As the store and a backup have it. Changing this, or a model that it seals, changes the stored format."""

    sealed: str
    revision: str
    by: str
    at: float
    since: float  # when it was first set
    trusted: bool  # the server's admin chose its addresses
    form: str | None = None  # the mark of the form that saved it

    @property
    def version(self) -> int:
        return int(self.revision.partition("-")[0])


@dataclass(frozen=True)
class Entry:
    value: Any  # None if it cannot be read
    stored: Stored | None = None  # None if the file sets it
    fault: str | None = None
    server_wide_name: str | None = None  # of a key of the file

    @classmethod
    def opened(cls, address: Address, stored: Stored, vault: Vault) -> Self:
        try:
            return cls(_adapter(address.section).validate_python(jsontext.load(vault.open(stored.sealed))), stored)
        except SetupChanged:
            return cls(None, stored, "it was saved under another STOPLINE_SECRET. Add that to STOPLINE_OLD_SECRETS")
        except (ValidationError, KeyError):
            return cls(None, stored, "this release cannot read it. Save it again")

    @property
    def trusted(self) -> bool:
        return self.stored is None or self.stored.trusted

    @cached_property
    def credentials(self) -> list[str]:
        """Those of a stored tool that are not in a header. In the file, the name of their variable tells."""
        if not (self.stored and isinstance(tool := self.value, Tool)):
            return []
        return echoes.secrets_in_template(tool.body) + echoes.credentials_in_url(tool.url)


def checked(section: Section, given: Any) -> Any:
    """By the rules of the file. Raises ValidationError."""
    return _adapter(section).validate_python(given, context=FROM_FILE)


def plain(value: Any) -> Any:
    """As JSON, without its defaults."""
    if isinstance(value, BaseModel):
        return jsontext.load(jsontext.dump(value.model_dump(exclude_defaults=True, by_alias=True)))
    return value


def hooks_in(value: Any) -> set[str]:
    """The webhook approvers that a setting names."""
    holder = value.policy if isinstance(value, Tool) else value
    approvers = holder if isinstance(holder, list) else getattr(holder, "approvers", [])
    return {approver.removeprefix("webhook:") for approver in approvers if approver.startswith("webhook:")}


def of_file(file: FileSettings) -> dict[Address, Entry]:
    found = dict(_of_workspace("", file))
    for name, space in file.workspaces.items():
        profile = Profile.model_construct(None, **{field: getattr(space, field) for field in Profile.model_fields})
        found |= {Address(name, "workspaces"): Entry(profile), **dict(_of_workspace(name, space))}
    for name, key in file.every_key.items():
        found[Address(key.workspace or "", "keys", name.rpartition("/")[2])] = Entry(key, server_wide_name=name)
    return found


def _of_workspace(workspace: str, given: FileSettings | WorkspaceSettings) -> Iterator[tuple[Address, Entry]]:
    yield from ((Address(workspace, "tools", name), Entry(tool)) for name, tool in given.tools.items())
    yield from ((Address(workspace, "providers", name), Entry(known)) for name, known in given.providers.items())
    for section in SINGLE:
        value = getattr(given, section)
        # Where Slack's API is says nothing of which Slack to use, so the rest can still be stored.
        only_api = isinstance(value, SlackSettings) and value.model_fields_set <= {"api_url"}
        if section in given.model_fields_set and value and not only_api:
            yield Address(workspace, section), Entry(value)


@cache
def _adapter(section: Section) -> TypeAdapter[Any]:
    return TypeAdapter(_TYPES[section])
