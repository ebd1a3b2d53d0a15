"""A request as it goes on the wire. Its path and query keep their spelling, since a signature may rest on it."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, urlsplit

import requests
from msgspec.structs import asdict
from requests.auth import HTTPBasicAuth
from requests.utils import get_auth_from_url

from connectors.http.exchange import Outbound
from connectors.http.proxy import authority

_PARTS = re.compile(r"\s*(https?://[^/?#\\]*)(/[^?#]*)?(\?[^#]*)?(?:#.*)?", re.I | re.S)
# A % that starts no escape, and whatever else no URL may hold.
_UNSENDABLE = re.compile(r"%(?![0-9A-Fa-f]{2})|[^A-Za-z0-9%._~!$&'()*+,;=:@/?\[\]-]+")
_NAME, _VALUE = re.compile(r"[!-9;-~]+"), re.compile(r"(\S[^\r\n]*)?")
_BODILESS = ("GET", "HEAD", "DELETE")


class Origin(NamedTuple):
    secure: bool
    host: str  # in ASCII, and without brackets
    port: int


class Written(Outbound, frozen=True, kw_only=True):
    """With all of its bytes, so it is too late to change its other fields."""

    origin: Origin | None = None  # None if its address or one of its headers cannot be sent
    content: bytes = b""


def _lines(headers: Mapping[str, str]) -> dict[str, str]:
    """By their names in lower case, so that a later one replaces an earlier."""
    if not (all(map(_NAME.fullmatch, headers)) and all(map(_VALUE.fullmatch, headers.values()))):
        raise ValueError("not a header")
    return {name.lower(): f"{name}: {value}\r\n" for name, value in headers.items()}


_USUAL = _lines(
    {"Host": "", "Accept-Encoding": "identity", "User-Agent": "Stopline", "Accept": "application/json, */*;q=0.8"}
)


def written(request: Outbound) -> Written:
    if isinstance(request, Written):
        return request
    try:
        origin, content = _spelled_out(request)
    except ValueError:
        return Written(**asdict(request))
    return Written(**asdict(request), origin=origin, content=content)


def _spelled_out(request: Outbound) -> tuple[Origin, bytes]:
    if not (parts := _PARTS.fullmatch(request.url)):
        raise ValueError("not a web address")
    start, path, query = parts.groups("")
    origin, own = _origin_of(start)
    lines = _USUAL | _lines(request.headers) | own
    if request.body is not None or request.method not in _BODILESS:
        lines["content-length"] = f"Content-Length: {len(request.body or b'')}\r\n"
    target = _UNSENDABLE.sub(lambda found: quote(found[0], errors="surrogatepass"), _without_dots(path) + query)
    head = f"{request.method} {target} HTTP/1.1\r\n{''.join(lines.values())}\r\n"
    return origin, head.encode("latin-1") + (request.body or b"")


@lru_cache(maxsize=256)
def _origin_of(start: str) -> tuple[Origin, dict[str, str]]:
    """With the headers that this part of an address makes."""
    prepared = requests.PreparedRequest()
    prepared.prepare_url(start, None)  # given the rest, it would quote that anew
    prepared.prepare_headers({})
    # prepare_auth() would also announce an empty body.
    if any(login := get_auth_from_url(prepared.url or "")):
        HTTPBasicAuth(*login)(prepared)
    parts = urlsplit(prepared.url or "")
    usual = 443 if (secure := parts.scheme == "https") else 80
    origin = Origin(secure, parts.hostname or "", parts.port or usual)
    host = authority(origin.host.rstrip("."), origin.port).removesuffix(f":{usual}")
    return origin, _lines({"Host": host, **prepared.headers})


def _without_dots(path: str) -> str:
    """/a/../b is /b, as it is to a browser and to curl. An escaped dot is not a step."""
    if "/." not in path:
        return path or "/"
    kept: list[str] = []
    for segment in path.split("/")[1:]:
        if segment == "..":
            del kept[-1:]
        elif segment != ".":
            kept.append(segment)
    return "/" + "/".join([*kept, ""] if path.endswith(("/.", "/..")) else kept)
