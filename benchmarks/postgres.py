"""A private PostgreSQL cluster on loopback, with the server's default settings."""

import os
import pwd
import secrets
import shutil
import signal
import subprocess
from pathlib import Path
from typing import Any

from benchmarks.processes import Processes
from benchmarks.waiting import Invalid
from benchmarks.wire import HOST
from stopline.demo.loopback import free_port


def programs() -> Path:
    """The folder that holds `postgres` and `initdb`."""
    packaged = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"), key=lambda path: float(path.parts[-3]))
    if found := shutil.which("postgres") or (packaged and packaged[-1]):
        return Path(found).resolve().parent
    raise Invalid("This needs a PostgreSQL server. Install one: apt-get install postgresql")


def version() -> str:
    return subprocess.check_output([programs() / "postgres", "--version"], text=True).split()[2]


async def start(processes: Processes, database: str = "bench") -> str:
    """Add a server to these processes, and give its URL."""
    folder, port, password = processes.folder, free_port(), secrets.token_hex(16)
    (folder / "password").write_text(password)
    account: dict[str, Any] = {}
    if os.getuid() == 0:  # PostgreSQL refuses to run as root
        nobody = pwd.getpwnam("nobody")
        account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        for path in (folder, folder / "password"):
            os.chown(path, nobody.pw_uid, nobody.pw_gid)
    create = [programs() / "initdb", "-D", "cluster", "-U", "bench", "-A", "scram-sha-256", "--pwfile", "password"]
    made = subprocess.run(
        [*create, "-E", "UTF8", "--no-locale"], cwd=folder, capture_output=True, text=True, timeout=120, **account
    )
    if made.returncode:
        raise Invalid(f"initdb failed: {made.stderr}")
    serve = [programs() / "postgres", "-D", "cluster", "-h", HOST, "-p", str(port), "-k", ""]
    processes.start(serve, {}, stop_with=signal.SIGINT, **account)
    await processes.logged("ready to accept connections")
    return f"postgresql://bench:{password}@{HOST}:{port}/{database}"
