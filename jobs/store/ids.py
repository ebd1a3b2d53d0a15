"""Run ids sort by age, which is all the ordering that the indexes need."""

import re
import secrets
from bisect import bisect_left

_ALPHABET = "0123456789abcdefghjkmnpqrstvwxyz"
_ID = re.compile(f"run_[{_ALPHABET}]{{20}}")
LAST = "run_" + "z" * 20
# A place has 52 bits of microseconds, which last until 2112, and the first 11 of the random ones.
_DROPPED_BITS = 34


def first_at(moment: float) -> str:
    """Sorts before every id made from this moment on."""
    return "run_" + _base32(int(moment * 1e6), 11)


def new(now: float) -> str:
    return first_at(now) + _base32(secrets.randbits(45), 9)


def is_valid(run_id: str) -> bool:
    return bool(_ID.fullmatch(run_id))


def place(run_id: str) -> int:
    """A number of 63 bits that sorts as the id does. It takes the start of an id too, and any cursor."""
    number = 0
    for letter in run_id.removeprefix("run_").ljust(20, "0"):
        number = number * 32 + min(bisect_left(_ALPHABET, letter), 31)
    return min(number >> _DROPPED_BITS, 2**63 - 1)


def at_place(number: int) -> str:
    return "run_" + _base32(number << _DROPPED_BITS, 20)


def _base32(number: int, width: int) -> str:
    return "".join([_ALPHABET[(number >> shift) & 31] for shift in range(5 * (width - 1), -1, -5)])
