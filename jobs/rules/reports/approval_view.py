"""An effect's approval, put into the words that approvers read."""

from approval.fields import label
from approval.question import CHANGED, REOPENED, RESTORED, Lookup, Question, Redraft
from approval.visible_text import visible
from connectors.common.jsontext import as_text
from connectors.common.text import counted, shorten
from jobs.config import Setup
from jobs.model import Effect, Run
from jobs.rules.effects import ask, decide, edits, outgoing, sheets
from jobs.rules.effects.sheets import heading
from jobs.tools import is_host
from jobs.vault import SetupChanged


def title_of(run: Run) -> str:
    if run.spec.title:
        return visible(run.spec.title)
    if run.spec.agent:
        return shorten(" ".join((task_of(run) or "Agent run").split()), 80)
    if run.spec.batch:
        return f"{heading(run, run.effects[0])}: {counted(len(run.effects), 'row')}"
    return heading(run, run.effects[0]) + (f" and {len(run.effects) - 1} more" if len(run.effects) > 1 else "")


def task_of(run: Run) -> str | None:
    if run.spec.agent is None:
        return None
    if isinstance(given := run.agent.input, str):
        return visible(given)
    contents = [message.get("content") for message in given if message.get("role") == "user"]
    parts = [part for content in contents for part in (content if isinstance(content, list) else [content])]
    return visible("\n".join(as_text(part.get("text") if isinstance(part, dict) else part) for part in parts))


def question(run: Run, effect: Effect, now: float, setup: Setup) -> Question:
    assert effect.approval is not None
    sheet = sheets.of(run, run.asked_with(effect), setup) if run.spec.together else None
    if run.spec.kind == "question":
        action = "your approval"
    elif sheet:
        to = f" to {effect.tool}" if is_host(effect.tool) else f" with “{label(effect.tool)}”"
        action = f"to send {sheet.count}{to}" if sheet.is_batch else f"to take {sheet.count}, one after the other"
    elif run.is_action:
        action = f"to carry out “{heading(run, effect)}”"
    elif effect.inline is not None and is_host(effect.tool):
        action = f"to send this to {effect.tool}"
    elif run.spec.agent and effect.call_id is None:
        action = "to post its answer"
    else:
        action = f"to use “{label(effect.tool)}”"
    title = visible(run.spec.title or "")
    kind = "An AI agent" if run.spec.agent or run.spec.over_mcp else "A workflow"
    return Question(
        approval=effect.approval,
        run_id=run.id,
        tool=effect.tool,
        title=title or (title_of(run) if sheet and not sheet.is_batch else heading(run, effect)),
        asker=f"{kind} ({run.spec.key_name.rpartition('/')[2]})",
        action=action,
        why=task_of(run),
        arguments=effect.arguments,
        step=heading(run, effect) if run.is_action else None,
        now=now,
        proposed=effect.proposed,
        edited_before=effect.edited_before,
        look=setup.look(run, effect),
        zone=setup.of(run).zone,
        brand=setup.of(run).brand,
        workspace=run.spec.workspace,
        version=decide.version_of(run, effect, setup),
        send_time=edits.send_time_of(run, effect, setup),
        sheet=sheet,
        second_try=run.spec.parent_id is not None and not run.spec.agent,
        row=effect.number if sheet and _by_condition(run, effect, setup) else None,
        repeats=outgoing.plain_copies(run, effect, setup),
        redraft=_redraft(run, effect),
        lookups=_lookups(run, effect),
        cancelled=_cancelled(run) if effect.approval.state == "withdrawn" and effect.state == "not_sent" else None,
    )


def _by_condition(run: Run, lead: Effect, setup: Setup) -> bool:
    try:
        conditional = not (lead.must_ask or ask.policy_of(run, lead, setup).always_asks)
    except SetupChanged:
        return False
    return conditional and lead.approval is not None and lead.approval.because not in (CHANGED, REOPENED, RESTORED)


def _redraft(run: Run, effect: Effect) -> Redraft | None:
    earlier = run.effect(effect.revises or "")
    return Redraft(earlier.approval.votes[-1], earlier.arguments) if earlier and earlier.approval else None


def _lookups(run: Run, effect: Effect) -> list[Lookup]:
    """What the agent knew when it made this call."""
    known = [e for e in run.effects if e.read_only and e.state == "applied" and (e.turn or 0) < (effect.turn or 0)]
    return [Lookup(label(e.tool), e.arguments, e.response and e.response.body) for e in known]


def _cancelled(run: Run) -> str | None:
    if not run.cancelled or run.stop is None:
        return None
    who = run.stop.detail if run.stop.reason == "cancelled" else "Its run had stopped, and was then cancelled."
    return f"{who} So this request was withdrawn and not sent. No answer is needed."


def pending(run: Run, now: float, setup: Setup) -> list[Question]:
    asked = (question(run, effect, now, setup) for effect in run.having("awaiting_approval"))
    return [question for question in asked if question.state == "pending"]
