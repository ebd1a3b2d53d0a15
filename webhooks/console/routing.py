"""Declares a console page, and puts the frame around it."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from flask import Blueprint, g, redirect, render_template, request, url_for
from werkzeug.wrappers import Response

from connectors.common import redact
from connectors.common.problem import Problem
from jobs.rules import controls, indexes
from jobs.store.faults import StoreFull
from webhooks import reading
from webhooks.console import session, words
from webhooks.service import serve, service, under_current_settings
from webhooks.use_cases import pausing, settings_view
from webhooks.use_cases.caller import Caller

Page = Callable[..., Response]
console = Blueprint("console", __name__, url_prefix="/console")
_STAMP = ("csrf", "form", "version", "seen")
_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'self'; img-src 'self'{}; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def page(path: str, *methods: str) -> Callable[[Page], Page]:
    """The view gets the `caller` who is logged in, and the path's parts. A POST must come from one of our forms."""

    def declare(view: Page) -> Page:
        def handle(**parts: str) -> Response:
            if (caller := session.current()) is None:
                back = request.full_path.rstrip("?") if "GET" in (methods or ["GET"]) else None
                return go("login", next=back)
            serve(caller)
            try:
                caller = serve(Caller.of(caller.name, service(), request.args.get("workspace", "")))
                if request.method == "POST":
                    reading.raw_body()
                    session.check_form()
                return view(caller, **parts)
            except Problem as problem:
                if problem.status == 503:
                    raise  # the frame of a page needs the store too
                return show("problem", problem)

        @wraps(view)
        def answer_request(**parts: str) -> Response:
            return under_current_settings(lambda: handle(**parts))

        console.add_url_rule(path, view_func=answer_request, methods=methods or ["GET"], strict_slashes=False)
        return view

    return declare


def typed() -> dict[str, str]:
    """The form's fields. A browser sends each line break as two characters."""
    return {name: text.replace("\r\n", "\n") for name, text in request.form.items() if name not in _STAMP}


def go(endpoint: str, **values: Any) -> Response:
    return redirect(url_for(f"console.{endpoint}", **values), 303)


def show(template: str, problem: Problem | None = None, /, **values: object) -> Response:
    caller, read = g.caller, service().store.read
    now = read.now()
    around = {
        "caller": caller,
        "csrf": session.form_token(session.cookie()),
        "pauses": pausing.pauses(caller),
        "may_lift": lambda held: caller.may("pause") and controls.may_lift(held, caller.name, service().setup),
        "brand": caller.space.brand,
        "workspaces": service().setup.workspaces if caller.is_server_wide and caller.has("approve", "review") else {},
        "settings_faults": settings_view.faults(caller),
        "room": _room(),
        "may_pause": caller.may("pause"),
        "may_read": caller.may("read"),
        "waiting": _waiting(caller),
        "words": words,
        "now": now,
        "zone": caller.space.zone,
        "look": service().setup.look,
        "ago": partial(words.ago, now),
    }
    html = render_template(f"console/{template}.html", problem=problem, **around, **values)
    return Response(html, problem.status if problem else 200, mimetype="text/html")


@page("/frame")
def frame(caller: Caller) -> Response:
    """For console.js, on a page that has nothing else to keep up to date."""
    return show("frame", section=request.args.get("section"))


@console.after_request
def _allow_own_script(response: Response) -> Response:
    logo = g.caller.space.brand.logo if "caller" in g else None
    response.headers.setdefault("Content-Security-Policy", _POLICY.format(f" {redact.origin(logo)}" if logo else ""))
    return response


@console.url_defaults
def _stay_in_workspace(_: str, values: dict[str, Any]) -> None:
    """It is in the address and not in the cookie, so that two tabs can be in two workspaces."""
    if "caller" in g and g.caller.is_server_wide and g.caller.workspace:
        values.setdefault("workspace", g.caller.workspace)


def _room() -> list[str]:
    try:
        return service().store.read.check_room()
    except StoreFull as full:
        return [f"{full.cause} Until then nothing can be changed, and nothing is sent."]


def _waiting(caller: Caller) -> int:
    """How many runs wait for something that this key can do."""
    wanted = [indexes.ASKING] if caller.may("decide") else []
    wanted += [indexes.status("needs_review"), indexes.FAILED_UNDO] if caller.may("repair") else []
    return sum(service().store.read.counts(wanted))
