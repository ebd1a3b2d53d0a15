"""The Connect page: templates made out to this server, the n8n node, and a first test."""

import secrets
import shlex
from functools import partial
from urllib.parse import urlsplit

from flask import current_app, request
from werkzeug.wrappers import Response

from connectors import packs
from connectors.common import jsontext
from connectors.common.problem import Problem
from connectors.http.guard import is_loopback
from webhooks.console.routing import go, page, show, typed
from webhooks.service import service
from webhooks.use_cases import browsing, own_address, previewing, starting
from webhooks.use_cases.caller import Caller
from webhooks.use_cases.requests import EffectsStart, QuestionStart, validated

_FIRST = ("gate-any-step.json", "start-gate-a-step.json", "gated-step.json")


@page("/connect", "GET", "POST")
def connect(caller: Caller) -> Response:
    problem, base_url = None, service().base_url
    if request.method == "POST":
        try:
            caller.require("start")
            return go("run_page", run_id=starting.start(caller, _test(typed())).id)
        except Problem as refusal:
            problem = refusal
    receiver = own_address.sample_receiver(service(), confined=caller.is_confined) if caller.may_name_urls else None
    key_file = _key_file(caller)
    return show(
        "connect",
        problem,
        base_url=base_url,
        downloads=_downloads(base_url),
        node_file=packs.NODE_FILE,
        node_install=packs.NODE_INSTALL,
        tools=browsing.tools(caller),
        call_of=partial(_call_of, caller),
        is_public=own_address.is_public(base_url),
        receiver=receiver,
        key_file=key_file,
        curl=_curl(caller, receiver, key_file),
        event=f"test-{secrets.token_hex(4)}",
    )


@page("/connect/<platform>/<file>")
def download(caller: Caller, platform: str, file: str) -> Response:
    if (content := packs.downloads(service().base_url).get(f"{platform}/{file}")) is None:
        raise Problem(404, "template_not_found", "There is no such template. The Connect page lists them.")
    # The node keeps its name, which the commands that install it use.
    is_node = file == packs.NODE_FILE
    name, kind = (file, "application/gzip") if is_node else (f"stopline-{platform}-{file}", "application/json")
    return Response(content, mimetype=kind, headers={"Content-Disposition": f'attachment; filename="{name}"'})


def _test(fields: dict[str, str]) -> EffectsStart | QuestionStart:
    """With no address to post to, it only asks."""
    content = {"text": fields.pop("text", "")}
    if url := fields.pop("url", "").strip():
        return validated(EffectsStart, {**fields, "title": "A first test", "url": url, "body": content})
    return validated(QuestionStart, {**fields, "title": "A first test", "details": content})


def _key_file(caller: Caller) -> str | None:
    """Of use only to someone who sits at the server."""
    at_the_server = service().loopback and is_loopback(urlsplit(service().base_url).hostname or "")
    return current_app.config["KEY_FILE"] if at_the_server and caller.name == "admin" else None


def _curl(caller: Caller, receiver: str | None, key_file: str | None) -> str:
    """A request that this key may make. It reads the key from its file, or has curl ask for it."""
    key = f'-H "Authorization: Bearer $(cat {shlex.quote(key_file)})"' if key_file else f"-u {caller.own_name}"
    event = f"idempotency_key=hello-{secrets.token_hex(4)}"
    if not caller.may("start"):
        route, fields = "me", []
    elif receiver:
        route, fields = "effects", [event, f"url={receiver}", "body.text=Hello"]
    else:
        route, fields = "approvals", [event, "title=Hello", "details.text=Hello"]
    address = shlex.quote(f"{service().base_url}/v1/{route}")
    return " \\\n  ".join([f"curl {address}", key, *(f"-d {shlex.quote(field)}" for field in fields)])


def _call_of(caller: Caller, name: str) -> str:
    """It is a dry run, because the tool may send its examples unasked."""
    tool = caller.space.tools[name]
    fields = {"idempotency_key": "event-1", "action" if tool.performed_by == "workflow" else "tool": name}
    fields |= {f"arguments.{field}": jsontext.as_text(value) for field, value in previewing.examples(tool).items()}
    pairs = [f"{field}={value}" for field, value in (fields | {"dry_run": "true"}).items()]
    options = [f"{'--data-urlencode' if set(pair) & set('&+%') else '-d'} {shlex.quote(pair)}" for pair in pairs]
    address = shlex.quote(f"{service().base_url}/v1/effects")
    return " \\\n  ".join([f"curl {address}", '-H "Authorization: Bearer YOUR_KEY"', *options])


def _downloads(base_url: str) -> dict[str, dict[str, str]]:
    """Each template's title, by platform and file. Those to begin with come first."""
    found: dict[str, dict[str, str]] = {}
    for name, text in sorted(packs.filled(base_url).items(), key=lambda pair: not pair[0].endswith(_FIRST)):
        platform, _, file = name.partition("/")
        title = str(jsontext.load(text).get("name") or file).removeprefix("Stopline: ")
        found.setdefault(platform, {})[file] = title[:1].upper() + title[1:]
    return found
