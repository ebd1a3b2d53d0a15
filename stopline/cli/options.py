"""Options that several commands share."""

import os
from pathlib import Path

import click

from jobs.history.history import History
from stopline import address, config, datadir, wiring
from stopline.config import Settings
from stopline.datadir import DataDir


def _export(_: click.Context, __: click.Parameter, path: Path | None) -> None:
    """Through the environment, so that child processes read the same file."""
    if path:
        os.environ["STOPLINE_CONFIG"] = str(path)


config_file = click.option(
    "--config",
    type=click.Path(path_type=Path),
    callback=_export,
    expose_value=False,
    help="Default: stopline.yaml, if there is one.",
)
data_dir = click.option(
    "--data-dir",
    "data",
    type=click.Path(path_type=Path),
    default=datadir.DEFAULT,
    envvar="STOPLINE_DATA_DIR",
    callback=lambda _, __, path: DataDir(path),
    show_default=True,
    help="Where `serve` keeps its store, key and secret.",
)
host = click.option("--host", default=address.DEFAULT_HOST, envvar="STOPLINE_HOST", show_default=True)
port = click.option(
    "--port", default=address.DEFAULT_PORT, envvar="PORT", type=click.IntRange(1, 65535), show_default=True
)


def local_settings(data: DataDir) -> Settings:
    """The settings that `serve` runs with on this data folder."""
    return config.load(os.environ | data.variables(config.load(), generate=False))


def local_history(data: DataDir) -> History:
    return History(wiring.history_url(local_settings(data), data.variables(config.load(), generate=False)))


def settings_without_file(data: DataDir) -> Settings:
    """With a broken file, the environment and the data folder may still lead to the server and its store."""
    without_file = os.environ | {"STOPLINE_CONFIG": "", "STOPLINE_CONFIG_YAML": "{}"}
    return config.load(without_file | data.variables(config.load(without_file), generate=False))


def server_url(settings: Settings, data: DataDir) -> str:
    if data.address.exists():
        return data.address.read_text()
    return settings.public_url or f"http://{address.DEFAULT_HOST}:{os.environ.get('PORT', address.DEFAULT_PORT)}"
