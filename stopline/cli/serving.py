"""The commands that run the service."""

import os
import sys

import click

from connectors.http.guard import is_loopback
from jobs.store.faults import StoreUnavailable
from stopline import address, config, logs, welcome, wiring
from stopline.cli import options
from stopline.config import Settings
from stopline.config_files import ConfigError
from stopline.datadir import DataDir
from stopline.supervisor import Supervisor


@click.command()
@options.host
@options.port
@options.data_dir
@options.config_file
def serve(host: str, port: int, data: DataDir) -> None:
    """Run everything: web, worker and, without REDIS_URL, an embedded store."""
    logs.configure(config.load().log_level)

    def greet(settings: Settings) -> None:
        url = address.local_url(host, port)
        click.echo(welcome.text(settings, data, url, loopback=is_loopback(host), on_terminal=sys.stdout.isatty()))

    Supervisor(data, host, port).run(greet)


@click.command()
@options.host
@options.port
@options.config_file
def web(host: str, port: int) -> None:
    """Run the web process. Needs REDIS_URL and STOPLINE_SECRET."""
    settings = config.load()
    store = wiring.store_of(settings, wiring.WEB_PATIENCE)
    if not settings.every_key:
        raise ConfigError(
            "No API key is set, so nobody could call this server. Set STOPLINE_API_KEY to a long random text."
        )
    try:
        store.connection.check_format()
    except StoreUnavailable as error:
        click.echo(f"The store does not answer yet ({error.cause}). Requests get 503 until it does.", err=True)
    os.execv(sys.executable, address.web_command(host, port))


@click.command()
@options.config_file
def worker() -> None:
    """Run a worker and the sweeper. Needs REDIS_URL and STOPLINE_SECRET."""
    from stopline.worker import work

    work()


@click.command()
@click.option("--browser/--no-browser", default=True, help="Open the tour's pages, or only print their links.")
def demo(browser: bool) -> None:
    """Take a short tour against local stand-ins. Needs no account and no network."""
    from stopline.demo import tour  # here, so that no other command loads the stand-ins and their screen

    tour.run(browser=browser)


COMMANDS = [demo, serve, web, worker]
