"""A condition on the sum of many requests, such as all refunds of one charge in a day."""

from decimal import Decimal
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from approval.conditions import as_number
from connectors.common.inputs import PLAIN_NUMBER, Duration, Input, Listed, is_grouped, misplaced
from connectors.common.jsontext import Json, as_content, lookup
from connectors.common.plain import Plain
from connectors.common.text import spoken_span

COUNT = "count"


class Total(Input):
    total: str = Field(description="The field to add up, or `count` for the number of requests.")
    by: Listed[str] = Field([], max_length=5, description="Fields for each of whose values there is a sum of its own.")
    within: Duration
    op: Literal[">", ">="] = ">"
    value: Any

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        self.total = self.total.strip()
        if is_grouped(self.value):
            raise misplaced("value", PLAIN_NUMBER)
        if as_number(self.value) is None:
            raise misplaced("value", "write the limit as a number with no unit, such as 1250.50")
        return self

    @property
    def fields(self) -> list[str]:
        return [*([] if self.total == COUNT else [self.total]), *self.by]

    def amount_in(self, arguments: Json) -> Decimal | None:
        """None if it cannot be told. One below zero makes no room for others."""
        amount = Decimal(1) if self.total == COUNT else as_number(_found(arguments, self.total))
        return None if amount is None else max(amount, Decimal(0))

    def group_of(self, arguments: Json) -> list[str] | None:
        values = [as_content(_found(arguments, name)).strip().casefold() for name in self.by]
        return values if all(values) else None

    def is_passed_by(self, total: Decimal) -> bool:
        limit = as_number(self.value) or 0
        return total > limit if self.op == ">" else total >= limit

    def __str__(self) -> str:
        what = "the number of requests" if self.total == COUNT else f"the total of {self.total}"
        of = f" for this {' and '.join(self.by)}" if self.by else ""
        return f"{what}{of} in {spoken_span(self.within)} is {'above' if self.op == '>' else 'at least'} {self.value}"


class Reached(Plain):
    """What a total came to with one request."""

    total: str
    by: list[str] = []
    within: float
    makes: str  # a decimal number


def _found(arguments: Json, name: str) -> Any:
    try:
        return lookup(arguments, name)
    except KeyError:
        return None
