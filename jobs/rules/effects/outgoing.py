"""The request that an effect would make under today's settings, and whether that is the one that was approved."""

from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote

from msgspec.structs import replace

from approval.votes import Shown
from connectors.common import echoes, jsontext, redact
from jobs import templating
from jobs.config import Setup
from jobs.encoding import Call, Unfillable
from jobs.model import Effect, Run, Undoing
from jobs.tools import Tool


def call_of(run: Run, effect: Effect, setup: Setup) -> Call:
    """Raises Unfillable."""
    tool = setup.tool(run, effect)
    if effect.undoes:
        return undo_call(tool, effect, effect.undoes, setup)
    call = tool.call(effect.arguments, effect.id, format_1=effect.format_1)
    return replace(call, text=effect.text) if effect.text and effect.proposed is None else call


def undoing(effect: Effect) -> Undoing:
    """What an undo needs to know of an applied effect, besides its arguments."""
    return Undoing(effect_id=effect.id, response=effect.response and effect.response.body, true_reply=effect.true_reply)


def undo_call(undo: Tool, effect: Effect, of: Undoing, setup: Setup) -> Call:
    """From the reply as it came, not as it is shown. Raises Unfillable."""
    reply = jsontext.load(setup.vault.open(of.true_reply)) if of.true_reply else of.response
    call = undo.call(effect.arguments, of.effect_id, reply, follow_up=True, format_1=effect.format_1)
    blanked = redact.MASK in jsontext.dump([unquote(call.url), call.headers, call.body])
    if effect.format_1 and not of.true_reply and blanked and redact.MASK not in jsontext.dump(effect.arguments):
        raise Unfillable("response: a part that the undo needs was blanked before it was stored")
    return call


def shown(run: Run, effect: Effect, setup: Setup, *, with_headers: bool = False) -> Shown:
    """Its fingerprint covers all of the request but its credentials, which may be renewed without asking anyone."""
    if run.spec.kind in ("question", "action"):
        digest = jsontext.exact_digest(effect.tool if run.is_action else run.spec.title, effect.arguments)
        return timed(digest, run.time_of(effect))
    call = call_of(run, effect, setup)
    call.outbound(0)  # so that a value that cannot be written is found before anyone is asked
    headers = {name: value for name, value in call.headers.items() if not redact.names_a_credential(name)}
    named = {name.lower(): value for name, value in headers.items()}
    whole = redact.scrub([call.url, call.body, named], setup.of(run).credentials)
    writing = [call.format, call.lists, call.text]
    digest = jsontext.exact_digest(call.verb, redact.origin(call.url), whole, writing, effect.arguments)
    if (of := effect.undoes) and of.true_reply:  # its address may hold a secret from the reply
        with suppress(Unfillable):
            call = setup.tool(run, effect).call(effect.arguments, of.effect_id, of.response, follow_up=True)
            call = replace(call, url=call.url.replace(quote(redact.MASK), redact.MASK))
    hidden = [*setup.of(run).secrets, *echoes.secrets_in_template(setup.tool(run, effect).body)]
    return timed(
        digest,
        run.time_of(effect),
        method=call.verb,
        destination=redact.scrub(redact.shown_url(call.url), setup.of(run).secrets),
        body=None if call.body == effect.arguments else redact.scrub(call.body, hidden),
        headers=redact.shown_headers(redact.scrub(headers, setup.of(run).secrets)) if with_headers else {},
    )


def timed(fingerprint: str, send_at: float | None, **parts: Any) -> Shown:
    digest = fingerprint if send_at is None else jsontext.digest(fingerprint, send_at)
    return Shown(digest=digest, fingerprint=fingerprint, send_at=send_at, **parts)


def plain_copies(run: Run, effect: Effect, setup: Setup) -> frozenset[tuple[str | int, ...]]:
    """The parts of its body that are just an argument."""
    return templating.plain_copies(tool.body) if (tool := setup.find_tool(run, effect)) else frozenset()


def was_shown(run: Run, effect: Effect, request: Shown, setup: Setup) -> bool:
    """Whether the effect's approval is about this request."""
    assert effect.approval is not None
    seen = effect.approval.shown
    if seen.fingerprint is None and (
        run.spec.kind == "question"
        or seen.digest == _format_1_digest(call_of(run, effect, setup), effect, setup.home.secrets)
    ):
        # Format 1 kept nothing of the headers, so it is held to those that this release first finds.
        seen.fingerprint = request.fingerprint
    return (seen.fingerprint, seen.send_at) == (request.fingerprint, request.send_at)


def was_tried(effect: Effect, request: Shown) -> bool:
    """Whether the last attempt sent this request. One of format 1 kept only its destination."""
    return request.destination == effect.destination and effect.attempts[-1].request in (None, request.fingerprint)


def _format_1_digest(call: Call, effect: Effect, secrets: tuple[str, ...]) -> str:
    url, body = redact.scrub([call.url, call.body], secrets)
    return jsontext.digest(call.method, redact.origin(call.url), url, body, effect.arguments)
