"""The Responses API, at OpenAI or any server that speaks it."""

import re
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from urllib.parse import quote

from connectors.common.jsontext import Json
from connectors.http.answers import meaning_of
from connectors.http.exchange import Reply
from connectors.http.guard import Guard
from connectors.providers import responses_verdicts
from connectors.providers.adapter import Adapter
from connectors.providers.base import Answer
from connectors.providers.conversation import Conversation, Exchange
from connectors.providers.settings import ProviderSettings
from connectors.providers.strict import is_strict

# vLLM without its response store, and OpenRouter, refuse one of these two fields by name.
_NO_BACKGROUND = re.compile(r"""background mode|['"`](background|store)['"`]|\b(background|store) ?[=:]""", re.I)
# A background create answers well within this. Hanging up sooner would lose the id that it is cancelled by.
_GRACE = 2
_OWN = """model input instructions tools background store stream stream_options metadata prompt previous_response_id
    conversation safety_identifier"""
_PAST_A_STOP = "models route fallbacks fallback_credit_token resumption safety_settings safetySettings"
_PAST_THE_GATE = "plugins mcp_servers"


class Responses(Adapter):
    _refused = frozenset(f"{_OWN} {_PAST_A_STOP} {_PAST_THE_GATE}".split())

    def __init__(self, settings: ProviderSettings, guard: Guard) -> None:
        super().__init__(settings, guard)
        self._without_background: set[str] = set()  # models

    @classmethod
    def takes(cls, option: str) -> bool:
        """Workflows rely on any other being passed on."""
        return option not in cls._refused

    @classmethod
    def refusal(cls, option: str) -> str:
        if option in _OWN.split():
            return "Stopline sets this itself. Leave it out, or use the request's own field."
        return "this could hand refused work to another model, or run a tool past every approval. Leave it out."

    def route(self, model: str) -> str:
        return "responses"

    def request(self, conversation: Conversation) -> Json:
        items = [{"role": message.role, "content": message.content} for message in conversation.messages]
        items += [item for exchange in conversation.exchanges for item in _items(exchange)]
        tools = conversation.hosted_tools + [
            {"type": "function", **vars(function), "strict": is_strict(function.parameters)}
            for function in conversation.functions
        ]
        cap = conversation.max_output_tokens
        given = {"instructions": conversation.instructions, "safety_identifier": conversation.user, "tools": tools}
        body: Json = self.options_of(conversation) | {name: value for name, value in given.items() if value}
        body |= {"model": conversation.model, "input": items, "metadata": {"stopline_run": conversation.run_id}}
        body |= {"max_output_tokens": max(cap, 16)} if cap else {}
        if not conversation.may_force_a_call:
            body.pop("tool_choice", None)
        if schema := conversation.output_schema:
            wanted = {"type": "json_schema", "name": "output", "schema": schema, "strict": is_strict(schema)}
            body["text"] = {**body.get("text", {}), "format": wanted}
        return body

    def read(self, reply: Reply, conversation: Conversation) -> Answer:
        answer, cap = responses_verdicts.read(reply), conversation.max_output_tokens
        # llama.cpp calls an answer complete although it was cut off.
        if answer.verdict == "completed" and cap and answer.tokens.output >= max(cap, 16):
            return replace(answer, verdict="cut_short", code="max_output_tokens")
        return answer

    def step(self, conversation: Conversation, timeout: float, give_up: Callable[[], bool]) -> Answer:
        if not self.settings.background or conversation.model in self._without_background:
            return super().step(conversation, timeout, give_up)
        body = self.request(conversation) | {"background": True, "store": True}
        patient_until = time.monotonic() + _GRACE
        reply = self.call("POST", "responses", body, timeout, lambda: give_up() and time.monotonic() > patient_until)
        answer = self.read(reply, conversation)
        ordinary = answer.verdict == "permanent" or (answer.verdict, answer.code) == ("unrecognised", "invalid_prompt")
        if answer.stale or not (reply.status == 400 and ordinary and _NO_BACKGROUND.search(reply.text)):
            return answer
        if (answer := super().step(conversation, timeout, give_up)).response_id:
            self._without_background.add(conversation.model)
        return answer

    def retrieve(self, response_id: str) -> Answer:
        reply = self.call("GET", f"responses/{quote(response_id, safe='')}")
        answer = responses_verdicts.read(reply)
        return super().retrieve(response_id) if reply.status == 404 and answer.verdict != "safety" else answer

    def cancel(self, response_id: str) -> Answer:
        reply = self.call("POST", f"responses/{quote(response_id, safe='')}/cancel")
        if reply.refused and meaning_of(reply) == "refused":
            return self.retrieve(response_id)
        return responses_verdicts.read(reply)


def _items(exchange: Exchange) -> Iterator[Json]:
    calls = [result.call for result in exchange.results]
    if exchange.blocks:
        ids = (call.id for call in calls)
        for item in exchange.blocks:
            yield item | {"call_id": next(ids)} if item.get("type") == "function_call" else item
    else:
        if exchange.text:
            yield {"role": "assistant", "content": exchange.text}
        for call in calls:
            yield {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
    for result in exchange.results:
        yield {"type": "function_call_output", "call_id": result.call.id, "output": result.text}
    if exchange.feedback:
        yield {"role": "user", "content": exchange.feedback}
