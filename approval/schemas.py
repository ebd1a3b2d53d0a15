"""Arguments against their JSON Schema, in words that a person or a model can act on."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AfterValidator

from approval.schema_time import limited, tick
from connectors.common import jsontext, numbers
from connectors.common.inputs import Mapped, embedded
from connectors.common.jsontext import Json


def subschemas(schema: Any) -> Iterator[Json]:
    if isinstance(schema, dict):
        yield schema
    if isinstance(schema, dict | list):
        for inner in schema.values() if isinstance(schema, dict) else schema:
            yield from subschemas(inner)


def checked(schema: Json) -> Json:
    from approval.schema_faults import validator_of

    validator_of(jsontext.dump(schema))
    return schema


Schema = Annotated[Mapped[Any], AfterValidator(checked)]


def fault(value: Any, schema: Json | None) -> str | None:
    """What is wrong with the value, starting with the field's name; None if it fits."""
    if not schema:
        return None
    from approval.schema_faults import first_fault

    return first_fault(value, schema)


def coerce(value: Any, schema: Any, *, format_1: bool = False) -> Any:
    """Turn what was typed into what the schema says it is, where only one reading is possible. Raises ValueError.

    `format_1` reads it as the release did that took the fingerprints of that format.
    """
    if not isinstance(schema, dict):
        return value
    with limited(jsontext.size(value)):
        typed = _coerced(value, schema, format_1)
    return typed if format_1 else with_integers(typed, schema)


def with_integers(value: Any, schema: Any) -> Any:
    """5.0 passes as an integer here, but many receivers take only 5."""
    if not isinstance(schema, dict):
        return value
    if isinstance(value, dict) and isinstance(known := schema.get("properties"), dict):
        return {name: with_integers(item, known.get(name)) for name, item in value.items()}
    if isinstance(value, list):
        return [with_integers(item, schema.get("items")) for item in value]
    whole = isinstance(value, float) and abs(value) < 1e30 and value.is_integer()
    return int(numbers.exact(value)) if whole and _types(schema) & {"integer", "number"} == {"integer"} else value


def _coerced(value: Any, schema: Any, format_1: bool) -> Any:
    tick()
    if not isinstance(schema, dict):
        return value
    types = _types(schema)
    if isinstance(value, str) and "string" not in types:
        value = _from_text(value, types)
    elif types - {"null"} == {"string"} and isinstance(value, int | float):
        value = jsontext.as_text(numbers.rounded(value) if format_1 else value)
    if isinstance(value, dict):
        known, required = schema.get("properties", {}), schema.get("required", [])
        typed = {name: _coerced(item, known.get(name), format_1) for name, item in value.items()}

        def is_empty(name: str) -> bool:
            """A blank box says nothing, where a null would clear the receiver's field."""
            if typed[name] is None:
                return not _nullable(known[name]) or (not format_1 and is_blank(value[name]))
            return typed[name] == "" or (is_blank(typed[name]) and "string" not in (_types(known[name]) or {"string"}))

        return {
            name: item for name, item in typed.items() if name not in known or name in required or not is_empty(name)
        }
    if isinstance(value, list):
        return [_coerced(item, schema.get("items"), format_1) for item in value]
    return value


def is_blank(value: Any) -> bool:
    return isinstance(value, str) and not value.strip()


def at(schema: Any, path: tuple[str | int, ...]) -> Json:
    """The schema of the value at this path, as far as `properties` and `items` lead."""
    for part in path:
        known = schema if isinstance(schema, dict) else {}
        schema = known.get("items") if isinstance(part, int) else known.get("properties", {}).get(part)
    return schema if isinstance(schema, dict) else {}


def sample(schema: Any) -> Any:
    """A value of the schema's shape."""
    if not isinstance(schema, dict):
        return None
    if choices := schema.get("enum") or schema.get("examples"):
        return choices[0]
    declared = schema.get("type", "object" if "properties" in schema else "string")
    kind = declared[0] if isinstance(declared, list) else declared
    if kind == "object":
        return {name: sample(inner) for name, inner in schema.get("properties", {}).items()}
    if kind == "array":
        return [sample(schema.get("items", {}))]
    return {"string": "sample", "integer": 1, "number": 1.5, "boolean": True}.get(kind)


def _types(schema: Any) -> set[str]:
    if not isinstance(schema, dict):
        return set()
    declared = schema.get("type", [])
    return {*(declared if isinstance(declared, list) else [declared])}.union(*map(_types, schema.get("anyOf", [])))


def _nullable(schema: Any) -> bool:
    return "null" in (_types(schema) or {"null"})


def _from_text(value: str, types: set[str]) -> Any:
    text = value.strip()
    if {"number", "integer"} & types and re.fullmatch(r"-?[0-9]{1,30}(\.[0-9]{1,30})?", text):
        return numbers.read(re.sub(r"^(-?)0+(?=\d)", r"\1", text)) if "." in text else int(text)
    if "boolean" in types and text.lower() in ("true", "false"):
        return text.lower() == "true"
    if "null" in types and text in ("", "null"):
        return None
    if "array" in types and text and not text.startswith(("[", "{")):
        return [item.strip() for item in text.split(",")]
    if "array" in types and text.startswith("["):
        return jsontext.parse_or_text(text)
    return embedded(value) if "object" in types else value
