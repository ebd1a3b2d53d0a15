"""The mails that approvers get, each as text and as HTML."""

from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from markupsafe import Markup

from approval import previews
from approval.brand import STOPLINE, Brand
from approval.notice import Notice
from approval.question import Question
from approval.visible_text import unix_lines
from connectors.common.text import counted, shorten, spoken_time

if TYPE_CHECKING:
    from jinja2 import Environment

# Gmail clips a mail at about 100 kB, and would hide the button.
_LONGEST_VALUE = 4000
_ROOM_FOR_VALUES = 12_000
_MOST_FIELDS = 40


@dataclass(frozen=True)
class Letter:
    subject: str
    text: str
    html: str


def request(question: Question, url: str, *, reminder: bool) -> Letter:
    everything = [(field.label, previews.words_of(field)) for field in question.fields]
    everything += [(f"Sent as › {field.label}", field.text) for field in question.sent_as]
    rows, room = [], _ROOM_FOR_VALUES
    for label, text in everything[:_MOST_FIELDS]:
        rows.append((shorten(label, 200), shorten(text, min(max(room, 80), _LONGEST_VALUE))))
        room -= len(rows[-1][1])
    heading = (
        "Reminder"
        if reminder
        else "Approval needed again"
        if question.change or question.redraft
        else "Approval needed"
    )
    # Mail programs fold mails with one subject into one thread, where all but the last are easily missed.
    subject = f"{heading}: {question.named}"
    return _letter(
        "request",
        subject,
        question.brand,
        heading=heading,
        question=question,
        rows=rows,
        cut=rows != everything or question.is_abridged,
        url=url,
    )


def digest(questions: list[Question], total: int, url: str, until: float) -> Letter:
    subject = f"{counted(total, 'request')} waiting for your approval"
    return _letter(
        "digest",
        subject,
        questions[0].brand,
        questions=questions,
        more=total - len(questions),
        url=url,
        until=spoken_time(until, questions[0].zone),
    )


def notice(notice: Notice) -> Letter:
    return _letter("notice", f"{notice.heading}: {notice.title}", notice.brand, notice=notice, url=notice.url)


def test(brand: Brand, url: str) -> Letter:
    return _letter("test", "A test mail", brand, url=url)


def _letter(name: str, subject: str, brand: Brand, **values: object) -> Letter:
    text, html = (
        _templates().get_template(f"{name}.{kind}").render(subject=subject, brand=brand, **values)
        for kind in ("txt", "html")
    )
    if brand != STOPLINE:  # one person may approve for several
        subject, text = f"{brand.title}: {subject}", f"{brand.title}\n\n{text}"
    return Letter(shorten(subject, 150), text, html)


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

    templates = Environment(
        loader=PackageLoader("approval"),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["shorten"] = shorten
    # Outlook and other mail programs ignore `white-space`. Joining escapes each line.
    templates.filters["lines"] = lambda text: Markup("<br>").join(unix_lines(text).split("\n"))
    return templates
