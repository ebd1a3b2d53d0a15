"""CSV that a spreadsheet opens as it was written: no text becomes a formula, a date or a rounded number."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from datetime import datetime

from connectors.common.text import shorten

Cell = str | int | datetime | None
BOM = "\ufeff"  # without it, Excel takes the file for the system's old code page
_LONGEST_CELL = 32_000  # Excel's is 32,767, and what is over spills into the next row
_BREAKS = re.compile(r"\r\n|[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_SIGN = "=+\\-@\uff1d\uff0b\uff0d\uff20"
_FORMULA = re.compile(rf"[\s\"]*[{_SIGN}]")
# A spreadsheet that expects the other separator starts a cell there, whatever the quotes say.
_INNER_FORMULA = re.compile(rf'(?<=[,;])(?="*[{_SIGN}])')
_SHORT_NUMBER = re.compile(r"0|[1-9][0-9]{0,10}")
_MONTH = re.compile(
    r"(?:januar|februar)y?|march|märz|april|ju[nl][eiy]|august|(?:sept|nov|de[cz])ember|o[ck]tober|sept"
    r"|jan|feb|m[aä]r|apr|ma[iy]|ju[nl]|aug|sep|o[ck]t|nov|de[cz]",
    re.I,
)
_NUMBER_OR_TIME = re.compile(r"[\d\s.,:/()%$€£+\-etz]+([ap]m?)?", re.I)


def lines(rows: Iterable[Sequence[Cell]], separator: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\r\n").writerows([map(_written, row) for row in rows])
    return text.getvalue()


def _written(cell: Cell) -> str:
    if isinstance(cell, datetime):
        return f"{cell:%Y-%m-%d %H:%M:%S}"
    if not isinstance(cell, str):
        return "" if cell is None else str(cell)
    text = shorten(_INNER_FORMULA.sub("'", _BREAKS.sub(" ", cell)), _LONGEST_CELL)
    return f"'{text}" if _FORMULA.match(text) or _would_be_converted(text.strip()) else text


def _would_be_converted(text: str) -> bool:
    if text.lower() in ("true", "false"):
        return True
    rest = _MONTH.sub("-", text)
    return bool(_NUMBER_OR_TIME.fullmatch(rest) and re.search(r"\d", rest) and not _SHORT_NUMBER.fullmatch(text))
