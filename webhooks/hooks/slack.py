"""Signed clicks and dialogs from Slack, over HTTP."""

from urllib.parse import parse_qs

from flask import Response, request

from connectors.common import jsontext
from connectors.common.problem import Problem
from jobs.rules.scope import Scope
from webhooks import reading
from webhooks.hooks import slack_actions
from webhooks.hooks.routing import MAX_EVENT_BYTES, hooks
from webhooks.service import service
from webhooks.writing import as_json

# Twice Slack's tolerance on the timestamp, so that a request is either too old or remembered.
_REPLAY_WINDOW = 600


@hooks.post("/slack")
def slack_event() -> Response:
    """A workspace with a Slack app of its own is named in the query, and its secret decides only its own requests."""
    from slack_sdk.signature import SignatureVerifier

    body, space = reading.raw_body(MAX_EVENT_BYTES), service().setup.space(request.args.get("workspace"))
    settings = space.channels.settings.slack
    try:
        genuine = settings.signing_secret and SignatureVerifier(settings.signing_secret).is_valid_request(
            body, dict(request.headers)
        )
    except (ValueError, TypeError):
        genuine = False
    if not genuine:
        raise Problem(
            401, "invalid_signature", "This is not signed by the Slack app, or is too old. Check slack.signing_secret."
        )
    if service().store.tally(f"slack:{request.headers['X-Slack-Signature']}", _REPLAY_WINDOW) > 1:
        return Response()
    payload = jsontext.parse_or_text(parse_qs(body.decode()).get("payload", [""])[0])
    send = service().outside.wires(service().setup, space, "slack", service().loopback).http
    store = service().store.view(Scope(space.name) if space.name else None)
    answer = slack_actions.handle(payload, store, settings, send) if isinstance(payload, dict) else None
    return as_json(answer) if answer else Response()
