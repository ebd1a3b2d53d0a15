"""Builds the parts of the service from its settings."""

import os
from collections.abc import Mapping

from approval.links import Links
from jobs.settings import snapshot
from jobs.store.faults import StoreFull, StoreUnavailable
from jobs.store.store import Store
from jobs.vault import Vault
from stopline import program
from stopline.config import Settings
from stopline.config_files import ConfigError

# A caller should hear "503" before its own timeout; a worker holds outcomes that only it knows.
WEB_PATIENCE = 1
WORKER_PATIENCE = 600


def store_of(settings: Settings, patience: float) -> Store:
    """It knows the stored settings from its first refresh or commit on."""
    if not settings.redis.url:
        raise ConfigError(
            "REDIS_URL is not set. Set it to your Redis or Valkey, "
            f"or run `{program.command('serve')}`, which brings its own."
        )
    first = snapshot.build(settings, (), "", {}, vault_of(settings))
    try:
        return Store(settings.redis, first, patience)
    except ValueError:
        raise ConfigError(
            "REDIS_URL: write redis://host:6379/0, rediss://… for TLS, or redis+sentinel://host:26379/name."
        ) from None


def history_url(settings: Settings, environ: Mapping[str, str] = os.environ) -> str | None:
    """Under `serve`, it is in the data folder unless the settings name another."""
    if url := settings.history.url:
        return None if url == "off" else url
    return f"sqlite:///{file}" if (file := environ.get(program.HISTORY_FILE)) else None


def store_remedy(error: StoreUnavailable) -> str:
    if isinstance(error, StoreFull):
        return error.cause
    if "CERTIFICATE_VERIFY_FAILED" in error.cause:
        remedy = (
            "If its certificate is self-signed, name the certificate's file in STOPLINE_REDIS_CA_FILE, "
            "or set STOPLINE_REDIS_VERIFY_CERTIFICATE=false."
        )
    elif "valkey.sock" in error.cause:
        remedy = f"It runs while `{program.command('serve')}` does: start that."
    else:
        remedy = "Check the address and password in REDIS_URL."
    return f"The store does not answer ({error.cause.rstrip('.')}). {remedy}"


def vault_of(settings: Settings) -> Vault:
    if not settings.secret:
        raise ConfigError(
            "STOPLINE_SECRET is not set. Set it to the same long random text for every web and worker process, "
            "such as the output of: openssl rand -hex 32"
        )
    return Vault([settings.secret, *settings.old_secrets])


def links_of(settings: Settings) -> Links:
    return Links(vault_of(settings).keys("links"))
