"""The conformance suite as the server of a tool with `mcp_tool`.

Its scenarios for OAuth, elicitation and `input_required` do not apply: Stopline does none of those.
"""

import secrets
from contextlib import closing, contextmanager
from pathlib import Path
from shlex import join

import pytest

from tests.mcp_peers.conformance import ALPHA, HANDSHAKE, MODERN, RELEASED, Scenario
from tests.mcp_peers.node import NODE
from tests.support.receiver import Held
from tests.support.waiting import until

pytestmark = pytest.mark.mcp_peers
HAND_OVER = Path(__file__).with_name("hand-over.cjs")
INVALID = ("empty_header", "object_header", "array_header", "null_header", "number_header", "duplicate_same_case")
INVALID += ("duplicate_diff_case", "space_in_name", "colon_in_name", "non_ascii_name", "control_char_name")


class Server:
    def __init__(self, stopline, given):
        self._stopline, self.given = stopline, given

    def add(self, mcp_tool):
        name = f"tool_{secrets.token_hex(4)}"
        return name, self._stopline.put(
            f"tools/{name}", {"url": self.given["url"], "mcp_tool": mcp_tool, "approval": "never"}
        )

    def call(self, mcp_tool, arguments=None):
        return self._stopline.settled(self._stopline.effect(tool=self.add(mcp_tool)[0], arguments=arguments or {}))

    def schema(self, mcp_tool):
        name, _ = self.add(mcp_tool)
        tools = self._stopline.get("/v1/tools").json()["data"]
        return next(tool["parameters"] for tool in tools if tool["name"] == name)


@pytest.fixture
def scenario(stopline, receiver, tmp_path):
    """What is done inside the block is what the suite judges."""

    @contextmanager
    def running(name, suite=ALPHA, version=MODERN):
        inlet = receiver.inlet(done := Held())
        command = join([str(NODE), str(HAND_OVER), inlet.url])
        with closing(Scenario(tmp_path, suite, "client", name, version, "--command", command)) as judge:
            try:
                yield Server(stopline, inlet.wait().json)
            finally:
                done.release()
            until(lambda: judge.ended, name)
        assert judge.faults() == {}

    return running


@pytest.mark.parametrize("suite", [RELEASED, ALPHA])
def test_initialize(scenario, suite):
    with scenario("initialize", suite, HANDSHAKE) as server:
        server.add("any")


@pytest.mark.parametrize(("suite", "version"), [(RELEASED, HANDSHAKE), (ALPHA, HANDSHAKE), (ALPHA, MODERN)])
def test_tools_call(scenario, suite, version):
    with scenario("tools_call", suite, version) as server:
        assert server.call("add_numbers", {"a": 2, "b": 3})["result"] == "The sum of 2 and 3 is 5"


@pytest.mark.parametrize("suite", [RELEASED, ALPHA])
def test_sse_retry(scenario, suite):
    with scenario("sse-retry", suite, HANDSHAKE) as server:
        assert server.call("test_reconnection")["result"] == "Reconnection test completed successfully"


def test_request_metadata(scenario):
    with scenario("request-metadata") as server:
        server.add("any")


def test_http_standard_headers(scenario):
    with scenario("http-standard-headers") as server:
        assert server.call("test_headers")["status"] == "completed"


def test_http_custom_headers(scenario):
    with scenario("http-custom-headers") as server:
        for call in server.given["toolCalls"]:
            assert server.call(call["name"], call["arguments"])["status"] == "completed"


def test_http_invalid_tool_headers(scenario, stopline):
    values = {"value": "x", "data": {}, "items": [], "nil": None, "score": 1.5, "field1": "x", "field2": "x"}
    with scenario("http-invalid-tool-headers") as server:
        assert server.call("valid_tool", {"region": "eu"})["status"] == "completed"
        for flaw in INVALID:
            name, _ = server.add(f"invalid_{flaw}")
            if (started := stopline.post("/v1/effects", idempotency_key=name, tool=name, arguments=values)).ok:
                stopline.settled(started.json())


def test_json_schema_ref_no_deref(scenario):
    """This server lists the tool, and has no way to run it."""
    with scenario("json-schema-ref-no-deref") as server:
        run = server.call("lookup_user", {"id": "a-1", "profile": {"displayName": "Ana"}})
        assert "Method not found" in run["summary"]


@pytest.mark.parametrize("version", [HANDSHAKE, MODERN])
def test_json_schema_2020_12_preservation(scenario, version):
    with scenario("json-schema-2020-12-preservation", version=version) as server:
        schema = server.schema("json_schema_2020_12_tool")
        assert server.call("json_schema_echo", {"schema": schema})["status"] == "completed"
