"""A private PostgreSQL on loopback."""

import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest

from benchmarks.postgres import programs
from benchmarks.waiting import Invalid
from tests.support.ports import free_port
from tests.support.processes import children_of
from tests.support.waiting import until


class Postgres:
    def __init__(self):
        try:
            programs()
        except Invalid:
            if os.environ.get("CI"):
                raise
            pytest.skip("PostgreSQL is not installed.")
        self.folder, self.port, self.password = Path(tempfile.mkdtemp()), free_port(), secrets.token_hex(8)
        (self.folder / "password").write_text(self.password)
        self._account = {}
        if os.getuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (self.folder, self.folder / "password"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        create = [programs() / "initdb", "-D", "cluster", "-U", "stopline", "-A", "password", "--pwfile", "password"]
        create += ["-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run(create, cwd=self.folder, capture_output=True, check=True, **self._account)
        self.start()

    def url(self, database="postgres"):
        return f"postgres://stopline:{self.password}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {(name := 'history_' + secrets.token_hex(4))}")
        return self.url(name)

    def start(self):
        serve = [programs() / "postgres", "-D", "cluster", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        serve += ["-c", "timezone=Pacific/Auckland"]  # nothing may depend on the server's being UTC
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(serve, cwd=self.folder, stdout=log, stderr=log, **self._account)
        until(self._answers, lambda: f"PostgreSQL to start:\n{(self.folder / 'log').read_text()}")

    def signal(self, number):
        """To every one of its processes."""
        for pid in [self.process.pid, *children_of(self.process.pid)]:
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    def kill(self):
        self.signal(signal.SIGSTOP)
        self.signal(signal.SIGKILL)
        self.process.wait()

    def close(self):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()
        shutil.rmtree(self.folder)

    def _answers(self):
        try:
            psycopg.connect(self.url(), connect_timeout=2).close()
        except psycopg.Error:
            return False
        return True
