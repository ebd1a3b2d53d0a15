"""Whether a setting may be stored: by the file's rules, and by what the caller's workspace is granted."""

from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from approval.policy import quorum_fault
from connectors.channels.settings import EmailSettings, SlackSettings
from connectors.common import jsontext
from connectors.common.problem import Problem
from connectors.providers.settings import ProviderSettings
from jobs import templating
from jobs.settings import entries, masking
from jobs.settings.entries import SINGLE, Address, Entry, Section, plain
from jobs.settings.model import Profile
from jobs.tools import Tool
from webhooks.use_cases.addresses import check_address
from webhooks.use_cases.caller import Caller
from webhooks.use_cases.requests import refusal

MOST: dict[Section, int] = {"tools": 500, "keys": 200, "providers": 20, "workspaces": 1000}
LARGEST = 100_000
_GRANTS = ("email_from", "private_hosts", "server_providers")


def in_file(what: str, field: str | None = None) -> Problem:
    detail = f"{what} is set in stopline.yaml or the environment. Change it there, or remove it there to set it here."
    return Problem(409, "set_in_file", detail, field=field)


def checked(caller: Caller, address: Address, given: Any, *, look_up: bool = True) -> tuple[Any, bool]:
    """The value with the credentials that it keeps, and whether the server's admin chose its addresses."""
    old = caller.service.settings.entry(address)
    if jsontext.size(given) > LARGEST:
        raise Problem(
            413, "setting_too_large", f"A setting can hold {LARGEST // 1000} kB. Shorten its texts or schemas."
        )
    vouched_for = old is not None and old.trusted and not caller.is_server_wide
    secrets = () if old and old.stored else caller.service.settings.file.secret_values
    given = masking.restored(given, plain(old.value) if old else None, secrets, same_path=vouched_for)
    if isinstance(given, dict) and address.section == "workspaces" and old and not caller.is_server_wide:
        given = {name: getattr(old.value, name) for name in _GRANTS} | given
    try:
        value = entries.checked(address.section, given)
    except ValidationError as error:
        raise refusal(error, address.section if address.section in ("approvers", "timezone") else "") from None
    trusted = caller.is_server_wide or (old is not None and old.trusted and _reach(old.value) == _reach(value))
    _check_granted(caller, old, value)
    for field, url in addresses(value) if look_up and not trusted else []:
        check_address(url, field, caller.service, confined=not caller.space.private_hosts)
    return value, trusted


def addresses(value: Any) -> Iterator[tuple[str, str]]:
    """Each by its field."""
    found: dict[str, str | None] = {}
    if isinstance(value, Tool):
        endpoints = {"url": value, "verify.url": value.verify, "undo.url": value.undo}
        found = {field: endpoint.url for field, endpoint in endpoints.items() if endpoint}
    elif isinstance(value, EmailSettings):
        found = {"url": value.url}
    elif isinstance(value, SlackSettings):
        found = {"webhook_url": value.webhook_url}
    elif isinstance(value, ProviderSettings):
        found = {"base_url": value.base_url}
    return ((field, url) for field, url in found.items() if url)


def warnings(caller: Caller, address: Address, value: Any) -> list[str]:
    """What the file would take too, and `doctor` would find fault with."""
    found, space = [], caller.service.setup.space(address.workspace)
    tool = value if isinstance(value, Tool) else None
    for field, url in addresses(tool):
        try:
            check_address(url, field, caller.service, confined=False)
        except Problem as blocked:
            found.append(blocked.detail)
    for approver in tool.policy.approvers if tool else value if address.section == "approvers" else []:
        if setting := space.channels.missing(approver):
            found.append(f"{approver} cannot be told anything until {setting} is set. Requests wait in the console.")
        if approver.startswith("key:") and not caller.service.setup.grant(space.approver(approver)[4:]).has("approve"):
            found.append(f"{approver} cannot approve anything until there is such a key, with the scope approve.")
    if tool and tool.dedupe_key and not templating.names_in(tool.dedupe_key):
        found.append(
            "dedupe_key has no field in double braces, as in refund:{{order_id}}, so only one request can ever be sent."
        )
    if "${" in jsontext.dump(plain(value)):
        found.append("${…} is not filled in here, and is used as it stands. Enter the value itself.")
    if tool and not tool.policy.approvers and (fault := quorum_fault(tool.policy.quorum, space.approvers)):
        found.append(f"Unless a request names its own approvers, it is refused: {fault}.")
    return found


def check_room(caller: Caller, address: Address, besides: int = 0) -> None:
    section, settings = address.section, caller.service.settings
    if section not in SINGLE and address not in settings.stored:
        same = (a for a in settings.stored if a.section == section and (a.workspace == address.workspace or not a.name))
        if (count := sum(1 for _ in same)) + besides >= MOST[section]:
            remedy = f"There is room for {MOST[section]}: choose fewer." if besides else "Remove one first."
            raise Problem(409, "too_many_settings", f"There are {count} {section} already. {remedy}")


def _reach(value: Any) -> object:
    """All that decides what is done at an address, as opposed to who must agree."""
    if isinstance(value, Tool):
        return value.url, value.mcp_tool, value.method, value.headers, value.verify, value.undo, entries.hooks_in(value)
    return entries.hooks_in(value) if isinstance(value, list) else value


def _check_granted(caller: Caller, old: Entry | None, value: Any) -> None:
    file_slack, changed = caller.service.settings.file.slack, list[str]()
    if isinstance(value, SlackSettings) and "api_url" in plain(value) and value.api_url != file_slack.api_url:
        if "api_url" in file_slack.model_fields_set and not caller.workspace:
            raise in_file("slack.api_url", "api_url")
        changed = [] if old and old.value.api_url == value.api_url else ["api_url"]
    if isinstance(value, Profile) and old:
        changed = [name for name in _GRANTS if getattr(value, name) != getattr(old.value, name)]
    if changed and not caller.is_server_wide:
        detail = f"{changed[0]}: only the server's admin can change this. Leave it out, or ask them."
        raise Problem(403, "server_admin_required", detail, field=changed[0])
