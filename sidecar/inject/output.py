"""Puts the documents together again, with the changed and the generated objects among them."""

import itertools
from typing import Any

from sidecar.base.manifests import Document, Manifest, is_list, name_of, namespace_of
from sidecar.inject.operator import Operator
from sidecar.inject.rewrite import block_text, rewrite

# By the identity of an object in the input: what takes its place, or None to remove it.
Replacements = dict[int, Manifest | None]


def assemble(
    documents: list[Document], operator: Operator, workload: Manifest, generated: list[Manifest]
) -> tuple[str, list[str]]:
    """The text, and notes for the user."""
    replacements, new, notes = _match_with_earlier_run(operator, generated)
    replacements[id(operator.workload.manifest)] = workload
    texts = []
    for document in documents:
        objects, text = document.objects(), document.text
        if any(replacements.get(id(manifest), manifest) != manifest for manifest in objects):
            if (data := _replaced(document.data, replacements)) is None:
                continue
            text, kept_comments = rewrite(text, data)
            if not kept_comments:
                notes.append(f"the {data['kind']} could not be edited in place, so it lost its comments and anchors")
        added = list(map(block_text, new)) if any(m is operator.workload.manifest for m in objects) else []
        # They go before the workload, so that they exist when its pod starts. But a List may hold their Namespace.
        texts += [*added, text] if document.data is operator.workload.manifest else [text, *added]
    # kubectl would take a stream that starts with a brace for JSON.
    return "".join(
        text if text.startswith("---") or (index == 0 and not text.lstrip().startswith("{")) else f"---\n{text}"
        for index, text in enumerate(texts)
    ), notes


def _replaced(data: Manifest, replacements: Replacements) -> Any:
    if not is_list(data):
        return replacements.get(id(data), data)
    items = [_replaced(item, replacements) for item in data["items"] or ()]
    return data | {"items": [item for item in items if item is not None]}


def _match_with_earlier_run(
    operator: Operator, generated: list[Manifest]
) -> tuple[Replacements, list[Manifest], list[str]]:
    """What becomes of the objects of an earlier run, the objects that are new, and notes."""

    def key(manifest: Manifest) -> tuple[str, str, str]:
        return manifest["kind"], namespace_of(manifest) or operator.namespace, name_of(manifest)

    present = {key(manifest): manifest for manifest in operator.inventory.objects}
    replacements: Replacements = dict.fromkeys(map(id, operator.generated))
    new, notes = [], []
    for manifest in generated:
        if (old := present.get(key(manifest))) is None:
            new.append(manifest)
        elif id(old) in replacements:
            replacements[id(old)] = _updated(old, manifest)
            if _grants(old) - _grants(manifest):
                notes.append(f"replaced the rules of {old['kind']} {name_of(old)}; keep your own in another")
        else:
            raise ValueError(f"the input has a {manifest['kind']} {name_of(manifest)} already; rename it")
    for old in operator.generated:
        if replacements[id(old)] is None:
            notes.append(
                f"{old['kind']} {name_of(old)} is no longer needed; delete it from the cluster after the rollout"
            )
    return replacements, new, notes


def _updated(old: Manifest, new: Manifest) -> Manifest:
    annotations = old["metadata"]["annotations"] | new["metadata"]["annotations"]
    return old | new | {"metadata": old["metadata"] | {"annotations": annotations}}


def _grants(role: Manifest) -> set[tuple[str, ...]]:
    def listed(rule: Manifest, key: str) -> list[str]:
        return list(map(str, rule[key])) if isinstance(rule.get(key), list) else [""]

    rules = [rule for rule in role["rules"] if isinstance(rule, dict)] if isinstance(role.get("rules"), list) else []
    keys = ("apiGroups", "resources", "verbs", "resourceNames")
    return {grant for rule in rules for grant in itertools.product(*(listed(rule, key) for key in keys))}
