"""Checking with `jsonschema`, which is loaded only once some tool or request has a schema."""

import re
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker
from jsonschema.exceptions import UnknownType, best_match
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from approval import schema_patterns
from approval.schema_time import TooCostly, limited
from approval.schema_validator import LONGEST_MESSAGE, MOST_ERRORS, bounded
from approval.schemas import subschemas
from connectors.common import jsontext
from connectors.common.jsontext import Json
from connectors.common.text import shorten

# A $ref may also lead in a circle, or to a part that is no schema and so was never checked as one.
_BROKEN_REF = (
    Unresolvable,
    RecursionError,
    UnknownType,
    re.error,
    TypeError,
    AttributeError,
    ValueError,
    ArithmeticError,
)
_FORMATS = FormatChecker([])


@_FORMATS.checks("regex", raises=re.error)
def _is_pattern(pattern: object) -> bool:
    return not isinstance(pattern, str) or bool(schema_patterns.compiled(pattern))


@lru_cache(maxsize=256)
def validator_of(text: str) -> Any:
    schema = jsontext.load(text)
    of_schemas = bounded()(Draft202012Validator.META_SCHEMA, format_checker=_FORMATS, registry=Registry())
    try:
        with limited(len(text)):
            error = next(of_schemas.iter_errors(schema), None)
    except TooCostly as costly:
        raise ValueError(f"this schema cannot be used: {costly}") from None
    if error:
        where = shorten(".".join(map(str, error.path)), 200) or "its top"
        bare_null = where.endswith("type") and isinstance(error.instance, list) and None in error.instance
        words = 'write "null" in quotes' if bare_null else shorten(error.message, 200)
        raise ValueError(f"this is not a valid JSON Schema: at {where}, {words}")
    if any(isinstance(ref := part.get("$ref"), str) and not ref.startswith("#") for part in subschemas(schema)):
        raise ValueError("a $ref may only point inside this schema: paste the other schema in")
    # This registry never fetches. Unless it is crawled now, each $ref to an anchor reads the whole schema again.
    root = DRAFT202012.create_resource(schema)
    registry: Registry[Any] = Registry().with_resource(root.id() or "", root)
    with suppress(*_BROKEN_REF):
        registry = registry.crawl()
    return bounded()(schema, registry=registry)


def first_fault(value: Any, schema: Json) -> str | None:
    validator = validator_of(jsontext.dump(schema))
    try:
        with limited(jsontext.size(value)):
            error = best_match(islice(validator.iter_errors(value), MOST_ERRORS))
    except TooCostly as costly:
        return str(costly)
    except _BROKEN_REF:
        return "its schema has a $ref that leads nowhere"
    if error is None:
        return None
    path = shorten(".".join(map(str, error.absolute_path)), 200)
    return (f"{path}: " if path else "") + shorten(error.message, LONGEST_MESSAGE)
