"""The commands that act on runs. They call the API of a running server, so they obey the same rules."""

import os
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, get_args
from urllib.parse import quote, urlencode

import click
import msgspec

from connectors.common import jsontext
from connectors.common.jsontext import Json
from connectors.http import client
from connectors.http.exchange import Outbound
from connectors.http.guard import OPERATOR
from jobs.model import Status, StopReason
from jobs.settings.limits import LimitFields
from stopline import program
from stopline.cli import options
from stopline.config_files import ConfigError
from stopline.datadir import DataDir

Command = Callable[..., None]


class Server:
    def __init__(self, data: DataDir, url: str | None, as_json: bool) -> None:
        try:
            settings = options.local_settings(data)
        except ConfigError as error:  # the server runs on with its last good settings, and must still take a pause
            if not (settings := options.settings_without_file(data)).api_key:
                raise
            click.echo(f"Going on without the settings file. {error}", err=True)
        admins = (key.secret for key in settings.every_key.values() if "admin" in key.scopes and not key.workspace)
        self._url = (url or options.server_url(settings, data)).rstrip("/")
        self._key = next(admins, os.environ.get("STOPLINE_API_KEY", ""))
        self._as_json = as_json

    def ask(self, method: str, path: str, show: Callable[[Json], None], **fields: Any) -> None:
        given = {name: value for name, value in fields.items() if value is not None}
        query, body = (f"?{urlencode(given)}", None) if method == "GET" else ("", jsontext.dump(given).encode())
        headers = {"Authorization": f"Bearer {self._key}", "Content-Type": "application/json"}
        reply = client.send(Outbound(method, f"{self._url}/v1{quote(path)}{query}", headers, body, 30, 10**9), OPERATOR)
        if not isinstance(reply.body, dict):
            raise click.ClickException(
                f"No Stopline answers at {self._url}: {reply.describe()}. Start it, or name it with --url."
            )
        if not reply.ok:
            raise click.ClickException(str(reply.body.get("detail")))
        if self._as_json:
            click.echo(msgspec.json.format(jsontext.dump(reply.body), indent=2))
        else:
            show(reply.body)


def with_server(command: Command) -> Command:
    @options.data_dir
    @options.config_file
    @click.option(
        "--url", envvar="STOPLINE_URL", help="The server. Default: the one on this data folder, or public_url."
    )
    @click.option("--json", "as_json", is_flag=True, help="Print the API's answer.")
    @wraps(command)
    def connected(data: DataDir, url: str | None, as_json: bool, **arguments: Any) -> None:
        command(Server(data, url, as_json), **arguments)

    return connected


def _limits(command: Command) -> Command:
    for name in reversed(LimitFields.model_fields):
        command = click.option(f"--{name.replace('_', '-')}")(command)
    return command


run_id = click.argument("run_id")
workspace = click.option("--workspace", help="Only within this one, if the server has several clients.")
note = click.option("--note", help="Why, for the audit trail.")
provider = click.option("--provider", help="Carry an agent's conversation on at this one.")
model = click.option("--model", help="Carry it on with this one. Default: the same, or that of a new provider.")


@click.group()
def runs() -> None:
    """Look at runs, and repair them."""


@runs.command("list")
@click.argument("q", metavar="[WORDS]", required=False)
@click.option("--tool")
@click.option("--key", "key_name", help="The API key that started them.")
@click.option("--subject")
@click.option("--since", help="A day such as 2027-01-05, or a time.")
@click.option("--until", help="A day, which is included, or a time.")
@click.option("--status", type=click.Choice(get_args(Status)))
@click.option("--stop-reason", type=click.Choice(get_args(StopReason)))
@click.option("--idempotency-key")
@workspace
@click.option("--limit", default=20, show_default=True)
@click.option("--cursor")
@with_server
def list_runs(server: Server, key_name: str | None, **fields: Any) -> None:
    """List runs, newest first: all, or those that have these WORDS."""

    def show(page: Json) -> None:
        for run in page["data"]:
            _say(f"{run['id']}  {run['created_at']}  {_state(run):<36}  {run['idempotency_key']}")
        if page["next_cursor"] or not page["data"]:
            _say(f"For more: --cursor {page['next_cursor']}" if page["next_cursor"] else "No runs.")
        if page.get("warning"):
            _say(page["warning"])

    server.ask("GET", "/runs", show, key=key_name, **fields)


@runs.command()
@run_id
@with_server
def show(server: Server, run_id: str) -> None:
    """Show what a run did, and why it stopped."""
    server.ask("GET", f"/runs/{run_id}", _show_run)


@runs.command()
@run_id
@with_server
def events(server: Server, run_id: str) -> None:
    """Show a run's audit trail."""

    def show(page: Json) -> None:
        for event in page["data"]:
            facts = (
                f"{n}={jsontext.as_text(fact)}" for n, fact in event.items() if n not in ("id", "at", "run_id", "type")
            )
            _say(f"{event['at']}  {event['type']:<26}  {' '.join(facts)}")

    server.ask("GET", f"/runs/{run_id}/events", show)


def _action(name: str, route: str, description: str, *decorators: Callable[[Command], Command]) -> None:
    def act(server: Server, run_id: str, **fields: Any) -> None:
        server.ask("POST", f"/runs/{run_id}/{route}", _show_run, **fields)

    command = with_server(act)
    for decorate in (*decorators, run_id):
        command = decorate(command)
    runs.command(name, help=description)(command)


_action("cancel", "cancel", "Stop a run, or close its review.", note)
_action("resume", "resume", "Carry on from where a run stopped.", note, _limits, model, provider)
_action("undo", "undo", "Take a run's actions back, newest first.", note)
_action("deliver", "callbacks", "Deliver a run's result again.", click.option("--callback-url"))
_action(
    "retry",
    "retry",
    "Start a run again, skipping what it did.",
    note,
    click.option("--instructions", help="Added to the run's own."),
    click.option("--tools", help="The tools to keep, with commas between."),
    model,
    provider,
)


@runs.command()
@run_id
@click.argument("effect_id")
@click.option("--outcome", type=click.Choice(["applied", "not_applied"]), required=True)
@click.option("--result", help="What the receiver did, as text or JSON.")
@note
@with_server
def reconcile(server: Server, run_id: str, effect_id: str, **fields: Any) -> None:
    """Say whether an unknown effect happened."""
    server.ask("POST", f"/runs/{run_id}/effects/{effect_id}/reconcile", _show_run, **fields)


@click.group()
def approvals() -> None:
    """See what waits for approval, and decide it."""


@approvals.command("list")
@workspace
@click.option("--cursor")
@with_server
def list_approvals(server: Server, **fields: Any) -> None:
    """List what is waiting, each with its link."""

    def show(page: Json) -> None:
        for approval in page["data"]:
            details = "".join(
                f"\n  {line}" for line in [approval["summary"], *approval["text"].splitlines(), approval["url"]]
            )
            _say(f"{approval['id']}  {approval['title']}{details}\n")
        if page["next_cursor"]:
            _say(f"For more: --cursor {page['next_cursor']}")
        elif not page["data"]:
            _say("Nothing is waiting for approval.")

    server.ask("GET", "/approvals", show, **fields)


@approvals.command()
@click.argument("approval_id")
@click.argument("decision", type=click.Choice(["approve", "reject", "request_changes", "take_back"]))
@click.option("--comment")
@click.option("--digest", help="Of the version that you saw; needed once the request has changed.")
@with_server
def decide(server: Server, approval_id: str, **fields: Any) -> None:
    """Approve or reject one request, ask for changes to it, or take back a yes."""
    server.ask("POST", f"/approvals/{approval_id}/decision", lambda approval: _say(approval["summary"]), **fields)


@click.command()
@click.option("--tool")
@click.option("--key", help="The name of an API key.")
@workspace
@note
@with_server
def pause(server: Server, **fields: Any) -> None:
    """Hold everything, or one tool or key. Nothing is lost."""
    server.ask("POST", "/pause", _show_pauses, **fields)


@click.command()
@click.option("--tool")
@click.option("--key", help="The name of an API key.")
@workspace
@click.option("--by", help="The key whose pause to lift, if it is not your own.")
@with_server
def unpause(server: Server, **fields: Any) -> None:
    """Lift a pause."""
    server.ask("POST", "/unpause", _show_pauses, **fields)


def _show_run(run: Json) -> None:
    _say(f"{run['id']}  {_state(run)}\n\n{run['summary']}\n")
    for warning in run["warnings"]:
        if warning not in run["summary"]:
            _say(f"{warning}\n")
    for effect in run["effects"]:
        _say(f"  {effect['id']}  {effect['state']:<17}  {effect['tool']}  {jsontext.dump(effect['arguments'])[:120]}")
    if text := run["output"] or run["partial_output"]:
        _say(f"\n{'Output' if run['output'] else 'Output so far'}: {text}")
    if run["next_actions"]:
        _say("\nNext, one of:")
        for words in _next_commands(run):
            _say(f"  {program.command(f'runs {words}')}")


def _next_commands(run: Json) -> Iterator[str]:
    for action in run["next_actions"]:
        if action == "reconcile":
            for effect in (effect for effect in run["effects"] if effect["state"] == "unknown"):
                for outcome in ("applied", "not_applied"):
                    yield f"reconcile {run['id']} {effect['id']} --outcome {outcome}"
        elif action == "retry" and run["stop_reason"] == "provider_safety_stop":
            yield f"retry {run['id']} --note 'WHAT YOU CHECKED'"
        else:
            yield f"{action} {run['id']}"


def _show_pauses(answer: Json) -> None:
    for held in answer["pauses"]:
        what = " and ".join(f"the {name} {held[name]}" for name in ("tool", "key") if held[name]) or "everything"
        what += f" in {held['workspace']}" if "workspace" in held else ""
        _say(f"Paused: {what}, by {held['by']} since {held['since']}.")
    if not answer["pauses"]:
        _say("Nothing is paused.")


def _state(run: Json) -> str:
    return f"{run['status']} ({run['stop_reason']})" if run["stop_reason"] else str(run["status"])


def _say(text: str) -> None:
    """A model's text must not be able to steer the terminal."""
    click.echo("".join(character if character.isprintable() or character == "\n" else " " for character in text))


COMMANDS = [runs, approvals, pause, unpause]
