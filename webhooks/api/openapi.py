"""/openapi.json, built from the routes' own declarations, and /docs to read it with."""

import json
import re
from copy import deepcopy
from functools import cache
from importlib.metadata import version
from importlib.resources import files

import msgspec
from flask import Blueprint, Response, render_template, send_from_directory
from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema
from pydantic_core.core_schema import WithDefaultSchema

from connectors.common import jsontext
from connectors.common.jsontext import Json
from jobs.rules.reports.callback_body import CallbackObject
from webhooks.api.routing import ROUTES, Route
from webhooks.service import last_known
from webhooks.use_cases.own_address import sample_receiver
from webhooks.use_cases.requests import InlineTool
from webhooks.use_cases.responses import ProblemObject
from webhooks.writing import as_json

docs = Blueprint("docs", __name__)
_ENCODINGS = ("application/json", "application/x-www-form-urlencoded", "multipart/form-data")
_SIGNATURE = [
    {"name": name, "in": "header", "required": True, "schema": {"type": "string"}}
    for name in ("webhook-id", "webhook-timestamp", "webhook-signature")
]


class _WithEmptyDefaults(GenerateJsonSchema):
    def get_default_value(self, schema: WithDefaultSchema) -> object:
        factory = schema.get("default_factory")
        return [] if factory is list else {} if factory is dict else super().get_default_value(schema)


@docs.get("/openapi.json")
def openapi_json() -> Response:
    paths, examples = deepcopy(document()["paths"]), _examples()
    for operation in (operation for methods in paths.values() for operation in methods.values()):
        example = examples.get(operation["operationId"], {})
        if "requestBody" in operation:
            body = {name: value for name, value in example.items() if name != "name"}
            operation["requestBody"]["content"]["application/json"]["example"] = body
        for parameter in operation.get("parameters", []):
            if parameter["name"] in example:
                parameter["example"] = example[parameter["name"]]
    return as_json(document() | {"paths": paths, "servers": [{"url": last_known().base_url}]})


@docs.get("/docs")
def page() -> Response:
    # Swagger UI sets styles from its scripts.
    policy = "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"
    return Response(render_template("docs.html"), headers={"Content-Security-Policy": policy})


@docs.get("/docs/<path:name>")
def asset(name: str) -> Response:
    return send_from_directory(str(files("flask_openapi3_swagger") / "templates" / "swagger"), name)


@cache
def document() -> Json:
    schemas = _schemas()
    paths: dict[str, Json] = {}
    for route in ROUTES:
        paths.setdefault(re.sub(r"<(\w+)>", r"{\1}", route.path), {})[route.method.lower()] = _operation(route, schemas)
    for path, summary in (
        ("/healthz", "The web process is up."),
        ("/readyz", "The store answers and a worker is alive."),
    ):
        answers = {"200": {"description": "Yes."}, "503": {"description": "No."}}
        paths[path] = {
            "get": {
                "operationId": path[1:],
                "summary": summary,
                "security": [],
                "tags": ["server"],
                "responses": answers,
            }
        }
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Stopline",
            "version": version("stopline"),
            "description": "Bodies may be JSON, form or multipart. A stop is a status, never an HTTP error. "
            "To try a route, first give your API key under Authorize. Agent runs need OPENAI_API_KEY on the server.",
        },
        "security": [{"bearer": []}, {"header": []}, {"basic": []}],
        "paths": paths,
        "webhooks": {"subscription": _callback()},
        "components": {
            "schemas": schemas,
            "securitySchemes": {
                "bearer": {"type": "http", "scheme": "bearer"},
                "header": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
                "basic": {"type": "http", "scheme": "basic", "description": "Any user name, and the key as password."},
            },
        },
    }


def _schemas() -> Json:
    given: list[type[BaseModel]] = [InlineTool, *(route.fields for route in ROUTES if route.fields)]
    answers = [CallbackObject, ProblemObject, *(route.answer for route in ROUTES if route.answer)]
    found: Json = models_json_schema(
        [(model, "validation") for model in given],
        ref_template="#/components/schemas/{model}",
        schema_generator=_WithEmptyDefaults,
    )[1]["$defs"]
    answered = msgspec.json.schema_components(answers, ref_template="#/components/schemas/{name}")[1]
    return dict(sorted((found | json.loads(json.dumps(answered), object_hook=_explicit)).items()))


def _explicit(schema: Json) -> Json:
    """Generators of clients want to be told what JSON Schema takes as read."""
    if schema == {"type": "object"}:
        return schema | {"additionalProperties": True}
    return schema | {"type": "string"} if "enum" in schema else schema


def _examples() -> dict[str, Json]:
    """By operation, made out to this server. Without one, Swagger UI invents a value for every field."""
    provider, receiver = last_known().setup.provider, sample_receiver(last_known())
    # What this server cannot do for real is rehearsed.
    model = {} if provider.usable and provider.model else {"model": "gpt-5.6", "dry_run": True}
    target = {"url": receiver} if receiver else {"url": "https://shop.example/posts", "dry_run": True}
    starts: dict[str, Json] = {
        "start_run": {"input": "Say hello in one sentence.", **model},
        "start_effects": {"title": "A first test", "body": {"text": "Hello"}, **target},
        "start_question": {"title": "May I say hello?", "details": {"text": "Hello"}},
    }
    note, subscription = {"note": "Trying the API."}, {"url": f"{last_known().base_url}/hooks/test"}
    pause = {"tool": "shop.example", **note}  # which holds nothing real
    return {
        # The key follows the content, so that an example never meets an older one under the same key.
        **{name: {"idempotency_key": f"hello-{jsontext.digest(body)[:8]}", **body} for name, body in starts.items()},
        **dict.fromkeys(("cancel_run", "resume_run", "retry_run", "undo_run"), note),
        "pause": pause,
        "unpause": pause,
        "reconcile_effect": {"outcome": "applied", **note},
        "decide_approval": {"decision": "approve"},
        "subscribe": subscription | {"events": ["needs_review"]},
        "unsubscribe_url": subscription,
        "erase": {"subject": "customer-1037", "dry_run": True},
        "put_tools": {"name": "hello", "url": subscription["url"], "description": "Say hello"},
        "put_keys": {"name": "n8n", "scopes": ["run"]},
        "put_providers": {"name": "local", "base_url": "https://models.example/v1", "model": "llama"},
        "put_workspaces": {"name": "acme", "title": "Acme"},
        "put_approvers": {"approvers": ["ops@example.com"]},
        "put_email": {"url": "smtp://mail.example:587", "from": "stopline@example.com"},
        "put_slack": {"webhook_url": "https://slack.example/services/T0/B0/example"},
        "put_timezone": {"timezone": "Europe/Berlin"},
    }


def _operation(route: Route, schemas: Json) -> Json:
    lines = "text/csv" if route.path.endswith(".csv") else "application/x-ndjson"
    content = _content(route.answer) if route.answer else {lines: {}}
    meanings = {
        202: "Accepted and durable.",
        200: "The key was seen before." if 202 in route.statuses else "Done.",
        201: "Done.",
    }
    problem = {
        "description": "Refused. Nothing was stored.",
        "content": _content(ProblemObject, "application/problem+json"),
    }
    operation: Json = {
        "operationId": route.name,
        "summary": route.description,
        "description": f"Scope: {' or '.join(route.scopes)}." if route.scopes else "Any key.",
        "tags": [
            tag if (tag := route.path.split("/")[2]) in ("runs", "effects", "approvals", "settings") else "server"
        ],
        "parameters": [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
            for name in re.findall(r"<(\w+)>", route.path)
        ],
        "responses": {str(status): {"description": meanings[status], "content": content} for status in route.statuses}
        | {"4XX": problem, "503": problem},
    }
    fields = schemas[route.fields.__name__]["properties"] if route.fields else {}
    if route.fields and route.method in ("POST", "PUT"):
        operation["requestBody"] = {"content": _content(route.fields, *_ENCODINGS)}
    else:
        operation["parameters"] += [{"name": name, "in": "query", "schema": schema} for name, schema in fields.items()]
    if 202 not in route.statuses and "<run_id>" not in route.path:
        about = "For a server-wide key: see or change only this workspace."
        operation["parameters"].append(
            {"name": "workspace", "in": "query", "description": about, "schema": {"type": "string"}}
        )
    if 202 in route.statuses:
        operation["parameters"].append({"name": "Idempotency-Key", "in": "header", "schema": {"type": "string"}})
    if "callback_url" in fields:
        operation["callbacks"] = {"run": {"{$request.body#/callback_url}": _callback()}}
    return operation


def _callback() -> Json:
    return {
        "post": {
            "summary": "The run, signed by Standard Webhooks. Delivered at least once, under one webhook-id.",
            "parameters": _SIGNATURE,
            "requestBody": {"content": _content(CallbackObject)},
            "responses": {"2XX": {"description": "Delivered."}, "410": {"description": "Do not try again."}},
        }
    }


def _content(model: type, *types: str) -> Json:
    return {kind: {"schema": {"$ref": f"#/components/schemas/{model.__name__}"}} for kind in types or _ENCODINGS[:1]}
