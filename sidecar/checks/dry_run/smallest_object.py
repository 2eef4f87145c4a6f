"""Makes up the smallest object of a kind. No I/O.

A pattern or a CEL rule can still refuse the value. The caller must therefore expect the answer "invalid".
"""

import math
from typing import Any

from sidecar.checks.crd_schema import Schema, schema_of
from sidecar.checks.objects import CrdVersion

_FORMATS = {
    "byte": "YQ==",
    "cidr": "192.0.2.0/24",
    "date": "2001-01-01",
    "date-time": "2001-01-01T00:00:00Z",
    "duration": "1s",
    "email": "a@example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "uri": "https://example.com",
    "uuid": "00000000-0000-4000-8000-000000000000",
}
# The most characters or items that are made up. A schema that demands more gets an invalid object.
MAX_LENGTH, MAX_ITEMS = 1000, 5

_LABELS = {"app": "readygate-probe"}
_POD = {"containers": [{"name": "probe", "image": "readygate.invalid/probe"}]}
_WORKLOAD = {"selector": {"matchLabels": _LABELS}, "template": {"metadata": {"labels": _LABELS}, "spec": _POD}}
_JOB = {"template": {"spec": _POD | {"restartPolicy": "Never"}}}
# The built-in kinds that webhooks commonly cover. They have no schema that says what they need.
SMALLEST_BUILT_IN: dict[str, dict[str, Any]] = {
    "configmaps": {},
    "namespaces": {},
    "secrets": {},
    "serviceaccounts": {},
    "pods": {"spec": _POD},
    "services": {"spec": {"clusterIP": "None"}},
    "persistentvolumeclaims": {"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1"}}}},
    "daemonsets.apps": {"spec": _WORKLOAD},
    "deployments.apps": {"spec": _WORKLOAD},
    "replicasets.apps": {"spec": _WORKLOAD},
    "statefulsets.apps": {"spec": _WORKLOAD},
    "jobs.batch": {"spec": _JOB},
    "cronjobs.batch": {"spec": {"schedule": "@yearly", "jobTemplate": {"spec": _JOB}}},
    "ingresses.networking.k8s.io": {"spec": {"rules": [{"host": "readygate.invalid"}]}},
}


def smallest_custom_object(version: CrdVersion) -> dict[str, Any]:
    content = smallest_value(schema_of(version))
    return content | {"metadata": {}} if isinstance(content, dict) else {}


def smallest_value(schema: Schema) -> Any:
    if schema.default is not None:
        return schema.default
    if schema.enum:
        return schema.enum[0]
    match schema.type:
        case "object":
            return _smallest_mapping(schema)
        case "array":
            return [smallest_value(schema.items or Schema())] * min(schema.min_items or 0, MAX_ITEMS)
        case "string":
            return _FORMATS.get(schema.format or "", "a" * min(schema.min_length or 1, MAX_LENGTH))
        case "boolean":
            return False
        case _:  # A number, an int-or-string, or anything at all.
            return _smallest_number(schema)


def _smallest_mapping(schema: Schema) -> dict[str, Any]:
    parts = [schema, *(schema.all_of or ()), *(schema.any_of or [])[:1], *(schema.one_of or [])[:1]]
    keys = list(dict.fromkeys(key for part in parts for key in part.required or ()))
    optional = [key for key in schema.properties or ["a"] if key not in keys]
    keys += optional[: max((schema.min_properties or 0) - len(keys), 0)]
    value = {key: smallest_value(schema.child(key) or Schema()) for key in keys}
    return value | {"apiVersion": "v1", "kind": "ConfigMap"} if schema.is_embedded_resource else value


def _smallest_number(schema: Schema) -> float:
    if schema.minimum is None:
        return 1 if schema.maximum is None else min(1, math.floor(schema.maximum))
    number = schema.minimum
    if schema.exclusive_minimum:
        number = min(number + 1, math.inf if schema.maximum is None else (number + schema.maximum) / 2)
    return number if schema.type == "number" else math.ceil(number)
