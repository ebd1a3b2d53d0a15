"""Changing the stored settings. Each change is one commit, with its line in the audit."""

import hmac
import re
import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from connectors.common import jsontext
from connectors.common.inputs import embedded, suggest
from connectors.common.jsontext import Json
from connectors.common.problem import Problem, invalid
from connectors.mcp.definitions import Definition, Pin
from jobs.rules import controls, indexes
from jobs.rules.forms import NO_FORM, Form, Stale
from jobs.settings import masking, pins
from jobs.settings.entries import NAMED, SINGLE, Address, Entry, Section, Stored, plain
from jobs.settings.keys import GENERATED, StoredKey, hash_of
from jobs.settings.model import providers_fault, tools_fault
from jobs.settings.snapshot import key_name
from jobs.store.live_settings import next_version
from jobs.store.transaction import Transaction
from webhooks.use_cases import definitions, engines, settings_checks, settings_view
from webhooks.use_cases.caller import Caller
from webhooks.use_cases.requests import KeyChange, validated
from webhooks.use_cases.settings_view import Shown

NEW = "new"  # the version of a form that adds something
# The audit has the new values of these, which decide who may do what. Of the other fields it has only the names.
_AUDITED = (
    "url",
    "mcp_tool",
    "approval",
    "read_only",
    "scopes",
    "tools",
    "inline",
    "providers",
    "approvers",
    "private_hosts",
    "server_providers",
)


@dataclass(frozen=True)
class Saved:
    shown: Shown
    created: bool
    version: int
    secret: str | None = None
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Change:
    address: Address
    value: Any  # None removes it
    trusted: bool = True


def check(caller: Caller, section: Section, name: str, given: Any) -> Any:
    """The value that `put` would store, for a preview. No host is looked up."""
    return settings_checks.checked(caller, _address(caller, section, name), given, look_up=False)[0]


def put(caller: Caller, section: Section, name: str, given: Any, form: Form = NO_FORM) -> Saved:
    address, settings = _address(caller, section, name), caller.service.settings
    _check_stored(caller, address)
    old = settings.stored.get(address)
    if old and old.stored and form.mark and old.stored.form == jsontext.digest(form.mark):
        secret = _secret(caller, address, form, old.stored.version)
        own = isinstance(old.value, StoredKey) and old.value.secret_hash == hash_of(secret)
        return Saved(settings_view.shown(caller, address, old), False, settings.number, secret if own else None)
    _check_version(old, form)
    new_secret = None
    if section == "keys":
        change, new_secret = _key(caller, address, given, form)
        changes = [change]
    elif section == "workspaces":
        changes = _workspace(caller, address, given)
    else:
        changes = [_Change(address, *settings_checks.checked(caller, address, given))]
    for change in changes:
        settings_checks.check_room(caller, change.address)
    version = _commit(caller, changes, form)

    now = replace(caller, service=caller.service.up_to_date())
    entry = now.service.settings.entry(address) or Entry(changes[0].value)  # unless it has been removed already
    warnings = [text for change in changes for text in settings_checks.warnings(now, change.address, change.value)]
    if section == "tools" and name in now.space.tools and now.space.tools[name].mcp_tool:
        warnings += definitions.warnings(now, name)
    if (
        section == "workspaces"
        and old is None
        and now.service.store.read.counts([indexes.within(name, indexes.ALL)])[0]
    ):
        warnings.append(
            f"An earlier {name} has left runs and audit lines, and this one's keys can read them. If this is another "
            "client, remove it and choose another name."
        )
    return Saved(settings_view.shown(now, address, entry), old is None, version, new_secret, warnings)


def add_described(caller: Caller, tools: Mapping[str, tuple[Json, Definition]], form: Form) -> None:
    """New tools of an MCP server, all or none, each pinned to the definition that the admin was shown."""
    changes, stored = [], caller.service.settings.stored
    for name, (given, definition) in tools.items():
        try:
            _check_stored(caller, address := _address(caller, "tools", name))
            if (old := stored.get(address)) and old.stored and old.stored.form == jsontext.digest(form.mark):
                return
            _check_version(old, replace(form, version=NEW))
            settings_checks.check_room(caller, address, besides=len(tools) - 1)
            tool, trusted = settings_checks.checked(caller, address, given)
        except Problem as fault:
            raise Problem(fault.status, fault.code, fault.detail, field=f"{name}.{fault.field or 'name'}") from None
        pin = Pin(source=pins.source_of(tool), definition=definition)
        changes += [_Change(address, tool, trusted), _Change(address._replace(section="pins"), pin)]
    _commit(caller, changes, form)


def delete(caller: Caller, section: Section, name: str = "", form: Form = NO_FORM) -> None:
    address, settings = _address(caller, section, name), caller.service.settings
    _check_stored(caller, address)
    if section == "workspaces" and name in settings.dormant:
        _commit(caller, [_Change(each, None) for each in settings.stored if each.workspace == name], form)
        return
    if (old := settings.stored.get(address)) is None:
        if form.mark or section in SINGLE:
            return
        known = [each.name for each in settings_view.listed(caller, section)]
        raise Problem(404, "setting_not_found", f"There is no {address.path}. {suggest(name, known)}")
    _check_version(old, form)
    gone = [address, *([address._replace(section="pins")] if section == "tools" else [])]
    if section == "workspaces":
        _require_server(caller, "remove a workspace")
        gone += [other for other in settings.stored if other.workspace == name and other != address]
    elif section == "keys" and key_name(address, old) == caller.name:
        raise Problem(409, "key_in_use", "This is the key that you are using. Remove it with another admin key.")
    users = [n for n, key in caller.space.keys.items() if name in (settings.setup.grant(key).tools or [])]
    if section == "tools" and users:
        raise Problem(
            409, "tool_in_use", f"The key '{users[0]}' lists {name} among its tools. Take it off that list first."
        )
    _commit(caller, [_Change(each, None) for each in gone], form)


def check_unchanged(caller: Caller, section: Section, name: str, since: int) -> None:
    """For a caller of the API who has read that version of the settings."""
    old = caller.service.settings.stored.get(_address(caller, section, name))
    if old and old.stored and old.stored.version > since:
        detail = f"version: {old.stored.by} has changed this since version {since}. Read the settings again."
        raise Problem(409, "stale_setting", detail, field="version")


def _address(caller: Caller, section: Section, name: str) -> Address:
    caller.require("configure")
    if section in NAMED and not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise invalid("name", "a name has up to 64 letters, digits, - and _, and no spaces.")
    if (address := settings_view.address_of(caller, section, name if section in NAMED else "")) is None:
        raise Problem(404, "workspace_not_found", f"There is no workspace '{name}' for this key.")
    return address


def _check_stored(caller: Caller, address: Address) -> None:
    settings = caller.service.settings
    # A key of the file has its name on the whole server, whichever workspace it is in.
    taken = address.section == "keys" and not address.workspace and address.name in settings.file.keys
    if taken or ((entry := settings.entry(address)) and not entry.stored):
        raise settings_checks.in_file(address.path)


def _check_version(old: Entry | None, form: Form) -> None:
    stored = old.stored if old else None
    if form.is_stale(stored.revision if stored else NEW):
        if stored is None:
            raise Stale("This has been removed since you opened the form, so nothing was saved.")
        if form.version == NEW:
            raise Problem(
                409, "name_taken", f"name: {stored.by} has already set this up. Open that one instead.", field="name"
            )
        raise Stale(f"{stored.by} has changed this since you opened the form, so nothing was done.")


def _key(caller: Caller, address: Address, given: Any, form: Form) -> tuple[_Change, str | None]:
    if isinstance(given, dict) and (own := [name for name in ("secret", "old_secrets") if given.get(name)]):
        raise invalid(own[0], "Stopline makes a key's secret itself. Leave this out, or send new_secret: true.")
    fields, old = validated(KeyChange, given), caller.service.settings.entry(address)
    if old and fields.model_fields_set == {"new_secret"}:  # or a new secret would take the key's limits away
        fields = fields.model_copy(update=old.value.model_dump(exclude={"secret_hash"}))
    if fault := tools_fault(fields, caller.space.tools):
        raise invalid("tools", fault)
    if fault := providers_fault(fields, [*engines.grantable(caller), *((old and old.value.providers) or [])]):
        raise invalid("providers", fault)
    if old and key_name(address, old) == caller.name and "admin" not in fields.scopes:
        raise Problem(
            409, "key_in_use", "This is the key that you are using, so it must keep the scope admin.", field="scopes"
        )
    version = caller.service.settings.number + 1
    secret = _secret(caller, address, form, version) if fields.new_secret or old is None else None
    secret_hash = old.value.secret_hash if old and not secret else hash_of(secret or "")
    key = StoredKey(secret_hash=secret_hash, **fields.model_dump(exclude={"new_secret"}))
    return _Change(
        address, key, caller.is_server_wide or (old is not None and old.trusted and key == old.value)
    ), secret


def _secret(caller: Caller, address: Address, form: Form, version: int) -> str:
    """A form that is sent twice must show the same one: its user sees only the second answer.

    `version` is that of the settings that store it, so the form cannot bring back a secret that has been removed.
    """
    seed = f"{form.mark or secrets.token_hex(32)} {caller.name} {address.text} {version}"
    return GENERATED + hmac.digest(caller.service.setup.vault.keys("api keys")[0], seed.encode(), "sha256").hex()[:48]


def _workspace(caller: Caller, address: Address, given: Any) -> list[_Change]:
    """Its tools, approvers and so on are settings of their own. Those that are left out or empty stay as they are."""
    known, wanted = caller.service.setup.workspaces, address.workspace
    if wanted not in known and (twin := next((other for other in known if other.lower() == wanted.lower()), None)):
        raise Problem(409, "name_taken", f"name: there is a workspace {twin} already. Use that name.", field="name")
    profile = dict(given)
    parts = {
        section: part for section in ("tools", "providers", *SINGLE) if (part := profile.pop(section, None)) is not None
    }
    changes = [_Change(address, *settings_checks.checked(caller, address, profile))]
    inside = replace(caller, workspace=address.workspace)
    for section, part in parts.items():
        for name, value in _by_name(section, part).items():
            try:
                within = _address(inside, section, name)
                if not isinstance(value, str) or value.strip():
                    changes.append(_Change(within, *settings_checks.checked(inside, within, value)))
                elif section == "timezone":  # back to the server's
                    changes.append(_Change(within, None))
            except Problem as fault:
                if section in ("approvers", "timezone"):
                    raise
                path = ".".join(filter(None, [section, name]))
                detail = f"{path}.{fault.detail}" if fault.field else f"{path}: {fault.detail}"
                raise Problem(
                    fault.status, fault.code, detail, field=f"{path}.{fault.field or ''}".rstrip(".")
                ) from None
    return changes


def _by_name(section: Section, part: Any) -> Json:
    if section in SINGLE:
        return {"": part}
    with suppress(ValueError):
        if isinstance(named := embedded(part) or {}, dict) and len(named) <= settings_checks.MOST[section]:
            return named
    raise invalid(section, f'write up to {settings_checks.MOST[section]} of them by name, as in {{"name": {{…}}}}.')


def _require_server(caller: Caller, to: str) -> None:
    if not caller.is_server_wide:
        raise Problem(403, "server_admin_required", f"Only the server's admin can {to}.")


def _commit(caller: Caller, changes: list[_Change], form: Form) -> int:
    """Gives the version that has the changes. The caller's store refuses this if the settings have changed since."""

    def rule(world: Transaction) -> int:
        version, written = next_version(world.settings), dict[Address, Stored | None]()
        for change in changes:
            address, old = change.address, world.settings.stored.get(change.address)
            before, after = plain(old.value) if old else None, plain(change.value)
            same = jsontext.dump(before) == jsontext.dump(after)
            if same and (old is None or (old.trusted == change.trusted and not old.fault)):
                continue
            written[address] = (
                None
                if after is None
                else Stored(
                    sealed=world.setup.vault.seal(jsontext.dump(after)),
                    revision=version,
                    by=caller.name,
                    at=world.now,
                    since=old.stored.since if old and old.stored else world.now,
                    trusted=change.trusted,
                    form=form.mark and jsontext.digest(form.mark),
                )
            )
            if address.section != "pins":
                world.audit(_event(address, before, after) | {"by": caller.name, "version": world.settings.number + 1})
            if address.section == "workspaces" and after is None:
                _close(address.workspace, caller.name, world)
        if written:
            world.change_settings(written, version)
        return world.settings.number + bool(written)

    return caller.service.store.change(rule)


def _close(workspace: str, by: str, world: Transaction) -> None:
    for label in (indexes.ACTIVE, indexes.status("needs_review")):
        if not world.has_room(indexes.within(workspace, label), 1):
            detail = f"{workspace} has runs that are under way or need review. Finish or cancel those, then remove it."
            raise Problem(409, "workspace_in_use", detail)
    controls.forget(workspace, by, world)


def _event(address: Address, before: Any, after: Any) -> Json:
    event: Json = {"setting": address.path, "workspace": address.workspace}
    if after is None:
        return event | {"type": "settings.deleted"}
    event |= {"type": "settings.changed", "created": before is None}
    if not isinstance(after, dict):
        return event | {"value": after}
    changed = sorted(name for name in after | (before or {}) if after.get(name) != (before or {}).get(name))
    shown = masking.masked(after)
    values = {name: shown.get(name) for name in changed if name in _AUDITED}
    return event | {"fields": [name.removesuffix("_hash") for name in changed], "value": values}
