"""Writes gated deployments, and the permissions that they need, into a copy of a ClusterServiceVersion."""

from collections.abc import Iterator

import msgspec

from sidecar.base.manifests import Manifest, namespace_of
from sidecar.config.derived_checks import view
from sidecar.inject.reads.earlier_grants import ADDED, Added, Grant, without_earlier_grants
from sidecar.inject.reads.fields import NAME, Workload
from sidecar.inject.undo_record import Editor, hash_of


def edited_csv(original: Manifest, outcomes: dict[str, tuple[Manifest, list[Manifest]]]) -> Manifest:
    """`outcomes` has the new manifest and the generated objects of each deployment that changes, by its name."""
    csv, grants = without_earlier_grants(original)
    images = []
    for entry in csv["spec"]["install"]["spec"]["deployments"]:
        if entry["name"] in outcomes:
            manifest, generated = outcomes[entry["name"]]
            entry["spec"] = manifest["spec"]
            grants[entry["name"]] = list(_grants_for(view(manifest, Workload).account, generated))
        if grants.get(entry["name"]):
            images += [c.get("image") for c in entry["spec"]["template"]["spec"]["containers"] if c.get("name") == NAME]
    if not images:
        return csv

    editor = Editor(csv, {})
    for list_name, item in (grant for listed in grants.values() for grant in listed):
        editor.get_or_create(f"spec/install/spec/{list_name}", []).append(item)
    related = csv["spec"].get("relatedImages") or []  # A cluster with no internet mirrors only these images.
    adds_image = bool(related) and all(entry.get("name") != NAME for entry in related)
    if adds_image:
        related.append({"name": NAME, "image": images[0]})
    annotations = editor.get_or_create("metadata/annotations", {})
    hashes = {name: [(key, hash_of(item)) for key, item in listed] for name, listed in grants.items() if listed}
    annotations[ADDED] = msgspec.json.encode(Added(hashes, editor.record, adds_image)).decode()
    return csv


def _grants_for(account: str, generated: list[Manifest]) -> Iterator[Grant]:
    """OLM can make a Role only in the operator's namespace. Rules for any other namespace go to the whole cluster."""
    for role in (manifest for manifest in generated if "rules" in manifest):
        is_local = role["kind"] == "Role" and not namespace_of(role)
        list_name = "permissions" if is_local else "clusterPermissions"
        yield list_name, {"serviceAccountName": account, "rules": role["rules"]}
