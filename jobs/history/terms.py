"""What a run is found by: its words and its filters, each as a number.

A word is found whole, in any case and with or without its accents. Where words are joined without a space, as in
A-1037, a mail address or Chinese, each is a term and so is each pair of neighbours, and a search asks for the pairs.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from hashlib import blake2b
from itertools import pairwise
from typing import Any

from connectors.common.jsontext import as_text
from jobs.model import Run
from jobs.rules import indexes

# So much is found of each text, and of each run. A batch of 2,000 rows has about 30,000 terms.
LONGEST_TEXT, MOST_TERMS = 20_000, 100_000
_MOST_ASKED = 30
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_LETTERS_OR_DIGITS = re.compile(r"\d+|\D+")
_MARKS = re.compile("[\u00ad\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u200b-\u200f\u2060\ufeff]")
_PLAIN = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ð": "d", "æ": "ae", "œ": "oe", "\u0131": "i"})
_UMLAUT = re.compile("(?<=[aou])\u0308")
_PREFIXED_NAME = re.compile(r"\b(?:(?:v[ao]n|de[lnr]?|d[aiu]|te[nr]|l[ae]|[ae]l)[ -]|[od]['’]){1,3}[a-z]+")
_NEEDLESS_ZEROS = re.compile(r"(?<![\d.,])(\d+)(?:[.,]0{1,2}|([.,]\d)0)(?![\d.,])")


def of_run(run: Run, comments: list[str]) -> set[int]:
    """Only what anyone who may read the run is shown."""
    spec, effects = run.spec, run.effects
    found = of_filters(
        workspace=spec.workspace,
        key=spec.key_name,
        subject=spec.subject,
        status=run.status,
        stop_reason=run.stop.reason if run.stop else None,
        idempotency_key=None if run.erased_at else spec.idempotency_key,
    )
    tools = {effect.tool for effect in effects}
    found.update([_of_filter("tool", tool) for tool in tools], [_of_filter("quoting", other) for other in run.quotes])
    if run.erased_at:
        return found
    said: list[Any] = [spec.title, spec.subject, spec.idempotency_key, *tools, *comments]
    said += [value for effect in effects for value in (effect.arguments, effect.proposed)]
    said += [spec.agent and spec.agent.input, run.output, run.output_json, run.partial_output, spec.context]
    said += [effect.response.body for effect in effects if effect.response]
    text = _decomposed(" ".join(_texts(said, [])))
    text = _folded(text if (other := _with_e(text)) == text else f"{text} {other}")
    names = ["".join(_WORD.findall(name)) for name in _PREFIXED_NAME.findall(text)]  # van den Berg, O'Brien
    for joined in dict.fromkeys(text.split() + names):
        words = _words(joined)
        found.update(map(_number, words), map(_number, map(" ".join, pairwise(words))))
        if len(found) >= MOST_TERMS:
            break
    return found


def of_query(text: str) -> list[list[int]]:
    """The terms of each spelling that is looked for: Schröder also as Schroeder, and 19.90 as 19.9."""
    other = _NEEDLESS_ZEROS.sub(r"\1\2", _with_e(text := _decomposed(text)))
    return [_asked(spelling) for spelling in dict.fromkeys([text, other])]


def _asked(text: str) -> list[int]:
    wanted: list[str] = []
    for words in map(_words, _folded(text).split()):
        wanted += map(" ".join, pairwise(words)) if len(words) > 1 else words
    return [_number(term) for term in dict.fromkeys(wanted)][:_MOST_ASKED]


def of_filters(**filters: str | None) -> set[int]:
    return {_of_filter(name, value) for name, value in filters.items() if value}


@lru_cache(maxsize=64)  # most runs share their key, tool and status
def _of_filter(name: str, value: str) -> int:
    return _number(f"{name}:{indexes.spelled(value).casefold() if name in ('tool', 'subject') else value.strip()}")


def _texts(values: Iterable[Any], found: list[str]) -> list[str]:
    for value in values:
        if value is None or isinstance(value, bool):
            continue
        if isinstance(value, dict):
            _texts(value.values(), found)
        elif isinstance(value, list):
            _texts(value, found)
        else:
            found.append((value if isinstance(value, str) else as_text(value))[:LONGEST_TEXT])
    return found


def _decomposed(text: str) -> str:
    return text.lower() if text.isascii() else unicodedata.normalize("NFKD", text).casefold()


def _with_e(text: str) -> str:
    return text if text.isascii() else _UMLAUT.sub("e", text).replace("ø", "oe")


def _folded(text: str) -> str:
    return text if text.isascii() else _MARKS.sub("", text).translate(_PLAIN)


def _words(joined: str) -> list[str]:
    """INV1037 is two words, and a random id is one."""
    if joined.isascii() and (joined.isalpha() or joined.isdecimal()):
        return [joined]
    words: list[str] = []
    for word in _WORD.findall(joined):
        parts = [word] if word.isalpha() or word.isdecimal() else _LETTERS_OR_DIGITS.findall(word)
        words += parts if len(parts) <= 3 else [word]
    return words


def _number(term: str) -> int:
    return int.from_bytes(blake2b(term.encode(errors="replace"), digest_size=8).digest(), signed=True)
