"""An MCP client of the plainest kind, so that a test can also send what no SDK would."""

from itertools import count

MODERN = "2026-07-28"
META = "io.modelcontextprotocol/"
_ids = count(1)


class Agent:
    def __init__(self, client, *, modern=False, tasks=False, **query):
        self.client, self.modern, self.query = client, modern or tasks, query
        self.capabilities = {"extensions": {META + "tasks": {}}} if tasks else {}

    def send(self, method, headers=None, **params):
        own = {"MCP-Protocol-Version": "2025-11-25"}
        if self.modern:
            params.setdefault(
                "_meta", {META + "protocolVersion": MODERN, META + "clientCapabilities": self.capabilities}
            )
            name = params.get("name") or params.get("taskId")
            own = {"MCP-Protocol-Version": MODERN, "Mcp-Method": method, "Mcp-Name": name}
        message = {"jsonrpc": "2.0", "id": next(_ids), "method": method, "params": params}
        return self.client.request("POST", "/mcp", own | (headers or {}), json=message, params=self.query)

    def ask(self, method, **params):
        answer = self.send(method, **params)
        assert answer.status_code == 200 and "result" in answer.json(), answer.text
        return answer.json()["result"]

    def tools(self):
        return {tool["name"]: tool for tool in self.ask("tools/list")["tools"]}

    def call(self, tool, /, **arguments):
        return self.ask("tools/call", name=tool, arguments=arguments)

    def status(self, result):
        return self.call("stopline_status", run_id=run_of(result)["id"])


def run_of(result):
    return {"id": result.get("taskId") or result["structuredContent"]["run_id"]}


def text_of(result):
    return " ".join(block["text"] for block in result["content"])
