"""What a run changes in the input, whichever form the output then takes."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from sidecar.base.manifests import Manifest, name_of, namespace_of
from sidecar.inject.reads.fields import RBAC
from sidecar.inject.reads.inventory import Inventory
from sidecar.inject.reads.operator import Operator
from sidecar.inject.writes.cluster_service_version import edited_csv


class Outcome(NamedTuple):
    """What becomes of one workload."""

    operator: Operator
    workload: Manifest
    generated: list[Manifest]  # All the objects that its gate needs.
    generated_earlier: list[Manifest]
    services: dict[int, Manifest]  # The edited Services, by the `id` of each in the input.
    notes: list[str]


class Change(NamedTuple):
    """Both mappings have the `id` of an object in the input as their key."""

    replaced: dict[int, Manifest | None]  # What takes the object's place. None removes the object.
    added: dict[int, list[Manifest]]  # The new objects that go with it.
    notes: list[str]


def change_for(inventory: Inventory, outcomes: Sequence[Outcome]) -> Change:
    _refuse_shared_names(outcomes)
    change = Change({}, {}, [note for outcome in outcomes for note in outcome.notes])
    in_csv = {}
    for operator, workload, generated, generated_earlier, services, _ in outcomes:
        change.replaced.update(services)
        copies = inventory.copies_of(operator.workload)
        if inventory.csv and operator.is_in_csv:
            in_csv[operator.workload.metadata.name] = (workload, generated)
            anchor, generated = inventory.csv.manifest, [m for m in generated if m["apiVersion"] != RBAC]
        else:
            change.replaced.update({id(copy): workload for copy in copies})
            anchor = copies[0]
        change.added.setdefault(id(anchor), []).extend(_replace_earlier(operator, generated, generated_earlier, change))
    if inventory.csv and in_csv:
        change.replaced[id(inventory.csv.manifest)] = edited_csv(inventory.csv.manifest, in_csv)
    return change._replace(notes=list(dict.fromkeys(change.notes)))


def _refuse_shared_names(outcomes: Sequence[Outcome]) -> None:
    owners: dict[tuple[str, str, str], str] = {}
    for outcome in outcomes:
        title = outcome.operator.workload.full_title
        for manifest in outcome.generated:
            if (other := owners.setdefault(_key(outcome.operator, manifest), title)) != title:
                shared = f"{manifest['kind']} {name_of(manifest)}"
                raise ValueError(f"{other} and {title} would both get the {shared}; remove or rename one of them")


def _key(operator: Operator, manifest: Manifest) -> tuple[str, str, str]:
    return manifest["kind"], namespace_of(manifest) or operator.namespace, name_of(manifest)


def _replace_earlier(
    operator: Operator, generated: list[Manifest], earlier: list[Manifest], change: Change
) -> list[Manifest]:
    """Records in `change` what becomes of the objects of an earlier run. Returns the objects that are new."""
    key = partial(_key, operator)
    removed = dict.fromkeys(map(id, earlier))
    change.replaced.update(removed)
    new = []
    for manifest in generated:
        namesakes = operator.inventory.named(manifest["apiVersion"], manifest["kind"], name_of(manifest))
        if not (old := next((found for found in reversed(namesakes) if key(found) == key(manifest)), None)):
            new.append(manifest)
        elif id(old) in removed:
            change.replaced[id(old)] = _updated(old, manifest)
            if _grants(old) - _grants(manifest):
                change.notes.append(
                    f"replaced the rules of {old['kind']} {name_of(old)}; keep your own rules in another role"
                )
        else:
            raise ValueError(f"the input has a {manifest['kind']} {name_of(manifest)} already; rename it")
    needed = set(map(key, generated))
    change.notes.extend(
        f"{old['kind']} {name_of(old)} is no longer needed; delete it from the cluster after the rollout"
        for old in reversed(earlier)  # The policy must stay until the roles have gone.
        if key(old) not in needed
    )
    return new


def _updated(old: Manifest, new: Manifest) -> Manifest:
    metadata = dict(old["metadata"])
    for key in ("labels", "annotations"):
        metadata[key] = (metadata[key] if isinstance(metadata.get(key), dict) else {}) | new["metadata"][key]
    return old | new | {"metadata": metadata}


def _grants(role: Manifest) -> set[tuple[str, ...]]:
    def listed(rule: Manifest, key: str) -> list[str]:
        return list(map(str, rule[key])) if isinstance(rule.get(key), list) else [""]

    rules = [rule for rule in role["rules"] if isinstance(rule, dict)] if isinstance(role.get("rules"), list) else []
    keys = ("apiGroups", "resources", "verbs", "resourceNames")
    return {grant for rule in rules for grant in itertools.product(*(listed(rule, key) for key in keys))}
