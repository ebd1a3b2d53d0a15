"""A tool, and the request that calling it makes."""

import re
from typing import Annotated, Any, Literal, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, field_validator, model_validator

from approval import schemas
from approval.conditions import Condition
from approval.display import Display
from approval.policy import ALWAYS, NEVER, Policy
from approval.schemas import Schema
from connectors.common import jsontext, numbers, redact
from connectors.common.inputs import (
    MISSING,
    Duration,
    Input,
    Listed,
    Mapped,
    Word,
    embedded,
    from_rows,
    misplaced,
    seconds,
    suggest,
)
from connectors.common.jsontext import Json, as_text
from connectors.common.text import HOUR, MINUTE
from connectors.http.exchange import Url
from jobs import encoding, templating
from jobs.encoding import Call, Format, Lists, ListStyle

DISPLAY = "How approvers see each field: money:EUR, cents:EUR, link, image, markdown or html."
# All that applies to a tool which Stopline does not send itself.
_OF_AN_ACTION = {
    "performed_by", "description", "parameters", "display", "approval", "dedupe_key", "rate_limit", "report_within",
}  # fmt: skip
_NOT_OVER_MCP = {
    "method": "an MCP tool is always called the same way",
    "format": "an MCP tool always takes JSON",
    "lists": "an MCP tool always takes JSON",
    "ok_statuses": "an MCP server's HTTP status says nothing of its tool. Use applied_when or failed_when",
    "receiver_dedupes": "MCP has no idempotency key, so a call is never sent again. `verify` can settle a doubt",
}
_REPORT_WITHIN = 10 * MINUTE
_OWN_HEADERS = {"host", "content-length", "transfer-encoding", "connection", "upgrade", "expect"}


def _header_rows(value: Any) -> Any:
    """Platforms send true and false without quotes."""
    value = from_rows(value)
    if isinstance(value, dict):
        return {name: as_text(item) if isinstance(item, bool) else item for name, item in value.items()}
    return value


def _check_headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[A-Za-z0-9_.-]+", name) or name.lower() in _OWN_HEADERS:
            raise ValueError(f"{name[:60]!r} is not a header that you can set: remove or rename it")
        if not (value.strip().isascii() and value.strip().isprintable()):
            raise ValueError(f"{name} can hold only one line of plain ASCII text: move other text to the body")
    return {name: value.strip() for name, value in headers.items()}


def _tool_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise ValueError("a name has up to 64 letters, digits, - and _, and no spaces")
    return name


def is_host(name: str) -> bool:
    """A tool that is given only by its URL is named after its host. No configured tool's name has a dot."""
    return ("." in name and " " not in name) or name == "localhost"


class Rate(NamedTuple):
    sends: int
    period: float


def _rate(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return value
    if not (found := re.fullmatch(r"([1-9]\d{0,3}) ?(?:/|per) ?(\d*) ?([a-z]+)", str(value).strip().lower())):
        raise ValueError("write a rate of up to 9999 sends, such as 10/minute or 100/15m")
    return Rate(int(found[1]), seconds(f"{found[2] or 1}{found[3]}"))


Name = Annotated[str, AfterValidator(_tool_name)]
Method = Annotated[
    Literal["GET", "POST", "PUT", "PATCH", "DELETE"],
    BeforeValidator(lambda value: value.strip().upper() if isinstance(value, str) else value),
]
Headers = Annotated[Mapped[str], BeforeValidator(_header_rows), AfterValidator(_check_headers)]
UrlTemplate = Annotated[Url, AfterValidator(templating.check_url)]
Performer = Literal["stopline", "workflow"]
Body = Annotated[Any, BeforeValidator(embedded)]
McpName = Annotated[str, Field(max_length=200), AfterValidator(str.strip)]


class Destination(Input):
    url: UrlTemplate = ""  # an undo or a probe over MCP may leave it to its tool
    mcp_tool: McpName | None = Field(None, description="Call the tool of this name on the MCP server at `url`.")
    headers: Headers = Field(default_factory=dict)
    body: Body = None

    @model_validator(mode="after")
    def _can_be_reached(self) -> Self:
        self.check_address()
        if self.mcp_tool:
            if extra := next((name for name in self.given() if name in _NOT_OVER_MCP), None):
                raise misplaced(extra, f"leave this out: {_NOT_OVER_MCP[extra]}")
            if templating.names_in(self.url):
                raise misplaced("url", "an MCP server has one address, so it cannot hold a {{placeholder}}")
        return self

    def check_address(self) -> None:
        if not (self.url or self.mcp_tool):
            raise misplaced("url", MISSING)

    def given(self) -> list[str]:
        """The fields that were set to something other than their default."""
        known = type(self).model_fields
        usual = {name: known[name].get_default(call_default_factory=True) for name in self.model_fields_set}
        return [name for name in sorted(usual) if getattr(self, name) != usual[name]]


class Endpoint(Destination):
    method: Method = "POST"
    format: Word[Format] = "json"
    lists: Word[Lists] | None = Field(None, description="How a list is written in a query or a form. Default: indexed.")


class Verify(Destination):
    applied_when: Listed[Condition] = Field(default_factory=list)

    @model_validator(mode="after")
    def _only_reads(self) -> Self:
        if self.body is not None and not self.mcp_tool:
            raise misplaced("body", "this goes with mcp_tool. Over HTTP, put the values into the `url`")
        return self


class Tool(Endpoint):
    performed_by: Word[Performer] = "stopline"
    report_within: Duration = Field(_REPORT_WITHIN, description="How long a workflow has from its claim to its report.")
    description: str = ""
    parameters: Schema | None = None
    display: Display = Field(default_factory=dict, description=DISPLAY)
    returns: Schema | None = None
    read_only: bool = False
    timeout: Duration = 30
    approval: Policy | None = None
    dedupe_key: str | None = None
    receiver_dedupes: bool = False
    verify: Verify | None = None
    undo: Endpoint | None = None
    ok_statuses: Listed[Annotated[int, Field(ge=200, le=599)]] = Field(default_factory=list)
    applied_when: Listed[Condition] = Field(
        default_factory=list, description="Success means that all of these hold for the reply."
    )
    failed_when: Listed[Condition] = Field(
        default_factory=list, description="If all of these hold for the reply, nothing was done."
    )
    retry_for: Duration = HOUR
    repeatable: bool = False
    stable: bool = False
    rate_limit: Annotated[Rate, BeforeValidator(_rate), WithJsonSchema({"type": "string"})] | None = None
    auth: Word[Literal["jwt"]] | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        for name, other in (("verify", self.verify), ("undo", self.undo)):
            if other and not (other.url or self.mcp_tool):
                raise misplaced(f"{name}.url", "give the address of the MCP server that has this mcp_tool")
        if fault := self.misspelling():
            raise ValueError(fault)
        return self

    def misspelling(self) -> str | None:
        """A misspelt name would drop a field from the body, or switch a condition off, unnoticed."""
        if not (known := (self.parameters or {}).get("properties")):
            return None
        used = set(self.placeholders)
        used |= {
            path.split(".")[0]
            for path in [
                *(name for c in self.policy.when for name in c.fields),
                *(self.policy.editable or []),
                *self.display,
            ]
        }
        used |= templating.names_in([kind for path, kind in self.display.items() if "." not in path])
        if unknown := sorted(used - set(known)):
            return f"it uses '{unknown[0]}', which is not among its parameters. {suggest(unknown[0], known)}"
        return None

    @field_validator("failed_when")
    @classmethod
    def _readable(cls, conditions: list[Condition]) -> list[Condition]:
        """One that could never hold would let every failure pass as a success."""
        if fault := next(filter(None, (condition.fault() for condition in conditions)), None):
            raise ValueError(fault)
        return conditions

    def check_address(self) -> None:
        """Only a tool that the workflow performs has none."""
        if self.performed_by == "stopline" and not self.url:
            raise misplaced("url", MISSING)
        if self.performed_by == "stopline" and self.report_within != _REPORT_WITHIN:
            raise misplaced("report_within", "this goes with performed_by: workflow. For a `url`, use `timeout`")
        if self.performed_by == "workflow":
            self.check_is_action()

    def check_is_action(self) -> None:
        if extra := [name for name in self.given() if name in Tool.model_fields and name not in _OF_AN_ACTION]:
            raise misplaced(extra[0], "the workflow performs this action itself, so this does not apply. Leave it out")

    @property
    def placeholders(self) -> list[str]:
        """The arguments that its request and its business key are made of."""
        return sorted(templating.names_in([self.url, self.headers, self.body, self.dedupe_key]) - {"effect"})

    @property
    def policy(self) -> Policy:
        return self.approval or (NEVER if self.read_only else ALWAYS)

    @property
    def identity(self) -> str:
        """What tells an inline tool from another of its name, whichever credential it carries."""
        parts = urlsplit(self.url)
        query = [pair for pair in parts.query.split("&") if not redact.names_a_credential(pair.partition("=")[0])]
        return jsontext.digest(self.mcp_tool or self.method, redact.origin(self.url), parts.path, query, self.body)

    def undoing(self) -> "Tool | None":
        """The tool that takes a call of this one back. Asking for an undo is its approval."""
        return self._beside(self.undo, dict(self.undo)) if self.undo else None

    def probing(self) -> "Tool | None":
        if (verify := self.verify) is None:
            return None
        return self._beside(
            verify, dict(verify) | ({"body": verify.body or {}} if verify.mcp_tool else {"method": "GET"})
        )

    def _beside(self, other: Destination, fields: Json) -> "Tool":
        fields["url"] = other.url or self.url
        # Credentials follow to the same server, and to no other.
        same_server = redact.origin(fields["url"]) == redact.origin(self.url)
        inherited: Json = {"headers": self.headers | other.headers, "auth": self.auth} if same_server else {}
        kept: Json = {name: getattr(self, name) for name in ("timeout", "retry_for", "rate_limit", "display")} | {
            "approval": NEVER
        }
        if same_server and not fields.get("lists"):
            inherited["lists"] = self.lists
        return Tool.model_construct(None, **(fields | inherited | kept))

    def check(self, arguments: Json) -> None:
        """Raise ValueError, naming the field, unless a request and a business key can be made of these arguments."""
        if fault := schemas.fault(arguments, self.parameters):
            raise ValueError(fault)
        if self.url:
            self.call(arguments, "eff").outbound(self.timeout)
        templating.fill_key(self.dedupe_key or "", arguments)

    def call(
        self, arguments: Json, effect_id: str, response: Any = None, *, follow_up: bool = False, format_1: bool = False
    ) -> Call:
        """The request for these arguments; raises Unfillable. A probe or an undo is a `follow_up`."""
        values = arguments | {templating.EFFECT_ID: effect_id} | ({"response": response} if follow_up else {})
        template = self.body
        if format_1:
            arguments, values, template = numbers.rounded([arguments, values, template])
        in_url: ListStyle = "format_1" if format_1 and not self.lists else self.lists
        url = templating.fill_url(self.url, values, in_url)
        headers = {name: templating.fill_header(value, values) for name, value in self.headers.items()}
        body = arguments if template is None else templating.fill_body(template, values)
        if self.method == "GET" or (self.method == "DELETE" and template is None):
            if template is None:
                paths = templating.paths_in([self.url, self.headers])
                placed = {path.split(".")[0] for path in paths if path != templating.EFFECT_ID}
                body = {} if follow_up else {name: value for name, value in arguments.items() if name not in placed}
            url, body = encoding.with_query(url, body, in_url), None
        return Call(self.method, url, headers, body, self.format, self.lists, mcp_tool=self.mcp_tool)
