"""A run as the rows of the tables. No credential and no reasoning gets past this."""

from collections import Counter
from datetime import datetime

from msgspec import Struct
from msgspec.structs import asdict, replace

from connectors.common import jsontext
from connectors.common.jsontext import Json
from jobs.history import terms
from jobs.history.history import Kept
from jobs.model import FORMAT, Effect, Run
from jobs.rules.runs import blanking
from jobs.store import ids, migrations

_CLOSING = ("approval.approved", "approval.rejected", "approval.expired", "approval.withdrawn")


# The most numerous rows are plain tuples, in the order of their table's columns.
Event = tuple[str, str | None, str, str, str, str, str]


class Rows(Struct, frozen=True):
    run: Json
    effects: list[Json]
    decisions: list[Json]
    votes: list[Json]
    events: list[Event]
    terms: set[int]


def of(run: Run, events: list[Json]) -> Rows:
    """`events` are as the API gives them."""
    if run.erased_at:  # a repeat of its request may have put something on it since
        run, events = blanking.run(run, run.erased_at), [blanking.event(event) for event in events]
    spec, engine = run.spec, run.engine if run.spec.agent else None
    whose: Json = {"workspace": spec.workspace or "", "key_name": spec.key_name}
    own = whose | {"run_id": run.id}
    event_rows = [of_event(event, spec.workspace, spec.key_name) for event in events]
    told = [event for event in events if event["type"].startswith("approval.")]
    decisions, votes = _decisions(run, told) if told else ([], [])
    row = whose | {
        "id": run.id,
        "kind": spec.kind,
        "idempotency_key": spec.idempotency_key,
        "title": spec.title,
        "subject": spec.subject,
        "status": run.status,
        "stop_reason": run.stop and run.stop.reason,
        "parent_id": spec.parent_id,
        "provider": engine and engine.provider,
        "model": engine and engine.model,
        "input_tokens": min(run.usage.input_tokens, 2**62),
        "output_tokens": min(run.usage.output_tokens, 2**62),
        "cost": run.usage.cost,
        "created_at": run.created_at,
        "settled_at": run.settled_at,
        "closed_at": run.settled_at if run.status in ("completed", "stopped") else None,
        "erased_at": run.erased_at,
        "place": ids.place(run.id),
        "document": _document(run),
    }
    effects: list[Json] = [
        own
        | {
            "number": number,
            "id": effect.id,
            "tool": effect.tool,
            "read_only": effect.read_only,
            "state": run.shown_state(effect),
            "destination": effect.destination,
            "attempts": len(effect.attempts),
            "sent_at": effect.attempts[-1].at if effect.attempts else None,
            "response_status": effect.response and effect.response.status,
            "duplicate_of": effect.duplicate_of,
            "arguments": jsontext.dump(effect.arguments),
            "result": effect.response and jsontext.dump(effect.response.body),
        }
        for number, effect in enumerate(run.effects, 1)
    ]
    comments = [said for event in events if (said := event.get("comment") or event.get("note"))]
    return Rows(
        row,
        effects,
        [own | row for row in decisions],
        [own | row for row in votes],
        event_rows,
        terms.of_run(run, comments),
    )


def of_event(event: Json, workspace: str | None = None, key_name: str = "") -> Event:
    workspace = (workspace if event["run_id"] else event.get("workspace")) or ""
    at = f"{event['at'][:10]} {event['at'][11:-1]}000"
    return event["id"], event["run_id"], workspace, key_name, event["type"], at, jsontext.dump(event)


def run_in(document: str) -> Kept:
    stored = jsontext.load(document)
    return Kept(**asdict(migrations.migrated(jsontext.dump(stored["run"]), stored["format"])))


def _document(run: Run) -> str:
    """What is sealed is left out, not copied sealed: STOPLINE_SECRET must not open anything here."""
    agent = run.spec.agent and replace(run.spec.agent, options={})
    kept = replace(
        run,
        spec=replace(run.spec, inline=[""] * len(run.spec.inline), agent=agent),
        moved_to=run.moved_to and replace(run.moved_to, options={}),
        effects=list(map(_unsealed, run.effects)),
        earlier=list(map(_unsealed, run.earlier)),
        turns=[replace(turn, output=[]) for turn in run.turns],
        inherited=[replace(turn, output=[]) for turn in run.inherited],
        waiters=[replace(waiter, url="") for waiter in run.waiters],
        messages=[replace(message, body=None) for message in run.messages],
        abandoned=[],
        forms=[],
        events=[],
    )
    return jsontext.dump({"format": FORMAT, "run": kept})


def _unsealed(effect: Effect) -> Effect:
    return replace(effect, true_reply=None, undoes=effect.undoes and replace(effect.undoes, true_reply=None))


def _decisions(run: Run, events: list[Json]) -> tuple[list[Json], list[Json]]:
    """From the events: a run keeps only the last time that an effect was asked about, and an edit ends votes."""
    decisions: list[Json] = []
    votes: list[Json] = []
    latest: dict[str, Json] = {}
    editing: set[tuple[str, str]] = set()
    covered = Counter(effect.asked.lead for effect in run.effects if effect.asked)
    for event in events:
        kind, approval_id = event["type"], event.get("approval_id", "")
        row = latest.get(approval_id)
        if kind == "approval.requested" and (effect := run.effect(event["effect_id"])):
            if row and row["verdict"] == "pending":
                _close(row, "withdrawn", event)
            latest[approval_id] = {
                "number": len(decisions) + 1,
                "approval_id": approval_id,
                "effect_id": effect.id,
                "tool": effect.tool,
                "effects": covered[effect.id] or 1,
                "approvers": ", ".join(event.get("approvers", [])),
                "verdict": "pending",
                "edited": False,
                "asked_at": _time(event),
            }
            decisions.append(latest[approval_id])
        elif row is None:
            continue
        elif kind == "approval.edited":
            row |= {"edited": True, "edited_by": event["by"]}
            editing.add((approval_id, event["by"]))
        elif kind in ("approval.vote", "approval.taken_back"):
            vote = {
                "number": len(votes) + 1,
                "decision_number": row["number"],
                "voter": event["by"],
                "via": event.get("via"),
                "vote": event.get("decision", "take_back"),
                "counted": event.get("counted", True),
                "edited": (approval_id, event["by"]) in editing,
                "comment": event.get("comment"),
                "voted_at": _time(event),
                "seconds": round(_time(event) - row["asked_at"], 3),
            }
            votes.append(vote)
            editing.discard((approval_id, event["by"]))
            # A no is never explained by the words of someone who said yes.
            row["comment"] = vote["comment"] or (row.get("comment") if vote["vote"] == "approve" else None)
        elif kind in _CLOSING:
            sent_back = kind == "approval.rejected" and votes and votes[-1]["vote"] == "request_changes"
            _close(row, "changes_requested" if sent_back else kind.removeprefix("approval."), event)
    return decisions, votes


def _close(row: Json, verdict: str, event: Json) -> None:
    row |= {"verdict": verdict, "decided_at": _time(event)}
    if verdict not in ("expired", "withdrawn"):
        row |= {"decided_by": ", ".join(event["by"]), "seconds": round(_time(event) - row["asked_at"], 3)}


def _time(event: Json) -> float:
    return datetime.fromisoformat(event["at"]).timestamp()
