"""The commands that work on the configuration and the store directly."""

import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TextIO
from urllib.parse import urlsplit

import click

from connectors import packs
from connectors.common.jsontext import Json
from connectors.common.text import counted, sentence
from connectors.http.exchange import check_url
from connectors.http.guard import is_loopback
from jobs.history.history import HistoryUnavailable
from jobs.rules import indexes
from jobs.settings import snapshot
from jobs.store import backup as backups
from jobs.store import upgrade
from jobs.store.store import Store
from stopline import config, doctor_history, doctor_settings, logs, program, wiring
from stopline.cli import options
from stopline.config_files import ConfigError
from stopline.datadir import DataDir, InUse
from stopline.doctor import examine
from stopline.supervisor import wait_for_store

_WITHOUT_HISTORY = "To do without the history, run this with STOPLINE_HISTORY_URL=off."
_COLOURS = {"ok": "green", "warning": "yellow", "fault": "red"}


@contextmanager
def opened_store(data: DataDir) -> Iterator[Store]:
    """The store, with the embedded server started for the while if `serve` is not running it."""
    logs.configure("warning")
    embedded = None
    if not (given := config.load()).redis.url:
        with suppress(InUse):
            lock = data.lock()
            data.variables(given, generate=True)
            embedded = data.start_store(lock)
    try:
        store = wiring.store_of(options.local_settings(data), wiring.WEB_PATIENCE)
        wait_for_store(store, embedded, data)
        yield store
    finally:
        if embedded:
            embedded.stop(patience=30)


@contextmanager
def _replacing(file: Path) -> Iterator[TextIO]:
    """A private draft that takes the file's place only once it is whole."""
    descriptor, name = tempfile.mkstemp(dir=file.parent)
    try:
        with open(descriptor, "w", encoding="utf-8") as draft:
            yield draft
            draft.flush()
            os.fsync(descriptor)
        os.replace(name, file)
    finally:
        Path(name).unlink(missing_ok=True)


def _web_address(_: click.Context, __: click.Parameter, url: str | None) -> str | None:
    try:
        return url and check_url(url).rstrip("/")
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


@click.command()
@click.option("--callback-url", callback=_web_address, help="Also check that this resume URL would be allowed.")
@options.host
@options.data_dir
@options.config_file
def doctor(callback_url: str | None, host: str, data: DataDir) -> None:
    """Check configuration, store, worker, history, proxy, provider, Slack and mail. Sends and posts nothing."""
    try:
        settings = options.local_settings(data)
    except ConfigError as error:
        raise ConfigError("\n".join([str(error), *_still_running(data)])) from None
    faults = 0
    url, history = (
        options.server_url(settings, data),
        doctor_history.check(settings, options.local_history(data), data.history),
    )
    for topic, finding in examine(settings, url, is_loopback(host), callback_url, history):
        verdict = click.style(f"{finding.verdict:<8}", fg=_COLOURS.get(finding.verdict))
        text = "".join(filter(str.isprintable, finding.text))  # it can quote what a peer answered
        click.echo(f"{verdict} {topic:<10} {text}")
        faults += finding.verdict == "fault"
    click.echo(f"\nFound {counted(faults, 'fault')}." if faults else "\nFound no faults.")
    sys.exit(1 if faults else 0)


def _still_running(data: DataDir) -> list[str]:
    with suppress(ConfigError):
        settings = options.settings_without_file(data)
        return [finding.text for finding in doctor_settings.check(settings, file_is_broken=True)]
    return []


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default="stopline-templates")
@click.option(
    "--url",
    envvar="STOPLINE_URL",
    callback=_web_address,
    help="Where workflows reach Stopline. Default: public_url, or the server on this data folder.",
)
@click.option("--force", is_flag=True, help="Replace files that differ.")
@options.data_dir
@options.config_file
def templates(folder: Path, url: str | None, force: bool, data: DataDir) -> None:
    """Write the n8n workflows and Make blueprints to FOLDER, with this server's address filled in, and the n8n node."""
    settings = config.load()
    url = url or settings.public_url or options.server_url(settings, data)
    files = {folder / name: content for name, content in packs.downloads(url).items()}
    try:
        changed = [path for path, content in files.items() if path.exists() and path.read_bytes() != content]
        if changed and not force:
            raise click.ClickException(f"{changed[0]} exists and differs. Name another folder, or add --force.")
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            click.echo(path)
    except OSError as error:
        raise click.ClickException(f"{folder} cannot be written: {error.strerror}.") from None
    click.echo(f"\nThey call {url}, and hold no API key: `{program.command('keys')}` prints it.")
    if is_loopback(urlsplit(url).hostname or ""):
        click.echo("Make, or an n8n in a container, cannot reach that address. Name another with --url.")
    click.echo(
        f"\nTo add the Stopline node to an n8n on this computer, run this in {folder / 'n8n'} and restart n8n:\n"
        f"  {packs.NODE_INSTALL['npm']}\nThe console's Connect page has the command for Docker."
    )


@click.command()
@options.data_dir
@options.config_file
def keys(data: DataDir) -> None:
    """Print the API keys of the file and environment, and the secrets that receivers check requests with."""
    settings = options.local_settings(data)
    if not settings.secret:
        raise click.ClickException(
            f"There are no keys in {data.path} yet. Run `{program.command('serve')}` once, or set STOPLINE_SECRET."
        )
    for name, key in settings.every_key.items():
        within = f" in {key.workspace}" if key.workspace else ""
        click.echo(f"API key {name} ({', '.join(key.scopes)}{within}): {key.secret}")
    setup = snapshot.build(settings, (), "", {}, wiring.vault_of(settings)).setup
    for space in (setup.home, *setup.workspaces.values()):
        of = f" of {space.name}" if space.name else ""
        click.echo(f"Signing secret{of} (Standard Webhooks): {space.signer.webhook_secrets[0]}")
        click.echo(f"JWT secret{of} (HS256, for tools with auth: jwt): {space.signer.jwt_secret}")


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@options.data_dir
@options.config_file
def backup(file: Path, data: DataDir) -> None:
    """Write every run and stored setting, and the history, to FILE. The service may keep running."""
    _require_data(data)
    counts = Counter[str]()
    try:
        with opened_store(data) as store, _replacing(file) as draft:
            draft.writelines(f"{line}\n" for line in backups.dump(store, partial(_history_lines, data), counts))
    except OSError as error:
        raise click.ClickException(f"{file} cannot be written: {error.strerror}.") from None
    older = f", and {counts['kept']:,} that only the history has," if counts["kept"] else ""
    click.echo(f"Wrote {counted(counts['run'], 'run')}{older} to {file}. Keep STOPLINE_SECRET too: restoring needs it.")


def _history_lines(data: DataDir, stored: set[str]) -> Iterator[Json]:
    """One that is kept no longer than the store's runs is made anew from them, so it is not worth a missed backup."""
    if (history := options.local_history(data)).is_blank:
        return
    from jobs.history import backup

    try:
        yield from backup.dump(history, stored)
    except HistoryUnavailable as error:
        fault = f"The history cannot be read: {sentence(error.cause)}"
        if (settings := config.load()).history_keep > settings.retention:
            raise click.ClickException(f"{fault} Nothing was written. {_WITHOUT_HISTORY}") from None
        click.echo(f"{fault} The backup still has every run that the store has.", err=True)


def _restore_history(data: DataDir, entries: Iterable[Json]) -> int:
    history, settings = options.local_history(data), config.load()
    if not history.exists:
        if settings.history.url != "off" and any("kept" in entry for entry in entries):
            raise click.ClickException(
                "This backup has older runs that need a history, and none is set. Nothing was restored. Set "
                f"history.url, or start `{program.command('serve')}` once. {_WITHOUT_HISTORY}"
            )
        return 0
    from jobs.history import backup

    try:
        added = backup.restore(history, entries)
    except HistoryUnavailable as error:
        fault = f"The history cannot be written: {sentence(error.cause)} Mend that, and run this again."
        raise click.ClickException(f"{fault} {_WITHOUT_HISTORY}") from None
    if added and settings.history_keep <= settings.retention:
        click.echo("Set history.keep before you start Stopline, or the older runs are removed at once.", err=True)
    return added


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--history-only", is_flag=True, help="Only add the older runs to the history, and leave the store alone.")
@options.data_dir
@options.config_file
def restore(file: Path, history_only: bool, data: DataDir) -> None:
    """Read FILE into an empty store, which then starts paused."""

    def lines() -> Iterator[str]:
        with file.open(encoding="utf-8") as opened:
            yield from opened

    if history_only:
        backups.check(lines())
        if not (history := options.local_history(data)).exists:
            raise click.ClickException("No history is kept here. Set history.url, or name the folder with --data-dir.")
        added = counted(_restore_history(data, backups.of_history(lines())), "run")
        click.echo(f"Added {added} to the history in {history.file or 'PostgreSQL'}.")
        if history.file:
            click.echo("For one in PostgreSQL, run this with STOPLINE_HISTORY_URL set.")
        return
    with opened_store(data) as store:
        restored = backups.restore(store, lines, partial(_restore_history, data))
    if restored.kept:
        click.echo(f"Added {counted(restored.kept, 'older run')} to the history.")
    click.echo(
        f"Restored {counted(restored.runs, 'run')}. Everything is paused, and unfinished runs' writes are unknown.\n"
        f"Start Stopline, and review them: {program.command('runs list --status needs_review')}\n"
        f"Then: {program.command('unpause')}"
    )
    if not restored.same_secret:
        click.echo(
            "The backup was made under another STOPLINE_SECRET. Its settings, callback addresses, inline tools and "
            "links work only once that one is in STOPLINE_OLD_SECRETS: add it before you start Stopline.",
            err=True,
        )


@click.command()
@options.data_dir
@options.config_file
def reindex(data: DataDir) -> None:
    """Rebuild the lists and timers from the runs themselves. The service may keep running."""
    _require_data(data)
    with opened_store(data) as store:
        upgrade.reindex(store)
        click.echo(f"Rebuilt the lists and timers of {counted(store.read.counts([indexes.ALL])[0], 'run')}.")


def _require_data(data: DataDir) -> None:
    if not config.load().redis.url and not data.path.is_dir():
        raise click.ClickException(
            f"There is no data in {data.path}. Name the folder with --data-dir, or set REDIS_URL."
        )


COMMANDS = [doctor, templates, keys, backup, restore, reindex]
