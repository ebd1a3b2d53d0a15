"""The OpenAPI document is complete and true."""

import re

import pytest
import schemathesis
from hypothesis import Phase, given, settings
from jsonschema import Draft202012Validator
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

import webhooks.app  # noqa: F401
from stopline.demo.provider import call, say
from tests.mcp.server import Server
from webhooks.api.routing import ROUTES

OPERATIONS = [(route.method, re.sub(r"<(\w+)>", r"{\1}", route.path)) for route in ROUTES]


@pytest.fixture(scope="module")
def config(receiver, provider):
    receiver.inlet(path="/shop")
    tools = {
        "refund": {"url": f"{receiver.url}/shop"},
        "over_mcp": {"url": Server(receiver).url, "mcp_tool": "send_mail"},
    }
    return {"tools": tools, "provider": provider.settings}


@pytest.fixture(scope="module")
def document(stopline):
    return stopline.get("/openapi.json").json()


def check(document, name, value):
    schemas = document["components"]["schemas"]
    Draft202012Validator({"$ref": f"#/components/schemas/{name}", "components": {"schemas": schemas}}).validate(value)
    if_used = {"workspace", "send_at", "dropped_by", "subject", "erased_at"}
    if_used |= {"effects"} if name == "ApprovalObject" else set()
    assert value.keys() == schemas[name]["properties"].keys() - if_used


def test_real_answers_have_exactly_the_documented_keys(stopline, document, provider, receiver):
    waiter = receiver.inlet()
    run = stopline.agent(provider.script(call("refund"), say("Done.")), tools="refund", callback_url=waiter.url)
    check(document, "RunObject", run)
    check(document, "ApprovalObject", stopline.approve(run))
    check(document, "CallbackObject", waiter.wait().json)
    check(document, "EffectObject", waiter.bodies[0]["effects"][0])
    check(document, "Me", stopline.get("/v1/me").json())
    check(document, "ToolObject", stopline.get("/v1/tools").json()["data"][0])
    check(document, "ProblemObject", stopline.get("/v1/runs/nope").json())
    assert "callbacks" in document["paths"]["/v1/runs"]["post"]


def test_the_docs_page_works_offline(stopline, page):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(f"{stopline.url}/docs")
    page.get_by_text("Start an agent run.").click()
    page.get_by_text("Accepted and durable.").wait_for()
    assert [url for url in asked if not url.startswith((stopline.url, "data:"))] == []


def aimed_at(url, value):
    """Whatever address was generated is replaced, so that the server can only ever call our own receiver."""
    if isinstance(value, dict):
        return {
            name: aimed_at(url, url if name.endswith(("url", "post_to")) else inner) for name, inner in value.items()
        }
    if isinstance(value, list):
        return [aimed_at(url, inner) for inner in value]
    return url if isinstance(value, str) and "://" in value else value


@pytest.mark.parametrize(("method", "path"), OPERATIONS)
def test_generated_requests_cause_no_server_error(stopline, document, receiver, provider, monkeypatch, method, path):
    monkeypatch.setattr(provider, "decide", lambda request: None)
    operation, run = schemathesis.openapi.from_dict(document)[path][method], stopline.effect(tool="refund")
    real = {
        "name": "over_mcp" if path.endswith("/definition") else "unknown",
        "run_id": run["id"],
        "effect_id": run["effects"][0]["id"],
        "approval_id": run["effects"][0]["approval"]["id"],
    }

    @settings(max_examples=12, phases=[Phase.generate])
    @given(operation.as_strategy() | operation.as_strategy(generation_mode=schemathesis.GenerationMode.NEGATIVE))
    def holds(case):
        if method == "DELETE" and "{name}" in path:
            stopline.set(setting, {"url": f"{receiver.url}/shop"} if "tools" in path else {})
        case.path_parameters = {name: real.get(name, "unknown") for name in re.findall(r"{(\w+)}", path)}
        if isinstance(case.body, dict | list | str):
            case.body = aimed_at(f"{receiver.url}/shop", case.body)
        checks = [not_a_server_error, status_code_conformance, response_schema_conformance]
        answer = case.call_and_validate(stopline.url, headers={"X-API-Key": stopline.key}, checks=checks)
        statuses.add(answer.status_code)

    statuses, setting = set(), path.removeprefix("/v1/settings/").replace("{name}", "unknown")
    holds()
    if method == "PUT":  # so that no later test meets what was generated
        stopline.remove(setting)
    assert statuses - {401, 403, 404, 405}, "no request got as far as the route"
