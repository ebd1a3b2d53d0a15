"""The conformance suite as Stopline's client. The tools that it asks for are ordinary tools, with a receiver behind."""

import time
from contextlib import closing

import pytest

from stopline.demo.loopback import Answered
from tests.mcp_peers.conformance import ALPHA, HANDSHAKE, MODERN, RELEASED, Scenario
from tests.mcp_peers.front import Front
from tests.support.waiting import until

pytestmark = pytest.mark.mcp_peers

TEXT = {"type": "string"}
RICH_SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"$anchor": "addressDef", "type": "object", "properties": {"street": TEXT, "city": TEXT}}},
    "properties": {"name": TEXT, "address": {"$ref": "#/$defs/address"}, "phone": TEXT, "email": TEXT},
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"required": ["address"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}
IN_BOTH_ERAS = ("tools-list", "tools-call-simple-text", "tools-call-error", "json-schema-2020-12")
IN_BOTH_ERAS += ("dns-rebinding-protection",)
TASKS = ("lifecycle", "capability-negotiation", "wire-fields", "request-state-removal", "request-headers")
TASKS += ("dispatch-and-envelope",)
SCENARIOS = [
    *((suite, HANDSHAKE, name) for suite in (RELEASED, ALPHA) for name in ("server-initialize", "ping", *IN_BOTH_ERAS)),
    *((ALPHA, MODERN, name) for name in ("server-stateless", "http-header-validation", "caching", *IN_BOTH_ERAS)),
    *((ALPHA, None, f"tasks-{name}") for name in TASKS),
    (ALPHA, MODERN, "server-sse-multiple-streams"),
]
# The checks that fail because they need something that Stopline does not offer, and how each says so.
NOT_OFFERED = {
    "server-stateless": {
        "sep-2575-server-rejects-undeclared-capability": "test_missing_capability",  # no tool needs a capability
        "sep-2575-missing-capability-http-400": "test_missing_capability",
    },
    "caching": {
        f"sep-2549-{kind}-list-caching-hints": "Stopline offers only tools"
        for kind in ("prompts", "resources", "resources-templates")
    },
    "tasks-lifecycle": {"sep-2663-tasks-get-status-failed": "protocol_error_job"},  # a failed run is a result
    "tasks-dispatch-and-envelope": {  # the approver is asked, and never the client
        "tasks-result-type-complete-on-non-task-responses": "did not reach status input_required"
    },
}


def compute(request):
    time.sleep(request.json["seconds"])
    return Answered(200, "Computed")


@pytest.fixture(scope="module")
def config(receiver):
    def tool(answer, approval="never", **fields):
        return {"url": receiver.inlet(answer).url, "approval": approval, "repeatable": True} | fields

    plain = ("test_simple_text", "test_streaming_elicitation", "test_logging_tool")
    return {
        "tools": dict.fromkeys(plain, tool(Answered(200, "Some text")))
        | {
            "test_error_handling": tool(Answered(400, "Refused")),
            "json_schema_2020_12_tool": tool(Answered(200), parameters=RICH_SCHEMA),
            "greet": tool(lambda request: Answered(200, f"Hello, {request.json['name']}!")),
            "slow_compute": tool(compute, "always"),
            "failing_job": tool(Answered(400, "Refused"), "always"),
            "confirm_delete": tool(Answered(200), "always"),
        }
    }


def approve_the_short_jobs(stopline):
    """A call that waits for its yes is a task. The suite cancels the long ones."""
    for approval in stopline.get("/v1/approvals", state="pending").json()["data"]:
        if approval["tool"] == "failing_job" or approval["arguments"].get("seconds", 60) < 10:
            stopline.post(f"/v1/approvals/{approval['id']}/decision", decision="approve")


@pytest.mark.parametrize(("suite", "version", "name"), SCENARIOS)
def test_a_scenario_finds_no_fault_in_what_stopline_offers(stopline, tmp_path, suite, version, name):
    with (
        closing(Front(stopline, stopline.key)) as front,
        closing(Scenario(tmp_path, suite, "server", name, version, "--url", f"{front.url}/mcp")) as scenario,
    ):
        until(lambda: approve_the_short_jobs(stopline) or scenario.ended, name, timeout=180)
    faults, expected = scenario.faults(), NOT_OFFERED.get(name, {})
    assert faults.keys() == expected.keys(), faults
    assert all(reason in faults[check] for check, reason in expected.items()), faults
