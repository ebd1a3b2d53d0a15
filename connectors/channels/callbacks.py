"""Posting signed JSON to a workflow, and what each platform's answer means."""

from connectors.common import echoes, jsontext
from connectors.common.jsontext import Json
from connectors.http.answers import meaning_of
from connectors.http.exchange import Delivery, Outbound, Reply, Send
from connectors.http.signing import Signer

_N8N_ADVICE = {
    "matching path/method": "n8n is not waiting at this address. In the Wait node, set HTTP Method to POST, and end "
    "callback_url with the node's Webhook Suffix",
    "Invalid token": "n8n refused the address's signature. Send all of $execution.resumeUrl as callback_url",
    "running already": "the n8n execution has not reached its Wait node yet",
}


def signed(url: str, message_id: str, body: Json, now: float, signer: Signer) -> Outbound:
    content = jsontext.dump(body).encode()
    # Without the last header, Zapier parses any text in the body that looks like JSON or XML.
    headers = {
        "Content-Type": "application/json",
        **signer.headers(message_id, now, content),
        "X-Recurse-Parse": "false",
    }
    return Outbound("POST", url, headers, content, max_reply=16_000, repeatable=True)


def post(request: Outbound, send: Send) -> Delivery:
    reply = send(request)
    if reply.ok or (meaning := meaning_of(reply)) == "done_elsewhere":
        return Delivery("delivered")
    if meaning == "redirected":  # if it did arrive, each repeat would set the workflow off again
        return Delivery("delivered", f"it was answered with a redirect (HTTP {reply.status}), as a login page would")
    return _setback(reply.without(echoes.secrets_in(request.url, {})))


def _setback(reply: Reply) -> Delivery:
    if reply.hopeless:
        return Delivery("failed", reply.error)
    if reply.status == 410:
        return Delivery("failed", "the address is switched off (HTTP 410)", gone=True)
    finished = reply.status == 409 and ("finished already" in reply.text or "finished with error" in reply.text)
    if finished or (reply.status == 404 and "The execution" in reply.text and "does not exist" in reply.text):
        return Delivery("failed", "the n8n execution that was waiting has ended", gone=True)
    advice = next((advice for sign, advice in _N8N_ADVICE.items() if reply.refused and sign in reply.text), None)
    unheard = meaning_of(reply) in ("later", "refused")
    return Delivery("retry", advice or reply.describe(), may_have_arrived=not unheard, retry_after=reply.retry_after)
