"""Spells out the commands that messages suggest. After `make run`, a bare `stopline` is not on PATH."""

import os
import shlex
import shutil
import sys
from pathlib import Path

import click
from click.core import ParameterSource

# What `serve` and the demo tell the web process. These are not settings.
KEY_HINT, KEY_FILE = "_STOPLINE_KEY_HINT", "_STOPLINE_KEY_FILE"
HISTORY_FILE = "_STOPLINE_HISTORY_FILE"  # and the worker
SUPERVISED = "_STOPLINE_SUPERVISED"  # only the worker
_FROM_MAKE = ".venv/bin/stopline"


def command(words: str, *, anywhere: bool = False) -> str:
    """For the terminal, with the options that lead to the same server. `anywhere`: in any shell and folder."""
    options = {name: value for name, value in _given().items() if name == "--config" or words != "worker"}
    if anywhere and (context := click.get_current_context(silent=True)):
        options["--data-dir"] = str(context.params["data"].path.resolve())
    program = (None if anywhere else _short_name()) or _full_name()
    return " ".join([program, words, *(f"{name} {shlex.quote(value)}" for name, value in options.items())])


def public_name() -> str:
    """For people who are not logged in: it tells nothing of where the server keeps its files."""
    return _short_name() or "stopline"


def key_hint() -> str:
    """How to find an API key, for the same people."""
    same = [*([] if _short_name() else ["path"]), *_given()]
    how = f", with the {' and '.join(same)} that it was started with" if same else ""
    return os.environ.get(KEY_HINT) or f"Run `{public_name()} keys` in Stopline's folder on the server{how}."


def _script() -> Path:
    return Path(sys.executable).with_name("stopline")


def _short_name() -> str | None:
    found = {name: shutil.which(name) for name in (_FROM_MAKE, "stopline")}
    return next((name for name, path in found.items() if path and Path(path).resolve() == _script().resolve()), None)


def _full_name() -> str:
    return shlex.join([str(_script())] if _script().exists() else [sys.executable, "-m", "stopline"])


def _given() -> dict[str, str]:
    """The options of the running command that say which server is meant."""
    if (context := click.get_current_context(silent=True)) is None:
        return {}
    given = {}
    if context.get_parameter_source("data") is ParameterSource.COMMANDLINE:
        given["--data-dir"] = str(context.params["data"].path.resolve())
    if context.get_parameter_source("config") is ParameterSource.COMMANDLINE:
        given["--config"] = str(Path(os.environ["STOPLINE_CONFIG"]).resolve())
    if context.get_parameter_source("url") is ParameterSource.COMMANDLINE and "as_json" in context.params:
        given["--url"] = context.params["url"]  # that of `templates` means something else
    return given
