"""The Flask application."""

from collections.abc import Iterable
from http import HTTPStatus
from urllib.parse import unquote_to_bytes, urlsplit
from wsgiref.types import StartResponse, WSGIEnvironment

import structlog
from flask import Flask, Response, render_template, request
from werkzeug.exceptions import HTTPException, MethodNotAllowed, NotFound

import webhooks.api.approvals
import webhooks.api.definitions
import webhooks.api.erasing
import webhooks.api.reports
import webhooks.api.runs
import webhooks.api.server
import webhooks.api.settings
import webhooks.api.starting
import webhooks.console.approvals
import webhooks.console.connect
import webhooks.console.erasing
import webhooks.console.lists
import webhooks.console.login
import webhooks.console.pausing
import webhooks.console.reports
import webhooks.console.run_pages
import webhooks.console.settings.channels
import webhooks.console.settings.keys
import webhooks.console.settings.mcp_definition
import webhooks.console.settings.mcp_server
import webhooks.console.settings.models
import webhooks.console.settings.overview
import webhooks.console.settings.removing
import webhooks.console.settings.tools
import webhooks.console.settings.workspaces
import webhooks.hooks.openai
import webhooks.hooks.sample
import webhooks.hooks.slack  # noqa: F401  (importing these declares their routes)
from approval.brand import STOPLINE
from connectors.common.problem import Problem
from webhooks import forms, reading
from webhooks.api.openapi import docs
from webhooks.api.routing import api
from webhooks.approval_pages import pages
from webhooks.console.routing import console, go
from webhooks.health import health
from webhooks.hooks.routing import hooks
from webhooks.mcp.endpoint import mcp
from webhooks.use_cases.responses import ProblemObject
from webhooks.use_cases.service import Service
from webhooks.writing import as_json, page_policy

log = structlog.get_logger()
_PAGE_HEADERS = {
    "Content-Security-Policy": page_policy(),
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
    # `no-referrer` would make a form's POST carry `Origin: null`.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_PAGE_PATHS = ("/a/", "/inbox/", "/console")


def create_app(service: Service, *, program: str, key_hint: str, key_file: str | None) -> Flask:
    """`program` and `key_hint` are shown to anyone. `key_file` holds the admin key, and is named only to its holder."""
    app = Flask("webhooks")
    app.config.update(PROGRAM=program, KEY_HINT=key_hint, KEY_FILE=key_file)
    app.extensions["stopline"] = service
    app.config.update(MAX_CONTENT_LENGTH=reading.MAX_BODY_BYTES, MAX_FORM_MEMORY_SIZE=reading.MAX_BODY_BYTES)
    app.jinja_options = {"trim_blocks": True, "lstrip_blocks": True}
    app.add_template_global(forms.stamp)
    app.jinja_env.globals["brand"] = STOPLINE
    for blueprint in (api, mcp, pages, hooks, health, docs, console):
        app.register_blueprint(blueprint)
    app.add_url_rule("/", "home", lambda: go("inbox"))
    app.register_error_handler(Exception, _answer_error)
    app.after_request(_protect_pages)
    if prefix := urlsplit(service.base_url).path:
        _serve_under(unquote_to_bytes(prefix).decode("latin-1"), app)  # as WSGI spells a path
    return app


def _serve_under(prefix: str, app: Flask) -> None:
    """Some proxies strip public_url's path and some pass it on. Both work, and links always carry it."""
    inner, routes = app.wsgi_app, app.url_map.bind("")

    def is_route(path: str) -> bool:
        try:
            routes.match(path)
        except HTTPException as error:
            return not isinstance(error, NotFound)
        return True

    def prefixed(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if f"{(path := environ['PATH_INFO'])}/".startswith(f"{prefix}/"):
            # A prefix such as /console also begins routes of our own, so a stripped path can still start with it.
            # Where both readings are routes, the home page gives way: it is only a redirect.
            rest = path.removeprefix(prefix) or "/"
            if not is_route(path) or (rest != "/" and is_route(rest)):
                environ["PATH_INFO"] = rest
        environ["SCRIPT_NAME"] = prefix
        return inner(environ, start_response)

    app.wsgi_app = prefixed  # type: ignore[method-assign]


def _protect_pages(response: Response) -> Response:
    if response.mimetype == "text/html":
        for name, value in _PAGE_HEADERS.items():
            response.headers.setdefault(name, value)
    return response


def _answer_error(error: Exception) -> Response:
    problem = _as_problem(error)
    title = HTTPStatus(problem.status).phrase
    if request.path.startswith(_PAGE_PATHS):
        response = Response(render_template("problem.html", problem=problem), problem.status)
    else:
        body = ProblemObject(
            type="about:blank",
            title=title,
            status=problem.status,
            code=problem.code,
            detail=problem.detail,
            field=problem.field,
        )
        response = as_json(body, problem.status, "application/problem+json")
    if problem.retry_after:
        response.headers["Retry-After"] = str(problem.retry_after)
    if problem.code in ("key_required", "invalid_key"):
        response.headers["WWW-Authenticate"] = "Bearer"
    if isinstance(error, MethodNotAllowed):
        response.headers["Allow"] = ", ".join(error.valid_methods or [])
    return response


def _as_problem(error: Exception) -> Problem:
    if isinstance(error, Problem):
        return error
    if isinstance(error, MethodNotAllowed):
        methods = " or ".join(sorted(set(error.valid_methods or []) - {"HEAD", "OPTIONS"}))
        return Problem(
            405, "method_not_allowed", f"This address does not take {request.method}. Set the method to {methods}."
        )
    if isinstance(error, HTTPException) and error.code == 404:
        return Problem(
            404, "not_found", f"There is nothing at this address. The routes are listed at {request.script_root}/docs."
        )
    if isinstance(error, HTTPException):
        return Problem(error.code or 400, error.name.lower().replace(" ", "_"), error.description or "")
    # The route's pattern, not its path: a path can hold a link's token.
    log.error("request.fault", route=str(request.url_rule), exc_info=error)
    return Problem(
        500, "internal_error", "Stopline ran into a fault of its own. With the same key, it is safe to send this again."
    )
