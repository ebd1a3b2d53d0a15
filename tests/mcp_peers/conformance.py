"""Runs one scenario of the official conformance suite, and gives its checks."""

import json
import subprocess

from tests.mcp_peers.node import NODE, PACKAGES

MODERN, HANDSHAKE = "2026-07-28", "2025-11-25"
RELEASED, ALPHA = "conformance", "conformance-alpha"  # only the alpha knows 2026-07-28


class Scenario:
    def __init__(self, folder, suite, side, name, version, *options):
        self._folder = folder
        command = [NODE, PACKAGES / suite / "dist" / "index.js", side, "--scenario", name, "-o", folder, *options]
        command += ["--spec-version", version] if version else []
        with (folder / "output").open("wb") as log:
            self._process = subprocess.Popen(command, cwd=folder, env={}, stdout=log, stderr=log)

    def close(self):
        self._process.kill()
        self._process.wait()

    @property
    def ended(self):
        return self._process.poll() is not None

    def faults(self):
        """What each check that failed or warned says, by its id."""
        checks = [check for file in self._folder.glob("*/checks.json") for check in json.loads(file.read_text())]
        assert any(check["status"] == "SUCCESS" for check in checks), (self._folder / "output").read_text()
        return {
            check["id"]: check.get("errorMessage") or check["description"]
            for check in checks
            if check["status"] in ("FAILURE", "WARNING")
        }
