"""The newest runs that have all of some terms.

It goes back in time by stretches. In each, it reads the runs of whichever term is rarest there and looks the other
terms up, so its cost depends on how far it must look for a page, and not on how many runs there are.
"""

from functools import cache
from typing import Any

import sqlalchemy as sql
from sqlalchemy import Connection

from jobs.history.tables import terms

# Runs of the rarest term in each stretch. After these a page comes back short, with a cursor, as the store's do.
_STRETCHES = (250, 1000, 4000, 4750)
# The planner cannot know which terms are common, and would read and sort all of one.
_BY_INDEX = sql.text(
    "SELECT set_config('enable_sort', 'off', true), set_config('enable_bitmapscan', 'off', true), "
    "set_config('enable_seqscan', 'off', true)"
)


def places(connection: Connection, wanted: list[int], start: int, end: int, most: int) -> tuple[list[int], int | None]:
    """Up to `most` from `start` to before `end`, and the place at which it gave up, if it did."""
    if connection.dialect.name == "postgresql":
        connection.execute(_BY_INDEX)
    found: list[int] = []
    for size in _STRETCHES:
        reaches = [start]
        if len(wanted) > 1:
            asked = {"start": start, "end": end, "skip": size - 1} | _named(wanted)
            reaches = [reach or start for reach in connection.execute(_reaches(len(wanted)), asked).one()]
        rarest_first = [term for _, term in sorted(zip(reaches, wanted, strict=True))]
        asked = {"start": min(reaches), "end": end, "most": most - len(found)} | _named(rarest_first)
        found += connection.scalars(_having(len(wanted)), asked)
        if (end := min(reaches)) == start or len(found) == most:
            return found, None
    return found, end


def _named(wanted: list[int]) -> dict[str, int]:
    return {f"term{number}": term for number, term in enumerate(wanted)}


def _newest_with(number: int) -> sql.Select[Any]:
    between = (terms.c.place >= sql.bindparam("start")) & (terms.c.place < sql.bindparam("end"))
    having = terms.c.term == sql.bindparam(f"term{number}")
    return sql.select(terms.c.place).where(having, between).order_by(terms.c.place.desc())


@cache
def _reaches(count: int) -> sql.Executable:
    """How far back each term's stretch would go."""
    skip = sql.bindparam("skip", type_=sql.Integer)
    return sql.select(*(_newest_with(number).limit(1).offset(skip).scalar_subquery() for number in range(count)))


@cache
def _having(count: int) -> sql.Executable:
    query = _newest_with(0).limit(sql.bindparam("most", type_=sql.Integer))
    for number in range(1, count):
        other = terms.alias()
        same = (other.c.term == sql.bindparam(f"term{number}")) & (other.c.place == terms.c.place)
        # Not EXISTS, which PostgreSQL may turn into a join that reads all of the other term.
        query = query.where(sql.select(other.c.place).where(same).scalar_subquery().is_not(None))
    return query
