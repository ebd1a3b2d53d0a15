"""The API's answers, besides the run object and the approval object. The OpenAPI document is made from them."""

from typing import Any, Literal

from pydantic import Field

from approval.question import ApprovalObject
from connectors.common.jsontext import Json
from connectors.common.outputs import IfAny, Output
from connectors.providers.settings import Api
from jobs.model import Status
from jobs.rules.reports.run_object import RunObject
from jobs.tools import Performer


class ClaimObject(RunObject):
    proceed: bool = Field(description="True for just one caller. Perform the action only when it is true.")
    arguments: Json | None = Field(description="As approved. Null without `proceed`, except in a dry run.")
    attempt: int | None = Field(description="Send it with the report. Null without `proceed`.")


class RunList(Output):
    data: list[RunObject]
    next_cursor: str | None
    warning: IfAny = None


class Event(Output):
    """Further keys depend on the type."""

    id: str
    at: str
    run_id: str | None
    type: str


class EventList(Output):
    data: list[Event]
    next_cursor: None


class ApprovalList(Output):
    data: list[ApprovalObject]
    next_cursor: str | None


class PauseObject(Output):
    tool: str | None
    key: str | None
    workspace: IfAny = None
    by: str
    note: str | None
    since: str


class PauseList(Output):
    paused: bool = Field(description="Whether any pause is on.")
    pauses: list[PauseObject]


class Me(PauseList):
    name: str
    workspace: IfAny = None
    scopes: list[str]
    tools: list[str]
    inline: bool
    url: str


class ToolObject(Output):
    name: str
    description: str
    read_only: bool
    parameters: Json | None
    approval: Literal["always", "sometimes", "never"]
    can_undo: bool
    performed_by: Performer


class ToolList(Output):
    data: list[ToolObject]
    next_cursor: None


class ProviderListed(Output):
    name: str = Field(description="For a start's `provider`. The setting `provider` is listed as `default`.")
    api: Api
    model: str | None


class ProviderList(Output):
    data: list[ProviderListed]
    next_cursor: None


class SubscriptionObject(Output):
    id: str
    url: str
    events: list[Status]


class Deleted(Output):
    id: str
    deleted: bool


class SettingsObject(Output):
    """Each setting as the file would have it, with ••• in the place of a credential."""

    version: int = Field(description="Counts the changes of the stored layer.")
    workspace: IfAny = None
    tools: dict[str, Json]
    keys: dict[str, Json]
    providers: dict[str, Json]
    workspaces: dict[str, Json] = Field({}, exclude_if=lambda found: not found)
    approvers: list[str]
    email: Json | None
    slack: Json | None
    timezone: str
    provider: Json | None = Field(None, description="The default provider, which only the file and environment set.")
    signing_secret: IfAny = None
    jwt_secret: IfAny = None
    set_in_file: list[str] = Field(description="Such as tools.refund. These cannot be changed here.")
    faults: list[str] = Field(description="What is not in effect, such as a broken edit of the file.")


class SettingObject(Output):
    setting: str = Field(description="Such as tools.refund.")
    name: IfAny = None
    workspace: IfAny = None
    value: Any
    version: int
    created: bool
    secret: IfAny = Field(None, description="Of a new key. It is answered only this once.")
    warnings: list[str]


class ProblemObject(Output):
    type: str
    title: str
    status: int
    code: str = Field(description="Stable.")
    detail: str = Field(description="Names the field and the remedy.")
    field: str | None
