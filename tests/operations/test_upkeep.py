"""Metrics, retention, rotating secrets, and what the log may hold."""

import base64
import json

import requests
from prometheus_client.parser import text_string_to_metric_families
from standardwebhooks.webhooks import Webhook

from stopline.demo.loopback import Answered
from stopline.demo.provider import call, error, say
from tests.operations.fleet import post_once
from tests.support.service import ADMIN_KEY, SECRET
from tests.support.waiting import until

ORDER = {"type": "object", "properties": {"order_id": {"type": "string"}}}


def metrics(fleet):
    families = text_string_to_metric_families(requests.get(f"{fleet.url}/metrics", timeout=60).text)
    return {
        " ".join([sample.name.removeprefix("stopline_"), *sample.labels.values()]).strip(): sample.value
        for family in families
        for sample in family.samples
    }


def test_metrics_follow_the_work(new_fleet, store, receiver):
    fleet = new_fleet(REDIS_URL=store.url)
    fleet.web()
    doubtful = fleet.effect(url=receiver.inlet(None).url, body={}, approval="never")
    idle = metrics(fleet)
    assert (idle["queue_depth"], idle["runs queued"], idle["worker_alive"]) == (1, 1, 0)
    assert idle["queue_age_seconds"] > 0

    fleet.worker()
    post_once(fleet, receiver)
    fleet.settled(doubtful)
    fleet.act(fleet.effect(url=receiver.inlet().url, body={}, callback_url=receiver.inlet(Answered(410)).url), "cancel")
    fleet.post("/v1/pause")
    expected = {
        "runs_settled_total completed": 1,
        "runs_settled_total stopped cancelled": 1,
        "runs_settled_total needs_review outcome_unknown": 1,
        "runs needs_review": 1,
        "queue_depth": 0,
        "queue_age_seconds": 0,
        "unknown_effects": 1,
        "undelivered_callbacks": 1,
        "pauses": 1,
        "worker_alive": 1,
        "approval_seconds_count": 1,
        "approval_seconds_bucket 3600.0": 1,
    }
    until(lambda: expected.items() <= metrics(fleet).items(), lambda: metrics(fleet))
    assert metrics(fleet)["approval_seconds_sum"] > 0


def test_retention_frees_every_key_and_spares_unfinished_runs(new_fleet, store, receiver, provider, mailbox):
    shop, caller = receiver.inlet(), receiver.inlet()
    refund = {"url": shop.url, "parameters": ORDER, "dedupe_key": "refund:{{order_id}}", "rate_limit": "100/minute"}
    config = {"provider": provider.settings, "email": mailbox.settings, "approvers": ["ops@example.com"]}
    config["tools"] = {"refund": refund | {"approval": "never", "undo": {"url": shop.url}}}
    fleet = new_fleet(config, REDIS_URL=store.url)
    _, worker = fleet.both()

    waiting = fleet.effect(url=shop.url, body={})
    in_review = fleet.settled(fleet.effect(url=receiver.inlet(None).url, body={}, approval="never"))
    script = provider.script(call("refund", order_id="A"), say("Done."))
    over = [fleet.settled(fleet.agent(script, tools=["refund"], callback_url=caller.url))]
    over += [fleet.settled(fleet.effect(tool="refund", arguments={"order_id": order})) for order in "AB"]
    over.append(fleet.settled(fleet.act(over[-1], "undo")))
    over.append(fleet.settled(fleet.effect(url=receiver.inlet(Answered(400), Answered()).url, approval="never")))
    over.append(fleet.settled(fleet.act(over[-1], "retry")))
    over.append(post_once(fleet, receiver))
    fleet.post("/v1/effects", idempotency_key="trial", url=shop.url, dry_run=True, callback_url=caller.url)
    caller.wait(2)

    worker.terminate()
    fleet.spawn("stopline worker", STOPLINE_RETENTION="1s")
    until(lambda: {run["id"] for run in fleet.get("/v1/runs").json()["data"]} == {waiting["id"], in_review["id"]})
    assert {fleet.get(f"/v1/runs/{run['id']}").status_code for run in over} == {404}

    fleet.post(f"/v1/runs/{in_review['id']}/effects/{in_review['effects'][0]['id']}/reconcile", outcome="applied")
    for run in (waiting, in_review):
        fleet.post(f"/v1/runs/{run['id']}/cancel")

    def lasting():
        return {key.decode() for key in store.client.scan_iter() if store.client.ttl(key) == -1}

    fixed = {f"stopline:{name}" for name in ("format", "counters", "audit", "processes", "rewrites")}
    fixed |= {"rq:workers", "rq:workers:stopline"}
    until(lambda: lasting() <= fixed and not store.client.xlen("stopline:audit"), lasting)
    assert not [key for key in store.client.scan_iter() if b"run_" in key]


def test_waiting_runs_outlive_a_rotation_of_every_secret(launch, receiver):
    old_signing, new_signing = (f"whsec_{base64.b64encode(letter * 32).decode()}" for letter in (b"o", b"n"))
    service = launch({"keys": {"n8n": {"secret": "old-key", "inline": True}}}, STOPLINE_SIGNING_SECRET=old_signing)
    target, caller = receiver.inlet(), receiver.inlet()
    request = {"idempotency_key": "ticket-1", "url": target.url, "headers": {"Authorization": "Bearer shop-token"}}
    request |= {"body": {"text": "Hello"}, "callback_url": caller.url}
    run = service.using("old-key").start("/v1/effects", **request)
    link = service.approvals(run)[0]["url"]

    service.stop()
    service.configure({"keys": {"n8n": {"secret": "new-key", "old_secrets": ["old-key"], "inline": True}}})
    service.variables |= {"STOPLINE_SECRET": "a-secret-that-is-new-today", "STOPLINE_OLD_SECRETS": SECRET}
    service.variables["STOPLINE_SIGNING_SECRET"] = f"{new_signing},{old_signing}"
    service.serve()

    for key in ("old-key", "new-key"):
        assert service.using(key).post("/v1/effects", **request).json()["id"] == run["id"]
    assert "Hello" in requests.get(link, timeout=60).text
    service.approve(run)
    assert (caller.wait().json["status"], caller.got[0].json["proceed"]) == ("completed", True)
    assert [sent.headers["authorization"] for sent in target.got] == ["Bearer shop-token"]
    for secret in (old_signing, new_signing):
        for sent in (target.got[0], caller.got[0]):
            assert Webhook(secret).verify(sent.content, sent.headers) == sent.json


def test_the_log_is_json_and_holds_no_secret(new_fleet, store, receiver, provider, mailbox):
    def echo(request):
        return Answered(500, {"target": request.target, "headers": request.headers})

    store.client.config_set("requirepass", "hidden-store")
    slack = receiver.inlet(echo)
    config = {"log_level": "debug", "provider": provider.settings, "email": mailbox.settings}
    config |= {"slack": {"webhook_url": f"{slack.url}/hidden-slack"}, "approvers": ["private@example.com", "slack"]}
    fleet = new_fleet(config, REDIS_URL=store.url.replace("//", "//:hidden-store@"))
    fleet.both()

    caller = receiver.inlet(echo)
    run = fleet.effect(
        url=f"{receiver.inlet(echo).url}?token=hidden-query",
        headers={"Authorization": "Bearer hidden-header"},
        body={"text": "hidden-body"},
        callback_url=f"{caller.url}?signature=hidden-signature",
    )
    link = mailbox.wait("private@example.com").link
    slack.wait()
    assert [requests.request(method, link, timeout=60).status_code for method in ("GET", "PUT")] == [200, 405]
    fleet.approve(run)
    caller.wait()
    fleet.settled(fleet.agent(provider.script(error(400, None, f"Bad key {provider.settings['api_key']}"))))
    assert fleet.using("hidden-wrong-key").get("/v1/me").status_code == 401
    store.kill()
    assert fleet.get("/v1/runs").status_code == 503
    until(lambda: "store.away" in fleet.log)

    events = {json.loads(line)["event"] for line in fleet.log.splitlines()}
    assert {"run.created", "effect.unknown", "run.needs_review"} <= events
    for secret in ("hidden-", ADMIN_KEY, SECRET, provider.settings["api_key"], link.rpartition("/")[2]):
        assert secret not in fleet.log
