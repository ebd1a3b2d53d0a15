"""What an erasure keeps of a run and of its events, in the store and in the history alike.

Whatever is not named here goes, so a field that is added later is erased unless somebody decides otherwise.
"""

from functools import cache
from typing import Any, TypeVar

from msgspec import structs

from approval.votes import Approval, Shown, Vote
from connectors.common.jsontext import Json
from connectors.common.plain import Plain
from jobs import model
from jobs.model import ERASED, Run

M = TypeVar("M", bound=Plain)
_KEPT_FIELDS: dict[type[Plain], str] = {
    Run: """id spec created_at status settled_at started finished closed cancelled stop told proceeds send_at limits
        usage moved_to provider restored retried_as undone_by dismissed reviews cannot_undo erased_at effects earlier
        turns responses waiters messages""",
    model.Spec: """kind key_name workspace key_record fingerprint over_mcp agent batch together send_at timezone
        parent_id started_by test local_url loopback format_1""",
    model.Agent: "model provider on_limit on_reject",
    model.Engine: "provider model",
    model.Limits: " ".join(model.Limits.__struct_fields__),
    model.Usage: "steps input_tokens output_tokens seconds cost",
    model.Stop: "reason limit unrecognised resumable",
    model.ProviderNote: "response_id code",
    model.Turn: "",
    model.Effect: """id tool inline state read_only revises turn undoes approval asked dropped repeats shares
        business_key erased_key attempts response duplicate_of cause""",
    model.ErasedKey: "arguments tool",
    model.Undoing: "effect_id",
    model.Asked: "lead at fingerprint",
    model.Share: "record amount makes sent_at counts",
    model.Attempt: "at outcome reported assumed cleared",
    model.Response: "status handed_over",
    Approval: "id state shown approvers quorum asked_at expires_at decided_at votes revision edited_by amended",
    Shown: "digest method send_at",
    Vote: "name via decision counted at",
    model.Waiter: "id one_shot",
    model.Message: "kind to state queued_at effect_id status attempts unheard",
}
KEPT = {kind: frozenset(names.split()) for kind, names in _KEPT_FIELDS.items()}
_KEPT_FACTS = frozenset(
    """id run_id at type by kind parent_id child_id effect_id approval_id duplicate_of tool method attempt policy status
    outcome found reason digest approvers quorum added votes_lost via verified counted decision waited drop send_at to
    proceed step response_id code input_tokens output_tokens provider model""".split()  # noqa: SIM905
)


def run(original: Run, now: float) -> Run:
    """A copy without what was said. Its events that are not yet committed are left out."""
    blank = _kept(original, Run)
    blank.spec.inline = [""] * len(original.spec.inline)  # no secret opens these, so its own tools count as gone
    subscribers = {waiter.id for waiter in original.waiters if waiter.subscription}
    blank.waiters = [waiter for waiter in blank.waiters if waiter.id not in subscribers]
    for message in blank.messages:
        message.to = ERASED if message.to in subscribers else message.to
        message.state = "dropped" if message.state == "undelivered" else message.state  # nothing is left to send again
    for effect in blank.effects + blank.earlier:
        effect.shares = [share for share in effect.shares if _still_counts(share, now)]
    return blank


def event(original: Json) -> Json:
    """Each fact keeps its name and its type, so it still shows that there was a comment, say."""
    # The model wrote the name of a tool that it could not call, and a callback goes to an address.
    said = "tool" if original["type"] == "step.invalid_call" else "to" if original.get("kind") == "callback" else None
    return {name: fact if name in _KEPT_FACTS and name != said else _emptied(fact) for name, fact in original.items()}


def _kept(part: M, kind: type[M]) -> M:
    values = {}
    for name, required in _fields_of(kind):
        value = getattr(part, name)
        if name in KEPT[kind]:
            values[name] = [_within(item) for item in value] if isinstance(value, list) else _within(value)
        elif required:
            values[name] = ERASED if name == "input" else _emptied(value)
    return kind(**values)


@cache
def _fields_of(kind: type[Plain]) -> list[tuple[str, bool]]:
    return [(field.name, field.required) for field in structs.fields(kind)]


def _within(value: Any) -> Any:
    return _kept(value, type(value)) if isinstance(value, Plain) else value


def _emptied(value: Any) -> Any:
    return (
        ERASED if isinstance(value, str) else {} if isinstance(value, dict) else [] if isinstance(value, list) else None
    )


def _still_counts(share: model.Share, now: float) -> bool:
    """An erasure must not make room under a total, and a restore adds the sums up again from the shares."""
    return share.counts and any((share.sent_at or now) + within > now for within, _ in share.makes)
