"""A tool as the form shows it, and what of it the form cannot show."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace

from approval.policy import ALWAYS, NEVER, Policy
from connectors.common import jsontext
from connectors.common.inputs import as_list, embedded, from_rows
from connectors.common.jsontext import Json, as_text
from jobs import templating
from jobs.tools import Tool
from webhooks.console.settings.tool_form import nesting, reading_conditions, values
from webhooks.console.settings.tool_form.draft import KEPT, KINDS, Draft, Header, Row
from webhooks.console.settings.tool_form.reading_conditions import Conditions

_ONCE_PER = re.compile(r"([^{}]*)\{\{\s*([\w-]+)\s*\}\}")
_UNSHOWN = {
    "verify": "how it checks whether a request arrived",
    "undo": "how it is undone",
    "applied_when": "which answers mean success",
    "ok_statuses": "which answers mean success",
    "failed_when": "which answers mean failure",
    "receiver_dedupes": "that the receiver ignores a repeat",
    "returns": "what its result must look like",
    "stable": "what its result must look like",
    "rate_limit": "how often it may send",
    "timeout": "how long it waits for an answer",
    "retry_for": "how long it keeps trying",
    "report_within": "how long the workflow has to report",
    "repeatable": "that one run may repeat it",
    "auth": "its signed token",
}


@dataclass(frozen=True)
class Reading:
    tool: Json
    policy: Policy
    draft: Draft
    conditions: Conditions
    own_body: bool  # its body is not simply its rows
    kept: list[str]  # in words
    fetched: Json  # the parts of `tool` that are its MCP server's, and not its own

    @property
    def pinned(self) -> str:
        return jsontext.exact_digest(self.fetched)

    @property
    def is_step(self) -> bool:
        return as_text(self.tool.get("performed_by")).strip().lower() == "workflow"

    @property
    def key_prefix(self) -> str | None:
        found = _ONCE_PER.fullmatch(self.tool.get("dedupe_key") or "")
        return found[1] if found else None


def read(name: str, given: Json) -> Reading:
    tool = {field: value for field, value in given.items() if value is not None}
    for field, tidy in [("headers", from_rows), ("display", from_rows), ("parameters", embedded), ("body", embedded)]:
        tool |= {field: tidy(tool[field])} if field in tool else {}
    read_only = as_text(tool.get("read_only")).lower() in ("true", "yes", "on", "1")
    policy = Policy.model_validate(tool["approval"]) if tool.get("approval") not in (None, "") else None
    policy = policy or (NEVER if read_only else ALWAYS)
    arguments = _arguments(tool)
    sent = _sent(tool, arguments)
    rows = {str(key): row for key, row in enumerate(arguments if sent is None else sent)}
    keys = {row.argument: key for key, row in rows.items() if not row.is_fixed}
    once = _ONCE_PER.fullmatch(tool.get("dedupe_key") or "")
    draft = Draft(
        name=name,
        description=as_text(tool.get("description")),
        url=tool.get("url", ""),
        method=tool.get("method", "POST").strip().upper(),
        format=tool.get("format", "json").strip().lower(),
        lists=tool.get("lists", "").strip().lower().replace("indexed", ""),
        read_only="yes" if read_only else "",
        ask=policy.ask,
        approvers=", ".join(policy.approvers),
        when_field=next((key for key, row in rows.items() if row.is_money), ""),
        quorum=str(policy.quorum),
        expires_in=values.span_in_box(policy.expires_in) if policy.expires_in else "",
        once_per=keys.get(once[2] if once else "", KEPT) if tool.get("dedupe_key") else "",
        rows=rows,
        headers={str(key): Header(n, as_text(v)) for key, (n, v) in enumerate(tool.get("headers", {}).items())},
    )
    conditions = reading_conditions.fill_in(draft, policy, tool.get("approval"))
    kept = _kept(tool, policy, draft, own_body=sent is None)
    return Reading(tool, policy, draft, conditions, sent is None, kept, {})


def read_described(name: str, given: Json, described: Tool) -> Reading:
    """A tool on an MCP server shows the fields that were fetched, so that its policy can name them."""
    parts = {"description": described.description, "parameters": described.parameters}
    fetched = {part: value for part, value in parts.items() if value and not given.get(part)}
    return replace(read(name, given | fetched), fetched=fetched)


def placed(tool: Json) -> set[str]:
    """The arguments that go into its address or a header."""
    return templating.names_in([tool.get("url"), tool.get("headers")]) - {"effect"}


def _arguments(tool: Json) -> list[Row]:
    schema, rows = tool.get("parameters", {}), []
    for name, field in schema.get("properties", {}).items():
        if not re.fullmatch(r"[\w-]+", name) or not isinstance(field, dict):
            continue
        shown, _, currency = as_text(tool.get("display", {}).get(name)).partition(":")
        row = Row(name, as_text(field.get("title")), _kind(field, shown.strip().lower()), currency.strip("{}[] "))
        row.required = name in as_list(schema.get("required"))
        if row.kind != "other" and (examples := field.get("examples")):
            row.value = values.in_box(row, examples[0])
        rows.append(row)
    return rows


def _kind(field: Json, shown: str) -> str:
    declared = field.get("type")
    if shown in ("money", "cents") and declared in ("number", "integer"):
        return shown
    if declared == "array" and field.get("items") != {"type": "string"}:
        return "other"
    return next((name for name, kind in KINDS.items() if (kind.type, kind.display) == (declared, shown)), "other")


def _sent(tool: Json, arguments: list[Row]) -> list[Row] | None:
    """The rows that make exactly this body, if there are any."""
    if (body := tool.get("body")) is None:
        return arguments
    left, rows = {row.name: row for row in arguments}, []
    for name, leaf in (leaves := list(nesting.flat(body))):
        argument = Row(name).argument
        if leaf == "{{" + argument + "}}" and argument in left and argument not in placed(tool):
            rows.append(replace(left.pop(argument), name=name))
        elif isinstance(leaf, str) and ("\n" in leaf or "\r" in leaf):
            return None
        else:
            rows.append(row := Row(name, kind="fixed" if isinstance(leaf, str) else "fixed_value"))
            row.value = values.in_box(row, leaf)
    with suppress(ValueError):
        if nesting.nested(leaves) == body and left.keys() <= placed(tool):
            return [*left.values(), *rows]
    return None


def _kept(tool: Json, policy: Policy, draft: Draft, *, own_body: bool) -> list[str]:
    schema = tool.get("parameters", {})
    fields, plain = schema.get("properties", {}), {"type", "title", "examples", "items"}
    named = {row.argument for row in draft.rows.values() if not row.is_fixed and row.kind != "other"}
    ruled = schema.keys() - {"type", "properties", "required"} or any(
        name not in named or field.keys() - plain for name, field in fields.items()
    )
    others = {
        "how its fields are put into the request": own_body,
        "further rules for its fields": ruled,
        "how further fields are shown": tool.get("display", {}).keys() - named,
        "its conditions for asking": draft.when_field == KEPT,
        "what counts as the same request": draft.once_per == KEPT,
        "when approvers are reminded": policy.remind_after,
        "which fields approvers may change": policy.editable is not None,
    }
    found = [words for words, there in others.items() if there]
    return list(dict.fromkeys(found + [words for field, words in _UNSHOWN.items() if tool.get(field)]))
