"""Proof that a request came from this Stopline, or from the provider."""

import base64
import binascii
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Annotated

from pydantic import AfterValidator
from standardwebhooks.webhooks import Webhook, WebhookVerificationError

JWT_LIFE = 60


def _check_secret(secret: str) -> str:
    # Anything else would decode, without complaint, into a short key.
    try:
        key = base64.b64decode(secret.removeprefix("whsec_"), validate=True)
    except (binascii.Error, ValueError):
        key = b""
    if len(key) < 24:
        raise ValueError("write whsec_ followed by 24 or more bytes in base64, as from: openssl rand -base64 32")
    return secret


WebhookSecret = Annotated[str, AfterValidator(_check_secret)]


@dataclass(frozen=True)
class Signer:
    webhook_secrets: Sequence[str]  # every one signs, so that receivers can change over at leisure
    jwt_secret: str

    @cached_property
    def _signers(self) -> list[Webhook]:
        return [Webhook(secret) for secret in self.webhook_secrets]

    def headers(self, message_id: str, now: float, body: bytes | None) -> dict[str, str]:
        """Standard Webhooks headers for exactly these bytes."""
        moment = datetime.fromtimestamp(int(now), UTC)
        signatures = [signer.sign(message_id, moment, body or b"") for signer in self._signers]
        return {"webhook-id": message_id, "webhook-timestamp": str(int(now)), "webhook-signature": " ".join(signatures)}

    def token(self, now: float, claims: Mapping[str, str]) -> str:
        import jwt

        return jwt.encode({"iss": "stopline", "exp": int(now) + JWT_LIFE, "iat": int(now), **claims}, self.jwt_secret)


def is_signed(secret: str, body: bytes, headers: Mapping[str, str]) -> bool:
    try:
        Webhook(secret).verify(body, dict(headers), json_parse=False)
    except (WebhookVerificationError, ValueError, OverflowError):
        return False
    return True
