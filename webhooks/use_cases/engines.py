"""Which provider and model an agent runs on, and whether they can do what it asks."""

import re

from approval import schemas
from connectors.common.inputs import suggest
from connectors.common.jsontext import Json
from connectors.common.problem import Problem, invalid
from connectors.providers import prices
from connectors.providers.base import Tokens
from connectors.providers.registry import ADAPTERS
from connectors.providers.settings import ProviderSettings
from jobs.config import UNNAMED, Setup
from jobs.model import Engine, Run
from webhooks.use_cases.caller import Caller
from webhooks.use_cases.requests import Moving
from webhooks.use_cases.responses import ProviderListed

_NOT_GRANTED = (
    "This key may not use the server's model providers. Add one of the workspace's own under Settings, or ask the "
    "server's admin to grant server_providers."
)
_NUMBERS = ("temperature", "top_p", "top_k", "top_logprobs", "max_output_tokens", "seed")
_OPTIONS = {
    "properties": {name: {"type": "number"} for name in _NUMBERS}
    | {"parallel_tool_calls": {"type": "boolean"}, "text": {"type": "object"}}
}
# OpenRouter's presets and Groq's systems.
_NO_PLAIN_MODEL = re.compile(r"@preset/|^(groq/compound|compound-beta)")
_PORTABLE = ("temperature", "top_p")
Offered = dict[str | None, ProviderSettings]


def listed(caller: Caller) -> list[ProviderListed]:
    offered = caller.service.setup.providers(caller.space, caller.name)
    return [ProviderListed(name=name or UNNAMED, api=each.api, model=each.model) for name, each in offered.items()]


def grantable(caller: Caller) -> list[str]:
    """Those that a key which this caller saves can use. The server's admin gives it the server's in any workspace."""
    setup = caller.service.setup
    spaces = [caller.space, setup.home] if caller.is_server_wide else [caller.space]
    return [name or UNNAMED for space in spaces for name in setup.providers(space, "")]


def for_start(name: str | None, dry_run: bool, caller: Caller) -> tuple[str | None, ProviderSettings]:
    setup = caller.service.setup
    offered = setup.providers(caller.space, caller.name)
    if name:
        return _named(name, offered, "this key")
    if offered:
        return next(iter(offered.items()))
    if dry_run:
        return None, ProviderSettings(model=setup.provider.model, prices=setup.provider.prices)
    if setup.grant(caller.name).providers is not None:
        detail = "This key is limited to providers that are not in the settings. Ask an admin to mend its `providers`."
    elif caller.workspace:
        detail = _NOT_GRANTED
    else:
        detail = "Agent runs need a model provider. Add one in the console under Settings, or set OPENAI_API_KEY."
    raise Problem(422, "provider_not_configured", detail)


def for_repair(run: Run, fields: Moving, caller: Caller, setup: Setup) -> Engine | None:
    """None if it stays where it is. The run's own key and the caller's must both be allowed the provider."""
    if not run.spec.agent:
        if fields.provider or fields.model:
            raise invalid("provider" if fields.provider else "model", "only agent runs have this. Leave it out.")
        return None
    old, offered = run.engine, setup.providers(setup.of(run), run.spec.key_name)
    whose = f"the run's key, {run.spec.key_name},"
    name, provider = (
        _named(fields.provider, offered, whose) if fields.provider else (old.provider, setup.provider_of(run))
    )
    # Or a workspace's admin could give the server's provider any task, through another key's run.
    if name in offered and name not in setup.providers(setup.of(run), caller.name):
        limited = f"This key may not use the provider '{name or UNNAMED}'."
        raise Problem(
            403, "provider_not_granted", _NOT_GRANTED if setup.grant(caller.name).providers is None else limited
        )
    if not (fields.provider or fields.model):
        return None
    model = model_of(fields.model or (old.model if name == old.provider else None), name, provider)
    same_api = old.provider in offered and offered[old.provider].api == provider.api
    kept = (option for option in old.options if same_api or option in _PORTABLE)
    options = {option: old.options[option] for option in kept if ADAPTERS[provider.api].takes(option)}
    return Engine(provider=name, model=model, options=options)


def model_of(given: str | None, name: str | None, provider: ProviderSettings) -> str:
    if not (model := (given or provider.model or "").strip()):
        raise invalid("model", f"name a model, or set a default as {_setting(name)}.model in the settings.")
    if _NO_PLAIN_MODEL.search(model):
        raise invalid(
            "model", "this can hand refused work to another model, or run tools of its own. Name a plain model."
        )
    return model


def options_for(provider: ProviderSettings, given: Json) -> Json:
    adapter = ADAPTERS[provider.api]
    if refused := next(
        (name for name in sorted(given) if name != "max_output_tokens" and not adapter.takes(name)), None
    ):
        raise invalid(f"model_options.{refused}", adapter.refusal(refused))
    for name, allowed in adapter.members.items():
        if isinstance(inner := given.get(name), dict) and (others := inner.keys() - allowed.split()):
            remedy = f"Stopline passes on only {', '.join(allowed.split())}. Leave it out."
            raise invalid(f"model_options.{name}.{min(others)}", remedy)
    try:
        options: Json = schemas.coerce(given, _OPTIONS)
        if fault := schemas.fault(options, _OPTIONS):
            raise ValueError(fault)
    except ValueError as error:
        raise invalid("model_options", f"{error}.") from None
    if "max_output_tokens" in options:
        options["max_output_tokens"] = max(int(options["max_output_tokens"]), 1)
    return options


def check_hosted(tools: list[Json], provider: ProviderSettings) -> None:
    if tools and provider.api != "responses":
        remedy = (
            f"{tools[0]['type']} is a tool of the Responses API, which this provider lacks. Leave it out of `tools`."
        )
        raise invalid("tools", remedy, "hosted_tool_refused")


def check_priced(engine: Engine, provider: ProviderSettings) -> None:
    """For a run with max_cost, which is refused if its model has no price."""
    if prices.cost(provider, engine.model, Tokens()) is None:
        where = f"{_setting(engine.provider)}.prices in the settings"
        remedy = f"this server has no price for {engine.model}. Add it to {where}, or use max_tokens."
        raise invalid("max_cost", remedy, "price_required")


def _named(given: str, offered: Offered, whose: str) -> tuple[str | None, ProviderSettings]:
    names = {name or UNNAMED: name for name in offered} | {name: name for name in offered if name}
    if (given := given.strip()) not in names:
        remedy = f"{whose} has no provider named '{given[:80]}'. {suggest(given, names)}"
        raise invalid("provider", remedy, "unknown_provider")
    return names[given], offered[names[given]]


def _setting(name: str | None) -> str:
    return f"providers.{name}" if name else "provider"
