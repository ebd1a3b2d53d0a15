"""The way to the history. It loads no SQL library until something is asked of it."""

import copy
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, TypeVar

from connectors.common import jsontext
from connectors.common.jsontext import Json
from connectors.common.problem import Problem
from jobs.model import Run
from jobs.rules.scope import Scope

if TYPE_CHECKING:
    from jobs.history.database import Database
    from jobs.history.view import View

T = TypeVar("T")
NEEDED = (
    "This needs the history, which this server does not keep. To keep one, set history.url (STOPLINE_HISTORY_URL) to "
    "a PostgreSQL database for the web and worker processes, and restart them."
)


class NoHistory(Problem):
    def __init__(self) -> None:
        super().__init__(409, "history_required", NEEDED)


class HistoryUnavailable(Problem):
    def __init__(self, cause: str) -> None:
        detail = (
            "Stopline cannot reach its history just now. Runs go on as usual, and are copied once it is back. "
            "Try again shortly; on the server, `stopline doctor` says what is wrong."
        )
        super().__init__(503, "history_unavailable", detail, retry_after=5)
        self.cause = cause


class Kept(Run):
    """A run as the history has it. Nothing more can be done about it."""


# Changes the run in place and gives its events anew: each with its `id` and `at`, and any new ones. Or gives None.
Rewrite = Callable[[Run, list[Json]], list[Json] | None]


@dataclass
class _Shared:
    database: "Database | None" = None


class History:
    def __init__(self, url: str | None = None, aside: Callable[[Callable[[], Any]], Any] = lambda work: work()) -> None:
        """With no `url` there is none. `aside` runs work where it holds up nobody else."""
        self.url = url
        self._aside = aside
        self._shared = _Shared()
        self._scope: Scope | None = None
        self._key_name: str | None = None

    @property
    def exists(self) -> bool:
        return self.url is not None

    @property
    def name(self) -> str:
        """Tells one from another, whatever its password."""
        return jsontext.digest((self.url or "").rpartition("@")[2].partition("?")[0])[:12]

    @property
    def file(self) -> str | None:
        return self.url.removeprefix("sqlite:///") if self.url and self.url.startswith("sqlite:") else None

    @property
    def is_blank(self) -> bool:
        """It can be told without opening it that it holds nothing."""
        return self.url is None or (self.file is not None and not os.path.exists(self.file))

    @property
    def database(self) -> "Database":
        if self.url is None:
            raise NoHistory
        if self._shared.database is None:
            from jobs.history.database import Database

            self._shared.database = Database(self.url, self.file)
        return self._shared.database

    def within(self, scope: Scope | None, key_name: str | None = None) -> Self:
        """The same history, in which only the runs of a scope exist and, if a key is named, only that key's."""
        if (scope, key_name) == (self._scope, self._key_name):
            return self
        view = copy.copy(self)
        view._scope, view._key_name = scope, key_name
        return view

    def ask(self, question: "Callable[[View], T]") -> T:
        """Read. `question` runs on another thread, so it must not use the store or the request."""
        return self._with_view(question, writing=False)

    def rewrite(self, run_ids: list[str], change: Rewrite) -> list[str]:
        """Take words out of these runs, their rows and the index. Gives the ids of those that `change` changed."""
        changed: list[str] = []
        for start in range(0, len(run_ids), 50):
            some = run_ids[start : start + 50]
            changed += self._with_view(lambda view, some=some: view.rewrite(some, change), writing=True)  # type: ignore[misc]
        if changed:
            self.scrub()
        return changed

    def scrub(self) -> bool:
        """Leave no trace of what was removed in SQLite's files. False if the worker has yet to see to that."""
        with suppress(HistoryUnavailable):
            return bool(self._aside(lambda: self.database.scrub()))
        return False

    def _with_view(self, work: "Callable[[View], T]", *, writing: bool) -> T:
        def run() -> T | Problem:
            try:
                database = self.database
                from jobs.history.view import View

                with database.writing() if writing else database.reading() as connection:
                    return work(View(connection, self._scope, self._key_name))
            except Problem as problem:  # a thread that raises has its traceback printed
                return problem

        if self.url is None:
            raise NoHistory
        outcome: T | Problem = self._aside(run)
        if isinstance(outcome, Problem):
            raise outcome
        return outcome
