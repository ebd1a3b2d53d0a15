"""What `stopline doctor` finds out about the settings that the running processes use."""

from collections.abc import Iterator
from contextlib import suppress

from connectors.common.findings import Finding
from connectors.common.text import counted
from jobs.store.faults import StoreUnavailable
from stopline import file_watch, wiring
from stopline.config import Settings
from stopline.config_files import ConfigError


def check(settings: Settings, *, file_is_broken: bool = False) -> Iterator[Finding]:
    """It finds nothing while the store does not answer, which has a check of its own."""
    with suppress(ConfigError, StoreUnavailable):
        store = wiring.store_of(settings, patience=0)
        vault, reports = store.setup.vault, store.settings.reports()
        own, found = file_watch.digests(settings, vault), []
        for process, report in reports.items():
            role, host, _ = process.split(" ")
            who = f"The {'web process' if role == 'web' else role} on {host}"
            # A worker need not be given the API key.
            differing = [n for n in own if report["digests"].get(n) != own[n] and (role, n) != ("worker", "api_key")]
            if report["fault"] or file_is_broken:
                why = "" if file_is_broken else f" It could not read an edit: {report['fault']}"
                found.append(Finding("fault", f"{who} runs on with its last good settings.{why}"))
            elif differing:
                found.append(Finding("warning", f"{who} runs with settings that differ from {_differences(differing)}"))
        yield from found
        if file_is_broken:
            return
        if reports and not found:
            yield Finding("ok", "The running server uses the settings in this file and environment.")
        yield from (Finding("fault", fault) for fault in store.settings.refresh().faults(None))
        readable = {address.text for address, entry in store.settings.current.stored.items() if not entry.fault}
        stored = store.settings.everything().items()
        if old := sum(address in readable and vault.needs_resealing(setting.sealed) for address, setting in stored):
            text = f"STOPLINE_OLD_SECRETS is still needed for {counted(old, 'stored setting')}."
            yield Finding("warning", f"{text} A worker that has the new secret reseals them within seconds.")


def _differences(names: list[str]) -> str:
    if set(names) <= set(file_watch.READ_ONCE):
        return f"the file's: {', '.join(names)}. Restart it to change those."
    if names == ["history"]:
        return "the file's and this shell's variables: history. After a change of history.url, restart it."
    return f"the file's and this shell's variables: {', '.join(names)}. It has other variables, or reads another file."
