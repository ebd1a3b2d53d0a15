"""What a run is found by: its words and its filters, each as a number.

A word is found whole, in any case and with or without its accents. Where words are joined without a space, as in
A-1037, a mail address or Chinese, each is a term and so is each pair of neighbours, and a search asks for the pairs.
"""

import re
import unicodedata
from collections.abc import Iterator
from hashlib import blake2b
from itertools import chain, pairwise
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
    found.update(*(of_filters(tool=tool) for tool in tools))
    found.update(*(of_filters(quoting=run_id) for run_id in run.quotes))
    if run.erased_at:
        return found
    said = chain(
        [spec.title, spec.subject, spec.idempotency_key, *tools, *comments],
        (value for effect in effects for value in (effect.arguments, effect.proposed)),
        [spec.agent and spec.agent.input, run.output, run.output_json, run.partial_output, spec.context],
        (effect.response.body for effect in effects if effect.response),
    )
    seen: set[str] = set()
    for text in chain.from_iterable(map(_texts, said)):
        decomposed = _decomposed(text[:LONGEST_TEXT])
        spellings = [decomposed, _UMLAUT.sub("e", decomposed)] if "\u0308" in decomposed else [decomposed]
        for joined in (joined for spelling in spellings for joined in _folded(spelling).split()):
            if joined not in seen:
                seen.add(joined)
                words = _words(joined)
                found.update(map(_number, chain(words, map(" ".join, pairwise(words)))))
        if len(found) >= MOST_TERMS:
            break
    return found


def of_query(text: str) -> list[int]:
    wanted: list[str] = []
    for words in map(_words, _folded(_decomposed(text)).split()):
        wanted += map(" ".join, pairwise(words)) if len(words) > 1 else words
    return [_number(term) for term in dict.fromkeys(wanted)][:_MOST_ASKED]


def of_filters(**filters: str | None) -> set[int]:
    def plain(name: str, value: str) -> str:
        return indexes.spelled(value).casefold() if name in ("tool", "subject") else value

    return {_number(f"{name}:{plain(name, value).strip()}") for name, value in filters.items() if value}


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)
    elif value is not None and not isinstance(value, bool):
        yield as_text(value)


def _decomposed(text: str) -> str:
    return text.lower() if text.isascii() else unicodedata.normalize("NFKD", text).casefold()


def _folded(text: str) -> str:
    return text if text.isascii() else _MARKS.sub("", text).translate(_PLAIN)


def _words(joined: str) -> list[str]:
    """INV1037 is two words, and a random id is one."""
    words: list[str] = []
    for word in _WORD.findall(joined):
        parts = [word] if word.isalpha() or word.isdecimal() else _LETTERS_OR_DIGITS.findall(word)
        words += parts if len(parts) <= 3 else [word]
    return words


def _number(term: str) -> int:
    return int.from_bytes(blake2b(term.encode(errors="replace"), digest_size=8).digest(), signed=True)
