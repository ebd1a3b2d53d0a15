"""Only a request that may come twice goes over a connection that has been used before."""

import socket
import threading
from contextlib import suppress

import pytest

from connectors.http import client, kept
from connectors.http.exchange import Outbound
from connectors.http.guard import Guard
from tests.support.waiting import until

LOCAL = Guard(loopback=True, resolve=lambda _: ["127.0.0.1"])
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n"


class Peer:
    """Gives `answers` in turn, then OK. None hangs up. `heard` has the connection of each request, by its number."""

    def __init__(self):
        self.answers, self.heard, self.connections, self.ended = [], [], [], []
        self.listener = socket.create_server(("127.0.0.1", 0))
        threading.Thread(target=self._accept, daemon=True).start()

    def send(self, guard=LOCAL, **options):
        url = f"http://shop.test:{self.listener.getsockname()[1]}/"
        return client.send(Outbound("POST", url, **{"repeatable": True} | options), guard)

    def _accept(self):
        with suppress(OSError):
            while True:
                self.connections.append(self.listener.accept()[0])
                threading.Thread(target=self._serve, args=(len(self.connections) - 1,), daemon=True).start()

    def _serve(self, number):
        with suppress(OSError), self.connections[number] as connection:
            while connection.recv(65536):
                self.heard.append(number)
                if (answer := self.answers.pop(0) if self.answers else OK) is None:
                    break
                connection.sendall(answer)
        self.ended.append(number)


@pytest.fixture
def peer(monkeypatch):
    monkeypatch.setattr(kept, "_IDLE", 20)  # however busy the machine is
    monkeypatch.setattr(client, "_kept", kept.Kept())
    with (made := Peer()).listener:
        yield made


def test_a_write_neither_takes_nor_leaves_one(peer):
    peer.answers = [CHUNKED, b"HTTP/1.1 204 -\r\n\r\n"]
    replies = [peer.send(repeatable=repeatable) for repeatable in (True, True, False, False, True)]
    assert peer.heard == [0, 0, 1, 2, 0] and [reply.text for reply in replies] == ["ok", "", "ok", "ok", "ok"]


def test_a_failure_on_a_used_one_may_have_arrived_and_is_not_sent_again(peer):
    peer.answers = [OK, None]
    assert [(reply.sent, reply.status) for reply in (peer.send(), peer.send())] == [(True, 200), (True, None)]
    assert peer.heard == [0, 0]


def test_one_that_the_peer_has_closed_or_spoken_on_is_not_used(peer):
    peer.send()
    peer.connections[0].shutdown(socket.SHUT_RDWR)
    assert peer.send().text == "ok"
    peer.connections[1].sendall(b"HTTP/1.1 408 -\r\nContent-Length: 0\r\n\r\n")
    assert peer.send().text == "ok" and peer.heard == [0, 1, 2]


@pytest.mark.parametrize(
    ("answer", "options"),
    [
        (OK.replace(b"OK\r\n", b"OK\r\nConnection: close\r\n"), {}),
        (OK, {"max_reply": 1}),
        (OK.replace(b": 2", b": 9"), {"timeout": 1}),
    ],
    ids=["closing", "capped", "unfinished"],
)
def test_one_whose_answer_did_not_end_cleanly_is_not_kept(peer, answer, options):
    peer.answers = [answer]
    assert peer.send(**options).status == 200 and peer.send().text == "ok" and peer.heard == [0, 1]


def test_another_guard_does_not_get_it(peer):
    peer.send()
    assert peer.send(Guard(resolve=LOCAL.resolve)).hopeless and peer.heard == [0]


def test_the_name_is_looked_up_again_in_time_and_idle_ones_are_closed(peer, monkeypatch):
    monkeypatch.setattr(kept, "_IDLE", 0.05)
    peer.send()
    until(lambda: peer.ended == [0], "the idle connection to be closed")
    monkeypatch.setattr(kept, "_IDLE", 20)
    monkeypatch.setattr(kept, "_LIFE", 0)
    assert peer.send().ok and peer.send().ok and peer.heard == [0, 1, 2]
