"""Stopline starts on the commands and variables of each host's file. The hosts themselves are not run here.

Each test supplies what its host would, and listens on a free loopback port instead of the file's address.
"""

import base64
import json
import re
import secrets
from urllib.parse import urlsplit

import yaml

from connectors.http.guard import Guard
from stopline import config
from tests.operations.fleet import ROOT, post_once
from tests.support.waiting import until

NOTHING = {"STOPLINE_API_KEY": None, "STOPLINE_SECRET": None}


def serve_as_the_image_does(fleet):
    dockerfile = (ROOT / "Dockerfile").read_text()
    fleet.variables |= dict(re.findall(r"^ENV (STOPLINE_\w+)=(.*)", dockerfile, re.M))
    fleet.variables["STOPLINE_DATA_DIR"] = f"{fleet.folder}{fleet.variables['STOPLINE_DATA_DIR']}"
    command = json.loads(re.search(r"^CMD (.*)", dockerfile, re.M)[1])
    _, *health_check = json.loads(re.search(r"^HEALTHCHECK .*? CMD (.*)", dockerfile, re.M)[1])
    fleet.serve(" ".join([*command, "--host", "127.0.0.1"]))
    assert fleet.run('python -c "$CHECK"', CHECK=health_check[-1]).returncode == 0


def approve_the_printed_request(fleet, public_url):
    curl = re.search(r"^curl .*", fleet.log, re.M)[0]
    run = json.loads(fleet.run(curl.replace(public_url, fleet.url)).stdout)
    assert fleet.approvals(run)[0]["url"].startswith(f"{public_url}/a/")
    fleet.approve(run)
    fleet.reach(run, "completed")


def test_the_image_declares_no_volume_so_compose_and_the_manual_each_mount_one():
    dockerfile = (ROOT / "Dockerfile").read_text()
    assert not re.search(r"^\s*VOLUME\b", dockerfile, re.M | re.I)  # Railway would refuse it
    mount = "stopline:" + re.search(r"^ENV STOPLINE_DATA_DIR=(.*)", dockerfile, re.M)[1]
    compose = yaml.safe_load((ROOT / "compose.yaml").read_text())
    assert mount in compose["services"]["stopline"]["volumes"] and "stopline" in compose["volumes"]
    commands = re.findall(r"^docker run .*", (ROOT / "docs/hosting.md").read_text().replace("\\\n", ""), re.M)
    assert commands and all(f"-v {mount} " in command for command in commands)


def test_heroku_is_told_the_python_that_the_image_has():
    [version] = set(re.findall(r"^FROM python:([\d.]+)", (ROOT / "Dockerfile").read_text(), re.M))
    assert (ROOT / ".python-version").read_text() == f"{version}\n"


def test_the_image_and_heroku_install_the_driver_for_their_database():
    assert re.search(r"pip install .*\[postgres\]", (ROOT / "Dockerfile").read_text())
    assert ".[postgres]" in (ROOT / "requirements.txt").read_text().splitlines()


def test_compose(new_fleet):
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    ours, n8n = (
        {name: re.sub(r"\$\{\w+:-(.*?)\}", r"\1", value) for name, value in services[service]["environment"].items()}
        for service in ("stopline", "n8n")
    )
    resume_host = urlsplit(n8n["N8N_WEBHOOK_URL"]).hostname
    allowed = tuple(config.load(ours | {"STOPLINE_CONFIG_YAML": "{}"}).allow_hosts)
    assert resume_host in services and n8n["WEBHOOK_URL"] == n8n["N8N_WEBHOOK_URL"]
    assert Guard(allowed, resolve=lambda _: ["172.18.0.3"]).addresses(resume_host)
    assert ours["STOPLINE_URL"] == f"http://stopline:{ours.pop('PORT')}"

    fleet = new_fleet(**NOTHING | ours)
    serve_as_the_image_does(fleet)
    fleet.key = re.search(r"API key admin .*: (\S+)", fleet.run("stopline keys").stdout)[1]
    approve_the_printed_request(fleet, ours["STOPLINE_PUBLIC_URL"])


def test_render(new_fleet, store, postgres):
    blueprint = yaml.safe_load((ROOT / "render.yaml").read_text())
    (web, keyvalue), (database,) = blueprint["services"], blueprint["databases"]
    assert (keyvalue["plan"] != "free", keyvalue["maxmemoryPolicy"]) == (True, "noeviction")
    public_url = "http://127.0.0.1:9"
    supplied = {(web["name"], "RENDER_EXTERNAL_URL"): public_url, (keyvalue["name"], "connectionString"): store.url}
    supplied[database["name"], "connectionString"] = postgres.new_database()

    def value(entry):
        if source := entry.get("fromService") or entry.get("fromDatabase"):
            return supplied[source["name"], source.get("envVarKey") or source["property"]]
        assert entry["generateValue"]
        return base64.b64encode(secrets.token_bytes(32)).decode()

    fleet = new_fleet(**NOTHING | {entry["key"]: value(entry) for entry in web["envVars"]})
    serve_as_the_image_does(fleet)
    assert fleet.get(web["healthCheckPath"]).status_code == 200
    approve_the_printed_request(fleet, public_url)
    assert "login?token" not in fleet.log
    until(lambda: fleet.get("/v1/runs", since="2020-01-01").json()["data"])
    assert not list(fleet.folder.rglob("history.sqlite"))


def test_heroku(new_fleet, tls_store, receiver, postgres):
    app = json.loads((ROOT / "app.json").read_text())
    variables = {
        name: secrets.token_hex(32) if entry.get("generator") == "secret" else entry["value"]
        for name, entry in app["env"].items()
        if entry.get("required", True)
    }
    supplied = {"REDIS_URL": tls_store.url, "WEB_CONCURRENCY": "2", "GUNICORN_CMD_ARGS": "--access-logfile -"}
    (database,) = (addon for addon in app["addons"] if addon["plan"].startswith("heroku-postgresql:"))
    supplied[f"{database['as']}_URL"] = postgres.new_database()
    fleet = new_fleet(**NOTHING | variables | supplied)
    fleet.both()
    run = post_once(fleet, receiver)
    assert until(lambda: fleet.get("/v1/runs", q="hello").json()["data"])[0]["id"] == run["id"]
    assert "/v1/effects" not in fleet.log
