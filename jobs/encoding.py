"""A request's fields as bytes: JSON, a form, a multipart body or a query."""

import codecs
import hashlib
import re
from collections.abc import Iterator
from typing import Any, Literal
from urllib.parse import quote, urlencode, urlsplit, urlunsplit

from msgspec import Struct

from connectors.common import jsontext
from connectors.common.jsontext import as_text
from connectors.http.exchange import Outbound

Format = Literal["json", "form", "multipart"]
Lists = Literal[
    "indexed",  # tags[0]=a&tags[1]=b
    "repeated",  # tags=a&tags=b
    "brackets",  # tags[]=a&tags[]=b
    "commas",  # tags=a,b
]
ListStyle = Lists | Literal["format_1"] | None  # format 1 numbered even the items of `tags[]`
_FORM, _MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
_IN_QUOTES = {ord('"'): "%22", ord("\r"): "%0D", ord("\n"): "%0A", ord("\\"): "%5C"}


class Unfillable(ValueError):
    """No request can be made of these values. The message starts with the name of the one at fault."""


class Call(Struct, frozen=True):
    method: str
    url: str
    headers: dict[str, str]
    body: Any
    format: Format
    lists: ListStyle = None
    text: str | None = None  # the JSON that `body` was read from, which its writer may have signed
    mcp_tool: str | None = None  # it is called over MCP, with `body` as its arguments

    @property
    def verb(self) -> str:
        """What people read before its address."""
        return f"MCP tool {self.mcp_tool} at" if self.mcp_tool else self.method

    def outbound(self, timeout: float) -> Outbound:
        """Raises Unfillable."""
        if self.mcp_tool and not isinstance(self.body, dict):
            raise Unfillable('body: an MCP tool takes a group of fields, such as {"name": "value"}')
        if self.body is None:
            return Outbound(self.method, self.url, self.headers, None, timeout)
        others = {name: value for name, value in self.headers.items() if name.lower() != "content-type"}
        try:
            content, kind = self._content(content_type(self.headers))
        except UnicodeEncodeError as error:
            letter = error.object[error.start]
            raise Unfillable(f"body: the charset in Content-Type has no {letter!r}. Use charset=utf-8 there") from None
        return Outbound(self.method, self.url, {"Content-Type": kind} | others, content, timeout)

    def _content(self, own_type: str) -> tuple[bytes, str]:
        if isinstance(self.body, str):
            return self.body.encode(_charset(own_type)), own_type or "text/plain; charset=utf-8"
        if self.format == "multipart" or _MULTIPART in own_type.lower():
            return _multipart(list(pairs("", self.body, self.lists)))
        if self.format == "form" or _FORM in own_type.lower():
            form = urlencode(list(pairs("", self.body, self.lists)), encoding=_charset(own_type), errors="strict")
            return form.encode(), own_type or _FORM
        return self.text.encode() if self.text else jsontext.encode(self.body), own_type or "application/json"


def content_type(headers: dict[str, str]) -> str:
    return next((value for name, value in headers.items() if name.lower() == "content-type"), "")


def takes_any_text(own_type: str) -> bool:
    """Under such a type, text that only opens like JSON is no mistake: it may be one document on each line."""
    kind = own_type.partition(";")[0].strip().lower()
    return kind not in ("", _FORM, _MULTIPART) and not kind.endswith(("/json", "+json"))


def with_query(url: str, values: Any, lists: ListStyle) -> str:
    parts = urlsplit(url)
    # A pair that the tool's own URL sets is not the caller's to repeat.
    fixed = {pair.partition("=")[0] for pair in parts.query.split("&")}
    extra = urlencode([pair for pair in pairs("", values, lists) if pair[0] not in fixed], quote_via=quote)
    return urlunsplit(parts._replace(query="&".join(filter(None, [parts.query, extra]))))


def pairs(name: str, value: Any, lists: ListStyle) -> Iterator[tuple[str, str]]:
    """A value as the pairs of a form. A name that ends in [] says itself how its list is written."""
    if isinstance(value, list) and name:
        plain = not any(isinstance(item, dict | list) for item in value)
        if name.endswith("[]") and lists != "format_1":
            named = [(name, item) for item in value]
        elif lists == "brackets" or (lists == "repeated" and plain):
            named = [(f"{name}[]" if lists == "brackets" else name, item) for item in value]
        elif lists == "commas" and plain:
            named = [(name, _joined(name, value))]
        else:
            named = [(f"{name}[{position}]", item) for position, item in enumerate(value)]
    elif isinstance(value, dict | list):
        inside = value.items() if isinstance(value, dict) else enumerate(value)
        named = [(_within(name, str(part), lists), item) for part, item in inside]
    else:
        yield from [] if value is None else [(name, as_text(value))]
        return
    for inner, item in named:
        yield from pairs(inner, item, lists)


def _within(name: str, part: str, lists: ListStyle) -> str:
    if name and part.endswith("[]") and lists != "format_1":
        return f"{name}[{part[:-2]}][]"
    return f"{name}[{part}]" if name else part


def _joined(name: str, items: list[Any]) -> str | None:
    texts = [as_text(item) for item in items if item is not None]
    if any("," in text for text in texts):
        raise Unfillable(f"{name}: its items are sent with commas between them, so none can hold a comma")
    return ",".join(texts) if texts else None


def _multipart(fields: list[tuple[str, str]]) -> tuple[bytes, str]:
    """The boundary comes from the content, so no value can hold it, and a resend is the same bytes."""
    parts = [
        f'Content-Disposition: form-data; name="{name.translate(_IN_QUOTES)}"\r\n\r\n{value}'.encode()
        for name, value in fields
    ]
    boundary = hashlib.sha256(b"".join(parts)).hexdigest()[:40].encode()
    content = b"".join(b"--%s\r\n%s\r\n" % (boundary, part) for part in parts) + b"--%s--\r\n" % boundary
    return content, f"{_MULTIPART}; boundary={boundary.decode()}"


def _charset(own_type: str) -> str:
    """What the tool's own Content-Type promises, if that is one of the old single-byte sets. JSON is always UTF-8."""
    declared = re.search(r'charset="?(iso-?8859-\d+|latin-?\d|windows-125\d|cp125\d)\b', own_type, re.I)
    try:
        name = codecs.lookup(declared[1]).name if declared and "json" not in own_type.lower() else "utf-8"
    except LookupError:
        return "utf-8"
    return "cp1252" if name == "iso8859-1" else name  # as browsers read it, with € and curly quotes
