"""A shop's runs, each with its own order, customer and words. The same number always gives the same run."""

import random
from dataclasses import dataclass
from itertools import accumulate, product

from msgspec import structs

from connectors.common.jsontext import Json
from connectors.common.text import DAY
from jobs.history import rows
from jobs.model import Run
from jobs.store import ids

SPAN = 25 * DAY  # within the usual retention
TOOLS = ("refund", "send_mail", "update_crm", "create_ticket", "post_message", "issue_invoice")
_FIRST_NAMES = ("Anna", "Jürgen", "Zoë", "Pieter", "Łukasz", "María", "Wei", "Noor", "Søren", "Amara")
_STEMS = ("Vanden", "Mül", "Ander", "Kowal", "Fernán", "Oka", "Lind", "Ros", "Hart", "Naka", "Del", "Bren", "Sø", "Al")
_ENDINGS = ("berg", "ler", "sen", "ski", "dez", "for", "gren", "si", "mann", "mura", "ton", "ner", "by", "vik")
_SURNAMES = ["".join(parts) for parts in product(_STEMS, _ENDINGS)]
_SYLLABLES = [consonant + vowel for consonant in "bdkmrt" for vowel in "aeiou"]
# As in a language, the nth word is n times as rare as the first.
WORDS = ["".join(parts) for parts in product(_SYLLABLES, repeat=3)]
_WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


@dataclass(frozen=True)
class Order:
    reference: str
    name: str
    mail: str
    tool: str
    channel: str
    amount: float
    note: str
    comment: str
    receipt: str

    @property
    def surname(self) -> str:
        return self.name.split()[1]


def order(number: int) -> Order:
    draw = random.Random(number)
    first, last = draw.choice(_FIRST_NAMES), draw.choice(_SURNAMES)
    return Order(
        reference=f"{draw.choice('ABC')}-{100_000 + number}",
        name=f"{first} {last}",
        mail=f"{first[0]}.{last}{number}@{draw.choice(WORDS[:40])}.example".lower(),
        tool=draw.choice(TOOLS),
        channel=draw.choice(("online", "counter")),
        amount=draw.randrange(100, 50_000) / 100,
        note=" ".join(draw.choices(WORDS, cum_weights=_WEIGHTS, k=draw.randint(3, 25))),
        comment=" ".join(draw.choices(WORDS, cum_weights=_WEIGHTS, k=draw.randint(1, 5))),
        receipt=f"re_{draw.getrandbits(64):x}",
    )


def copy_of(real: Run, events: list[Json], number: int, at: float) -> rows.Rows:
    """The history's rows for a real run, had it been about this order, at this time."""
    about, run_id, effect = order(number), ids.new(at), real.effects[0]
    assert effect.response
    arguments = {"order": about.reference, "to": about.mail, "amount": about.amount}
    arguments |= {"channel": about.channel, "note": about.note}
    response = structs.replace(effect.response, body={"id": about.receipt, "status": "succeeded"})
    spec = {"title": f"{about.reference} for {about.name}", "subject": about.mail}
    spec |= {"idempotency_key": f"ticket-{about.receipt[3:]}"}
    changes = {"id": run_id, "created_at": at, "settled_at": at + 1, "spec": structs.replace(real.spec, **spec)}
    changes["effects"] = [structs.replace(effect, tool=about.tool, arguments=arguments, response=response)]
    told = [
        event | {"id": f"{run_id}-{n}", "run_id": run_id} | ({"comment": about.comment} if event.get("comment") else {})
        for n, event in enumerate(events, 1)
    ]
    return rows.of(structs.replace(real, **changes), told)
