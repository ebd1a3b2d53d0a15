"""What `stopline doctor` finds out about the history."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from connectors.common.findings import Finding
from connectors.common.text import sentence, spoken_span
from jobs.history.history import History, HistoryUnavailable
from jobs.store.faults import StoreUnavailable
from stopline import wiring
from stopline.config import Settings
from stopline.config_files import ConfigError

_BEHIND = 10  # seconds. A busy worker may take two


def check(settings: Settings, history: History, own_file: Path) -> Iterator[Finding]:
    """`own_file` is where `serve` keeps it, unless the settings say otherwise."""
    if own_file.exists() and str(own_file.resolve()) != history.file:
        yield Finding(
            "warning",
            f"{own_file} is no longer used, so nothing is removed or erased from it. Runs older than retention may be "
            "only there: bring them along first, as docs/history.md says. Then delete it and its -wal file.",
        )
    if not history.exists:
        if settings.history.keep:
            yield Finding("fault", "history.keep is set, but no history is kept. Set history.url, or remove it.")
        yield Finding("off", "Search and reports need one. Set history.url to a PostgreSQL database.")
        return
    if settings.history_keep < settings.retention:
        yield Finding(
            "warning",
            f"history.keep is only {spoken_span(settings.history_keep)}, less than retention, so searches and reports "
            "miss runs that the store still has. `m` means minutes: for a year, write 365d.",
        )
    try:
        if not history.is_blank:
            history.ask(lambda view: view.runs([]))
    except HistoryUnavailable as error:
        remedy = f"Check {history.file} and its disk" if history.file else "Check history.url, and the database"
        if "permission denied for schema" in error.cause:
            remedy = "Let its user create tables: ALTER DATABASE name OWNER TO user"
        yield Finding("fault", f"It cannot be used: {sentence(error.cause)} {remedy}.")
    with suppress(ConfigError, StoreUnavailable):  # the store has a check of its own
        yield _copy(settings, history)


def _copy(settings: Settings, history: History) -> Finding:
    trail = wiring.store_of(settings, patience=0).trail
    lag = trail.lag(mark := trail.mark(history.name))
    waits = " Until it has caught up, the store keeps what is not copied, even beyond its retention."
    waits = waits if settings.history_keep > settings.retention else ""
    if mark.fault:
        return Finding(
            "fault",
            f"The worker cannot copy to it: {sentence(mark.fault)} It is {spoken_span(lag)} behind, and nothing in "
            f"it is removed or erased meanwhile. Runs go on.{waits}",
        )
    if lag > _BEHIND:
        return Finding(
            "warning",
            f"It is {spoken_span(lag)} behind. If that does not shrink, check that a worker is running, with the "
            f"same history.url.{waits}",
        )
    kept = spoken_span(settings.history_keep)
    return Finding("ok", f"The copy is {lag:.1f} s behind. Runs stay in it for {kept} after they end.")
