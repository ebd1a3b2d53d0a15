"""Keeps credentials out of what is shown, logged or stored in the clear."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

MASK = "•••"
# Anything shorter would also blank ordinary words and numbers.
SHORTEST_SECRET = 8
_SECRET_NAME = re.compile(
    r"auth(?!or$)|token|secret|passw|^pass$|^pw$|pwd|sig(nature)?$|credential|cookie|key$|^code$", re.I
)
_CREDENTIAL_NAME = re.compile(
    r"auth(orization|entication)?$|token|secret|passw|^pass$|^pw$|pwd|sig(nature)?$|credential|cookie|key$|^code$", re.I
)
_RANDOM = re.compile(r"(?=.*\d)(?=.*[a-zA-Z])[\w:.=+~%-]{20,}|(?=.*[a-z])(?=.*[A-Z])[a-zA-Z]{20,}")
# Zapier's and Slack's hooks are secret from here on, however short or plain they look.
_HOOK = re.compile(r"/hooks/(?:catch|standard|callback)/(.+)|/services/T\w+/B\w+/(.+)")
# So is the token in the address of Make's and Zapier's MCP servers.
_MCP_TOKEN = re.compile(r"/mcp/(?:(?:api/v1/)?u|s|server/[^/]+/t)/(([^/]+).*)")


def names_a_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def names_a_credential(name: str) -> bool:
    """Narrower than a secret: AUTH0_TENANT is better hidden, but says where a request goes, not that it may."""
    return bool(_CREDENTIAL_NAME.search(name)) and "idempoten" not in name.lower()


def origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}".lower()


def looks_random(text: str) -> bool:
    return bool(_RANDOM.fullmatch(text))


def hook_secret(path: str) -> str:
    hook = _HOOK.search(path) or _MCP_TOKEN.search(path)
    return hook[1] or hook[2] if hook else ""


def token_in(path: str) -> str:
    return found[2] if (found := _MCP_TOKEN.search(path)) else ""


@lru_cache(maxsize=256)
def shown_url(url: str) -> str:
    """Where a request goes, without the parts that would let a reader send one too."""
    parts = urlsplit(url)
    secret = hook_secret(parts.path)
    # A random segment may be a hook's secret or a record's id. Its end tells one record from another.
    segments = parts.path.removesuffix(secret).split("/")
    path = "/".join(MASK + segment[-4:] if looks_random(segment) else segment for segment in segments)
    query = "&".join(
        name + equals + (MASK if names_a_secret(name) or looks_random(value) else value)
        for name, equals, value in (pair.partition("=") for pair in parts.query.split("&"))
    )
    return origin(url) + path + (MASK if secret else "") + (f"?{query}" if query else "")


def shown_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """What looks random may be a secret or an id. Its end tells one from another."""

    def shown(word: str) -> str:
        return MASK + word[-4:] if _RANDOM.fullmatch(word) else word

    return {name: MASK if names_a_secret(name) else " ".join(map(shown, v.split(" "))) for name, v in headers.items()}


def scrub(value: Any, secrets: Iterable[str]) -> Any:
    """Blank each secret in the texts of a JSON value, as it is spelled. Stored digests depend on exactly this."""
    known = sorted({secret for secret in secrets if len(secret) >= SHORTEST_SECRET}, key=len, reverse=True)

    def clean(item: Any) -> Any:
        if isinstance(item, dict):
            return {name: clean(inner) for name, inner in item.items()}
        if isinstance(item, list):
            return [clean(inner) for inner in item]
        if isinstance(item, str):
            for secret in known:
                item = item.replace(secret, MASK)
        return item

    return clean(value) if known else value
