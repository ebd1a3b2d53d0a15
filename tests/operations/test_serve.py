"""`stopline serve` with no configuration at all."""

import json
import os
import re
import signal
import socket
import subprocess
from contextlib import closing

import pytest

from tests.operations.fleet import Fleet, post_once, status_of
from tests.support.ports import free_port
from tests.support.processes import children_of
from tests.support.receiver import Held
from tests.support.waiting import until

SIGNS = {"web": "gunicorn", "worker": "stopline worker", "store": "-server"}


@pytest.fixture(scope="module")
def newcomer(tmp_path_factory):
    # Too deep for a socket's path, and with a space for the printed lines to quote.
    (folder := tmp_path_factory.mktemp("serve") / f"my {'long ' * 15}folder").mkdir()
    with closing(Fleet(folder, STOPLINE_API_KEY=None, STOPLINE_SECRET=None)) as fleet:
        yield fleet


@pytest.fixture
def served(newcomer):
    """Running. A test that stops it leaves the next one to start on the same data."""
    if not newcomer.processes or newcomer.processes[-1].poll() is not None:
        newcomer.serve()
    newcomer.key = newcomer.key or (newcomer.folder / ".stopline" / "api_key").read_text().strip()
    newcomer.supervisor = newcomer.processes[-1]
    return newcomer


def child(served, name):
    return next((pid for pid, line in children_of(served.supervisor.pid).items() if SIGNS[name] in line), None)


def family(pid):
    return {pid}.union(*map(family, children_of(pid)))


def living(pids):
    listed = subprocess.run(["ps", "-o", "stat=", "-p", ",".join(map(str, pids))], capture_output=True, text=True)
    return [state for state in listed.stdout.split() if not state.startswith("Z")]


def test_the_printed_lines_work_when_pasted(served, page):
    curl = re.search(r"^curl .*", served.log, re.M)[0]
    run = json.loads(served.run(curl).stdout)
    listed = served.run(re.search(r"get its link with: (.*)", served.log)[1]).stdout

    page.goto(re.search(r"http://\S+/a/\S+", listed)[0])
    page.get_by_label("I have read this request").check()
    page.get_by_role("button", name="Approve").click()

    assert served.reach(run, "completed")["result"]["received"] is True
    again = json.loads(served.run(curl).stdout)
    assert (again["id"], again["replayed"], again["effects"][0]["attempts"]) == (run["id"], True, 1)


def test_the_printed_login_opens_the_console(served, page, receiver):
    served.effect(url=receiver.inlet().url, body={}, title="Seen in the console")
    page.goto(re.search(r"http://\S+/console/login\S+", served.log)[0])
    assert "Seen in the console" in page.content()


def test_generated_secrets_are_private_and_never_printed(served):
    for name in ("api_key", "secret"):
        file = served.folder / ".stopline" / name
        assert file.stat().st_mode & 0o077 == 0
        assert file.read_text().strip() not in served.log


def test_a_second_serve_on_the_folder_is_refused(served):
    second = served.run("stopline serve", PORT=str(free_port()))
    assert second.returncode == 1
    assert "Another Stopline is already using" in second.stderr
    assert status_of(served, "/readyz") == 200


def test_a_port_that_is_taken_is_named(new_fleet):
    fleet = new_fleet()
    with socket.create_server(("127.0.0.1", fleet.port)):
        refused = fleet.run("stopline serve")
    assert refused.returncode == 1
    assert f"cannot listen on 127.0.0.1:{fleet.port}" in refused.stderr


def test_a_child_that_cannot_start_ends_serve(new_fleet):
    refused = new_fleet().run("stopline serve", GUNICORN_CMD_ARGS="--no-such-option")
    assert refused.returncode == 1
    assert "--no-such-option" in refused.stderr
    assert "The web process could not start" in refused.stderr


@pytest.mark.parametrize("name", SIGNS)
def test_a_child_that_dies_is_restarted(served, receiver, name):
    waiting = served.effect(url=receiver.inlet().url, body={})
    doomed = family(pid := child(served, name))
    os.kill(pid, signal.SIGKILL)

    until(lambda: child(served, name) not in (None, pid) and not living(doomed), f"a new {name}")
    served.await_status("/readyz", 200)
    served.approve(waiting)
    served.reach(waiting, "completed")


def test_ctrl_c_lets_a_send_land_and_leaves_nothing_behind(served, receiver):
    target, everyone = receiver.inlet(held := Held()), family(served.supervisor.pid)
    run = served.effect(url=target.url, body={}, approval="never")
    target.wait()

    os.killpg(served.supervisor.pid, signal.SIGINT)
    until(lambda: "serve.draining" in served.log)
    held.release()

    assert served.supervisor.wait(60) == 0
    until(lambda: not living(everyone), "every child to end")
    assert "Traceback" not in served.log
    served.serve()
    assert (served.read(run)["status"], len(target.got)) == ("completed", 1)


def test_a_second_ctrl_c_stops_at_once_and_the_doubt_is_reported(served, receiver):
    target, told = receiver.inlet(held := Held()), served.log.count("serve.draining")
    run = served.effect(url=target.url, body={}, approval="never", timeout=120)
    target.wait()

    os.killpg(served.supervisor.pid, signal.SIGINT)
    until(lambda: served.log.count("serve.draining") > told)
    os.killpg(served.supervisor.pid, signal.SIGINT)
    served.supervisor.wait(60)
    held.release()

    served.serve()
    assert (served.settled(run)["stop_reason"], len(target.got)) == ("outcome_unknown", 1)


def test_kill_9_leaves_nothing_behind_and_the_next_start_works(served, receiver):
    waiting, everyone = served.effect(url=receiver.inlet().url, body={}), family(served.supervisor.pid)
    served.supervisor.kill()
    served.supervisor.wait()

    served.serve()
    assert not living(everyone)
    served.approve(waiting)
    served.reach(waiting, "completed")
    post_once(served, receiver)


def test_under_nohup_a_hangup_is_ignored_and_a_secret_that_only_the_folder_holds_is_warned_of(
    new_fleet, store, receiver
):
    fleet = new_fleet(REDIS_URL=store.url, STOPLINE_SECRET=None)
    fleet.serve("nohup stopline serve").send_signal(signal.SIGHUP)
    post_once(fleet, receiver)
    assert "worker.drained" not in fleet.log
    assert "serve.secret_is_local" in fleet.log


def test_a_long_list_of_approvals_says_how_to_see_the_rest(new_fleet, receiver):
    (fleet := new_fleet()).serve()
    oldest, *_ = [fleet.effect(url=receiver.inlet().url, title=f"Number {n}.") for n in range(51)]
    first = fleet.run("stopline approvals list").stdout
    rest = fleet.run(f"stopline approvals list {re.search('For more: (.*)', first)[1]}").stdout
    assert [text.count("Number ") for text in (first, rest)] == [50, 1]
    assert oldest["effects"][0]["approval"]["id"] in rest
