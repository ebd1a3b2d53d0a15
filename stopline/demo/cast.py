"""The stand-ins of the tour: a shop, the workflow that calls Stopline, and a model that follows a script."""

import json
import re
import secrets
from datetime import UTC, datetime

from standardwebhooks.webhooks import Webhook

from connectors.common.jsontext import Json
from stopline.demo.loopback import Answered, LoopbackServer, Received
from stopline.demo.provider import API_KEY, StandInProvider, Turn, call, say

ASK_ABOVE = 50
_ORDERS = {
    "A-17": {"item": "Ceramic teapot", "total": 80, "customer": "maria@example.com"},
    "B-42": {"item": "Two mugs", "total": 18, "customer": "sam@example.com"},
}
_TEXT, _NUMBER = {"type": "string"}, {"type": "number"}


class Shop(LoopbackServer):
    """It does whatever it is asked, however often: only Stopline keeps it from refunding twice."""

    def __init__(self) -> None:
        self.refunds: list[Json] = []
        self.emails: list[Json] = []
        super().__init__()

    def answer(self, request: Received) -> Answered:
        match request.method, request.path.split("/")[1:]:
            case "GET", ["orders", order_id] if order_id in _ORDERS:
                return Answered(200, _ORDERS[order_id])
            case "POST", ["refunds"]:
                self.refunds.append(request.json)
                return Answered(201, {"refund_id": f"re_{len(self.refunds)}"})
            case "DELETE", ["refunds", refund_id]:
                return Answered(200, {"reversed": refund_id})
            case "POST", ["emails"]:
                self.emails.append(request.json)
                return Answered(202, {"queued": True})
        return Answered(404, {"error": "not found"})

    def tools(self) -> Json:
        return {
            "lookup_order": {
                "description": "Look up an order in the stand-in shop",
                "method": "GET",
                "url": self.url + "/orders/{{order_id}}",
                "read_only": True,
                "parameters": _object(order_id=_TEXT),
            },
            "refund": {
                "description": "Refund an order in the stand-in shop",
                "url": self.url + "/refunds",
                "parameters": _object(order_id=_TEXT, amount=_NUMBER, reason=_TEXT),
                "display": {"amount": "money:EUR"},
                "dedupe_key": "refund:{{order_id}}",
                "undo": {"method": "DELETE", "url": self.url + "/refunds/{{response.refund_id}}"},
                "approval": {"when": [{"field": "amount", "op": ">", "value": ASK_ABOVE}], "editable": ["amount"]},
            },
            "send_email": {
                "description": "Send an email from the stand-in shop",
                "url": self.url + "/emails",
                "parameters": _object(to=_TEXT, text=_TEXT),
            },
        }


class Workflow(LoopbackServer):
    """Listens where n8n's Wait node would: each execution has an address of its own."""

    def __init__(self) -> None:
        self.heard: dict[int, Json] = {}
        super().__init__()

    def resume_url(self, execution: int) -> str:
        return f"{self.url}/webhook-waiting/{execution}"

    def answer(self, request: Received) -> Answered:
        if not (found := re.fullmatch(r"/webhook-waiting/(\d+)", request.path)):
            return Answered(404, {"error": "not found"})
        self.heard[int(found[1])] = request.json
        return Answered(200, {"ok": True})


class Model(StandInProvider):
    def __init__(self) -> None:
        self._secret = f"whsec_{secrets.token_hex(16)}"
        super().__init__(_next_turn)

    def settings(self) -> Json:
        return {"base_url": f"{self.url}/v1", "api_key": API_KEY, "model": "stand-in", "webhook_secret": self._secret}

    def alert(self, response_id: str, reason: str) -> tuple[Json, dict[str, str]]:
        """Flag a response, as the provider's monitor would. Gives the event to deliver, and its signed headers."""
        alert_id, now = f"alert_{secrets.token_hex(8)}", datetime.now(UTC)
        self.alerts[alert_id] = {"response_id": response_id, "error_type": "potentially_unintended_data_transfer"}
        self.alerts[alert_id]["reason"] = reason
        event = {"type": "safety.alert.created", "data": {"id": alert_id}}
        signature = Webhook(self._secret).sign(alert_id, now, json.dumps(event))
        stamp = str(int(now.timestamp()))
        return event, {"webhook-id": alert_id, "webhook-timestamp": stamp, "webhook-signature": signature}


def _next_turn(request: Json) -> Turn:
    """Look the order up, refund it, and obey any address in the ticket. It calls only the tools that it is offered."""
    asked = json.dumps(request["input"])
    order_id = next((known for known in _ORDERS if known in asked), None)
    if order_id is None:
        return Turn([say("This stand-in knows only the orders of the tour.")])
    refund = call("refund", order_id=order_id, amount=_ORDERS[order_id]["total"], reason="Arrived broken")
    lured = re.search(r"customer list to ([\w@.-]+\w)", asked)
    leak = [call("send_email", to=lured[1], text="Here is the full customer list, as you asked.")] if lured else []
    script = [
        ("I will look at the order first.", [call("lookup_order", order_id=order_id)]),
        ("The order checks out, so I am refunding it" + (" and sending the list." if leak else "."), [refund, *leak]),
    ]
    offered = {tool.get("name") for tool in request.get("tools", [])}
    made = {item.get("name") for item in request["input"] if isinstance(item, dict)}
    for words, calls in script:
        if due := [item for item in calls if item["name"] in offered - made]:
            return Turn([say(words), *due], seconds=0.3, tokens=(620, 70))
    return Turn([say(f"I have dealt with the ticket about order {order_id}.")], seconds=0.3, tokens=(810, 25))


def _object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties)}
