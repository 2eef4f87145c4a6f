"""Seeded, so that a failure names the seed that brings it back."""

import random

import jsonschema
import msgspec
import pytest

from sidecar.checks.crd_schema import Schema, field_paths, fingerprint_of
from sidecar.checks.dry_run.smallest_object import smallest_value


def random_schema(rng, depth=0):
    def maybe(**keywords):
        return {key: value for key, value in keywords.items() if rng.random() < 0.5}

    kind = rng.choice(["string", "integer", "number", "boolean"] + ["object", "object", "array"] * (depth < 4))
    if kind == "object":
        properties = {name: random_schema(rng, depth + 1) for name in "abc"}
        extras = maybe(required=rng.sample("abc", 2), minProperties=2, anyOf=[{"required": ["c"]}])
        return {"type": kind, "properties": properties, "additionalProperties": False} | extras
    if kind == "array":
        return {"type": kind, "items": random_schema(rng, depth + 1)} | maybe(minItems=2)
    if kind == "string":
        return {"type": kind} | rng.choice([{}, {"minLength": 3}, {"enum": ["x", "y"]}, {"format": "ipv4"}])
    low = rng.randint(-9, 9)
    bounds = rng.choice([{"minimum": low}, {"minimum": low, "exclusiveMinimum": True}, {}]) | maybe(maximum=low + 1)
    return {"type": kind} | (bounds if kind != "boolean" else {})


@pytest.mark.parametrize("seed", range(20))
def test_the_value_fits_its_schema(seed):
    rng = random.Random(seed)
    for _ in range(30):
        schema = random_schema(rng)
        value = smallest_value(msgspec.convert(schema, Schema))
        jsonschema.Draft4Validator(schema, format_checker=jsonschema.FormatChecker()).validate(value)


def test_the_fingerprint_that_manifests_store_never_changes():
    parts = {"type": "array", "items": {"properties": {"name": {}}}}
    schema = {
        "properties": {
            "spec": {"properties": {"parts": parts, "map": {"additionalProperties": {"properties": {"a": None}}}}}
        }
    }
    paths = field_paths({"v1": msgspec.convert(schema, Schema)})
    assert paths == {"v1.spec", "v1.spec.parts", "v1.spec.parts.name", "v1.spec.map", "v1.spec.map.*.a"}
    assert fingerprint_of(paths) == "5-fields-a2a745bc"
