"""Approvers behind a workflow, which gets a signed POST and passes the link on."""

from approval.channels.base import Address, Channel, Request, Wires
from approval.notice import Notice
from connectors.channels import callbacks
from connectors.common import jsontext
from connectors.common.jsontext import Json
from connectors.http.exchange import Delivery


class Webhook(Channel[Json]):
    name = "webhook"
    addresses = (Address("webhook", r"webhook:[\w-]{1,64}", "'webhook:name'", False),)

    def missing(self, approver: str) -> str | None:
        name = approver.removeprefix("webhook:")
        return None if name in self.settings.webhook_approvers else f"webhook_approvers.{name}"

    def render(self, news: Request | Notice, approver: str) -> Json:
        if isinstance(news, Notice):
            return news.as_json()
        kind = "approval.reminder" if news.reminder else "approval.requested"
        return {"type": kind, **jsontext.as_read(news.question.describe(news.url))}

    def send(self, content: Json, approver: str, message_id: str, now: float, wires: Wires) -> Delivery:
        url = self.settings.webhook_approvers[approver.removeprefix("webhook:")]
        return callbacks.post(callbacks.signed(url, message_id, content, now, wires.signer()), wires.http)
