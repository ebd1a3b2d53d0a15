"""Settings for the channels that reach approvers."""

from email.utils import parseaddr
from typing import Annotated, Self
from urllib.parse import unquote, urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from connectors.common.inputs import Input, Mapped
from connectors.http.exchange import Url


def _sender(sender: str) -> str:
    if "@" not in parseaddr(sender)[1] or not sender.isprintable():
        raise ValueError("write the address that mail comes from, such as stopline@example.com")
    return sender


Sender = Annotated[str, AfterValidator(_sender)]


class EmailSettings(Input):
    url: str = Field(repr=False)
    sender: Sender = Field(alias="from")
    user: str | None = None
    password: str | None = Field(None, repr=False)

    @field_validator("url")
    @classmethod
    def _smtp(cls, url: str) -> str:
        try:
            parts = urlsplit(url.strip())
            (parts.hostname or "").encode("idna")
            usable = parts.scheme in ("smtp", "smtps") and parts.hostname and parts.port != 0 and len(parts.path) < 2
        except ValueError:
            usable = False
        if not usable:
            raise ValueError(
                "write smtp://host:587 or smtps://host:465, and give the login as email.user and email.password"
            )
        return url.strip()

    @model_validator(mode="after")
    def _one_login(self) -> Self:
        url = urlsplit(self.url)
        for name, own, in_url in (("user", self.user, url.username), ("password", self.password, url.password)):
            if own and in_url and own not in (in_url, unquote(in_url)):
                raise ValueError(f"email.{name} differs from the {name} in email.url. Remove one of the two")
        if self.password and not self.login[0]:
            raise ValueError("email.password needs email.user, which is often the mail address")
        return self

    @property
    def login(self) -> tuple[str, str]:
        """The user and the password. With no user, the server is not logged in to."""
        url = urlsplit(self.url)
        return unquote(url.username or "") or self.user or "", unquote(url.password or "") or self.password or ""


class SlackSettings(Input):
    webhook_url: Url | None = None
    bot_token: str | None = None
    signing_secret: str | None = None
    app_token: str | None = None  # for Socket Mode
    api_url: Url = "https://slack.com/api/"

    @property
    def interactive(self) -> bool:
        """Whether a click on a button can reach us."""
        return bool(self.bot_token and (self.signing_secret or self.app_token))


class ChannelSettings(Input):
    """The top-level settings that belong to a channel."""

    email: EmailSettings | None = None
    slack: SlackSettings = Field(default_factory=SlackSettings)
    webhook_approvers: Mapped[Url] = {}
