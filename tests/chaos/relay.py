"""A TCP relay between one process and the store. It shows each commit to an observer, and can lose replies."""

import json
import random
import select
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass

import hiredis

from tests.support.ports import free_port
from tests.support.waiting import until


@dataclass(frozen=True)
class Commit:
    text: bytes
    events: dict[str, list[str]]  # by run
    tended: list[str]  # each "<run> <lane>" whose lease the committer checked
    leased: list[str]  # those that it holds from now on

    @classmethod
    def read(cls, command):
        if command[0] != b"EVALSHA" or command[3] != b"commit":
            return None
        argument = json.loads(command[4])
        leases = [guard for guard in argument["guards"] if guard[-1].startswith("lease:")]
        tended = [f"{key.rpartition(':')[2]} {name.removeprefix('lease:')}" for *_, key, name in leases]
        return cls(command[4], argument["events"], tended, argument["leases"])


class Relay:
    def __init__(self, store_port, before, after):
        """`before(commit)` runs before the store has it; `after(commit)`, once it holds and before its reply is
        passed on. Either returns true to cut the connection there."""
        self.store_port, self._before, self._after = store_port, before, after
        self.asked_for_job = False
        self.losing = 0  # the share of replies that go missing
        self.lost = 0
        self.silent = set()  # the threads whose client still waits for a reply that was lost
        self._committing = set()  # the threads whose commit the store has not answered yet
        self.port = free_port()
        self._listener = socket.create_server(("127.0.0.1", self.port), backlog=512)
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def wait_for_commits(self):
        """A dead process's last commits may still be on their way."""
        with suppress(AssertionError):  # the store may be frozen
            until(lambda: not self._committing - {threading.current_thread()}, timeout=2)

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, client):
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self.store_port)) as store:
            for end in (client, store):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._pump(client, store)
        self._committing.discard(threading.current_thread())
        self.silent.discard(threading.current_thread())

    def _pump(self, client, store):
        commands, commit, me, poller = hiredis.Reader(), None, threading.current_thread(), select.poll()
        for end in (client, store):
            poller.register(end, select.POLLIN)
        while True:
            # A commit's reply is waited for even if its sender has died.
            source = client if not commit and poller.poll()[0][0] == client.fileno() else store
            if not (data := source.recv(1 << 18)):
                return
            if source is client:
                commands.feed(data)
                while command := commands.gets():
                    self.asked_for_job |= command[0] == b"BLMOVE"
                    if commit := Commit.read(command):
                        self._committing.add(me)
                        if self._before(commit):
                            return
                store.sendall(data)
                continue
            if commit and data.endswith(b":1\r\n") and self._after(commit):
                return
            commit = None
            self._committing.discard(me)
            if self.losing and random.random() < self.losing:
                self.lost += 1
                if random.random() < 0.2:  # silence, until the client gives up; otherwise the connection breaks
                    self.silent.add(me)
                    client.recv(1)
                return
            client.sendall(data)
