"""What a receiver's answer proves, for one tool. Its own conditions come first, then the table of known answers.

The true reply is judged. Only what is kept for showing has its secrets blanked.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from msgspec import Struct

from approval.conditions import Condition
from connectors.common import echoes
from connectors.http import answers
from connectors.http.answers import Meaning
from connectors.http.exchange import Reply
from connectors.mcp import answers as mcp_answers
from jobs.model import Outcome, Response
from jobs.tools import Tool

_NO_RESULT = (
    "it answered only that it had received the request, which is no result. In n8n, set the Webhook node's Respond "
    "to 'When Last Node Finishes'; in Make, add a 'Webhook response' module; a Zapier hook cannot answer a lookup. "
    "If an HTTP 202 does carry the result, add 202 to the tool's ok_statuses"
)
_STILL_RUNNING = "it answered only that it is still working on it, which is no result. Have it answer sooner"
_OUTCOMES: dict[Meaning, Outcome] = {
    "done": "applied",
    "handed_over": "applied",
    "done_elsewhere": "applied",
    "later": "unsent",
    "refused": "refused",
    "doubt": "unknown",
    "lasting_doubt": "unknown",
    "redirected": "unknown",
}


class Result(Struct, frozen=True):
    outcome: Outcome
    detail: str | None = None
    response: Response | None = None
    retry_after: float | None = None
    final: bool = False  # a repeat would get the same answer
    true_body: Any = None  # if `response` has less


def judge(tool: Tool, reply: Reply, secrets: Sequence[str] = (), *, after_doubt: bool = False) -> Result:
    """`after_doubt`: an earlier attempt may have arrived."""
    shown = reply.without(secrets)
    meaning, detail = _read(tool, reply, shown, after_doubt)
    if reply.status is None:
        return Result(_OUTCOMES[meaning], detail)
    response = Response(
        status=reply.status, body=shown.body, truncated=reply.truncated, handed_over=meaning == "handed_over"
    )
    true_body = None if shown is reply else reply.body
    return Result(_OUTCOMES[meaning], detail, response, reply.retry_after, meaning == "lasting_doubt", true_body)


def judge_mcp(tool: Tool, reply: Reply, secrets: Sequence[str] = ()) -> Result:
    answer, shown = mcp_answers.read(reply), mcp_answers.read(reply.without(secrets))
    if answer.result is None:
        final = answer.meaning == "lasting_doubt"
        return Result(_OUTCOMES[answer.meaning], shown.said, retry_after=reply.retry_after, final=final)
    meaning, detail = _read_result(tool, answer, shown.said)
    body = echoes.blanked(true_body := answer.body, secrets)
    response = Response(body=body, handed_over=meaning == "handed_over")
    final = meaning == "lasting_doubt"
    return Result(_OUTCOMES[meaning], detail, response, None, final, None if body is true_body else true_body)


def _read_result(tool: Tool, answer: mcp_answers.Answer, said: str) -> tuple[Meaning, str | None]:
    """An error covers refused arguments, a crash halfway and a bad reply after success alike."""
    if answer.meaning == "handed_over":  # it is running, whatever else the reply looks like
        return ("refused", _STILL_RUNNING) if tool.read_only else ("handed_over", None)
    if not answer.is_error:
        return _weigh(tool, answer.meaning, said, answer.facts)
    if tool.failed_when and all(_holds(rule, answer.facts) for rule in tool.failed_when):
        return "refused", f"{said}, which the tool's failed_when counts as a failure"
    return ("refused", said) if tool.read_only else ("lasting_doubt", f"{said}, and may have acted before that")


def _read(tool: Tool, reply: Reply, shown: Reply, after_doubt: bool) -> tuple[Meaning, str | None]:
    meaning = answers.meaning_of(reply)
    if meaning == "done" and not (tool.applied_when or tool.failed_when):
        return meaning, None
    if reply.ok or reply.status in tool.ok_statuses or meaning == "done_elsewhere":
        return _read_success(tool, reply, shown, meaning)
    if tool.receiver_dedupes and meaning in ("refused", "later") and _first_try_still_runs(reply, after_doubt):
        return "doubt", shown.describe()
    if meaning == "redirected" and not tool.read_only:
        return meaning, (
            f"it answered with a redirect (HTTP {reply.status}), as a form does after acting and a login page does "
            f"instead. If that means success here, add {reply.status} to the tool's ok_statuses"
        )
    return meaning, shown.describe()


def _first_try_still_runs(reply: Reply, after_doubt: bool) -> bool:
    told_not_to = reply.headers.get("stripe-should-retry") == "false"
    return reply.status == 409 and not told_not_to and (after_doubt or answers.says_key_is_busy(reply))


def _read_success(tool: Tool, reply: Reply, shown: Reply, meaning: Meaning) -> tuple[Meaning, str | None]:
    """The status says that it went well. The body may say otherwise."""
    said = f"its reply could not be fetched ({shown.error})" if reply.error else shown.quoted()
    if tool.failed_when and (reply.truncated or reply.error):
        return "doubt", f"{said}, and failed_when needs all of it"
    if reply.ok and (tool.applied_when or reply.status in tool.ok_statuses):
        meaning = answers.meaning_of(replace(reply, status=200))
    elif not reply.ok and meaning != "done_elsewhere":
        meaning = "done"
    return _weigh(tool, meaning, said, reply.body)


def _weigh(tool: Tool, meaning: Meaning, said: str, body: Any) -> tuple[Meaning, str | None]:
    """The tool's own conditions, against what the answer would mean without them."""
    signs = [str(rule) for rule in tool.failed_when if _holds(rule, body)]
    if signs and len(signs) == len(tool.failed_when):
        return "refused", f"{said}, which the tool's failed_when counts as a failure"
    unmet = next((rule for rule in tool.applied_when if not _holds(rule, body)), None)
    if tool.applied_when and not unmet:
        return "handed_over" if meaning == "handed_over" else "done", None
    if tool.read_only and meaning == "handed_over":
        return "refused", _NO_RESULT
    if unmet:
        return "doubt", f"{said}, but success means that {unmet}"
    if signs:  # its writer may have meant "any of these"
        return "doubt", f"{said}, where {signs[0]}, but not all of the tool's failed_when holds"
    if tool.read_only and meaning == "done_elsewhere":
        return "doubt", said
    if tool.read_only and meaning == "lasting_doubt" and _has_data(body):
        return "done", None  # the errors stand beside what was found
    if meaning == "lasting_doubt" and not tool.read_only:
        return meaning, f"{said}, and a part may have been done before that error"
    return meaning, None if _OUTCOMES[meaning] == "applied" else said


def _holds(rule: Condition, body: Any) -> bool:
    """A field may be named as an `undo` names it: response.id."""
    own_name = isinstance(body, dict) and "response" in body
    return rule.test({"response": body} if rule.field.startswith("response.") and not own_name else body) is True


def _has_data(body: Any) -> bool:
    return isinstance(data := body.get("data"), dict) and any(value is not None for value in data.values())
