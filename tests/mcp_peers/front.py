"""A relay before Stopline, which holds each result that passes against mcp-types."""

import http.client
import json

from stopline.demo.loopback import Answered, LoopbackServer

_OF_THE_CONNECTION = {"connection", "content-length", "transfer-encoding"}


class Front(LoopbackServer):
    """With a `key`, it signs in for a client that cannot. Every other header, Host too, passes unchanged."""

    def __init__(self, stopline, key=None):
        self._port = stopline.port
        self._signed = {"authorization": f"Bearer {key}"} if key else {}
        self._results = []
        super().__init__()

    def answer(self, request):
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=60)
        try:
            connection.request(request.method, request.target, request.content, _passed(request.headers) | self._signed)
            reply = connection.getresponse()
            text = reply.read().decode()
        finally:
            connection.close()
        if reply.status == 200 and "result" in (message := json.loads(text)):
            result = message["result"]
            version = result.get("protocolVersion") or request.headers.get("mcp-protocol-version", "2025-03-26")
            self._results.append((request.json["method"], version.strip(), result))
        return Answered(reply.status, text, _passed({name.title(): value for name, value in reply.getheaders()}))

    def check(self):
        """mcp-types does not know the Tasks extension, so of a task it checks only the result inside."""
        from mcp_types.methods import validate_server_result  # takes a second

        results, self._results = self._results, []
        for method, version, result in results:
            if method == "tasks/get" and "result" in result:
                validate_server_result("tools/call", version, result["result"])
            elif not method.startswith("tasks/") and result.get("resultType") != "task":
                validate_server_result(method, version, result)
        return len(results)


def _passed(headers):
    return {name: value for name, value in headers.items() if name.lower() not in _OF_THE_CONNECTION}
