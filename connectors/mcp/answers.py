"""What an MCP server's answer to a call means. No I/O.

The protocol never promises that an error means that nothing ran, so few of them count as a refusal.
"""

import re
from dataclasses import dataclass
from typing import Any

from connectors.common import jsontext
from connectors.common.jsontext import Json, as_text
from connectors.common.text import shorten
from connectors.http import answers
from connectors.http.answers import Meaning
from connectors.http.exchange import Reply
from connectors.mcp import wire

_NEVER_RAN = (
    wire.PARSE_ERROR,
    wire.INVALID_REQUEST,
    wire.NO_SUCH_METHOD,
    wire.HEADER_MISMATCH,
    wire.CAPABILITY_MISSING,
    wire.VERSION_UNSUPPORTED,
)
# A tool that is already running can raise "invalid params" too. These are the words of a check that came before it.
_UNFIT_CALL = re.compile(
    r"(MCP error -32602: )*(unknown tool|tool \S+ (not found|disabled)|input validation error|"
    r"invalid (request )?(param(eter)?s|arguments))",
    re.I,
)


@dataclass(frozen=True)
class Answer:
    meaning: Meaning
    said: str  # as a part of a sentence
    result: Json | None = None  # if the tool itself answered

    @property
    def is_error(self) -> bool:
        return bool(self.result and self.result.get("isError"))

    @property
    def text(self) -> str:
        return "\n".join(as_text(block.get("text")) for block in self._blocks if block.get("type") == "text")

    @property
    def body(self) -> Any:
        """The tool's fields, or else its text, which is read if it is JSON."""
        if (fields := (self.result or {}).get("structuredContent")) is not None:
            return fields
        if any(block.get("type") != "text" for block in self._blocks):
            return self._blocks
        return jsontext.parse_or_text(self.text) if self.text else None

    @property
    def facts(self) -> Json:
        """What a tool's conditions can name."""
        body = self.body
        fields = {str(n): item for n, item in enumerate(body)} if isinstance(body, list) else body
        return {"text": self.text} | (fields if isinstance(fields, dict) else {}) | {"isError": self.is_error}

    @property
    def _blocks(self) -> list[Json]:
        content = (self.result or {}).get("content")
        return [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []


def read(reply: Reply) -> Answer:
    message = reply.body if isinstance(reply.body, dict) and "jsonrpc" in reply.body else {}
    if reply.ok and isinstance(result := message.get("result"), dict):
        return _of_result(result)
    meaning, error = answers.meaning_of(reply), message.get("error")
    lost_session = reply.status == 400 and message.get("id") is None and "session" in reply.text.lower()
    if isinstance(error, dict) and reply.status not in (401, 403, 429):
        code, words = error.get("code"), as_text(error.get("message"))
        said = f"it answered with the error {shorten(as_text(code), 20)}{_quoted(words)}"
        if message.get("id") is not None or reply.ok:  # the server got as far as this call
            unfit = code == wire.INVALID_PARAMS and _UNFIT_CALL.match(words)
            return Answer("refused" if code in _NEVER_RAN or unfit else "doubt", said)
    # It has just listed its tools at this address, so it has only forgotten the session, or is restarting.
    if reply.status == 404 or lost_session:
        return Answer("later", reply.describe())
    if reply.ok:
        return Answer("doubt", "its answer was cut off" if reply.truncated else f"{reply.quoted()}, with no result")
    return Answer(meaning if meaning in ("later", "refused") else "doubt", reply.describe())


def filled_in(body: Any) -> list[str]:
    """The fields that Zapier says its own model chose."""
    try:
        fields = jsontext.lookup(body, "execution.resolvedParams")
    except KeyError:
        return []
    chosen = fields.items() if isinstance(fields, dict) else []
    return [name for name, field in chosen if isinstance(field, dict) and field.get("status") == "guessed"]


def _of_result(result: Json) -> Answer:
    kind, parts = result.get("resultType", "complete"), result.keys() & {"content", "structuredContent", "isError"}
    if kind != "complete" or not parts:
        wish = "asked for more input" if kind == "input_required" else "gave no result"
        return Answer("lasting_doubt", f"it {wish}, and may have done a part before that")
    told = Answer("done", "", result)
    body, words = told.body, _quoted(told.text or as_text(told.body))
    fields = body if isinstance(body, dict) else {}
    if _is_still_running(told, fields):
        return Answer("handed_over", f"it answered that it is still working on it{words}", result)
    if told.is_error:
        return Answer("lasting_doubt", f"it reported an error{words}", result)
    if question := fields.get("followUpQuestion"):  # Zapier
        return Answer("lasting_doubt", f"it answered with a question{_quoted(as_text(question))}", result)
    # A tool may pass on what its own receiver answered, after doing other things first.
    inner = answers.meaning_of(Reply(sent=True, status=200, text=as_text(body)))
    return Answer(inner if inner in ("done", "handed_over") else "lasting_doubt", f"it answered{words}", result)


def _is_still_running(told: Answer, fields: Json) -> bool:
    words = told.text or as_text(fields)
    make = "executionId" in words and re.search(r"did not complete yet|still running", words, re.I)
    return bool(make) or ("run_id" in fields and as_text(fields.get("summary")).startswith("Not done yet."))


def _quoted(words: str) -> str:
    return f" (“{shorten(' '.join(words[:2000].split()), 300)}”)" if words.strip() else ""
