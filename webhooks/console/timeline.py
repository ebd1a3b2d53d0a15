"""A run's audit trail as a story: one entry for each step, effect and intervention, in the order they began."""

from dataclasses import dataclass, field

from connectors.common.jsontext import Json
from connectors.common.text import counted, sentence
from jobs.config import UNNAMED
from jobs.model import ERASED, Effect, Run
from webhooks.console import words

_REVIEWS = {
    "review.cancel": "Cancelled",
    "review.resume": "Resumed",
    "review.retry": "Retried",
    "review.undo": "Undo requested",
    "review.deliver": "Sent again",
    "review.dismiss": "Taken off the inbox",
    "run.erased": "Erased",
}


_BEFORE_A_REPORT = ("run.paused", "review.cancel")


@dataclass
class Line:
    at: float
    text: str
    times: int = 1


@dataclass
class Entry:
    at: float
    title: str
    tone: str = "minor"
    text: str | None = None
    quote: str | None = None  # what a person or the model wrote
    effect: Effect | None = None
    goes_on: bool = False  # a later entry tells the rest of its effect's story
    resumes: bool = False  # and this is that one
    rows: int = 0  # that it tells of
    history: list[Line] = field(default_factory=list)

    def add(self, at: float, text: str) -> None:
        if self.history and self.history[-1].text == text:
            self.history[-1].times += 1
        else:
            self.history.append(Line(at, text))


def entries(run: Run, events: list[Json]) -> list[Entry]:
    found: list[Entry] = []
    effects, said = {effect.id: effect for effect in run.effects}, (turn.text or None for turn in run.turns)
    placed: dict[str, Entry] = {}
    interrupted: set[str] = set()  # what they do after a resume is told after it, as is a reconcile
    for event in events:
        at = words.moment(event["at"])
        effect = effects.get(event.get("effect_id", ""))
        if effect and run.spec.together and event["type"].startswith("approval."):
            if text := _about_effect(event):  # the question is about more than the effect that holds it
                found.append(Entry(at, text, "person" if "by" in event else "minor"))
        elif effect and run.spec.batch:
            if event["type"] == "review.reconcile":
                _add_finding(found, event, at)
        elif effect:
            text, before = _about_effect(event), placed.get(effect.id)
            if before is None or (text and effect.id in interrupted) or event["type"] == "review.reconcile":
                name, tone = words.name_of(run, effect), words.state_of(run, effect)[1]
                found.append(Entry(at, name, tone, effect=effect, resumes=before is not None))
                placed[effect.id], interrupted = found[-1], interrupted - {effect.id}
                if before:
                    before.goes_on, before.tone = True, "plain"
            if text:
                placed[effect.id].add(at, sentence(text))
        elif event["type"] == "step.completed":
            used = counted(event.get("input_tokens", 0) + event.get("output_tokens", 0), "token")
            found.append(Entry(at, f"Step {event['step']}: the model answered ({used})", quote=next(said, None)))
        elif entry := _about_run(event, at):
            found.append(entry)
            late = event["type"] == "review.resume" or (run.is_action and event["type"] in _BEFORE_A_REPORT)
            interrupted = set(placed) if late else interrupted
    return found


def _add_finding(found: list[Entry], event: Json, at: float) -> None:
    """A batch's rows have a list of their own, so only what people found is told here, and in one entry."""
    finding = f"{'happened' if event['outcome'] == 'applied' else 'did not happen'}{_quoted(event.get('note'))}"
    if not (found and found[-1].at == at and found[-1].rows):
        found.append(Entry(at, "", "person"))
    found[-1].rows += 1
    found[-1].title = f"{event['by']} found that {counted(found[-1].rows, 'row')} {finding}"


def deeds(run: Run, events: list[Json], since: float) -> list[Line]:
    """What people have done about the run since then."""
    found = []
    for event in events:
        if event["type"].startswith("review.") and (at := words.moment(event["at"])) >= since - 0.001:
            effect = run.effect(event.get("effect_id", ""))
            text = f"{_REVIEWS.get(event['type'])} by {event['by']}{_quoted(event.get('note'))}"
            found.append(Line(at, f"{words.name_of(run, effect)}: {_about_effect(event)}" if effect else text))
    return found


def _about_run(event: Json, at: float) -> Entry | None:
    match event["type"]:
        case "run.created":
            return Entry(at, f"Started by {event['by']}")
        case "step.failed":
            return Entry(at, f"Step {event['step']} gave no usable answer", text=event.get("code"))
        case "step.invalid_call":
            return Entry(at, f"The model’s call to {event['tool']} was refused", "warn", sentence(event["detail"]))
        case "step.cancelled":
            return Entry(at, "The step under way was cancelled at the provider")
        case "run.scheduled":
            return Entry(at, "Scheduled, and waiting for its time")
        case "run.paused":
            return Entry(at, "On hold")
        case "run.stop_requested" if event["reason"] != "cancelled":
            return Entry(at, words.REASONS[event["reason"]], "stop", event["detail"])
        case "run.review_expired":
            return Entry(at, "Closed, because nobody reviewed it in time")
        case "run.completed":
            return Entry(at, "Completed", "good")
        case "message.delivered" if event["kind"] == "callback" and event.get("detail"):
            return Entry(at, f"Sent to {event['to']}, and may not have arrived", "warn", _capital(event["detail"]))
        case "message.delivered" if event.get("status") == "awaiting_claim":
            return Entry(at, f"Told {event['to']} that it may go ahead")
        case "message.delivered" if event["kind"] == "callback":
            carries_on = "That workflow carries on." if event.get("proceed") else None
            return Entry(at, f"Reported to {event['to']}", text=carries_on)
        case "message.undelivered":
            title = f"{words.MESSAGES[event['kind']]} not delivered to {event['to']}"
            return Entry(at, title, "bad", _capital(event.get("detail", "")))
        case kind if kind in _REVIEWS:
            tone = "stop" if kind == "review.cancel" else "person"
            moved = f" with {event['model']} at {event.get('provider', UNNAMED)}" if "model" in event else ""
            return Entry(at, f"{_REVIEWS[kind]} by {event['by']}{moved}", tone, quote=event.get("note"))
    return None


def _about_effect(event: Json) -> str | None:
    detail, by = event.get("detail"), event.get("by")
    match event["type"]:
        case "approval.requested":
            asked = f"Asked {', '.join(event['approvers'])}" if event["approvers"] else "Asked for approval"
            return asked if event["because"] == ERASED else f"{asked}, because {event['because']}"
        case "approval.amended":
            lost = f". The answer from {', '.join(event['votes_lost'])} no longer counts" if event["votes_lost"] else ""
            added = f". {', '.join(event['added'])} had not been asked before" if event["added"] else ""
            among = f" of {', '.join(event['approvers'])}" if event["approvers"] else ""
            return f"The settings changed: it now needs {event['quorum']}{among} to approve{lost}{added}"
        case "approval.reminded":
            return "Sent a reminder"
        case "approval.edited":
            dropped = f", who dropped {len(event['drop']):,}" if "drop" in event else ""
            return f"{'The time was changed' if 'send_at' in event else 'Changed'} by {by}{dropped}"
        case "approval.vote":
            verb = {"approve": "Approved", "reject": "Rejected"}.get(event["decision"], "Sent back for changes")
            uncounted = "" if event["counted"] or verb != "Approved" else ", which does not count toward the quorum"
            return f"{verb} by {by}{uncounted}{_quoted(event.get('comment'))}"
        case "approval.taken_back":
            return f"{by} took their approval back"
        case "approval.withdrawn":
            return "The request for approval was withdrawn"
        case "effect.sending" if by:
            unasked = "It needed no approval. " if event.get("policy") == "no_approval_needed" else ""
            return f"{unasked}Claimed by a workflow ({by})"
        case "effect.reported":
            said = {"applied": "was done", "failed": "failed"}.get(event["outcome"], "may or may not have happened")
            return f"The workflow reported that it {said}"
        case "effect.sending" if event.get("policy") == "no_approval_needed" and event.get("attempt") == 1:
            return "It needed no approval"
        case "effect.ready" if detail:
            return f"To be tried again: {detail}"
        case "effect.applied" if by == "verify":
            return "A check with the receiver showed that it happened"
        case "effect.applied" if event.get("status"):
            return f"Sent, and the receiver answered HTTP {event['status']}"
        case "effect.failed":
            return f"Failed: {detail}"
        case "effect.unknown":
            return f"It may or may not have happened: {detail}"
        case "effect.not_sent":
            return f"Not sent: {detail}"
        case "effect.duplicate":
            return f"Not sent again: {detail}"
        case "effect.undone":
            return f"Undone in {by}"
        case "effect.probed" if not event["found"]:
            return "A check with the receiver proved nothing"
        case "effect.late_outcome":
            return f"The outcome of try {event['attempt']} came in late: {event['outcome']}"
        case "review.reconcile":
            finding = "happened" if event["outcome"] == "applied" else "did not happen"
            return f"{by} found that it {finding}{_quoted(event.get('note'))}"
    return None


def _quoted(text: str | None) -> str:
    return f": “{text}”" if text else ""


def _capital(text: str) -> str:
    return sentence(text[:1].upper() + text[1:])
