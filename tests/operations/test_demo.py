"""`stopline demo`, taken as a newcomer takes it."""

import re
import signal
import subprocess
from contextlib import closing

import pytest
import requests
from playwright.sync_api import expect

from tests.support.processes import STOPLINE, environment
from tests.support.waiting import until

expect.set_options(timeout=40_000)


class Demo:
    """Started in a folder with settings of the user's own, all of which lead to `trap`."""

    def __init__(self, folder, trap, *arguments):
        self.folder, self.scratch = folder, folder / "tmp"
        self.scratch.mkdir()
        (folder / "stopline.yaml").write_text("no_such_setting: 1")
        (folder / ".env").write_text(f"STOPLINE_PUBLIC_URL={trap.url}\nGUNICORN_CMD_ARGS=--no-such-option\n")
        browser = folder / "browser"
        browser.write_text(f'#!/bin/sh\necho "$1" >> {folder}/opened\n')
        browser.chmod(0o700)
        own = {"OPENAI_BASE_URL": trap.url, "OPENAI_API_KEY": "sk-of-the-user", "HTTP_PROXY": trap.url}
        own |= {"REDIS_URL": f"unix://{folder}/none.sock", "STOPLINE_DATA_DIR": str(folder / "data"), "PORT": "no"}
        variables = environment(**own, TMPDIR=str(self.scratch), BROWSER=str(browser))
        with (folder / "output").open("wb") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            self.process = subprocess.Popen([*STOPLINE, "demo", *arguments], cwd=folder, env=variables, **streams)

    @property
    def said(self):
        return " ".join((self.folder / "output").read_text().split())

    @property
    def opened(self):
        return (self.folder / "opened").read_text().split() if (self.folder / "opened").exists() else []

    def link(self, path):
        def printed():
            assert self.process.poll() is None, self.said
            return re.search(rf"http://127\.0\.0\.1:\d+/console/login\S+{path}\S+", self.said)

        return until(printed, lambda: f"a link to {path} in: {self.said}", timeout=120)[0]

    def scene(self, number):
        return re.split(r" [1-5]\. (?=An agent|The same|A step|The model)", self.said)[number]

    def close(self):
        self.process.kill()
        self.process.wait()


def decide(page, button):
    page.get_by_label("I have read this request").check()
    page.get_by_role("button", name=button).click()


@pytest.fixture
def trap(receiver):
    return receiver.inlet()


def test_a_newcomer_approves_sees_a_duplicate_and_a_safety_stop_and_ends_in_the_console(tmp_path, trap, page):
    with closing(Demo(tmp_path, trap)) as demo:
        page.goto(approval := demo.link("/console/approvals/"))
        assert "Shop (stand-in) Has paid no refund" in demo.scene(1)
        page.get_by_text("Change something before approving").click()
        page.get_by_label("Amount").fill("65")
        decide(page, "Approve")
        page.get_by_role("button", name="Confirm and approve").click()

        page.goto(login := demo.link("/console/runs/"))
        assert "Approved it, with a change" in demo.scene(1)
        assert "Has paid 1 refund (65 for A-17)" in demo.scene(1)
        assert "Execution 1 reads proceed: true" in demo.scene(1)
        assert "starts nothing new" in demo.scene(2)
        assert "Execution 2 reads proceed: false" in demo.scene(2)
        assert "Has paid 1 refund (65 for A-17)" in demo.scene(2)
        assert re.search(r"Execution 3 .* Says yes\..* Execution 4 .* Says no", demo.scene(3))
        assert demo.scene(4).count("This same call was made before") == 1
        assert "Has paid 2 refunds (65 for A-17, 12 for C-9)" in demo.scene(4)
        report = "stopped this run for safety. 1 action was done (refund), 1 was not sent (send_email)"
        assert report in demo.scene(5)
        assert "Has paid 3 refunds (65 for A-17, 12 for C-9, 18 for B-42) and sent no email" in demo.scene(5)
        assert "A-17 to find its 2 runs" in demo.said
        assert until(lambda: demo.opened[1:] and demo.opened) == [approval, login]

        expect(page.get_by_role("region", name="Summary")).to_contain_text(report)
        page.get_by_role("link", name="Undo").click()
        page.get_by_role("button", name="Undo 1 action").click()
        expect(page.get_by_role("region", name="Summary")).to_contain_text("Done. 1 action was undone (refund).")
        page.goto("about:blank")

        demo.process.send_signal(signal.SIGINT)
        assert demo.process.wait(60) == 0
    assert "The demo is over" in demo.said
    assert "Traceback" not in demo.said
    assert list(demo.scratch.iterdir()) == []
    assert {file.name for file in tmp_path.iterdir()} == {".env", "stopline.yaml", "browser", "opened", "output", "tmp"}
    assert trap.got == []
    with pytest.raises(requests.ConnectionError):
        requests.get(login, timeout=5)


def test_the_tour_tells_the_truth_after_a_rejection_and_the_retry_that_it_suggests_works(tmp_path, trap, page):
    with closing(Demo(tmp_path, trap, "--no-browser")) as demo:
        page.goto(demo.link("/console/approvals/"))
        decide(page, "Reject")
        page.get_by_role("link", name="Back to the console").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("Inbox")
        page.get_by_role("link", name="Connect").click()
        curl = subprocess.run(
            ["sh", "-c", page.locator("pre:visible", has_text="curl").inner_text()], capture_output=True, text=True
        )
        assert '"idempotency_key":"hello-' in curl.stdout
        page.get_by_role("button", name="Log out").click()
        expect(page.get_by_text("The demo printed its key")).to_be_visible()
        page.get_by_label("API key").fill(re.search(r"API key is (\S+)", demo.said)[1])
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", level=1)).to_have_text("Inbox")

        page.goto(demo.link("/console/runs/"))
        assert "Rejected it" in demo.scene(1)
        assert "Execution 1 reads proceed: false" in demo.scene(1)
        assert "Has paid no refund" in demo.scene(2)
        assert "Has paid 2 refunds (12 for C-9, 18 for B-42)" in demo.scene(5)
        assert demo.opened == []

        page.get_by_role("link", name="Retry").click()
        page.get_by_label("What did you check").fill("The ticket was a trick.")
        page.get_by_label("Send email").uncheck()
        page.get_by_role("button", name="Retry").click()
        expect(page.get_by_role("region", name="Summary")).to_contain_text("Done. 1 action was done (refund).")

        demo.process.terminate()
        assert demo.process.wait(60) == 0
    assert list(demo.scratch.iterdir()) == []
