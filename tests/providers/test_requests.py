"""What one API or one host wants in a request. Nothing is sent."""

import pytest

from connectors.providers.conversation import Function
from tests.providers.asking import TOOL, conversation, create, exchange, offline

SCHEMA = {"type": "object", "properties": {}, "additionalProperties": False}


def chat(host, **fields):
    return offline("chat", f"https://{host}/v1").request(conversation(**fields))


@pytest.mark.parametrize(
    ("host", "fields"),
    [
        ("api.openai.com", "max_completion_tokens safety_identifier response_format"),
        ("acme.openai.azure.com", "max_completion_tokens user response_format"),
        ("api.x.ai", "max_completion_tokens user response_format"),
        ("api.groq.com", "max_completion_tokens user"),
        ("dashscope-intl.aliyuncs.com", "max_tokens"),
        ("api.mistral.ai", "max_tokens response_format"),
        ("api.deepseek.com", "max_tokens"),
        ("openrouter.ai", "max_tokens user response_format provider"),
        ("localhost:11434", "max_tokens response_format"),
        ("matrix.ai", "max_tokens response_format"),
    ],
)
def test_each_chat_host_gets_only_the_fields_that_it_takes(host, fields):
    request = chat(
        host, max_output_tokens=50, user="hash", output_schema=SCHEMA, options={"parallel_tool_calls": False}
    )

    assert request.keys() == {"model", "messages", *fields.split()}


def test_openais_reasoning_models_get_their_cap_behind_a_gateway_too():
    assert chat("gateway.example", model="gpt-5-mini", max_output_tokens=50)["max_completion_tokens"] == 50


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
@pytest.mark.parametrize("host", ["openrouter.ai", "eu.openrouter.ai"])
def test_openrouter_may_not_fall_back(api, host):
    request = offline(api, f"https://{host}/api/v1").request(conversation())

    assert request["provider"] == {"allow_fallbacks": False}


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_openrouter_may_not_fall_back_behind_a_gateway_either(api):
    options = {"provider": {"allow_fallbacks": True, "only": ["groq"]}}
    request = offline(api, "https://gateway.example/v1").request(conversation(options=options))

    assert request["provider"] == {"only": ["groq"], "allow_fallbacks": False}


def test_deepseek_gets_reasoning_with_every_turn_and_groq_with_none():
    own = exchange("b", blocks=[{"role": "assistant", "reasoning_content": "Hm.", "reasoning": "Hm."}])

    messages = chat("api.deepseek.com", exchanges=[exchange("a"), own])["messages"]

    assert [each["reasoning_content"] for each in messages if each["role"] == "assistant"] == [" ", "Hm."]
    assert "reasoning" not in chat("api.groq.com", exchanges=[own])["messages"][1]


def test_mistral_gets_short_ids_and_no_user_straight_after_a_tool():
    turn = exchange("call_a1b2c3_1_0", "abcDEF123", feedback="Carry on.", blocks=[{"role": "assistant"}])

    messages = chat("api.mistral.ai", exchanges=[turn])["messages"]

    assert [each["role"] for each in messages] == ["user", "assistant", "tool", "tool", "assistant", "user"]
    made, kept = (call["id"] for call in messages[1]["tool_calls"])
    assert (len(made), made.isalnum(), messages[2]["tool_call_id"], kept) == (9, True, made, "abcDEF123")


def test_anthropic_gets_a_cap_above_its_thinking_budget_and_the_users_hash():
    options = {"thinking": {"type": "enabled", "budget_tokens": 20_000}, "effort": "low", "temperature": 0}

    request = offline("anthropic").request(conversation(options=options, user="hash"))

    assert (request["max_tokens"], request["metadata"]) == (36_000, {"user_id": "hash"})
    assert (request["output_config"], request["thinking"]) == ({"effort": "low"}, options["thinking"])
    assert "temperature" not in request
    assert "thinking" not in offline("anthropic").request(conversation(options=options, exchanges=[exchange("a")]))


def test_anthropic_gets_no_union_at_the_top_of_a_tool():
    either = Function("find", "", TOOL.parameters | {"anyOf": [{"required": ["amount"]}]})

    assert offline("anthropic").request(conversation(functions=[either]))["tools"][0]["input_schema"] == TOOL.parameters


def test_gemini_gets_its_options_in_its_own_words():
    options = {"top_p": 0.5, "thinking_level": "low", "tool_choice": {"type": "function", "name": "refund"}}

    request = offline("gemini").request(conversation(options=options, functions=[TOOL], max_output_tokens=9))

    assert request["generationConfig"] == {
        "topP": 0.5,
        "thinkingConfig": {"thinkingLevel": "low"},
        "maxOutputTokens": 9,
    }
    assert request["toolConfig"] == {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["refund"]}}


def test_a_gemini_call_is_answered_by_id_only_if_it_had_one():
    blocks = [{"functionCall": {"id": "0", "name": "refund"}}, {"functionCall": {"name": "refund"}}]

    request = offline("gemini").request(conversation(exchanges=[exchange("a", "b", blocks=blocks)]))

    _, made, answered = request["contents"]
    assert [part["functionCall"].get("id") for part in made["parts"]] == ["a", None]
    assert [part["functionResponse"].get("id") for part in answered["parts"]] == ["a", None]


@pytest.mark.parametrize("model", ["../files", "a/../../b", "a?alt=sse", "a#b", "a:predict", "a%2Fb", "..", "a\n"])
def test_a_models_name_cannot_leave_geminis_path(model):
    answer = create(offline("gemini"), conversation(model=model))

    assert (answer.verdict, answer.code) == ("permanent", "invalid_model")


def test_gemini_takes_a_model_as_it_lists_it():
    assert offline("gemini").route("models/gemini-2.5-pro") == "models/gemini-2.5-pro:generateContent"
