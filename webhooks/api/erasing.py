"""Erasing what was said about a person."""

from typing import Annotated, Self

from msgspec import Meta
from pydantic import AfterValidator, Field, model_validator

from connectors.common.inputs import Input, misplaced
from connectors.common.plain import Plain
from jobs.model import Status
from jobs.rules.runs.erasure import Why
from webhooks.api.routing import route
from webhooks.use_cases import erasing, erasure_words
from webhooks.use_cases.caller import Caller
from webhooks.use_cases.erasing import Progress
from webhooks.use_cases.requests import Subject


class Erase(Input):
    subject: Subject | None = Field(None, description="Erase every run that was started with this subject.")
    run_id: Annotated[str, AfterValidator(str.strip)] | None = Field(None, description="Or erase this one.")
    dry_run: bool = Field(False, description="Only say what would be erased, and what left.")

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if self.subject and self.run_id:
            raise misplaced("run_id", "send either `subject` or `run_id`, and not both")
        if not (self.subject or self.run_id):
            raise misplaced("subject", "say what to erase: a `subject` or a `run_id`. Both were missing or empty")
        return self


class LeftRun(Plain):
    id: str
    status: Status
    reason: Why
    detail: Annotated[str, Meta(description="Why, and what to do about it.")]


class ErasureObject(Plain):
    done: Annotated[bool, Meta(description="All that was found is erased, in the history and the embedded files too.")]
    summary: str
    erased_count: int
    erased: Annotated[list[str], Meta(description="The ids of the first 100.")]
    left_count: int
    left: Annotated[list[LeftRun], Meta(description="The first 100.")]
    more: Annotated[bool, Meta(description="There were too many for one request. Send it again.")]
    history: Annotated[Progress | None, Meta(description="Null without a history. After `unavailable`, send it again.")]
    files: Annotated[Progress | None, Meta(description="Of the embedded store. Null with a Redis of your own.")]
    dry_run: bool


@route("POST", "/erase", "erase", answer=ErasureObject)
def erase(caller: Caller, fields: Erase) -> ErasureObject:
    """Blank what was said in a subject's runs, or in one run, with their retries and undos. Final, and repeatable."""
    outcome = erasing.erase(caller, fields.subject, [fields.run_id] if fields.run_id else [], dry_run=fields.dry_run)
    return ErasureObject(
        done=outcome.done and not fields.dry_run,
        summary=erasure_words.summary(outcome, by_subject=bool(fields.subject), dry_run=fields.dry_run),
        erased_count=outcome.erased_count,
        erased=[run.id for run in outcome.erased],
        left_count=len(outcome.reasons),
        left=[
            LeftRun(id=run.id, status=run.status, reason=why, detail=erasure_words.why_left(run, why))
            for run, why in outcome.left
        ],
        more=outcome.more,
        history=outcome.history,
        files=outcome.files,
        dry_run=fields.dry_run,
    )
