"""Walks the app's own map of routes with one workspace's admin key and another's ids.

A new route is walked without being listed. One with a new kind of part in its path fails here until `parts` has it.
"""

from collections import defaultdict
from itertools import product
from types import SimpleNamespace

import pytest

from approval.links import Links
from jobs.vault import Vault
from tests.support.service import SECRET
from tests.support.visitor import Visitor
from webhooks.app import create_app

PRIVATE = "onlyacmemayreadthis"  # in every text of the other workspace, and of the server's own
# So that a route gets as far as looking for the id.
FIELDS = {
    "decision": {"decision": "reject"},
    "report": {"outcome": "applied"},
    "reconcile": {"outcome": "applied"},
}
IDS = {"run_id", "approval_id", "subscription_id", "token"}


@pytest.fixture(scope="module")
def config(mailbox):
    return {"email": mailbox.settings}


def furnish(stopline, receiver, workspace):
    """Something of every kind, in a workspace or, given None, in none."""
    approver, text = f"{PRIVATE}@example.com", {"text": PRIVATE}
    if workspace:
        stopline.set(f"workspaces/{workspace}", {"title": PRIVATE, "private_hosts": True})
    tool = {"url": receiver.inlet(None).url, "description": PRIVATE}
    for setting, value in [
        ("approvers", [approver]),
        ("tools/theirs", tool),
        (f"tools/{PRIVATE}", tool),
        ("providers/theirs", {"base_url": f"{receiver.url}/v1", "model": PRIVATE}),
        ("keys/theirs", {"approvers": [approver]}),
    ]:
        stopline.set(setting, value, workspace=workspace)
    owner = stopline.new_key(PRIVATE, workspace, scopes=["admin"])
    asking = owner.effect(tool="theirs", arguments=text, title=PRIVATE, subject="customer-7")
    doubtful = owner.reach(owner.effect(url=tool["url"], body=text, approval="never", title=PRIVATE), "needs_review")
    runs = [
        owner.when(asking, lambda now: [d["state"] for d in now["deliveries"]] == ["delivered"]),
        owner.when(doubtful, lambda now: [d["state"] for d in now["deliveries"]] == ["delivered"]),
        owner.reach(owner.effect(action=PRIVATE, arguments=text, approval="never"), "awaiting_claim"),
    ]
    owner.post("/v1/pause", tool=PRIVATE, note=PRIVATE)
    subscription = owner.post("/v1/subscriptions", url=f"{receiver.url}/{PRIVATE}", events=["stopping"]).json()
    parts = {
        "run_id": [run["id"] for run in runs],
        "effect_id": [doubtful["effects"][0]["id"]],
        "approval_id": [owner.approvals(asking)[0]["id"]],
        "subscription_id": [subscription["id"]],
        "name": ["theirs", "acme"],
        "kind": ["tools", "keys", "providers", "workspaces"],
        "preset": ["empty"],
        "action": ["resume", "undo", "retry", "cancel"],
        "platform": ["n8n"],
        "file": ["ai-agent-gated-tool.json"],
        "filename": ["base.css"],
    }
    return SimpleNamespace(workspace=workspace, owner=owner, runs=runs, parts=parts)


def state_of(other):
    settings = other.owner.get("/v1/settings").json()
    return (
        [(other.owner.read(run), other.owner.events(run)) for run in other.runs],
        [settings[part] for part in ("tools", "keys", "providers", "approvers", "email", "slack", "timezone")],
        [pause for pause in other.owner.get("/v1/me").json()["pauses"] if pause["note"] == PRIVATE],
    )


def calls(parts):
    """Those that read come first, so that they find nothing that the walk itself has written."""
    app = create_app(SimpleNamespace(base_url="http://127.0.0.1"), program="", key_hint="", key_file=None)
    for method, rule in product(["GET", "DELETE", "POST", "PUT"], app.url_map.iter_rules()):
        if method in rule.methods and rule.endpoint != "console.logout":
            for values in product(*(parts[name] for name in sorted(rule.arguments))):
                path = rule.build(dict(zip(sorted(rule.arguments), values, strict=True)))[1]
                yield method, rule, path


def send(client, visitor, csrf, method, path, **query):
    fields = FIELDS.get(path.rpartition("/")[2], {})
    if path.endswith("/reconcile") and "/effects/" not in path:
        fields = fields | {"effects": ["eff_1"]}
    if path.startswith("/v1/"):
        return client.request(method, path, params=query, json=None if method == "GET" else fields)
    form = fields | {"csrf": csrf, "decision": "reject", "confirm": "yes"} if "approvals" in path else fields
    return visitor.send(method, path, params=query, data=None if method == "GET" else form | {"csrf": csrf})


@pytest.mark.parametrize("workspace", ["acme", None])
def test_no_route_shows_or_changes_what_is_not_the_workspaces_own(stopline, receiver, workspace):
    other, own = furnish(stopline, receiver, workspace), f"beside-{workspace}"
    stopline.set(f"workspaces/{own}", {})
    stranger = stopline.new_key("boss", own, scopes=["admin"])
    # A link that is signed for the stranger's own key, and names the other's approval.
    token = Links(Vault([SECRET]).keys("links")).token(other.parts["approval_id"][0], f"key:{own}/boss")
    walk = list(calls(other.parts | {"token": [token]}))
    before, visitor, faults = state_of(other), Visitor(stopline, stranger.key), []
    csrf = visitor.token()

    for (method, rule, path), query in product(walk, [{}, {"workspace": "acme"}]):
        answer = send(stranger, visitor, csrf, method, path, **query)
        keyed = rule.endpoint.startswith(("api.", "console.")) and rule.endpoint != "console.login"
        named = "name" in rule.arguments and keyed and method in ("GET", "DELETE")
        hidden = rule.arguments & IDS or named or (keyed and query)
        if PRIVATE in answer.text or answer.status_code >= 500 or (hidden and answer.status_code != 404):
            faults.append(f"{method} {path} {query}: {answer.status_code} {answer.text[:200]}")
    for path, name in product(["/v1/runs", "/v1/approvals", "/console/runs"], ["idempotency_key", "run_id", "cursor"]):
        for run in other.runs:
            value = run["idempotency_key"] if name == "idempotency_key" else run["id"]
            assert PRIVATE not in send(stranger, visitor, csrf, "GET", path, **{name: value}).text
    for path in ("/v1/runs", "/console/runs", "/console/erase"):
        answer = send(stranger, visitor, csrf, "GET", path, subject="customer-7")
        assert answer.ok and other.runs[0]["id"] not in answer.text
    assert send(stranger, visitor, csrf, "GET", "/console/erase", run_id=other.runs[0]["id"]).status_code == 404
    assert faults == []
    assert state_of(other) == before

    # The same calls find something when its owner makes them, so the 404s above were not for a mistake of the walk's.
    visitor, found = Visitor(stopline, other.owner.key), defaultdict(set)
    csrf = visitor.token()
    for method, rule, path in walk:
        if rule.arguments & IDS - {"token"}:
            found[f"{method} {rule}"].add(send(other.owner, visitor, csrf, method, path).status_code)
    assert len(found) >= 20
    assert [route for route, statuses in found.items() if statuses == {404}] == []
