"""How an erasure went, for people."""

from connectors.common.text import counted
from jobs.model import Run
from jobs.rules.runs.erasure import Why
from webhooks.use_cases.erasing import Outcome

_WHY: dict[Why, str] = {
    "unsettled": "It is still under way. Cancel it, or wait until it has ended, and erase again.",
    "needs_review": "Its review is still open. On its page, settle what is in doubt and close it. Then erase again.",
    "delivering": "Its result or a notice has not been delivered yet. Erase again once it has, or has been given up.",
    "related": "A retry or an undo that belongs with it is left, and they are only erased together.",
    "other_workspace": "It is in {workspace}, where this may be someone else. To erase it, choose that workspace.",
    "other_spelling": "Its subject is written {subject}, which may be someone else's id. If not, erase that too.",
    "shared": "It repeated one of these actions and holds a copy of it, but is about more. If it may go, erase it too.",
}
_HISTORY = {
    "pending": "The history has not followed yet, and will by itself.",
    "unavailable": "The history cannot be reached, so older runs there are not erased. Erase again once it is back.",
}


def why_left(run: Run, why: Why) -> str:
    return _WHY[why].format(workspace=f"the workspace {run.spec.workspace}", subject=f"'{run.spec.subject}'")


def summary(outcome: Outcome, *, by_subject: bool, dry_run: bool) -> str:
    erased, left = outcome.erased_count, len(outcome.reasons)

    def said(count: int, what: str) -> str:
        return f"{counted(count, 'run')} {'would be' if dry_run else 'was' if count == 1 else 'were'} {what}."

    if erased:
        parts = [("At least " if dry_run and outcome.more else "") + said(erased, "erased")]
    elif left or outcome.more or outcome.history == "unavailable":
        parts = [f"Nothing {'would be' if dry_run else 'was'} erased."]
    elif by_subject:
        parts = ["No run has this subject. Either its runs are erased or removed already, or it is spelled otherwise."]
    else:
        parts = ["That has been erased already."]
    parts += [said(left, "left")] if left else []
    parts += ["There are more: erase again to carry on."] if outcome.more and not dry_run else []
    parts += [_HISTORY[outcome.history]] if outcome.history in _HISTORY else []
    parts += ["The store's files have not been rewritten yet, and will be."] if outcome.files == "pending" else []
    return " ".join(parts)
