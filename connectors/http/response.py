"""Reads the status and headers of an answer, and leaves its body to the standard library.

That would read the headers with its mail parser, which is slow. It also takes any informational status but 100 for the
answer.
"""

import http.client
import re
from collections.abc import Iterator

_STATUS = re.compile(r"\s*HTTP/(1\.\S*|0\.9)\s+([1-9]\d\d)(?!\S)", re.A)
_LONGEST_LINE, _MOST_LINES = 65536, 100


class Response(http.client.HTTPResponse):
    fields: dict[str, str]  # its headers, by their names in lower case. Of a repeated one, the last

    def begin(self) -> None:
        self.status, version, fields = 100, "", list[tuple[str, str]]()
        while self.status < 200 and self.status != 101:
            lines = self._head()
            if not (found := _STATUS.match(next(lines, ""))):
                raise http.client.BadStatusLine("")
            version, self.status, fields = found[1], int(found[2]), _fields(lines)

        self.fields, first = dict(fields), dict(reversed(fields))
        length, connection = first.get("content-length", "").removeprefix("+"), first.get("connection", "").lower()
        self.chunked, self.chunk_left = first.get("transfer-encoding", "").lower() == "chunked", None
        self.length = int(length) if length.isdecimal() and len(length) < 20 and not self.chunked else None
        if self.status in (101, 204, 304):
            self.length, self.chunked = 0, False
        stays_open = "keep-alive" in connection if version in ("0.9", "1.0") else "close" not in connection
        self.will_close = not stays_open or self.status == 101 or (self.length is None and not self.chunked)

    def _head(self) -> Iterator[str]:
        for _ in range(_MOST_LINES + 1):
            if len(line := self.fp.readline(_LONGEST_LINE + 1)) > _LONGEST_LINE:
                break
            if line in (b"\r\n", b"\n", b""):
                return
            yield line.decode("latin-1")
        raise http.client.HTTPException("its headers are too long")


def _fields(lines: Iterator[str]) -> list[tuple[str, str]]:
    fields: list[tuple[str, str]] = []
    for line in lines:
        if line[0] in " \t" and fields:  # the header before goes on
            name, value = fields.pop()
            value += " " + line.lstrip(" \t")
        else:
            name, _, value = line.partition(":")
        fields.append((name.lower(), value.strip(" \t\r\n")))
    return fields
