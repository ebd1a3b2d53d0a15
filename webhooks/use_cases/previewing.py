"""What a tool would send and what an approver would see, from its fields' examples. Nothing is sent or stored."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from approval import schemas
from approval.fields import Look, label
from approval.policy import DEFAULT_EXPIRY
from approval.question import Question
from approval.totals import Reached, Total
from approval.votes import Approval, Shown
from connectors.common import jsontext, redact
from connectors.common.jsontext import Json
from jobs import templating
from jobs.encoding import Call, Unfillable
from jobs.settings import masking
from jobs.settings.entries import plain
from jobs.tools import Tool
from webhooks.use_cases.caller import Caller

_BY_DISPLAY = {
    "cents": 8000,
    "money": 80,
    "link": "https://example.com/page",
    "image": "https://example.com/picture.png",
    "markdown": "Some **text**",
    "html": "<p>Some <b>text</b></p>",
}


@dataclass(frozen=True)
class Preview:
    arguments: Json
    request: str | None  # as HTTP writes it. None if the workflow performs it, or none can be made
    question: Question | None  # None if nobody would be asked
    fault: str | None  # why a request with these examples would be refused


def preview(caller: Caller, name: str, tool: Tool) -> Preview:
    caller.require("configure")
    shown = masking.masked(plain(tool), caller.service.settings.file.secret_values)
    masked = tool.model_copy(update={part: shown[part] for part in ("url", "headers", "body") if part in shown})
    arguments = examples(tool)
    call, request, fault = None, None, schemas.fault(arguments, tool.parameters)
    try:
        call = masked.call(arguments, "eff_example") if tool.url else None
        request = _written(call) if call else None
    except Unfillable as error:
        fault = str(error)
    return Preview(arguments, request, _question(caller, name, tool, arguments, call), fault)


def examples(tool: Tool) -> Json:
    known = (tool.parameters or {}).get("properties", {})
    used = set(tool.placeholders)
    currencies = templating.names_in(list(tool.display.values()))

    def example(name: str) -> Any:
        field = known.get(name, {})
        if isinstance(field, dict) and not (field.get("examples") or field.get("enum")):
            if name in currencies:
                return "EUR"
            if (kind := tool.display.get(name, "").partition(":")[0]) in _BY_DISPLAY:
                return _BY_DISPLAY[kind]
        return schemas.sample(field)

    return {name: example(name) for name in known or sorted(used | set(tool.display)) or ["text"]}


def _written(call: Call) -> str:
    sent = call.outbound(0)
    lines = [f"{call.verb} {sent.url}", *(f"{name}: {value}" for name, value in sent.headers.items())]
    body = (sent.body or b"").decode(errors="replace")
    if call.body and not isinstance(call.body, str) and body.startswith(("{", "[")):
        body = jsontext.indented(call.body)
    return "\n\n".join(filter(None, ["\n".join(lines), body])).replace(quote(redact.MASK), redact.MASK)


def _question(caller: Caller, name: str, tool: Tool, arguments: Json, call: Call | None) -> Question | None:
    def alone(total: Total) -> Reached | None:
        """As if it were the first request in its sum."""
        if (amount := total.amount_in(arguments)) is None or total.group_of(arguments) is None:
            return None
        return Reached(total=total.total, by=total.by, within=total.within, makes=str(amount))

    if (because := tool.policy.reason_to_ask(arguments, alone)) is None:
        return None
    now, shown, title = caller.service.store.read.now(), Shown(digest=""), label(name)
    if call:
        body = None if call.body == arguments else call.body
        shown = Shown(digest="", method=call.verb, destination=redact.shown_url(call.url), body=body)
    approval = Approval(
        id="",
        shown=shown,
        because=because,
        reached=next((alone(total) for total in tool.policy.totals if str(total) == because), None),
        approvers=tool.policy.approvers or caller.space.approvers,
        quorum=tool.policy.quorum,
        asked_at=now,
        expires_at=now + (tool.policy.expires_in or DEFAULT_EXPIRY),
    )
    return Question(
        approval=approval,
        run_id="",
        tool=name,
        title=title,
        asker="A workflow",
        action=f"to use “{title}”" if tool.url else f"to carry out “{title}”",
        why=None,
        arguments=arguments,
        now=now,
        look=Look(tool.parameters, tool.display),
        zone=caller.space.zone,
        brand=caller.space.brand,
        repeats=templating.plain_copies(tool.body),
    )
