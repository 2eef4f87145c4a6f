"""The configuration's JSON Schema, made from the kinds' own fields."""

from collections.abc import Iterable
from typing import Any

import msgspec

from sidecar.base.addresses import Address
from sidecar.base.duration import DURATION_PATTERN, Duration
from sidecar.config import kinds
from sidecar.config.decode import Settings
from sidecar.plugin.check import ConfiguredCheck

_CHECK = {"$ref": "#/$defs/check"}
_CUSTOM: dict[type, dict[str, Any]] = {
    ConfiguredCheck: _CHECK,
    Address: {"type": "string", "pattern": ":[0-9]+$"},
    Duration: {"anyOf": [{"type": "number"}, {"type": "string", "pattern": f"^(?:{DURATION_PATTERN})$"}]},
}


def build(names: Iterable[str]) -> dict[str, Any]:
    """The schema for the kinds that have these names."""
    classes = {kind: kinds.load(kind) for kind in names}
    references, definitions = msgspec.json.schema_components(
        [Settings, *classes.values()], schema_hook=lambda custom: dict(_CUSTOM[custom])
    )
    settings, *bodies = (reference["$ref"].rpartition("/")[2] for reference in references)
    definitions = {name: _as_lenient_as_we_are(definition) for name, definition in definitions.items()}
    properties = definitions.pop(settings)["properties"]
    for kind, body in zip(classes, bodies, strict=True):
        main_field = list(definitions[body]["properties"].values())[:1]
        properties[kind] = {"anyOf": [{"$ref": f"#/$defs/{body}"}, *main_field]}
    definitions["check"] = {
        "type": "object",
        "properties": properties,
        "additionalProperties": False,
        "oneOf": [{"required": [kind]} for kind in classes],
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "readygate configuration",
        "type": "object",
        "properties": {
            "deployment": _as_lenient_as_we_are({"type": "string"}),
            "earlyRoute": _as_lenient_as_we_are({"type": "array", "items": {"type": "string"}}),
            "checks": {"type": "array", "items": _CHECK},
        },
        "patternProperties": {"^x-": {}},
        "additionalProperties": False,
        "required": ["checks"],
        "$defs": definitions,
    }


def _as_lenient_as_we_are(schema: Any) -> Any:
    """Any scalar is accepted as text, and one value is accepted as a list of one."""
    if isinstance(schema, list):
        return [_as_lenient_as_we_are(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    schema = {key: _as_lenient_as_we_are(value) for key, value in schema.items()}
    if schema.get("type") == "string" and "pattern" not in schema:
        schema["type"] = ["string", "number", "boolean"]
    if schema.get("type") == "array" and "$ref" not in schema.get("items", _CHECK):
        return {"anyOf": [schema, schema["items"]]}
    return schema
