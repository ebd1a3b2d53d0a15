"""The figures of a period, and its decisions one by one.

A question belongs to the period in which it was asked, and an action to the one in which its run was started.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sql
from sqlalchemy import Column, ColumnElement, Row, Subquery, func

from jobs.history.figures import Answers, Decision, Figures, ModelUse, Period
from jobs.history.tables import decisions, effects, runs, votes
from jobs.history.view import View

_LATEST = 20
_LONGEST_REQUEST = 32_000


@dataclass(frozen=True)
class Report:
    view: View
    period: Period

    def figures(self) -> Figures:
        asked = sql.select(decisions).where(self._asked).subquery()
        latest = self._decisions().order_by(decisions.c.asked_at.desc()).limit(_LATEST)
        return Figures(
            asked=self._answers(asked, asked.c.verdict, None)[""],
            by_tool=dict(self._answers(asked, asked.c.verdict, asked.c.tool)),
            by_person=dict(self._answers(given := self._last_votes(), given.c.vote, given.c.voter)),
            actions=self._actions(),
            statuses=self._runs_by(runs.c.status),
            stop_reasons=self._runs_by(runs.c.stop_reason),
            models=self._models(),
            latest=[Decision(**row._asdict()) for row in self._rows(latest)],
        )

    def decisions(self, after: Decision | None, most: int) -> list[Decision]:
        """Oldest first."""
        query = self._decisions().order_by(*(order := (decisions.c.asked_at, decisions.c.run_id, decisions.c.number)))
        if after:
            last = sql.tuple_(sql.literal(after.asked_at, decisions.c.asked_at.type), after.run_id, after.number)
            query = query.where(decisions.c.asked_at >= after.asked_at, sql.tuple_(*order) > last)
        return [Decision(**row._asdict()) for row in self._rows(query.limit(most))]

    @property
    def _asked(self) -> ColumnElement[bool]:
        return self.view.own(decisions) & self._within(decisions.c.asked_at)

    @property
    def _started(self) -> ColumnElement[bool]:
        return self.view.own(runs) & self._within(runs.c.created_at)

    def _within(self, moment: Column[float]) -> ColumnElement[bool]:
        since, until = self.period
        return sql.and_(moment >= (since or 0), moment < until if until else sql.true())

    def _rows(self, query: sql.Executable) -> list[Row[*tuple[Any, ...]]]:
        return list(self.view.connection.execute(query))

    def _decisions(self) -> sql.Select[*tuple[Any, ...]]:
        request = sql.select(func.substr(effects.c.arguments, 1, _LONGEST_REQUEST)).where(
            effects.c.run_id == decisions.c.run_id, effects.c.id == decisions.c.effect_id, decisions.c.effects == 1
        )
        about = runs.c.title, runs.c.subject, runs.c.idempotency_key, runs.c.erased_at
        query = sql.select(decisions, *about, request.scalar_subquery().label("request"))
        return query.join_from(decisions, runs, runs.c.id == decisions.c.run_id).where(self._asked)

    def _last_votes(self) -> Subquery:
        """Someone who answers one question twice, as after another's edit, counts once."""
        same = {"partition_by": (votes.c.run_id, votes.c.decision_number, votes.c.voter)}
        every = (
            sql.select(
                votes.c.voter,
                votes.c.vote,
                votes.c.seconds,
                func.max(sql.cast(votes.c.edited, sql.Integer)).over(**same).label("edited"),  # type: ignore[arg-type]
                func.row_number().over(**same, order_by=votes.c.number.desc()).label("age"),  # type: ignore[arg-type]
            )
            .join_from(
                decisions,
                votes,
                (votes.c.run_id == decisions.c.run_id) & (votes.c.decision_number == decisions.c.number),
            )
            .where(self._asked)
            .subquery()
        )
        return sql.select(every).where(every.c.age == 1, every.c.vote != "take_back").subquery()

    def _answers(
        self, rows: Subquery, answer: ColumnElement[str], by: ColumnElement[str] | None
    ) -> defaultdict[str, Answers]:
        groups, found = [] if by is None else [by], defaultdict[str, Answers](Answers)
        counts = sql.select(answer, rows.c.edited, func.count(), *groups).group_by(*groups, answer, rows.c.edited)
        for said, edited, count, *name in self._rows(counts):
            found["".join(name)].add(said, bool(edited), count)
        ranked = (
            sql.select(
                rows.c.seconds,
                func.row_number().over(partition_by=groups, order_by=rows.c.seconds).label("rank"),
                func.count().over(partition_by=groups).label("among"),
                *[group.label("name") for group in groups],
            )
            .where(rows.c.seconds.is_not(None))
            .subquery()
        )
        names, twice = [ranked.c.name] if groups else [], ranked.c.rank * 2
        median = func.avg(sql.case((twice.between(ranked.c.among, ranked.c.among + 2), ranked.c.seconds)))
        for middle, longest, *name in self._rows(
            sql.select(median, func.max(ranked.c.seconds), *names).group_by(*names)
        ):
            found["".join(name)].median, found["".join(name)].longest = middle, longest
        return found

    def _actions(self) -> dict[str, Counter[str]]:
        query = sql.select(effects.c.tool, effects.c.state, func.count()).group_by(effects.c.tool, effects.c.state)
        query = query.join_from(runs, effects, runs.c.id == effects.c.run_id)
        found = defaultdict[str, Counter[str]](Counter)
        for tool, state, count in self._rows(query.where(self._started, ~effects.c.read_only, runs.c.kind != "undo")):
            found[tool][state] = count
        return dict(sorted(found.items(), key=lambda entry: (-entry[1].total(), entry[0])))

    def _runs_by(self, column: Column[str]) -> Counter[str]:
        query = sql.select(column, func.count()).where(self._started, column.is_not(None)).group_by(column)
        return Counter({name: count for name, count in self._rows(query)})  # noqa: C416

    def _models(self) -> list[ModelUse]:
        used = runs.c.input_tokens + runs.c.output_tokens > 0
        query = sql.select(
            runs.c.provider,
            runs.c.model,
            func.count(),
            func.sum(sql.cast(runs.c.input_tokens, sql.Double)),
            func.sum(sql.cast(runs.c.output_tokens, sql.Double)),
            func.sum(runs.c.cost),
            func.count(sql.case((runs.c.cost.is_(None) & used, 1))),
        )
        query = query.where(self._started, runs.c.model.is_not(None)).group_by(runs.c.provider, runs.c.model)
        return sorted((ModelUse(*row) for row in self._rows(query)), key=lambda use: (-(use.cost or 0), -use.runs))
