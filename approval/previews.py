"""Markdown, HTML and pictures as they will look. Nothing in a preview runs, hides text or is loaded unasked."""

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from typing import TYPE_CHECKING

from markupsafe import Markup

from approval.fields import Field
from approval.visible_text import visible

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

# A web process renders these while other requests wait.
LONGEST = 200_000
_MOST_TAGS = 6000
_MOST_ORIGINS = 20
_REPEATED = ("a", "b", "big", "code", "em", "font", "i", "nobr", "s", "small", "strike", "strong", "tt", "u")
_UNWANTED = {"details", "summary", "map", "area", "bdo", "rp"}
_UNSEEN = {"script", "style", "title"}
_EMBEDDED = re.compile(r"data:image/(png|jpeg|gif|webp);base64,[\w+/=\s]+", re.A)
_ADDRESS = re.compile(r"(https?://([a-z0-9.-]+)(?::\d{1,5})?)(?:[/?#][^\\\x00-\x1f]*)?", re.I | re.A)


@dataclass
class Pictures:
    """Which pictures one page may load. To load one tells its host, which a model may have chosen, whatever is in its
    address."""

    hosts: Sequence[str] = ()
    asked_for: bool = False
    origins: set[str] = field(default_factory=set)  # those that are loaded, for the page's security policy
    held_back: set[str] = field(default_factory=set)  # the hosts of the others

    def admits(self, address: str) -> bool:
        if not (found := _ADDRESS.fullmatch(address)):
            return bool(_EMBEDDED.fullmatch(address))
        origin, host = found[1].lower(), found[2].lower()
        wanted = self.asked_for or any(fnmatchcase(host, pattern.lower()) for pattern in self.hosts)
        if wanted and len(self.origins | {origin}) <= _MOST_ORIGINS:
            self.origins.add(origin)
            return True
        self.held_back.add(host)
        return False


def of(shown: Field, pictures: Pictures, longest: int = LONGEST) -> Markup | None:
    """None if it is to be shown as the text that it is."""
    text = shown.exact.strip()
    if shown.preview == "image" and pictures.admits(text):
        return Markup('<img src="{}" alt="{}" referrerpolicy="no-referrer">').format(text, shown.label)
    if shown.preview == "link" and _is_link(text):
        return Markup('<a href="{0}" target="_blank" rel="noopener noreferrer nofollow">{0}</a>').format(text)
    if shown.preview not in ("markdown", "html") or not text or len(text) > longest:
        return None

    def keep(tag: str, name: str, value: str) -> str | None:
        allowed = pictures.admits(value.strip()) if name == "src" else name != "href" or _is_link(value.strip())
        return value if allowed else None

    source = _markdown().render(shown.exact) if shown.preview == "markdown" else text
    if source.count("<") > _MOST_TAGS:
        return None
    import nh3

    cleaned = nh3.clean(
        _balanced(source),
        tags=nh3.ALLOWED_TAGS - _UNWANTED,
        attribute_filter=keep,
        url_schemes={"http", "https", "mailto", "data"},
        link_rel="noopener noreferrer nofollow",
        set_tag_attribute_values={"a": {"target": "_blank"}, "img": {"referrerpolicy": "no-referrer"}},
    )
    return Markup(visible(cleaned))


def words_of(shown: Field) -> str:
    """For a mail or a list, where HTML source would tell the reader nothing. The result is text, not markup."""
    if shown.preview != "html":
        return shown.text
    text = re.sub(rf"<({'|'.join(_UNSEEN)})\b.*?(</\1>|\Z)", "", shown.exact[:LONGEST], flags=re.I | re.S)
    text = re.sub(r"</(p|div|h\d|li|tr)>|<br\b", r"\n\g<0>", text, flags=re.I)
    text = visible(html.unescape(re.sub(r"<[a-zA-Z/!][^<>]*>", "", text)))
    return "\n".join(filter(None, (" ".join(line.split()) for line in text.split("\n"))))


def _balanced(source: str) -> str:
    """An HTML parser repeats each unclosed <b> or <a> in every later paragraph, so a few kilobytes can become
    gigabytes. Under other names, they are closed like any other tag."""
    import nh3

    renamed = re.sub(rf"(</?)({'|'.join(_REPEATED)})(?=[\s/>])", r"\1x-\2", source, flags=re.I | re.A)
    closed = nh3.clean(
        renamed,
        tags=nh3.ALLOWED_TAGS - _UNWANTED | {f"x-{name}" for name in _REPEATED},
        attributes=nh3.ALLOWED_ATTRIBUTES | {"x-a": {"href"}},
        clean_content_tags=_UNSEEN,
        url_schemes={"http", "https", "mailto", "data"},
    )
    return re.sub(r"(</?)x-", r"\1", closed)


def _is_link(address: str) -> bool:
    return bool(re.fullmatch(r"(https?://[^/\s\\]|mailto:)[^\n\\]*", address, re.I))


@cache
def _markdown() -> "MarkdownIt":
    """HTML in Markdown is shown as text, so that it cannot hide anything. So are references, each use of which would
    repeat an address of any length."""
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark", {"html": False, "breaks": True})
    return parser.enable(["table", "strikethrough"]).disable("reference")
