"""The fields of each request."""

from difflib import get_close_matches
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError, WithJsonSchema, model_validator
from pydantic_core import PydanticCustomError

from approval.approvers import Approver
from approval.display import Display
from approval.schemas import Schema
from connectors.common import jsontext
from connectors.common.inputs import (
    Delay,
    Duration,
    Input,
    Listed,
    Mapped,
    Word,
    embedded,
    explain,
    field_names,
    misplaced,
)
from connectors.common.jsontext import as_text
from connectors.common.problem import Problem
from connectors.http.exchange import Url
from jobs.model import Status, StopReason
from jobs.rules.effects.claims import Reported
from jobs.rules.effects.decide import MAX_COMMENT
from jobs.settings.keys import KeyFields
from jobs.settings.limits import LimitFields
from jobs.settings.model import Approvers, Zone
from jobs.tools import DISPLAY, Name, Tool, UrlTemplate, is_host
from webhooks.use_cases import periods

LONGEST_WAIT = 25
MAX_ROWS = 2000
_NO_ROWS = "this has no rows, so there is nothing to send. Check that the list you mapped has entries"


def _object_if_json(value: Any) -> Any:
    return jsontext.parse_or_text(value) if isinstance(value, str) and value.lstrip().startswith(("{", "[")) else value


def _short(wait: float) -> float:
    if wait > LONGEST_WAIT:
        raise ValueError(f"write {LONGEST_WAIT} seconds or less. To wait longer, give a callback_url")
    return wait


def _mapped_in_full(text: str) -> str:
    if "{{" in text:
        raise ValueError("it still holds {{…}}, so a mapping was not filled in. In n8n, switch the field to Expression")
    return text


def _tool_or_host(name: str) -> str:
    name = name.strip()
    return urlsplit(name if "//" in name else f"//{name}").hostname or name if is_host(name) else name


def _action_name(name: str) -> str:
    name = " ".join(_mapped_in_full(name).split())
    if len(name) > 80 or not name.isprintable():
        raise ValueError("write the step's name in up to 80 characters, such as Send Gmail")
    return name


def _rows(value: Any) -> Any:
    """A list, or lists of equal length by field, as Zapier's line items come."""
    value = embedded(value)
    if isinstance(value, dict) and value and all(isinstance(column, list) for column in value.values()):
        if len({len(column) for column in value.values()}) > 1:
            lengths = ", ".join(f"{str(name)[:40]} has {len(column)}" for name, column in list(value.items())[:10])
            raise ValueError(f"its lists differ in length ({lengths}), so their rows cannot be told apart")
        value = [dict(zip(value, row, strict=True)) for row in zip(*value.values(), strict=True)]
    if not isinstance(value, list):
        raise ValueError('send a list with one entry for each row, such as [{"to": "a@example.com"}]')
    if not 0 < len(value) <= MAX_ROWS:
        raise ValueError(
            f"a batch has up to {MAX_ROWS:,} rows, and this has {len(value):,}. Split it" if value else _NO_ROWS
        )
    return value


def _statuses(value: Any) -> Any:
    return value.strip().removeprefix("run.") if isinstance(value, str) else value


Untouched = Annotated[Any, BeforeValidator(_object_if_json)]
CallbackUrl = Annotated[Url, AfterValidator(_mapped_in_full)]
Statuses = Listed[Annotated[Word[Status], BeforeValidator(_statuses)]]
Subject = Annotated[str, Field(max_length=255), AfterValidator(_mapped_in_full), AfterValidator(str.strip)]
Note = Annotated[str, Field(max_length=MAX_COMMENT)]
NameOrTool = Annotated[
    Any,
    BeforeValidator(embedded),
    WithJsonSchema({"anyOf": [{"type": "string"}, {"$ref": "#/components/schemas/InlineTool"}]}),
]


class Callback(Input):
    callback_url: CallbackUrl | None = Field(None, description="Where to POST the run when it settles.")
    callback_on: Statuses = Field(
        default_factory=list, description="Default: completed, stopped, needs_review and awaiting_claim."
    )
    context: Untouched = Field(None, description="Anything. It is echoed back untouched.")


class StartFields(Callback):
    idempotency_key: str | None = Field(
        None,
        description="Names the business event, such as ticket-8812. Required, here or as the Idempotency-Key header.",
    )
    idempotency_scope: str | None = Field(
        None, description="Instead of a key: one is derived from this and the content."
    )
    on_conflict: Word[Literal["error", "return_first"]] = Field(
        "error", description="For a known key with other content."
    )
    title: str | None = Field(None, max_length=500, description="What approvers see first.")
    subject: Subject | None = Field(None, description="Whom it is about, such as customer-1037: to find and erase by.")
    approvers: Listed[Approver] = Field(
        default_factory=list, max_length=50, description="For tools that name none of their own."
    )
    expires_in: Duration | None = Field(None, description="How long approvers have. Default: 7d.")
    wait: Annotated[Delay, AfterValidator(_short)] = Field(
        0, description="Hold the answer until the run settles or awaits its claim: up to 25s."
    )
    display: Display = Field(default_factory=dict, description=DISPLAY)
    dry_run: bool = Field(False, description="Validate, and call back a sample. Sends nothing and keeps no key.")


class InlineTool(Tool):
    name: Name | None = None
    type: Literal["function"] = "function"


class Step(Tool):
    """A configured `tool` or an `action` with `arguments`, or a `url` with what describes it."""

    action: Annotated[str, AfterValidator(_action_name)] | None = Field(
        None, description="The name of a step that your workflow performs itself, once it has claimed it."
    )
    tool: str | None = None
    arguments: Mapped[Any] = Field(default_factory=dict)
    url: UrlTemplate | None = None  # type: ignore[assignment]
    body: Any = Field(None, description="Fields, or a text that is sent byte for byte.")

    def check_address(self) -> None:
        if self.action and (self.tool or self.url):
            raise misplaced("action", "send only one of `action`, `tool` and `url`")
        if self.action:
            self.check_is_action()
        elif self.url and self.performed_by == "workflow":
            raise misplaced("performed_by", "to perform a step yourself, send its name as `action`, and no `url`")
        elif self.url:
            super().check_address()


class Timed(Input):
    send_at: str | None = Field(None, description="When to send: RFC 3339, or a local time such as 2027-01-05 09:00.")
    timezone: Zone | None = Field(None, description="Of a local send_at. Default: the workspace's or the server's.")


class EffectsStart(Step, Timed, StartFields):
    steps: Listed[Step] = Field(default_factory=list, max_length=200, description="Several effects, sent in order.")
    ask: Word[Literal["each", "together"]] | None = Field(
        None, description="With `together`, no step is sent until all are approved. That is the default with send_at."
    )
    items: Annotated[list[Any] | None, BeforeValidator(_rows)] = Field(
        None, description="A batch: up to 2,000 sets of arguments for the `tool`, or bodies for the `url`."
    )

    @model_validator(mode="before")
    @classmethod
    def _no_blank_items(cls, given: Any) -> Any:
        """Taken for absent, it would send what the rows have in common, once."""
        blank = isinstance(given, dict) and "items" in given and not as_text(given["items"]).strip()
        if blank and not (given.get("steps") or given.get("action")):
            raise misplaced("items", _NO_ROWS)
        return given

    @model_validator(mode="before")
    @classmethod
    def _no_loose_values(cls, given: Any) -> Any:
        """An unknown field is as often one of the receiver's as a misspelling."""
        if isinstance(given, dict) and (name := next((n[:80] for n in given if n and n not in field_names(cls)), "")):
            guess = (
                f"Did you mean '{close[0]}'? " if (close := get_close_matches(name.lower(), field_names(cls))) else ""
            )
            hint = f"{guess}To send it along, write {'body' if given.get('url') else 'arguments'}.{name}."
            raise PydanticCustomError("unknown_field", "there is no such field. {hint}", {"field": name, "hint": hint})
        return given


class RunStart(LimitFields, Timed, StartFields):
    input: Annotated[Any, WithJsonSchema({"type": ["string", "array", "object"]})] = Field(description="The task.")
    instructions: str | None = None
    provider: str | None = Field(
        None, description="One of the `providers` in the settings. Default: `provider`, or the first."
    )
    model: str | None = Field(None, description="Default: the provider's `model`.")
    tools: Listed[NameOrTool] = Field([], max_length=128, description="Names of configured tools, or definitions.")
    output_schema: Schema | None = Field(None, description="A JSON Schema that the final answer must fit.")
    post_to: NameOrTool = Field(
        None, description="A URL or a tool's name. The final answer is sent there, once approved."
    )
    post_field: str = Field("text", description="The field that carries a text answer.")
    user: str | None = Field(None, description="Who the run is for. Its hash is sent to the provider.")
    model_options: Mapped[Any] = Field({}, description="Further parameters of the provider's API, such as temperature.")
    on_limit: Word[Literal["review", "stop"]] = "review"
    on_reject: Word[Literal["stop", "continue"]] = "stop"


class QuestionStart(StartFields):
    title: str = Field(max_length=500, description="The question.")
    details: Untouched = Field(None, description="Text or fields, which the approver may edit.")


class Cancel(Input):
    note: Note | None = None


class Undo(Callback):
    note: Note | None = None


class Moving(Undo):
    provider: str | None = Field(None, description="Carry the conversation on at this one.")
    model: str | None = Field(None, description="Carry it on with this one. Default: the new provider's `model`.")


class Resume(LimitFields, Moving):
    pass


class Retry(Moving):
    instructions: str | None = Field(None, description="Added to the run's own.")
    tools: Listed[str] | None = Field(None, description="The tools to keep.")


class Reconcile(Cancel):
    outcome: Word[Literal["applied", "not_applied"]]
    result: Untouched = Field(None, description="What the receiver did, if it was applied.")


class ReconcileSeveral(Cancel):
    effects: Listed[str] = Field(min_length=1, max_length=MAX_ROWS, description="Their ids. Each must be `unknown`.")
    outcome: Word[Literal["applied", "not_applied"]]


class Report(Input):
    outcome: Word[Reported] = Field(description="`failed` means that it provably did not happen. If unsure: unknown.")
    result: Untouched = Field(None, description="What the step answered. It becomes the run's result.")
    error: Any = Field(None, description="What went wrong.")
    attempt: int | None = Field(
        None, ge=1, description="From the claim's answer. Needed for `failed` after a second claim."
    )
    handed_over: bool = Field(False, description="It was passed on to something that does not say how it went.")


class Decide(Timed):
    decision: Word[Literal["approve", "reject", "request_changes", "take_back"]] = Field(
        description="request_changes needs a comment. take_back withdraws a yes while a quorum is still open."
    )
    arguments: Mapped[Any] | None = Field(None, description="The fields to change.")
    drop: Listed[str] = Field([], max_length=MAX_ROWS, description="The ids of the rows or steps not to send.")
    comment: Note | None = None
    digest: str | None = Field(None, description="Of the version that was seen. Required once the request has changed.")


class PauseFields(Cancel):
    tool: Annotated[str, AfterValidator(_tool_or_host)] | None = Field(
        None, description="A configured tool, an action, or a host."
    )
    key: str | None = None


class Unpause(PauseFields):
    by: str | None = Field(None, description="The key whose pause to lift, if it is not your own.")


class Subscribe(Input):
    url: CallbackUrl
    events: Statuses = Field([], description="Statuses to be told of. Default: the three settled ones.")


class Unsubscribe(Input):
    id: str | None = None
    url: CallbackUrl | None = None


class Paging(Input):
    cursor: str | None = Field(None, pattern=r"^run_[0-9a-z]{20}$", description="The last page's next_cursor.")
    limit: int = Field(50, ge=1, le=200)


class RunFilter(Paging):
    q: Annotated[str, AfterValidator(str.strip)] | None = Field(
        None,
        max_length=2000,
        description="Whole words, all of which must be in the run's title, key, arguments, results or comments. "
        "Or a run's id or address, which finds just that run.",
    )
    tool: Annotated[str, AfterValidator(_tool_or_host)] | None = Field(
        None, description="A configured tool, an action, or a host."
    )
    key: Annotated[str, AfterValidator(str.strip)] | None = Field(None, description="The API key that started it.")
    subject: Subject | None = Field(None, description="In full, in any case.")
    since: str | None = Field(None, description=periods.SINCE)
    until: str | None = Field(None, description=periods.UNTIL)
    status: Word[Status] | None = None
    stop_reason: Word[StopReason] | None = None
    idempotency_key: str | None = None


class ApprovalFilter(Paging):
    run_id: str | None = Field(None, description="All approvals of this run, instead of the pending ones of all runs.")
    state: Word[Literal["pending"]] | None = None


class SettingsFormat(Input):
    format: Word[Literal["json", "yaml"]] = Field("json", description="yaml exports what is stored, without secrets.")


class SettingsVersion(Input):
    version: int | None = Field(None, ge=0)


class KeyChange(KeyFields):
    new_secret: bool = Field(False, description="Replace its secret. The old one stops working at once.")


class ApproversChange(Input):
    approvers: Approvers = Field(default_factory=list)


class TimezoneChange(Input):
    timezone: Zone


class AuditFilter(Input):
    cursor: str = Field("0-0", pattern=r"^[0-9]{1,15}-[0-9]{1,15}$", description="The `cursor` of the last line read.")


M = TypeVar("M", bound=BaseModel)


def validated(model: type[M], fields: Any, within: str = "") -> M:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise refusal(error, within) from None


def refusal(error: ValidationError, within: str = "") -> Problem:
    faults = [(".".join(filter(None, [within, field])), remedy) for field, remedy in explain(error)[:10]]
    detail = " ".join(f"{field}: {remedy}" if field else remedy for field, remedy in faults)
    code = "unknown_field" if error.errors()[0]["type"] == "unknown_field" else "invalid_field"
    return Problem(422, code, detail, field=faults[0][0] or None)
