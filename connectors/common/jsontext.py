"""JSON as text: read strictly and within limits, and written with each number as it was read."""

import codecs
import hashlib
import json
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from pydantic import BaseModel
from pydantic_core import to_json

from connectors.common import numbers
from connectors.common.numbers import Digits, Spelled

# Real payloads (Slack blocks, JSON Schemas) stay under twenty levels; pydantic gives up at two hundred.
MAX_DEPTH = 48
MAX_VALUES = 200_000
LEGACY_CHARSETS = ("iso-8859-1", "latin1", "windows-1252")

Json = dict[str, Any]
T = TypeVar("T")


def decode(content: bytes, charset: str = "utf-8") -> str:
    """Text as editors and platforms save it: a byte-order mark outranks the stated charset. Raises ValueError."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        charset = "utf-16"
    elif content.startswith(codecs.BOM_UTF8) or charset.lower() not in LEGACY_CHARSETS:
        charset = "utf-8-sig"
    try:
        return content.decode(charset)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8 text") from None


def parse(text: str) -> Any:
    """Read JSON, or raise ValueError saying where it breaks. Nothing is repaired or guessed."""
    if text.count(",") > MAX_VALUES and sum(part.count(",") for part in text.split('"')[::2]) > MAX_VALUES:
        raise ValueError(f"it holds more than {MAX_VALUES:,} values")
    try:
        value = _strict.decode(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}") from None
    except RecursionError:
        raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep") from None
    if text.count("{") + text.count("[") >= MAX_DEPTH:
        check_depth(value)
    if "\\ud" in text or "\\uD" in text:
        try:
            json.dumps(value, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            raise ValueError("it holds half of an emoji, as happens when text is cut to a fixed length") from None
    return value


def parse_or_text(text: str) -> Any:
    try:
        return parse(text)
    except ValueError:
        return text


def check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
        ]
        if not level:
            return
    raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep")


def _encodable(value: Any) -> Any:
    if isinstance(value, Spelled):
        return msgspec.Raw(value.text)
    if isinstance(value, BaseModel):
        return value.model_dump()
    if isinstance(value, Digits):
        return value[:]
    raise TypeError(f"{type(value).__name__} is not JSON")


encode = msgspec.json.Encoder(enc_hook=_encodable).encode
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode
_decode = msgspec.json.Decoder(float_hook=numbers.read).decode


def dump(value: Any) -> str:
    """Use this for models too: pydantic's own JSON, like the standard library's, respells numbers."""
    return encode(value).decode()


def indented(value: Any) -> str:
    return msgspec.json.format(dump(value), indent=2)


def stored(setting: BaseModel) -> str:
    """Without its defaults."""
    return dump(setting.model_dump(exclude_defaults=True))


def size(value: Any) -> int:
    """In bytes, as JSON."""
    return len(encode(value))


def load(text: str | bytes) -> Any:
    """Read JSON that Stopline wrote itself."""
    return _decode(text)


def as_read(value: Any) -> Any:
    """A struct as the lists and dicts of its JSON."""
    return load(encode(value))


def reader(kind: type[T]) -> Callable[[str | bytes], T]:
    """Like `load`, but into a `Plain`. It raises ValueError for what does not fit."""
    return msgspec.json.Decoder(kind, strict=False, float_hook=numbers.read).decode


def digest(*values: Any) -> str:
    """It takes each number as the nearest float."""
    return hashlib.sha256(_canonical(values).encode()).hexdigest()[:32]


def exact_digest(*values: Any) -> str:
    """It tells 19.90 from 19.9."""
    return hashlib.sha256(msgspec.json.encode(values, enc_hook=_encodable, order="sorted")).hexdigest()[:32]


def same(first: Any, second: Any) -> bool:
    """Like ==, which would take true for 1 and false for 0."""
    if first != second:
        return False
    if isinstance(first, dict):
        return all(same(inner, second[name]) for name, inner in first.items())
    if isinstance(first, list):
        return all(map(same, first, second))
    return isinstance(first, bool) == isinstance(second, bool)


def as_text(value: Any) -> str:
    """A value as it would be typed into a form. Nothing is ""."""
    if isinstance(value, str):
        return value
    if isinstance(value, Spelled):
        return str(value)
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e16 else to_json(value).decode()
    return "" if value is None else dump(value)


def as_content(value: Any) -> str:
    """Like `as_text`, but alike for equal numbers: 80, 80.0 and 8e1 are all "80"."""
    if isinstance(value, dict | list):
        return to_json(value).decode()
    if isinstance(value, Spelled) and value != float(value.text):
        digits, _, exponent = f"{numbers.exact(value):e}".partition("e")
        return str(int(numbers.exact(value))) if value.is_integer() else f"{digits.rstrip('0')}e{exponent}"
    return as_text(numbers.rounded(value))


def lookup(value: Any, path: str) -> Any:
    """The value at a dotted path; KeyError if there is none."""
    for name in path.split("."):
        if isinstance(value, dict):
            value = value[name]
        elif isinstance(value, list) and name.isdecimal() and int(name) < len(value):
            value = value[int(name)]
        else:
            raise KeyError(path)
    return value


def _object(pairs: list[tuple[str, Any]]) -> Json:
    result = dict(pairs)
    if len(result) < len(pairs):
        for name, value in pairs:
            if result[name] != value:
                raise ValueError(f"the field {name!r} is given twice, with different values")
    return result


_strict = json.JSONDecoder(object_pairs_hook=_object, parse_constant=numbers.read, parse_float=numbers.read)
