"""The fields, defaults and Literal values of the models that the stored format rests on.

Runs, backups and sealed tools are stored without their defaults, and fingerprints are taken without them. So a default
is part of the data, though it is written nowhere.
"""

from typing import Literal, get_args, get_origin

from msgspec import NODEFAULT, structs, to_builtins
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from approval.votes import Voter
from connectors.channels.settings import EmailSettings, SlackSettings
from connectors.common.plain import Plain
from connectors.mcp.definitions import Pin
from connectors.providers.settings import ProviderSettings
from jobs.model import Controls, Run
from jobs.settings.entries import Stored
from jobs.settings.keys import StoredKey
from jobs.settings.model import Profile
from jobs.tools import Tool
from webhooks.use_cases.requests import EffectsStart, InlineTool, QuestionStart, RunStart

# The models that these hold are found by themselves.
STORED = (Run, Controls, Voter, Tool, Stored, StoredKey, Profile, ProviderSettings, EmailSettings, SlackSettings, Pin)
STARTS = (EffectsStart, RunStart, QuestionStart, InlineTool)


def make():
    stored = _reached(STORED)
    return {"stored": describe(stored), "starts": describe(_reached(STARTS) - stored)}


def describe(models):
    """By the name of the class, so that it may move to another module."""
    described = {model.__name__: {name: _field(*field) for name, field in _fields(model).items()} for model in models}
    assert len(described) == len(models), "Two of these models have the same name. Rename the newer one."
    return dict(sorted(described.items()))


def breaks(then, now):
    """What makes data that was written `then` unreadable `now`, or changes its meaning."""
    for model, fields in then.items():
        if model not in now:
            yield f"{model} was removed or renamed"
            continue
        for name, old in fields.items():
            if (new := now[model].get(name)) is None:
                yield f"{model}.{name} was removed or renamed"
                continue
            if "default" in old and ("default" not in new or old["default"] != new["default"]):
                became = repr(new["default"]) if "default" in new else "none"
                yield f"{model}.{name} had the default {old['default']!r}, and now has {became}"
            yield from (f"{model}.{name} lost the value {value!r}" for value in _only_in(old, new))
        required = (name for name, new in now[model].items() if name not in fields and "default" not in new)
        yield from (f"{model}.{name} is new and has no default" for name in required)


def additions(then, now):
    """What may be written `now` that a reader from `then` would drop or refuse."""
    for model, fields in now.items():
        for name, new in fields.items():
            if (old := then.get(model, {}).get(name)) is None:
                yield f"{model}.{name} is new"
                continue
            if "default" in new and "default" not in old:
                yield f"{model}.{name} has gained a default"
            yield from (f"{model}.{name} has the new value {value!r}" for value in _only_in(new, old))


def _only_in(field, other):
    return [value for value in field.get("values", []) if value not in other.get("values", [])]


def _fields(model):
    """The type and the default of each."""
    if issubclass(model, BaseModel):
        return {
            name: (field.annotation, NODEFAULT if field.is_required() else field.get_default(call_default_factory=True))
            for name, field in model.model_fields.items()
            if not field.exclude
        }
    return {
        field.name: (field.type, field.default if field.default_factory is NODEFAULT else field.default_factory())
        for field in structs.fields(model)
        if (model, field.name) != (Run, "events")  # those are stored in a list of their own
    }


def _field(annotation, default):
    described = {}
    if default is not NODEFAULT:
        plain = default.model_dump(exclude_defaults=True) if isinstance(default, BaseModel) else default
        described["default"] = to_jsonable_python(plain, fallback=to_builtins)
    literals = [part for part in _parts(annotation) if get_origin(part) is Literal]
    return described | ({"values": [value for part in literals for value in get_args(part)]} if literals else {})


def _parts(annotation):
    yield annotation
    for inner in get_args(annotation):
        yield from _parts(inner)


def _reached(roots):
    found, waiting = set(), list(roots)
    while waiting:
        found.add(model := waiting.pop())
        parts = [part for annotation, _ in _fields(model).values() for part in _parts(annotation)]
        waiting += {part for part in parts if isinstance(part, type) and issubclass(part, BaseModel | Plain)} - found
    return found
