"""Messages to approvers that ask for no decision."""

from approval.notice import Notice
from approval.question import Question
from jobs.config import Setup
from jobs.model import Effect, Run
from jobs.rules.reports import approval_view, run_object, summary


def of_trouble(run: Run, failed: Effect | None, setup: Setup) -> Notice:
    text = summary.summarise(run, setup)
    if run.spec.kind == "undo" and run.status == "stopped":
        return _notice("undo.failed", "An undo failed", text, run, setup)
    if failed is None:
        return _notice("run.needs_review", "A run needs review", text, run, setup)
    if not run.settled:
        text = f"The request to {failed.tool} failed: {failed.detail}. The agent was told, and is carrying on."
    return _notice("effect.failed", _heading(failed), text, run, setup)


def of_changed_tool(run: Run, setup: Setup) -> Notice:
    text = (
        "An MCP server has changed what it says one of its tools is. This run, and every other that uses that tool, "
        "waits until an admin has looked at the change and accepted it, in the console under Settings, Tools."
    )
    return _notice("tool.changed", "A tool has changed", text, run, setup)


def of_failure(question: Question, failed: Effect, url: str) -> Notice:
    """For someone who approved it, and has no business with the rest of the run."""
    text = f"You approved this, but it did not go through: {failed.detail}."
    if sheet := question.sheet:
        left = sum(row.state not in ("applied", "duplicate") for row in sheet.kept)
        text = f"You approved {sheet.count}, but {left:,} did not go through. The request's page shows which."
    return Notice(
        "effect.failed", _heading(failed), question.named, text, question.run_id, url, question.brand, for_voter=True
    )


def of_reassignment(run: Run, setup: Setup) -> Notice:
    """Takes the place of a request, in a message to someone who is no longer among its approvers."""
    text = "The approvers of this request have changed, so it is no longer decided here."
    return _notice("approval.reassigned", "Reassigned", text, run, setup)


def _heading(failed: Effect) -> str:
    return "An action was never carried out" if failed.cause == "claim_expired" else "An approved action failed"


def _notice(kind: str, heading: str, text: str, run: Run, setup: Setup) -> Notice:
    return Notice(
        kind,
        heading,
        approval_view.title_of(run),
        text,
        run.id,
        run_object.console_url(run, setup),
        setup.of(run).brand,
    )
