"""What the adapters share: the connection, and a step that is answered only when it is done."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from itertools import groupby
from typing import Any, ClassVar
from urllib.parse import urlsplit, urlunsplit

from connectors.common import jsontext
from connectors.common.jsontext import Json
from connectors.http import client
from connectors.http.exchange import Outbound, Reply
from connectors.http.guard import Guard
from connectors.providers import reading
from connectors.providers.base import Answer, Probed
from connectors.providers.conversation import Call, Conversation
from connectors.providers.settings import ProviderSettings

_MAX_ANSWER_BYTES = 8_000_000
_INSTRUCTING = ("system", "developer")


class Adapter(ABC):
    # The model_options that it passes on. Others could hand refused work to another model, or act past the gate.
    options: ClassVar[frozenset[str]]
    members: ClassVar[dict[str, str]] = {}  # of those options that are objects, all that is passed on
    listing: ClassVar[str] = "models"

    def __init__(self, settings: ProviderSettings, guard: Guard) -> None:
        self.settings = settings
        self._guard = guard

    @abstractmethod
    def route(self, model: str) -> str:
        """Where a step is posted, below the base_url."""

    @abstractmethod
    def request(self, conversation: Conversation) -> Json: ...

    @abstractmethod
    def read(self, reply: Reply, conversation: Conversation) -> Answer: ...

    def headers(self, key: str | None) -> dict[str, str]:
        if not key:
            return {}
        is_azure = urlsplit(self.settings.base_url).path.rstrip("/").endswith("/openai/v1")
        return {"Authorization": f"Bearer {key}"} | ({"api-key": key} if is_azure else {})

    @classmethod
    def takes(cls, option: str) -> bool:
        return option in cls.options

    @classmethod
    def refusal(cls, option: str) -> str:
        return f"with this provider's API, Stopline passes on only {', '.join(sorted(cls.options))}. Leave it out."

    def options_of(self, conversation: Conversation) -> Json:
        options = {name: value for name, value in conversation.options.items() if self.takes(name)}
        for name, allowed in self.members.items():
            if isinstance(given := options.get(name), dict):
                options[name] = {member: given[member] for member in allowed.split() if member in given}
        # OpenRouter would hand refused work to another provider. Behind a gateway, only this option shows it.
        if self.is_at("openrouter.ai") or isinstance(options.get("provider"), dict):
            options["provider"] = reading.fields(options.get("provider")) | {"allow_fallbacks": False}
        return options

    def is_at(self, domain: str) -> bool:
        return f".{urlsplit(self.settings.base_url).hostname}".rstrip(".").endswith(f".{domain}")

    def create(self, conversation: Conversation, timeout: float, give_up: Callable[[], bool]) -> Answer:
        answer = self.step(conversation, timeout, give_up)
        if answer.stale and answer.verdict == "permanent" and any(each.blocks for each in conversation.exchanges):
            return self.step(conversation.without_blocks(), timeout, give_up)
        return answer

    def step(self, conversation: Conversation, timeout: float, give_up: Callable[[], bool]) -> Answer:
        reply = self.call("POST", self.route(conversation.model), self.request(conversation), timeout, give_up)
        return self.read(reply, conversation)

    def retrieve(self, response_id: str) -> Answer:
        """Without a background mode, nothing is kept. The step is then made again."""
        return Answer("passing", response_id, "response_not_found", "The provider no longer has the response.")

    def cancel(self, response_id: str) -> Answer:
        return Adapter.retrieve(self, response_id)

    def models(self) -> tuple[Reply, list[str] | None]:
        listed = reading.fields((reply := self.call("GET", self.listing)).body).get("data")
        names = [str(entry.get("id")) for entry in reading.objects(listed)]
        return reply, names if reply.ok and isinstance(listed, list) else None

    def probe(self) -> Probed:
        return probed(self.call("POST", self.route(self.settings.model or ""), {}))

    def call(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        timeout: float = 15,
        give_up: Callable[[], bool] = lambda: False,
    ) -> Reply:
        if not self.settings.usable:
            error = "its model provider is not set up: add it under Settings, or set OPENAI_API_KEY"
            return Reply(sent=False, hopeless=True, error=error)
        base, key = urlsplit(self.settings.base_url), self.settings.api_key
        path, _, query = path.partition("?")
        query = "&".join(filter(None, [base.query, query]))
        url = urlunsplit(base._replace(path=f"{base.path.rstrip('/')}/{path}", query=query))
        content = None if body is None else jsontext.dump(body).encode()
        headers = {"Content-Type": "application/json"} | self.headers(key)
        request = Outbound(method, url, headers, content, timeout, _MAX_ANSWER_BYTES, repeatable=method == "GET")
        return client.send(request, self._guard, give_up=give_up).without([key or ""])


def probed(reply: Reply) -> Probed:
    return "wrong_key" if reply.status == 401 else "no_route" if reply.status in (404, 405, 501) else "there"


def instructions_of(conversation: Conversation) -> str:
    """With any system messages. The schema is always said: many servers enforce one without showing it to the model."""
    given = [part for each in conversation.messages if each.role in _INSTRUCTING for part in each.parts]
    said = [conversation.instructions, *(part for part in given if isinstance(part, str))]
    if schema := conversation.output_schema:
        said.append(f"Give your final answer as JSON alone, fitting this JSON Schema:\n{jsontext.dump(schema)}")
    return "\n\n".join(filter(None, said))


def opening_of(conversation: Conversation) -> list[tuple[str, list[Any]]]:
    """The caller's other messages, as roles and parts. The user speaks first and last."""
    turns = alternating(
        ("assistant" if each.role == "assistant" else "user", [p for p in each.parts if not _is_said(p, each.role)])
        for each in conversation.messages
    )
    first = [] if turns and turns[0][0] == "user" else [("user", ["Begin."])]
    return first + turns + ([("user", ["Go on."])] if turns and turns[-1][0] != "user" else [])


def _is_said(part: object, role: str) -> bool:
    return isinstance(part, str) and (role in _INSTRUCTING or not part.strip())


def alternating(turns: Iterable[tuple[str, list[Any]]]) -> list[tuple[str, list[Any]]]:
    """Empty turns are left out, and neighbours of one role are joined."""
    spoken = groupby((turn for turn in turns if turn[1]), key=lambda turn: turn[0])
    return [(role, [part for _, parts in group for part in parts]) for role, group in spoken]


def arguments_of(call: Call) -> Json:
    """Servers refuse a past call whose arguments are no object, even if their own model wrote it."""
    value = jsontext.parse_or_text(call.arguments or "{}")
    return value if isinstance(value, dict) else {"invalid_arguments": call.arguments}
