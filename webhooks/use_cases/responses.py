"""The API's answers, besides the run object and the approval object. The OpenAPI document is made from them."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from approval.question import ApprovalObject
from connectors.common.jsontext import Json
from connectors.common.plain import Plain
from connectors.providers.settings import Api
from jobs.model import Status
from jobs.rules.reports.run_object import RunObject
from jobs.tools import Performer


class ClaimObject(RunObject):
    proceed: Annotated[bool, Meta(description="True for just one caller. Perform the action only when it is true.")]
    arguments: Annotated[Json | None, Meta(description="As approved. Null without `proceed`, except in a dry run.")]
    attempt: Annotated[int | None, Meta(description="Send it with the report. Null without `proceed`.")]


class RunList(Plain):
    data: list[RunObject]
    next_cursor: str | None
    warning: str | None = None


class Event(Plain):
    """Further keys depend on the type."""

    id: str
    at: str
    run_id: str | None
    type: str


class EventList(Plain):
    data: list[Event]
    next_cursor: None


class ApprovalList(Plain):
    data: list[ApprovalObject]
    next_cursor: str | None


class PauseObject(Plain):
    tool: str | None
    key: str | None
    workspace: str | None = None
    by: str
    note: str | None
    since: str


class PauseList(Plain):
    paused: Annotated[bool, Meta(description="Whether any pause is on.")]
    pauses: list[PauseObject]


class Me(PauseList):
    name: str
    workspace: str | None = None
    scopes: list[str]
    tools: list[str]
    inline: bool
    url: str


class ToolObject(Plain):
    name: str
    description: str
    read_only: bool
    parameters: Json | None
    approval: Literal["always", "sometimes", "never"]
    can_undo: bool
    performed_by: Performer


class ToolList(Plain):
    data: list[ToolObject]
    next_cursor: None


class ProviderListed(Plain):
    name: Annotated[str, Meta(description="For a start's `provider`. The setting `provider` is listed as `default`.")]
    api: Api
    model: str | None


class ProviderList(Plain):
    data: list[ProviderListed]
    next_cursor: None


class SubscriptionObject(Plain):
    id: str
    url: str
    events: list[Status]


class Deleted(Plain):
    id: str
    deleted: bool


class SettingsObject(Plain):
    """Each setting as the file would have it, with ••• in the place of a credential."""

    version: Annotated[int, Meta(description="Counts the changes of the stored layer.")]
    workspace: str | None = None
    tools: dict[str, Json]
    keys: dict[str, Json]
    providers: dict[str, Json]
    workspaces: dict[str, Json] = {}
    approvers: list[str]
    email: Json | None
    slack: Json | None
    timezone: str
    provider: Annotated[Json | None, Meta(description="The default provider, which only the file and environment set.")]
    signing_secret: str | None = None
    jwt_secret: str | None = None
    set_in_file: Annotated[list[str], Meta(description="Such as tools.refund. These cannot be changed here.")]
    faults: Annotated[list[str], Meta(description="What is not in effect, such as a broken edit of the file.")]


class SettingObject(Plain):
    setting: Annotated[str, Meta(description="Such as tools.refund.")]
    name: str | None = None
    workspace: str | None = None
    value: Any
    version: int
    created: bool
    secret: Annotated[str | None, Meta(description="Of a new key. It is answered only this once.")] = None
    warnings: list[str]


class ProblemObject(Plain):
    type: str
    title: str
    status: int
    code: Annotated[str, Meta(description="Stable.")]
    detail: Annotated[str, Meta(description="Names the field and the remedy.")]
    field: str | None
