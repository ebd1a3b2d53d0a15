"""The embedded store's files, and the history beside them, lose what is erased or removed."""

import os
import signal

import pytest

from tests.erasure.test_everywhere import Markers, in_the_files
from tests.support.waiting import until

pytestmark = pytest.mark.skipif("STOPLINE_TEST_SERVER" in os.environ, reason="The store is not the embedded one.")


def send(stopline, inlet, said):
    run = stopline.effect(url=inlet.url, body={"who": said.argument}, approval="never", subject=said.subject)
    until(lambda: said.argument.encode() in in_the_files(stopline), "it to be written")
    return run


def test_what_retention_removes_leaves_the_files(launch, receiver):
    stopline, said = launch({"retention": 3}), Markers()
    run = send(stopline, receiver.inlet(), said)
    until(lambda: stopline.get(f"/v1/runs/{run['id']}").status_code == 404, "retention", timeout=60)
    until(lambda: not said.found_in(in_the_files(stopline)), "the files to lose it", timeout=60)


def test_an_erasure_reaches_the_files_after_a_crash_without_being_sent_again(launch, receiver):
    stopline, said = launch(), Markers()
    run = stopline.settled(send(stopline, receiver.inlet(), said))
    until(lambda: stopline.get("/v1/runs", q=said.argument).json()["data"], "the history to follow")
    os.kill(worker := stopline.child("worker"), signal.SIGSTOP)
    answer = stopline.post("/v1/erase", subject=said.subject).json()
    os.kill(worker, signal.SIGKILL)
    stopline.kill()
    assert (answer["erased"], answer["done"], answer["files"]) == ([run["id"]], False, "pending")
    assert said.found_in(in_the_files(stopline)) == ["argument", "subject"]

    stopline.serve()
    until(lambda: not said.found_in(in_the_files(stopline)), "the files to lose it", timeout=60)
    assert stopline.read(run)["erased_at"] and stopline.post("/v1/erase", subject=said.subject).json()["done"]
