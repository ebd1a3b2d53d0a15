"""Erasing a person's runs, or single ones: finding them, in the store and in the history, and seeing it through."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from itertools import groupby
from time import monotonic, sleep
from typing import TYPE_CHECKING, Literal, TypeVar

from msgspec import structs

from connectors.common.jsontext import Json
from jobs.history.history import HistoryUnavailable, Kept
from jobs.model import Run
from jobs.rules import indexes
from jobs.rules.runs import blanking, erasure
from jobs.rules.runs.erasure import Doubt, Why
from jobs.store import erasing, rewrites
from jobs.store.transaction import Transaction
from webhooks.use_cases.caller import Caller

if TYPE_CHECKING:
    from jobs.history.view import View

T = TypeVar("T")
Progress = Literal["done", "pending", "unavailable"]
# Together these stay under the 30 seconds after which Heroku's router and Zapier give up.
LONGEST_WORK, LONGEST_WAIT = 15, 5
LONGEST_LOOK = 3
_NAMED, _AT_ONCE = 100, 50


@dataclass
class Outcome:
    erased: list[Run] = field(default_factory=list)  # the first few, as they were
    erased_count: int = 0
    left: list[tuple[Run, Why]] = field(default_factory=list)  # the first few
    reasons: dict[str, Why] = field(default_factory=dict)  # of all that were left, by id
    more: bool = False  # the time ran out
    history: Progress | None = None  # None if there is none
    files: Progress | None = None  # None unless the store is the embedded one

    @property
    def done(self) -> bool:
        """A run that may be someone else's is only reported, unless there was no other: then it was meant."""
        own_left = set(self.reasons.values()) - ({"other_workspace", "other_spelling"} if self.erased_count else set())
        return not (own_left or self.more) and {self.history, self.files} <= {"done", None}


def erase(caller: Caller, subject: str | None, run_ids: list[str], *, dry_run: bool = False) -> Outcome:
    """Repeatable. A dry run says what would be erased and what left."""
    caller.require("erase")
    walk = _Walk(caller, dry_run)
    if subject:
        walk.through(walk.about(subject), partial(erasure.is_someone_else, subject, caller.workspace))
    else:
        for run_id in run_ids:
            walk.check_exists(run_id)
        walk.through(run_ids, erasure.no_doubt)
    if not dry_run:
        _await_copies(caller, walk.outcome)
    return walk.outcome


class _Walk:
    def __init__(self, caller: Caller, dry_run: bool) -> None:
        self.outcome = Outcome()
        self._caller, self._store, self._history = caller, caller.service.store, caller.history
        self._dry_run = dry_run
        self._deadline = monotonic() + (LONGEST_LOOK if dry_run else LONGEST_WORK)
        self._seen_to: set[str] = set()
        self._copies: set[str] = set()
        self._in_history: list[Run] = []  # only there, and yet to be erased

    def about(self, subject: str) -> list[str]:
        stored = [erasing.listed(self._store, label(subject)) for label in (indexes.subject, indexes.tried)]
        return sorted(set(self._from_history(lambda view: view.with_subject(subject))).union(*stored))

    def check_exists(self, run_id: str) -> None:
        if not self._store.read.has(run_id):
            kept = [] if self._history.is_blank else self._history.ask(lambda view: view.runs([run_id]))
            self._caller.visible(next(iter(kept), None))

    def through(self, run_ids: list[str], doubt: Doubt) -> None:
        """The copies of a run go before it does: once it has lost its subject, nothing would lead to them again."""
        ahead = [(run_id, doubt) for run_id in reversed(run_ids)]
        while ahead and monotonic() < self._deadline:
            run_id, doubt = ahead.pop()
            if run_id in self._seen_to or (run := self._find(run_id)) is None:
                continue
            if why := doubt(run):
                self._leave(run, why)
                continue
            family = erasure.family_of(run, self._find, _obstacle)
            holders = [] if family.left else [run for run in family.runs if any(e.business_key for e in run.effects)]
            if copies := self._copies_of(holders):
                ahead += [(run_id, doubt), *copies]
            else:
                self._erase(family)
                ahead += self._copies_of(holders, only_stored=True)  # made just now
            sleep(0)  # others' requests have a turn
        self._erase_in_history()
        self.outcome.more = any(run_id not in self._seen_to for run_id, _ in ahead)

    def _copies_of(self, runs: list[Run], *, only_stored: bool = False) -> list[tuple[str, Doubt]]:
        """Each is given only once."""
        found: list[tuple[str, Doubt]] = []
        for run in runs:
            kept = [] if only_stored else self._from_history(partial(_quoting, run.id))
            copies = {*erasing.listed(self._store, indexes.quoting(run.id)), *kept} - self._copies
            self._copies |= copies
            found += [(copy, partial(erasure.is_shared, run.spec.subject)) for copy in sorted(copies)]
        return found

    def _erase(self, family: erasure.Family) -> None:
        runs, erased = {run.id: run for run in family.runs}, family.to_erase
        if not self._dry_run and (stored := next((run for run in erased if not isinstance(run, Kept)), None)):
            family, ids = erasing.erase(self._store, stored.id, self._caller.name)  # it may have changed since
            runs = {run.id: run for run in family.runs} | runs
            erased = [runs[run_id] for run_id in ids] + [r for r in erased if isinstance(r, Kept) and not family.left]
        self._seen_to |= runs.keys()
        self.outcome.left = [(run, why) for run, why in self.outcome.left if run.id not in runs]
        for run_id in runs:  # it may have been left as a copy, and since been found as a run of its own
            self.outcome.reasons.pop(run_id, None)
        for run_id, why in family.left.items():
            self._leave(runs[run_id], why)
        for run in erased:
            if isinstance(run, Kept) and not self._dry_run:
                self._in_history.append(run)
            else:
                self._count(run)
        if len(self._in_history) >= _AT_ONCE:
            self._erase_in_history()

    def _erase_in_history(self) -> None:
        runs, self._in_history = self._in_history, []
        change = partial(_blank, self._caller.name, self._store.read.now())
        try:
            ids = self._history.rewrite([run.id for run in runs], change)
        except HistoryUnavailable:
            self.outcome.history, ids = "unavailable", []
        for workspace, group in groupby([run for run in runs if run.id in ids], lambda run: run.spec.workspace):
            event = {"type": "history.erased", "by": self._caller.name, "workspace": workspace}
            named = [self._count(run) for run in group]
            self._store.change(partial(_audit, event | {"runs": named}))

    def _count(self, run: Run) -> str:
        self.outcome.erased_count += 1
        if len(self.outcome.erased) < _NAMED:
            self.outcome.erased.append(run)
        return run.id

    def _leave(self, run: Run, why: Why) -> None:
        if run.id not in self.outcome.reasons and len(self.outcome.left) < _NAMED:
            self.outcome.left.append((run, why))
        self.outcome.reasons.setdefault(run.id, why)

    def _find(self, run_id: str) -> Run | None:
        return self._store.read.run(run_id) or next(iter(self._from_history(lambda view: view.runs([run_id]))), None)

    def _from_history(self, question: "Callable[[View], list[T]]") -> list[T]:
        """While it is away, what the store holds is erased all the same."""
        if self._history.is_blank or self.outcome.history == "unavailable":
            return []
        try:
            return self._history.ask(question)
        except HistoryUnavailable:
            self.outcome.history = "unavailable"
            return []


def _obstacle(run: Run) -> Why | None:
    """One that only the history has will never move again, even if it was going when its store was lost."""
    return None if isinstance(run, Kept) else erasure.obstacle(run)


def _quoting(run_id: str, view: "View") -> list[str]:
    return view.quoting(run_id)


def _audit(event: Json, world: Transaction) -> None:
    world.audit(event)


def _blank(by: str, now: float, run: Run, events: list[Json]) -> list[Json] | None:
    if run.erased_at:
        return None
    run.erased_at = now
    for name, value in structs.asdict(blanking.run(run, now)).items():
        setattr(run, name, value)
    at = datetime.fromtimestamp(now, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    erased = {"id": f"{run.id}-{len(events) + 1}", "at": at, "run_id": run.id, "type": "run.erased", "by": by}
    return [*map(blanking.event, events), erased]


def _await_copies(caller: Caller, outcome: Outcome) -> None:
    """A worker takes the erasure to the history and to the embedded store's files, also after this has given up."""
    store, history, deadline = caller.service.store, caller.history, monotonic() + LONGEST_WAIT
    ended, asked = store.read.now(), rewrites.erasures(store.connection)[0]

    def is_copied() -> bool:
        mark = store.trail.mark(history.name)
        return (mark.through > ended or not store.trail.lag(mark)) and (history.is_blank or history.scrub())

    def awaited(condition: Callable[[], bool]) -> Progress:
        while not condition():
            if monotonic() > deadline:
                return "pending"
            sleep(0.1)
        return "done"

    if history.exists:
        outcome.history = outcome.history or awaited(is_copied)
    if rewrites.own_folder(store.connection):
        outcome.files = awaited(lambda: rewrites.erasures(store.connection)[1] >= asked)
