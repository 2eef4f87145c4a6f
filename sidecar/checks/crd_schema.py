"""What a CRD's schema declares. No I/O."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from sidecar.checks.objects import CrdVersion, Object

FINGERPRINT_PATTERN = r"[0-9]{1,9}-fields-[0-9a-f]{8}"


class Schema(Object):
    """Descriptions are left out, and they are most of a large schema. In a manifest, any part may be null."""

    type: str | None = None
    properties: "dict[str, Schema | None] | None" = None
    items: "Schema | None" = None
    additional_properties: "Schema | bool | None" = None
    required: list[str] | None = None
    all_of: "list[Schema] | None" = None
    any_of: "list[Schema] | None" = None
    one_of: "list[Schema] | None" = None
    default: Any = None
    enum: list[Any] | None = None
    format: str | None = None
    minimum: float | None = None
    maximum: float | None = None
    exclusive_minimum: bool | None = None
    min_length: int | None = None
    min_items: int | None = None
    min_properties: int | None = None
    is_embedded_resource: bool | None = msgspec.field(default=None, name="x-kubernetes-embedded-resource")

    def child(self, key: str) -> "Schema | None":
        if key in (self.properties or ()):
            return (self.properties or {})[key] or Schema()
        return self.additional_properties if isinstance(self.additional_properties, Schema) else None


class _Validation(Object):
    root: Schema | None = msgspec.field(default=None, name="openAPIV3Schema")


def schema_of(version: CrdVersion) -> Schema:
    return msgspec.json.decode(version.schema, type=_Validation).root or Schema()


def declares(schema: Schema, field: str) -> bool:
    for key in field.split("."):
        while schema.items:
            schema = schema.items
        if not (inner := schema.child(key)):
            return False
        schema = inner
    return True


def field_paths(schemas: dict[str, Schema]) -> set[str]:
    """Every field of these versions, such as `v1.spec.size`."""
    return {path for version, schema in schemas.items() for path in _paths(schema, version)}


def _paths(schema: Schema, prefix: str) -> Iterator[str]:
    while schema.items:
        schema = schema.items
    for key, inner in (schema.properties or {}).items():
        yield f"{prefix}.{key}"
        if inner and (inner.properties or inner.items or inner.additional_properties):
            yield from _paths(inner, f"{prefix}.{key}")
    if isinstance(schema.additional_properties, Schema):
        yield from _paths(schema.additional_properties, f"{prefix}.*")


def fingerprint_of(paths: Iterable[str]) -> str:
    """Manifests store this text, so the way that it is made must never change."""
    ordered = sorted(paths)
    digest = hashlib.sha256("\n".join(ordered).encode()).hexdigest()
    return f"{len(ordered)}-fields-{digest[:8]}"


def size_of(fingerprint: str) -> int:
    return int(fingerprint.partition("-")[0])
