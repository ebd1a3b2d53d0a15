"""Chat Completions, which nearly every server speaks, each in its own way."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from connectors.common import jsontext
from connectors.common.jsontext import Json
from connectors.http.exchange import Reply
from connectors.providers import chat_verdicts, reading
from connectors.providers.adapter import Adapter, arguments_of, instructions_of, opening_of
from connectors.providers.base import Answer
from connectors.providers.conversation import Call, Conversation, Exchange, Picture
from connectors.providers.strict import is_strict


@dataclass(frozen=True)
class Dialect:
    """The defaults are what Ollama, vLLM and llama.cpp take."""

    cap: str = "max_tokens"
    user: str | None = None  # the field for the user's hash
    schema: bool = True
    schema_with_tools: bool = False  # elsewhere it is refused, or leaves the model no way to make a call
    counts_reasoning_apart: bool = False
    needs_reasoning: bool = False
    refuses_reasoning: bool = False
    mistral_order: bool = False  # ids of nine characters, and no user straight after a tool


_OPENAI = Dialect("max_completion_tokens", "safety_identifier", schema_with_tools=True)
_DIALECTS = {
    "openai.com": _OPENAI,
    "openai.azure.com": Dialect("max_completion_tokens", "user", schema_with_tools=True),
    "x.ai": Dialect("max_completion_tokens", "user", counts_reasoning_apart=True),
    "groq.com": Dialect("max_completion_tokens", "user", schema=False, refuses_reasoning=True),
    "aliyuncs.com": Dialect(schema=False),
    "mistral.ai": Dialect(mistral_order=True),
    "deepseek.com": Dialect(schema=False, needs_reasoning=True),
    "openrouter.ai": Dialect(user="user"),
}
_OPTIONS = """temperature top_p top_k min_p seed random_seed stop presence_penalty frequency_penalty repetition_penalty
    tool_choice parallel_tool_calls reasoning_effort reasoning thinking enable_thinking thinking_budget
    chat_template_kwargs verbosity service_tier prompt_cache_key provider"""


class Chat(Adapter):
    options = frozenset(_OPTIONS.split())
    members = {
        "tool_choice": "type function",
        "reasoning": "effort max_tokens enabled exclude",
        "thinking": "type budget_tokens",
        "chat_template_kwargs": "enable_thinking thinking reasoning_effort",
        "provider": "order only ignore data_collection zdr require_parameters quantizations max_price",
    }

    def route(self, model: str) -> str:
        return "chat/completions"

    def dialect(self, model: str) -> Dialect:
        # Behind a gateway too, OpenAI's reasoning models refuse max_tokens.
        other = Dialect("max_completion_tokens") if re.match(r"gpt-[5-9]|o\d", model) else Dialect()
        return next((dialect for domain, dialect in _DIALECTS.items() if self.is_at(domain)), other)

    def request(self, conversation: Conversation) -> Json:
        dialect, schema = self.dialect(conversation.model), conversation.output_schema
        body = self.options_of(conversation) | {
            "model": conversation.model,
            "messages": _messages(conversation, dialect),
        }
        if conversation.functions:
            body["tools"] = [{"type": "function", "function": vars(function)} for function in conversation.functions]
        else:
            body.pop("parallel_tool_calls", None)
        if not conversation.may_force_a_call:
            body.pop("tool_choice", None)
        if conversation.max_output_tokens:
            body[dialect.cap] = conversation.max_output_tokens
        if dialect.user and conversation.user:
            body[dialect.user] = conversation.user
        if (
            schema
            and dialect.schema
            and (dialect.schema_with_tools or not conversation.functions)
            and is_strict(schema)
        ):
            wanted = {"name": "output", "schema": schema, "strict": True}
            body["response_format"] = {"type": "json_schema", "json_schema": wanted}
        return body

    def read(self, reply: Reply, conversation: Conversation) -> Answer:
        apart = self.dialect(conversation.model).counts_reasoning_apart
        return chat_verdicts.read(reply, conversation.max_output_tokens, reasoning_apart=apart)


def _messages(conversation: Conversation, dialect: Dialect) -> list[Json]:
    """One system message, and roles that alternate: many chat templates take nothing else."""
    messages: list[Json] = [{"role": "system", "content": said}] if (said := instructions_of(conversation)) else []
    messages += [{"role": role, "content": _content(parts)} for role, parts in opening_of(conversation)]
    for message in (message for exchange in conversation.exchanges for message in _exchange(exchange, dialect)):
        last = messages[-1]
        if message["role"] == last["role"] == "user":
            earlier = last["content"] if isinstance(last["content"], list) else [last["content"]]
            last["content"] = _content([*earlier, message["content"]])
            continue
        if dialect.mistral_order and (last["role"], message["role"]) == ("tool", "user"):
            messages.append({"role": "assistant", "content": "Noted."})
        messages.append(message)
    if dialect.needs_reasoning:
        return [{"reasoning_content": " "} | each if each["role"] == "assistant" else each for each in messages]
    return messages


def _content(parts: list[Any]) -> str | list[Json]:
    return "\n\n".join(parts) if all(isinstance(part, str) for part in parts) else list(map(_part, parts))


def _part(part: str | Picture | Json) -> Json:
    if isinstance(part, Picture):
        return {"type": "image_url", "image_url": {"url": part.url}}
    return {"type": "text", "text": part} if isinstance(part, str) else part


def _exchange(exchange: Exchange, dialect: Dialect) -> Iterator[Json]:
    given, calls = (
        exchange.blocks[0] if exchange.blocks else {"content": exchange.text},
        [r.call for r in exchange.results],
    )
    # Nine letters and digits fit every server's rules.
    kept = r"[a-zA-Z0-9]{9}" if dialect.mistral_order or not exchange.blocks else r".+"
    ids = [call.id if re.fullmatch(kept, call.id) else jsontext.digest(call.id)[:9] for call in calls]
    message = {name: value for name, value in given.items() if value not in (None, [])}
    if dialect.refuses_reasoning:
        message.pop("reasoning", None)
    if calls:
        made = reading.objects(given.get("tool_calls")) or [{} for _ in calls]
        message["tool_calls"] = [
            block | {"id": own, "type": "function", "function": _function(call)}
            for block, own, call in zip(made, ids, calls, strict=True)
        ]
    if calls or exchange.text.strip():
        yield {"content": ""} | message | {"role": "assistant"}
    for own, result in zip(ids, exchange.results, strict=True):
        yield {"role": "tool", "tool_call_id": own, "content": result.text}
    if exchange.feedback:
        yield {"role": "user", "content": exchange.feedback}


def _function(call: Call) -> Json:
    is_object = isinstance(jsontext.parse_or_text(call.arguments), dict)
    name = re.sub(r"[^\w-]", "_", call.name[:64], flags=re.A) or "unnamed"
    return {"name": name, "arguments": call.arguments if is_object else jsontext.dump(arguments_of(call))}
