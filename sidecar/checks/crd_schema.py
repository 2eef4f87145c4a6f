"""What a CRD's schema declares. No I/O."""

import msgspec

from sidecar.checks.objects import CrdVersion, Object


class Schema(Object):
    """Descriptions are left out, and they are most of a large schema."""

    properties: "dict[str, Schema]" = {}
    items: "Schema | None" = None
    additional_properties: "Schema | bool" = False


class _Validation(Object):
    root: Schema = msgspec.field(default_factory=Schema, name="openAPIV3Schema")


def schema_of(version: CrdVersion) -> Schema:
    return msgspec.json.decode(version.schema, type=_Validation).root


def declares(schema: Schema, field: str) -> bool:
    for key in field.split("."):
        while schema.items:
            schema = schema.items
        inner = schema.properties.get(key, schema.additional_properties)
        if not isinstance(inner, Schema):
            return False
        schema = inner
    return True
