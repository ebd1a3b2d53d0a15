"""The n8n pack against the API's own description, and the rules that make a workflow safe. Needs no n8n."""

import gzip
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import webhooks.app  # noqa: F401 (declares the routes)
from connectors.packs import EXAMPLE_URL, NODE_FILE, NODE_INSTALL, node_package
from tests.platforms import n8n_package
from webhooks.api.openapi import document

ROOT = Path(__file__).parents[2]
PACK = ROOT / "connectors" / "n8n"
PACKAGE = PACK / "n8n-nodes-stopline"
SCHEMAS = document()["components"]["schemas"]
STARTS = ("/v1/runs", "/v1/effects", "/v1/approvals")
PROCEED = "={{ $json.body?.proceed }}"


def request_fields(method, path):
    """Fails if there is no such route. Whatever stands in braces is an id."""
    routes = {re.sub(r"\{\w+\}", "{}", known): methods for known, methods in document()["paths"].items()}
    shape = re.sub(r"\{\{.*?\}\}|\$?\{.*?\}", "{}", path)
    assert method.lower() in routes.get(shape, {}), f"The API has no {method} {shape}"
    operation = routes[shape][method.lower()]
    query = {parameter["name"] for parameter in operation["parameters"] if parameter["in"] == "query"}
    if body := operation.get("requestBody"):
        return query | fields_of(body["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2])
    return query


def fields_of(schema):
    return set(SCHEMAS[schema]["properties"])


class Workflow:
    def __init__(self, file):
        content = json.loads(file.read_text(encoding="utf-8"))
        self.nodes = {node["name"]: node for node in content["nodes"]}
        self.connections = content["connections"]

    def having(self, *kinds):
        return [node for node in self.nodes.values() if node["type"].rpartition(".")[2] in kinds]

    def after(self, node, output=None):
        outputs = [each for kind in self.connections.get(node["name"], {}).values() for each in kind]
        return [self.nodes[link["node"]] for at, each in enumerate(outputs) if output in (None, at) for link in each]

    def downstream(self, node, output=None):
        return [found for near in self.after(node, output) for found in (near, *self.downstream(near))]

    def readers(self, node):
        """The nodes whose $json is this node's output. An If passes its input on."""
        near = self.after(node)
        return near + [far for each in near if each in self.having("if") for far in self.readers(each)]

    @property
    def requests(self):
        return self.having("httpRequest", "httpRequestTool")


def path_of(node):
    url = node["parameters"]["url"].removeprefix("=")
    assert url.startswith(f"{EXAMPLE_URL}/"), "`stopline templates` would not fill this address in"
    return url.removeprefix(EXAMPLE_URL)


def sent_by(node):
    return {row["name"]: row["value"] for row in node["parameters"].get("bodyParameters", {}).get("parameters", [])}


def read_by(nodes, pattern):
    return set(re.findall(pattern + r"\??\.(\w+)", json.dumps([node["parameters"] for node in nodes])))


WORKFLOWS = {file.stem: Workflow(file) for file in sorted((PACK / "workflows").glob("*.json"))}
TOOLS = WORKFLOWS["support-agent-tools"]
every_workflow = pytest.mark.parametrize("workflow", WORKFLOWS.values(), ids=WORKFLOWS)
GATE, OVER_MCP = WORKFLOWS["gate-any-step"], WORKFLOWS["ai-agent-over-mcp"]
# Those that wait for a run's end. The gate waits to claim, and has rules of its own.
CALLERS = {name: workflow for name, workflow in WORKFLOWS.items() if workflow not in (TOOLS, GATE, OVER_MCP)}
every_caller = pytest.mark.parametrize("workflow", CALLERS.values(), ids=CALLERS)


@every_workflow
def test_a_workflow_has_notes_only_stock_nodes_and_no_saved_credential(workflow):
    assert workflow.having("stickyNote")
    for node in workflow.nodes.values():
        assert node["type"].startswith(("n8n-nodes-base.", "@n8n/n8n-nodes-langchain."))
        assert all(credential.keys() == {"name"} for credential in node.get("credentials", {}).values())


@pytest.mark.parametrize("workflow", [*CALLERS.values(), GATE], ids=[*CALLERS, "gate-any-step"])
def test_a_workflow_sends_only_routes_and_fields_that_the_api_has(workflow):
    assert workflow.requests
    for node in (node for node in workflow.requests if node["name"] != "Your step"):
        known = request_fields(node["parameters"]["method"], path_of(node))
        assert {name.partition(".")[0] for name in sent_by(node)} <= known


@every_caller
def test_a_workflow_reads_only_fields_that_a_run_has(workflow):
    for wait in workflow.having("wait"):
        assert {"proceed"} <= read_by(workflow.readers(wait), r"\$json\.body") <= fields_of("CallbackObject")
    called_back = [reader for wait in workflow.having("wait") for reader in workflow.readers(wait)]
    for node in workflow.having("httpRequest"):
        by_name = re.escape(f"$('{node['name']}')") + r"\.(?:first\(\)|item)\.json"
        readers = [reader for reader in workflow.readers(node) if reader not in called_back]
        read = read_by(readers, r"\$json") | read_by(workflow.nodes.values(), by_name)
        assert read <= fields_of("RunObject")
    for node in workflow.having("httpRequestTool"):
        assert {"summary"} <= set(node["parameters"]["fields"].split(",")) <= fields_of("RunObject")


@every_caller
def test_every_start_has_a_business_key_and_is_called_back(workflow):
    starts = [sent_by(node) for node in workflow.requests if path_of(node) in STARTS]
    assert starts
    for sent in starts:
        key = sent.get("idempotency_key") or sent["idempotency_scope"]
        assert re.match(r"=[a-z]+-\{\{.*json\.", key)
        assert not re.search(r"\$(execution|now|today|fromAI|runIndex)|random|Date", key)
        assert "callback_url" in sent
        assert any(name.startswith("display.") for name in sent)


@every_caller
def test_every_callback_goes_to_the_next_wait_which_takes_a_post_at_its_own_suffix(workflow):
    waits = workflow.having("wait")
    askers = [node for node in workflow.requests if "callback_url" in sent_by(node)]
    assert len({wait["parameters"]["options"]["webhookSuffix"] for wait in waits}) == len(waits) == len(askers)
    for node in askers:
        wait = next(later for later in workflow.downstream(node) if later in waits)["parameters"]
        assert (wait["resume"], wait["httpMethod"]) == ("webhook", "POST")
        assert sent_by(node)["callback_url"] == "={{ $execution.resumeUrl }}/" + wait["options"]["webhookSuffix"]
        days_to_decide = int(sent_by(node).get("expires_in", "7d").removesuffix("d"))
        assert wait["resumeUnit"] == "days"
        # A set time may be further off than any limit. An AI Agent's tool leaves no run to read it from.
        timed = node in workflow.having("httpRequest") and path_of(node) != "/v1/approvals"
        assert wait["limitWaitTime"] == ("={{ !$json.send_at }}" if timed else True)
        assert not timed or workflow.after(node)[0]["parameters"] == wait
        assert wait["resumeAmount"] > days_to_decide


@every_caller
def test_after_a_wait_a_workflow_carries_on_only_on_proceed(workflow):
    for wait in workflow.having("wait"):
        (gate,) = workflow.after(wait)
        (condition,) = gate["parameters"]["conditions"]["conditions"]
        assert (condition["leftValue"], condition["operator"]["operation"]) == (PROCEED, "true")
        assert workflow.after(gate, 0)
        assert all(node in workflow.having("set") for node in workflow.downstream(gate, 1))
        assert {"changes_requested", "comment"} <= read_by(workflow.after(gate, 1), r"\$json\.body")


def test_each_tool_checks_the_token_and_its_name_and_answers_only_when_done():
    hooks = TOOLS.having("webhook")
    offered = sent_by(WORKFLOWS["support-agent"].nodes["Start the agent"])["tools"].split(", ")
    assert [hook["name"] for hook in hooks] == [f"Tool: {name}" for name in offered]
    for hook, name in zip(hooks, offered, strict=True):
        assert (hook["parameters"]["authentication"], hook["parameters"]["responseMode"]) == ("jwtAuth", "responseNode")
        (gate,) = TOOLS.after(hook)
        (condition,) = gate["parameters"]["conditions"]["conditions"]
        assert (condition["leftValue"], condition["rightValue"]) == ("={{ $json.jwtPayload.tool }}", name)


def test_the_gates_step_is_reached_only_by_a_claim_that_says_proceed():
    def before(name):
        return [node["name"] for node in GATE.nodes.values() if GATE.nodes[name] in GATE.after(node)]

    switch = GATE.nodes["May it go?"]
    assert list(map(before, ("Your step", "As approved", "May it go?"))) == [["As approved"], ["May it go?"], ["Claim"]]
    assert [GATE.nodes["As approved"] in GATE.after(switch, output) for output in range(3)] == [True, False, False]
    (condition,) = switch["parameters"]["rules"]["values"][0]["conditions"]["conditions"]
    assert (condition["leftValue"], condition["operator"]["operation"]) == ("={{ $json.proceed }}", "true")
    assert GATE.after(GATE.nodes["Wait for Stopline"]) == [GATE.nodes["Claim"]]
    assert "onError" not in GATE.nodes["Claim"]


def test_the_gate_reads_only_fields_and_statuses_that_the_api_has():
    readers = [GATE.nodes[name] for name in ("May it go?", "Not done here", "Done", "The step failed")]
    assert read_by(readers, r"\$json") <= fields_of("ClaimObject")
    statuses = re.findall(r"'(\w+)'", json.dumps(GATE.nodes["May it go?"]["parameters"]))
    assert {"paused", "scheduled"} <= set(statuses) <= set(SCHEMAS["RunObject"]["properties"]["status"]["enum"])


@every_workflow
def test_no_expression_reads_a_field_called_arguments_which_n8n_refuses(workflow):
    assert not re.search(r"\{\{[^}]*\barguments\b", json.dumps(list(workflow.nodes.values())))


def test_a_users_step_is_never_retried_and_both_its_outputs_are_read_alike():
    for workflow, name in ((GATE, "Your step"), (TOOLS, "Sample order"), (TOOLS, "Sample refund")):
        step = workflow.nodes[name]
        assert (step["onError"], step.get("retryOnFail")) == ("continueErrorOutput", None)
        assert workflow.after(step, 0) == workflow.after(step, 1) == [workflow.nodes["What happened?"]]
    assert GATE.nodes["Report"]["retryOnFail"]
    gate, tools = (
        each.nodes["What happened?"]["parameters"]["jsCode"].partition("PASSED_ON") for each in (GATE, TOOLS)
    )
    assert gate[0] == tools[0], "Both workflows must mean the same by a refusal"


def test_over_mcp_the_agent_reaches_its_tools_only_through_stopline_and_cannot_choose_the_scope():
    (client,), (server,) = OVER_MCP.having("mcpClientTool"), OVER_MCP.having("mcpTrigger")
    tools = {name: OVER_MCP.after({"name": name}) for name, kinds in OVER_MCP.connections.items() if "ai_tool" in kinds}
    assert tools == {client["name"]: OVER_MCP.having("agent"), "refund": [server]}
    assert server["parameters"]["authentication"] == client["parameters"]["authentication"] == "bearerAuth"
    assert server["credentials"] != client["credentials"]
    address = client["parameters"]["endpointUrl"]
    assert address.startswith(f"={EXAMPLE_URL}/mcp?scope=ticket-{{{{")
    assert not re.search(r"\$(json|input|fromAI|execution)", address)  # in a tool, $json has the model's arguments too


def test_the_committed_build_is_of_these_sources():
    assert n8n_package.CHECKSUM.read_text() == n8n_package.checksum(), "Run `make n8n-node`, and commit what it writes"


def test_the_package_holds_no_made_up_address():
    hints = re.compile(r"placeholder: 'e\.g\. .*")
    assert "example.com" not in hints.sub("", gzip.decompress(node_package()).decode())


def test_the_package_holds_no_clock():
    assert node_package.__wrapped__() == node_package()
    assert node_package()[4:8] == bytes(4)
    assert str(ROOT).encode() not in gzip.decompress(node_package())


@pytest.mark.parametrize("way", NODE_INSTALL)
def test_the_documented_command_installs_the_node_beside_others_and_again(way, tmp_path):
    """With no Node.js on PATH. In place of Docker, a script runs what the container would be given."""
    assert NODE_INSTALL[way] in (ROOT / "docs" / "n8n.md").read_text(encoding="utf-8")
    (tools := tmp_path / "bin").mkdir()
    for program in ("sh", "mkdir", "tar", "gzip"):
        (tools / program).symlink_to(shutil.which(program))
    (tools / "docker").write_text('#!/bin/sh\nwhile [ "$1" != sh ]; do shift; done\ncd / && exec "$@"\n')
    (tools / "docker").chmod(0o755)
    (tmp_path / NODE_FILE).write_bytes(node_package())
    home = tmp_path / "my home"
    (other := home / ".n8n" / "nodes" / "node_modules" / "n8n-nodes-other").mkdir(parents=True)
    for _ in range(2):
        subprocess.run(NODE_INSTALL[way], shell=True, check=True, cwd=tmp_path, env={"HOME": home, "PATH": tools})

    installed = other.with_name(PACKAGE.name)
    manifest = json.loads((installed / "package.json").read_bytes())
    assert all((installed / file).is_file() for file in manifest["n8n"]["nodes"] + manifest["n8n"]["credentials"])
    assert (installed / "LICENSE").read_bytes() == (ROOT / "LICENSE").read_bytes()
    assert NODE_INSTALL["npm"] in (installed / "README.md").read_text(encoding="utf-8")
    assert other.is_dir()


def source(pattern="**/*.ts"):
    found = sorted((PACKAGE / "nodes" / "Stopline").glob(pattern))
    assert found, pattern
    return "".join(file.read_text(encoding="utf-8") for file in found)


def names_in_collection(name):
    """The parameters of one collection. Those that the node does not take apart are sent under their own names."""
    options = re.search(rf"name: '{name}',\s+type: 'collection'.*?options: \[(.*?)\n\t\t\],", source(), re.S)[1]
    if "...LIMITS" in options:
        options += source("fields/shared.ts").partition("LIMITS")[2]
    options = options.replace("WORKSPACE", "displayName: 'Workspace', name: 'workspace'")
    options = options.replace("TIME_ZONE", "displayName: 'Time Zone', name: 'timezone'")
    apart = re.search(rf"const \{{ ([\w, ]+), \.\.\.options \}} = group\('{name}'\)", source())
    return set(re.findall(r"displayName: '[^']+',\s+name: '(\w+)'", options)) - set(
        apart[1].split(", ") if apart else []
    )


@pytest.mark.parametrize(
    ("collection", "method", "path"),
    [
        ("options", "POST", "/v1/effects"),
        ("requestOptions", "POST", "/v1/effects"),
        ("agentOptions", "POST", "/v1/runs"),
        ("decideOptions", "POST", "/v1/approvals/${id}/decision"),
        ("scope", "POST", "/v1/unpause"),
        ("retryOptions", "POST", "/v1/runs/${id}/retry"),
    ],
)
def test_the_nodes_options_are_fields_that_the_api_has(collection, method, path):
    assert set() < names_in_collection(collection) <= request_fields(method, path)


def test_the_node_has_every_filter_of_a_list():
    known = request_fields("GET", "/v1/runs") | request_fields("GET", "/v1/approvals")
    assert names_in_collection("filters") == known - {"cursor", "limit", "state"}  # `state` has only its default
    choices = re.search(r"name: 'status',.*?\],", source("fields/managing.ts"), re.S)[0]
    assert set(re.findall(r"value: '(\w+)'", choices)) == set(SCHEMAS["RunObject"]["properties"]["status"]["enum"])


def test_the_node_names_every_field_of_the_api_or_its_reference_does():
    """What has no box of its own goes under More API Fields. The settings are the operator's, and not a workflow's."""
    routes = [path for path, methods in document()["paths"].items() if "post" in methods]
    known = {field for path in routes for field in request_fields("POST", path)}
    reference = (ROOT / "docs" / "n8n-node.md").read_text(encoding="utf-8")
    listed = set(re.findall(r"`(\w+)`", re.search(r"(?m)^\| More API Fields .*", reference)[0]))
    named = set(re.findall(r"name: '(\w+)'", source())) | set(re.findall(r"[{,]\s+(\w+)(?::|,| \})", source()))
    assert {"provider", "handed_over"} <= known
    assert known - named - {"performed_by", "callback_on"} <= listed <= known


def test_the_node_has_every_field_of_an_agent_run():
    own = fields_of("RunStart") - fields_of("QuestionStart")
    assert own - names_in_collection("options") == names_in_collection("agentOptions") | {"input", "tools"}


def test_the_node_calls_only_routes_that_the_api_has():
    written = re.sub(r"\$\{runPath\(.*?\)\}", "/v1/runs/${id}", source())
    calls = re.findall(r"'(GET|POST|DELETE)', ['`](/v1/.*?)['`]", written)
    calls += [("POST", path) for path in re.findall(r"post\('(/v1/.*?)'", written)]
    assert {("POST", "/v1/effects"), ("POST", "/v1/runs/${id}/claim")} <= set(calls)
    for method, path in calls:
        request_fields(method, path)
    credential = (PACKAGE / "credentials" / "StoplineApi.credentials.ts").read_text(encoding="utf-8")
    request_fields("GET", re.search(r"url: '(/.*?)'", credential)[1])


def test_the_node_reads_only_fields_and_statuses_that_the_api_has():
    read = set(re.findall(r"(?<!')\b(?:run|callback|claim)\.(\w+)", source())) - {"approved", "message"}
    assert {"id", "proceed"} <= read <= fields_of("CallbackObject") | fields_of("ClaimObject")
    assert set(re.findall(r"'(\w+)'", re.search(r"OF_THE_RUN = (.*?);", source(), re.S)[1])) <= fields_of("RunObject")
    tool = re.sub(r"\{.*?\}", "", re.search(r"type Tool = \{(.*)\};", source())[1])
    assert {"name"} <= set(re.findall(r"(\w+)\??:", tool)) <= fields_of("ToolObject")
    events = re.findall(r"value: '(\w+)'", source("StoplineTrigger.node.ts"))
    routed = re.findall(r"(\w+): (?:REPEAT|STOPPED|NEEDS_REVIEW)", source())
    held = re.findall(r"\w+", re.search(r"NOT_YET = (.*)", source())[1])
    assert {"stopped"} <= {*events, *routed, *held} <= set(SCHEMAS["RunObject"]["properties"]["status"]["enum"])


def test_the_node_and_the_workflows_mean_the_same_by_a_refusal():
    node, workflow = source("outcomes.ts"), GATE.nodes["What happened?"]["parameters"]["jsCode"]
    for rule in (r"(?m)^\s+(/\^.*/),$", r"status >= \d+ && status <= \d+", r"\[408.*?\]"):
        assert re.findall(rule, node) == re.findall(rule, workflow) != []


def test_nothing_tells_a_user_to_map_a_field_called_arguments():
    guides = [ROOT / "docs" / "n8n.md", ROOT / "docs" / "n8n-node.md", PACKAGE / "README.md"]
    assert "$json.arguments" not in source() + "".join(guide.read_text(encoding="utf-8") for guide in guides)


def test_the_guide_has_its_pictures():
    pictures = re.findall(r"!\[.*?\]\((.*?)\)", (ROOT / "docs" / "n8n.md").read_text(encoding="utf-8"))
    assert pictures
    assert [name for name in pictures if not (ROOT / "docs" / name).is_file()] == []


def test_no_choice_of_the_node_looks_like_an_expression():
    assert re.findall(r"(?:value|default): '=.*?'", source("fields/*.ts")) == []


def test_the_node_has_no_runtime_dependencies():
    assert "dependencies" not in json.loads((PACKAGE / "package.json").read_text(encoding="utf-8"))
    assert all(name == "n8n-workflow" or name.startswith("./") for name in re.findall(r"\bfrom '(.*?)'", source()))
