"""POST /mcp: Streamable HTTP with plain JSON replies and no sessions, so any web process can take any request."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, cast
from urllib.parse import urlsplit

from flask import Blueprint, Response, request

from connectors.common import jsontext, redact
from connectors.common.jsontext import Json
from connectors.common.problem import Problem
from connectors.http.guard import is_loopback
from connectors.mcp import wire
from webhooks import auth, reading
from webhooks.mcp import messages, methods
from webhooks.mcp.messages import Fault
from webhooks.nesting import nest
from webhooks.service import last_known, serve, service, under_current_settings
from webhooks.use_cases.caller import Caller
from webhooks.writing import as_json

mcp = Blueprint("mcp", __name__)
_LARGEST_BATCH = 50
# Gives the HTTP status and the answer, after waiting until the given time at most.
_Answer = Callable[[float], tuple[int, Json]]


@mcp.route("/mcp", methods=["GET", "DELETE"], strict_slashes=False)
def explain() -> Response:
    text = "This is Stopline's MCP address. Give it to an MCP client, with HTTP Streamable as the transport, not SSE."
    answer = as_json(_error(None, {"code": wire.INVALID_REQUEST, "message": text}), 405)
    answer.headers["Allow"] = "POST"
    return answer


@mcp.post("/mcp", strict_slashes=False)
def receive() -> Response:
    _check_origin()
    _caller(auth.authenticate())  # before the body is read
    deadline = time.monotonic() + service().setup.mcp_wait
    try:
        body = jsontext.parse(jsontext.decode(reading.raw_body()))
    except ValueError as error:
        return as_json(_error(None, {"code": wire.PARSE_ERROR, "message": f"The body is not JSON: {error}."}), 400)
    is_batch = isinstance(body, list) and 0 < len(body) <= _LARGEST_BATCH  # only 2025-03-26 has them
    begun = [_begin(message) for message in (body if is_batch else [body])]
    answers = [answer(deadline) for answer in begun if answer]
    if not answers:
        return Response(status=202, mimetype="application/json")
    return as_json([answer for _, answer in answers]) if is_batch else as_json(answers[0][1], answers[0][0])


@mcp.errorhandler(Problem)
def refuse(problem: Problem) -> Response:
    code = wire.INTERNAL_ERROR if problem.status >= 500 else wire.INVALID_REQUEST
    answer = as_json(_error(None, {"code": code, "message": problem.detail}), problem.status)
    if problem.retry_after:
        answer.headers["Retry-After"] = str(problem.retry_after)
    if problem.status == 401:
        answer.headers["WWW-Authenticate"] = "Bearer"
    return answer


def _begin(message: Any) -> _Answer | None:
    message_id, asked = messages.id_of(message), None
    try:
        if (asked := messages.read(message, cast(dict[str, str], request.headers))) is None:
            return None
        pending = under_current_settings(partial(_handle, asked))
    except Fault as fault:
        failure = fault.status if asked is None or asked.modern else 200, _error(message_id, fault.error)
        return lambda _: failure
    marks = {"resultType": "complete", "_meta": {wire.SERVER_INFO: wire.implementation()}} if asked.modern else {}
    return lambda deadline: (200, {"jsonrpc": "2.0", "id": message_id, "result": marks | pending(deadline)})


def _handle(asked: messages.Request) -> methods.Pending:
    query = nest(request.args.items(multi=True))
    return methods.begin(asked, _caller(auth.recognise()), query)


def _caller(known: Caller) -> Caller:
    known.require("start", to="use tools")
    return serve(Caller.of(known.name, service(), task="start"))


def _check_origin() -> None:
    """A page in a browser says where it is from. Its Host proves nothing, since a rebound name forges both."""
    if (origin := request.headers.get("Origin")) is None:
        return
    own = last_known()
    with suppress(ValueError):
        local = not own.setup.public_url and is_loopback(urlsplit(origin).hostname or "")
        if local or redact.origin(origin) == redact.origin(own.base_url):
            return
    raise Problem(403, "foreign_origin", "A web page on another site may not use this address.")


def _error(message_id: str | int | None, error: Json) -> Json:
    return {"jsonrpc": "2.0", "id": message_id, "error": error}
