"""Declares an API route once: its key, its fields and its place in the OpenAPI document."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, get_type_hints

from flask import Blueprint, Response, request
from pydantic import BaseModel

from connectors.common.jsontext import Json, as_text
from connectors.common.plain import Plain
from connectors.common.problem import invalid
from jobs.settings.keys import Scope
from webhooks import auth, reading
from webhooks.nesting import nest
from webhooks.service import hopefully, serve, service, under_current_settings
from webhooks.use_cases import requests
from webhooks.use_cases.caller import SCOPES, Caller, Task
from webhooks.writing import as_json

View = TypeVar("View", bound=Callable[..., Any])
api = Blueprint("api", __name__, url_prefix="/v1")


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    name: str
    description: str
    scopes: tuple[Scope, ...]
    fields: type[BaseModel] | None
    answer: type[Plain] | None
    statuses: tuple[int, ...]


ROUTES: list[Route] = []


def route(
    method: str,
    path: str,
    task: Task | None = None,
    *,
    answer: type[Plain] | None,
    statuses: tuple[int, ...] = (200,),
    body: type[BaseModel] | None = None,
    bare: str | None = None,
) -> Callable[[View], View]:
    """The view gets the `caller`, the path's parts and, as its parameter `fields`, the body or query.

    With `body`, which describes it, the view gets them unchecked as `given`. The value of the field `bare` may be sent
    as the whole body.
    """

    def declare(view: View) -> View:
        model, scopes = get_type_hints(view).get("fields"), SCOPES[task] if task else ()
        ROUTES.append(
            Route(method, f"/v1{path}", view.__name__, view.__doc__ or "", scopes, model or body, answer, statuses)
        )

        def handle(**parts: Any) -> Response:
            caller = auth.authenticate()
            if task:  # before the body is read
                caller.require(task)
            # A field in the query counts too: ignoring `?dry_run=true` would send for real.
            query = nest(request.args.items(multi=True)) if model or body else request.args.to_dict()
            sent = reading.body_fields(bare) if (model or body) and method != "GET" else {}
            if (asked_for := _take_workspace(query, sent, caller, task)) or caller.workspace:
                caller = Caller.of(caller.name, service(), asked_for, task)
            serve(caller)
            if model:
                parts["fields"] = requests.validated(model, query | sent)
            elif body:
                parts["given"] = query | sent
            result = view(caller, **parts)
            return result if isinstance(result, Response) else as_json(result)

        def answer_request(**parts: Any) -> Response:
            attempt = partial(handle, **parts)
            return under_current_settings(partial(hopefully, attempt) if task == "start" else attempt)

        api.add_url_rule(path, view.__name__, answer_request, methods=[method], strict_slashes=False)
        return view

    return declare


def _take_workspace(query: Json, sent: Json, caller: Caller, task: Task | None) -> str:
    given = {as_text(fields.pop("workspace")).strip() for fields in (query, sent) if "workspace" in fields}
    if given == {""} and task in ("configure", "erase") and request.method != "GET" and caller.is_server_wide:
        raise invalid("workspace", "this is empty. Name the workspace or, to change the whole server, leave it out.")
    named = given - {""}
    if len(named) > 1:
        raise invalid("workspace", "the address and the body name different ones. Name it once.")
    if named and task == "start" and caller.is_server_wide:
        raise invalid(
            "workspace", "a run belongs to the workspace of its key. Start it with one of that workspace's keys."
        )
    return next(iter(named), "")
