"""Numbers that keep the digits they were written with: 19.90 stays 19.90, and still equals 19.9."""

import math
from decimal import Decimal
from typing import Any, Self


class Digits(str):
    """Text that was given as a number with a point or an exponent."""

    __slots__ = ()


class Spelled(float):
    """A number that a float would spell differently, or could not hold. It compares by all of its digits."""

    __slots__ = ("text",)
    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self.text,)

    def __repr__(self) -> str:
        return self.text

    def __str__(self) -> str:
        return Digits(self.text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, int | float) and exact(self) == exact(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = float.__hash__

    def is_integer(self) -> bool:
        return (value := exact(self)) == value.to_integral_value()


def read(text: str) -> float:
    """A JSON number with a point or an exponent. Raises ValueError."""
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"{text[:40]} is not a number that JSON can carry")
    if "e" in text or "E" in text:
        # Exact arithmetic on 1e-99999999 would never end.
        return number if len(text.lower().partition("e")[2].lstrip("+-")) > 3 else Spelled(text)
    return number if repr(number) == text and not number.is_integer() else Spelled(text)


def exact(number: float) -> Decimal:
    return Decimal(repr(number) if isinstance(number, float) else number)


def rounded(value: Any) -> Any:
    """A JSON value with each number as the nearest float, which is all that format 1 kept of it."""
    if isinstance(value, dict):
        return {name: rounded(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [rounded(inner) for inner in value]
    return float(value.text) if isinstance(value, Spelled) else value
