"""Adds the gate to an operator's manifests. Nothing here touches a cluster."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

from sidecar.base.manifests import Document, Manifest
from sidecar.inject import pod, rbac, routing
from sidecar.inject.operator import Operator
from sidecar.inject.output import assemble
from sidecar.inject.plan import Plan
from sidecar.kube.resources import EVENTS
from sidecar.plugin.check import ConfiguredCheck


class Options(NamedTuple):
    image: str
    deployment: str = ""
    namespace: str = ""
    early_route: bool = False
    # None keeps what an earlier run was given.
    crds: Sequence[ConfiguredCheck] | None = None
    samples: Sequence[Manifest] | None = None
    config: Sequence[ConfiguredCheck] | None = None


def inject(documents: list[Document], options: Options) -> tuple[str, list[str]]:
    """The gated manifests, and what the user should know. Raises ValueError for input that cannot be gated."""
    operator = Operator(documents, options.deployment, options.namespace)
    editable = [operator.workload.manifest, *(s.manifest for s in operator.services), *operator.generated]
    before = {id(manifest): copy.deepcopy(manifest) for manifest in editable}

    plan = Plan(operator, crds=options.crds, samples=options.samples, config=options.config)
    pod.add_sidecar(operator, options.image, plan)
    routing.choose(operator, plan.entries, early=options.early_route)
    permissions = [needed for entry in plan.entries for needed in entry.check.permissions(operator)]
    permissions.append(EVENTS.permission(["create"], namespace=operator.namespace))
    generated = [plan.config_map, *rbac.objects_for(operator, permissions)]

    text = assemble(documents, operator, generated, before)
    return text, list(dict.fromkeys(operator.notes))
