"""A client on each official SDK, each in a process of its own and all driven alike."""

import json
import subprocess
import sys
from pathlib import Path

from tests.mcp_peers.node import NODE, WITH_PACKAGES

HERE = Path(__file__).parent


class Raised(Exception):
    """By the SDK."""

    def __init__(self, error, code=None):
        super().__init__(error)
        self.code = code


class Agent:
    def __init__(self, sdk, modern, tasks=False):
        self.modern = modern
        python = sdk == "python"
        program = [sys.executable, HERE / "python_client.py"] if python else [NODE, HERE / "typescript-client.cjs"]
        command = [*program, json.dumps({"sdk": sdk, "modern": modern, "tasks": tasks})]
        self._process = subprocess.Popen(
            command, env=WITH_PACKAGES, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def close(self):
        self._process.kill()
        self._process.communicate()

    def do(self, command, **given):
        print(json.dumps({"command": command, **given}), file=self._process.stdin, flush=True)
        answer = json.loads(self._process.stdout.readline())
        if "error" in answer:
            raise Raised(**answer)
        return answer["value"]

    def connect(self, url, key):
        """Gives the version that was agreed. Listing the tools is what makes an SDK check their results."""
        version = self.do("connect", url=url, key=key)
        self.tools = {tool["name"]: tool for tool in self.do("tools")}
        return version

    def call(self, name, seconds=40, /, **arguments):
        return self.do("call", name=name, arguments=arguments, seconds=seconds)
