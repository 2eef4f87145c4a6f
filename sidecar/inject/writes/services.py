"""Takes `publishNotReadyAddresses: false` out of the Services of the early route, and puts it back.

While the early route is open, Helm 4 and server-side apply would fail with a conflict on that field.
"""

from collections.abc import Sequence

from sidecar.base.manifests import Manifest, name_of
from sidecar.inject.reads.operator import Operator

FIELD = "publishNotReadyAddresses"


def edited_services(
    operator: Operator, early_route: Sequence[str], edited_earlier: Sequence[str]
) -> tuple[dict[int, Manifest], list[str]]:
    """The new Services, by the `id` of the old ones, and the names of the Services that now lack the field."""
    wanted = sorted({*early_route, *edited_earlier})
    edits, names = {}, []
    for service in (m for name in wanted for m in operator.inventory.named("v1", "Service", name, operator.namespace)):
        name, spec = name_of(service), service.get("spec") or {}
        was_removed = name in edited_earlier and FIELD not in spec
        if name in early_route and (was_removed or spec.get(FIELD) is False):
            edits[id(service)] = service | {"spec": {key: value for key, value in spec.items() if key != FIELD}}
            names.append(name)
        elif was_removed:
            edits[id(service)] = service | {"spec": spec | {FIELD: False}}
    return edits, list(dict.fromkeys(names))
