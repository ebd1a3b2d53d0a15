"""What the file and the environment may set, as far as it concerns runs."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from difflib import get_close_matches
from ipaddress import ip_network
from typing import Annotated, Self
from urllib.parse import urlsplit
from zoneinfo import available_timezones

from pydantic import AfterValidator, Field, PrivateAttr, WrapValidator, model_validator

from approval.approvers import Approver
from approval.visible_text import visible
from connectors.channels.settings import ChannelSettings, EmailSettings, Sender, SlackSettings
from connectors.common.inputs import Delay, Duration, Input, Listed, Number, suggest
from connectors.common.text import DAY, HOUR, MINUTE
from connectors.http.exchange import Url
from connectors.http.proxy import Proxy, check_proxy_host, check_proxy_url
from connectors.http.signing import WebhookSecret
from connectors.providers.settings import ProviderSettings
from jobs.config import UNNAMED
from jobs.settings.keys import ApiKey, KeyFields, Secret
from jobs.settings.limits import LimitFields
from jobs.tools import Name, Tool


def _host_or_range(entry: str) -> str:
    try:
        ip_network(entry, strict=False)
    except ValueError:
        if not re.fullmatch(r"[\w*.-]+", entry):
            raise ValueError("write a host name, an address or a range, with no http:// and no port") from None
    return entry


def _picture_host(entry: str) -> str:
    if not re.fullmatch(r"(\*\.(?=.+\.))?[a-z0-9][a-z0-9.-]*", entry, re.I):
        raise ValueError("write a host, such as cdn.example.com or *.example.com, with no https:// and no port")
    return entry


def _zone(name: str) -> str:
    if name == "UTC":
        return name
    known = {zone.lower(): zone for zone in available_timezones()}
    if (written := name.strip().lower().replace(" ", "_")) not in known:
        # Etc/GMT+1 is an hour behind GMT, which nobody who writes GMT+1 means.
        places = [] if re.search(r"\d", written) else sorted(low for low in known if not low.startswith("etc/"))
        like = [low for low in places if low.endswith(f"/{written}")] or get_close_matches(written, places, 1)
        close = [known[low] for low in like]
        raise ValueError("write an IANA name, such as Europe/Berlin" + (f". Did you mean {close[0]}?" if close else ""))
    return known[written]


def _base(url: str) -> str:
    if urlsplit(url).query or urlsplit(url).fragment:
        raise ValueError("write the address without ? or #, such as https://stopline.example.com")
    return url.rstrip("/")


def _logo(given: object, as_url: Callable[[object], str]) -> str:
    """Its host goes into a page's security policy."""
    with suppress(ValueError):
        if re.fullmatch(r"[A-Za-z0-9.-]+(:\d+)?", urlsplit(url := as_url(given)).netloc):
            return url
    raise ValueError("write the address of a picture, with no login, such as https://example.com/logo.png")


def _within_patience(wait: float) -> float:
    if wait > 5 * MINUTE:
        raise ValueError("write 5m or less. Most clients give up after a minute, and Heroku after 30s")
    return wait


def _database(url: str) -> str:
    if url.strip().lower() in ("off", "false"):
        return "off"
    if not re.match(r"postgres(ql)?://|sqlite:///.", url.strip()):
        raise ValueError("write postgresql://user:password@host:5432/database, or off to keep no history")
    return url.strip()


Zone = Annotated[str, AfterValidator(_zone)]
Approvers = Listed[Approver]


class Profile(Input):
    """What a workspace says of itself, and what the server grants it."""

    title: Annotated[str, Field(max_length=80), AfterValidator(lambda text: visible(" ".join(text.split())))] | None = (
        None
    )
    logo: Annotated[Url, WrapValidator(_logo)] | None = None
    email_from: Sender | None = None
    private_hosts: bool = Field(False, description="Its admin may name the private hosts in allow_hosts.")
    server_providers: bool = Field(False, description="Its admin may use the server's model providers.")
    signing_secret: Listed[WebhookSecret] = []
    jwt_secret: str | None = Field(None, min_length=32)


class WorkspaceSettings(Profile):
    timezone: Zone | None = None
    approvers: Approvers = []
    email: EmailSettings | None = None
    slack: SlackSettings | None = None
    tools: dict[Name, Tool] = {}
    providers: dict[Name, ProviderSettings] = {}


class FileWorkspace(WorkspaceSettings):
    keys: dict[Name, ApiKey] = {}  # known as workspace/name, as stored ones are


class McpSettings(Input):
    wait: Annotated[Delay, AfterValidator(_within_patience)] = 20
    repeat_window: Duration = HOUR


class HistorySettings(Input):
    url: Annotated[str, AfterValidator(_database)] | None = Field(None, repr=False)
    keep: Duration | None = None


class FileSettings(ChannelSettings):
    public_url: Annotated[Url, AfterValidator(_base)] | None = None
    allow_hosts: Listed[Annotated[str, AfterValidator(_host_or_range)]] = []
    proxy_url: Annotated[str, AfterValidator(check_proxy_url)] | None = Field(None, repr=False)
    proxy_hosts: Listed[Annotated[str, AfterValidator(check_proxy_host)]] = []
    image_hosts: Listed[Annotated[str, AfterValidator(_picture_host)]] = []
    timezone: Zone = "UTC"
    retention: Duration = 30 * DAY
    history: HistorySettings = Field(default_factory=HistorySettings)
    review_expires_in: Duration = 7 * DAY
    digest_after: Duration = 60
    max_active_runs: Number[int] = Field(50_000, ge=1, le=10**9)
    max_requests_per_minute: Number[int] = Field(60_000, ge=1)
    api_key: Secret | None = None
    signing_secret: Listed[WebhookSecret] = []
    jwt_secret: str | None = Field(None, min_length=32)
    provider: ProviderSettings = Field(default_factory=ProviderSettings)
    providers: dict[Name, ProviderSettings] = {}
    approvers: Approvers = []
    limits: LimitFields = Field(default_factory=LimitFields)
    mcp: McpSettings = Field(default_factory=McpSettings)
    keys: dict[Name, ApiKey] = {}
    tools: dict[Name, Tool] = {}
    workspaces: dict[Name, FileWorkspace] = {}
    _from_secret_variables: set[str] = PrivateAttr(default_factory=set)
    _from_credential_variables: set[str] = PrivateAttr(default_factory=set)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name, space in self.workspaces.items():
            for own, key in space.keys.items():
                if key.workspace not in (None, name) or (own in self.keys and self.keys[own].workspace == name):
                    raise ValueError(f"workspaces.{name}.keys.{own}: this is given twice, or names another workspace")
        for name, key in (keys := self.keys | self._keys_in_workspaces).items():
            if key.workspace and key.workspace not in self.workspaces:
                hint = suggest(key.workspace, self.workspaces)
                raise ValueError(f"keys.{name}.workspace: this file has no workspace '{key.workspace}'. {hint}")
            own_space = self.workspaces[key.workspace] if key.workspace else self
            if fault := tools_fault(key, own_space.tools):
                raise ValueError(f"keys.{name}.tools: {fault}")
            if fault := providers_fault(key, own_space.providers | self.providers):
                raise ValueError(f"keys.{name}.providers: {fault}")
        secrets = [key.secret for key in keys.values()] + ([self.api_key] if self.api_key else [])
        if len(set(secrets)) < len(secrets) or (self.api_key and "admin" in self.keys):
            raise ValueError("keys: each key needs a secret and a name of its own, and STOPLINE_API_KEY is named admin")
        return self

    @property
    def every_key(self) -> dict[str, ApiKey]:
        admin = {"admin": ApiKey(secret=self.api_key, scopes=["admin"])} if self.api_key else {}
        return admin | self.keys | self._keys_in_workspaces

    @property
    def _keys_in_workspaces(self) -> dict[str, ApiKey]:
        return {
            f"{name}/{own}": key.model_copy(update={"workspace": name})
            for name, space in self.workspaces.items()
            for own, key in space.keys.items()
        }

    @property
    def history_keep(self) -> float:
        return self.history.keep or self.retention

    @property
    def proxy(self) -> Proxy | None:
        return Proxy.at(self.proxy_url, tuple(self.proxy_hosts)) if self.proxy_url else None

    @property
    def secret_values(self) -> tuple[str, ...]:
        """What must be blanked wherever a receiver or a template would otherwise show it."""
        return tuple(self._from_secret_variables)

    @property
    def credential_values(self) -> tuple[str, ...]:
        return tuple(self._from_credential_variables)


def tools_fault(key: KeyFields, tools: Iterable[str]) -> str | None:
    return _unknown("tool", key.tools, [*tools, "web_search", "file_search"])


def providers_fault(key: KeyFields, providers: Iterable[str]) -> str | None:
    return _unknown("provider", key.providers, [*providers, UNNAMED])


def _unknown(kind: str, named: list[str] | None, known: list[str]) -> str | None:
    unknown = next((name for name in named or [] if name not in known), None)
    return unknown and f"there is no {kind} named '{unknown[:80]}'. {suggest(unknown, known)}"
