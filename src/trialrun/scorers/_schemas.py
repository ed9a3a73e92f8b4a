"""JSON Schema. Nothing is ever fetched, and a value that cannot be validated is an error."""

import json
import math
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NoReturn

from trialrun.core.errors import ConfigError, MissingEvidence, warn_of_setting
from trialrun.core.values import jsondata
from trialrun.core.values.text import nearest, shorten, without_secrets
from trialrun.scorers._base import freeze
from trialrun.scorers._schema_formats import (
    KNOWN_FORMATS,
    TEXT_FORMATS,
    meant_format,
    with_integer_bounds,
)

# The validator takes only UTF-8. Private-use stand-ins keep lengths, and keep keys distinct.
_SURROGATE_STAND_INS = {code: code + 0x100000 for code in range(0xD800, 0xE000)}
_LONGEST_INTEGER_BITS = 14_000  # Just under the 4,300 digits that Python will write.
_HOLD_NAMED_SCHEMAS = {"properties", "patternProperties", "dependentSchemas", "dependencies"}
_HOLD_NAMED_SCHEMAS |= {"$defs", "definitions"}
_HOLD_SCHEMAS = (
    {"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "items", "prefixItems", "contains"}
    | {"additionalProperties", "additionalItems", "unevaluatedProperties", "unevaluatedItems"}
    | {"propertyNames"}
)
_CONSTRAINTS = (
    (_HOLD_NAMED_SCHEMAS - {"$defs", "definitions"})
    | _HOLD_SCHEMAS
    | {"type", "enum", "const", "required", "dependentRequired", "pattern", "format", "multipleOf"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "uniqueItems"}
    | {
        f"{end}{of}"
        for end in ("min", "max")
        for of in ("Length", "Items", "Properties", "Contains")
    }
    | {"$ref", "$dynamicRef", "$recursiveRef"}
)
# These are near a constraint's name, or hold data that may look like a schema.
_ANNOTATIONS = {
    "title",
    "description",
    "default",
    "example",
    "examples",
    "deprecated",
    "contentSchema",
} | {"discriminator", "enumNames", "propertyOrdering", "$id", "$dynamicAnchor", "$recursiveAnchor"}


def require_schema(schema: object, what: str) -> str:
    """The schema as JSON text, once it is known to be valid."""
    if not isinstance(schema, Mapping):
        raise ConfigError(
            f"{what} is {jsondata.show(schema, 80)}. Give a JSON Schema as a mapping, "
            'such as {"type": "object"}.'
        )
    if not schema:
        raise ConfigError(f"{what} is empty, so it checks nothing. Fill it in, or remove it.")
    text = freeze(schema)
    try:
        _validator(text)
    except (ValueError, MissingEvidence) as error:
        place = _path(getattr(error, "instance_path", ()))
        message = shorten(str(getattr(error, "message", error)), 300)
        raise ConfigError(
            f"{what} is not a valid JSON Schema: {place}{message}. Correct it."
        ) from None
    plain = json.loads(text)
    for slip in _slips(plain):
        raise ConfigError(f"{what} has {slip}")
    if plain.keys().isdisjoint(_CONSTRAINTS):
        raise ConfigError(
            f"{what} constrains nothing, so any value fits it. Add 'type' or the like."
        )
    return text


def _slips(schema: Any, place: str = "") -> Iterator[str]:
    """JSON Schema ignores a keyword that it does not know, and so would check less than it says."""
    for key, value in schema.items() if isinstance(schema, dict) else ():
        if key in _HOLD_NAMED_SCHEMAS and isinstance(value, dict):
            for name, inner in value.items():
                yield from _slips(inner, f"{place}{key}.{name}.")
        elif key in _HOLD_SCHEMAS:
            for inner in value if isinstance(value, list) else [value]:
                yield from _slips(inner, f"{place}{key}.")
        elif key == "format" and isinstance(value, str) and value not in KNOWN_FORMATS:
            if meant := meant_format(value):
                yield f"the format '{value}', which is unknown and ignored. Did you mean '{meant}'?"
            else:
                warn_of_setting(
                    f"the schema's format '{value}' is unknown, so any value fits it. "
                    "To check the value, add a 'pattern'."
                )
        elif key not in _CONSTRAINTS | _ANNOTATIONS and not key.startswith("x-"):
            if meant := nearest(key, _CONSTRAINTS, 0.75):
                yield f"'{place}{key}', which is no keyword and is ignored. Did you mean '{meant}'?"
            elif isinstance(value, dict) and "type" in value:
                yield f"'{place}{key}', which is no keyword. Put it under 'properties'."


def violations(schema_json: str, value: Any) -> list[str]:
    """Where the value breaks the schema, one line a place. Empty if it fits."""
    try:
        errors = list(_validator(schema_json).iter_errors(_representable(value)))
    except ValueError as error:
        raise MissingEvidence(f"the value could not be validated: {shorten(str(error))}") from None
    lines = [f"{_path(error.instance_path)}{_abridge(error.message)}" for error in errors]
    if errors and all(type(e.kind).__name__.endswith("BacktrackLimitExceeded") for e in errors):
        raise MissingEvidence(f"a pattern in the schema ran away. Simplify it. {lines[0]}")
    return lines


@lru_cache(maxsize=1024)
def _validator(schema_json: str) -> Any:
    import jsonschema_rs

    schema = _representable(json.loads(schema_json, object_hook=with_integer_bounds))
    return jsonschema_rs.validator_for(
        schema, formats=TEXT_FORMATS, validate_formats=True, retriever=_refuse_to_fetch
    )


def _refuse_to_fetch(uri: str) -> NoReturn:
    raise ValueError("a $ref is never fetched, so copy its target into $defs")


def _representable(value: Any, depth: int = 0) -> Any:
    """A copy that the validator reads faithfully. It would take an overflowed number for null."""
    if isinstance(value, str):
        return value if value.isascii() else value.translate(_SURROGATE_STAND_INS)
    if depth > jsondata.MAX_DEPTH:
        raise MissingEvidence(f"the value is nested more than {jsondata.MAX_DEPTH} deep")
    if isinstance(value, dict):
        return {_representable(key): _representable(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_representable(item, depth + 1) for item in value]
    if (isinstance(value, float) and not math.isfinite(value)) or (
        isinstance(value, int) and value.bit_length() > _LONGEST_INTEGER_BITS
    ):
        raise MissingEvidence("the value holds a number that is too large to validate")
    return value


def _path(parts: Any) -> str:
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts)
    return f"{shorten(path.removeprefix('.'), 80)}: " if path else ""


def _abridge(message: str) -> str:
    """A message starts with the value and ends with the rule, so cut its middle."""
    message = without_secrets(message)
    return message if len(message) <= 200 else f"{message[:80]} ... {message[-115:]}"
