"""Writes gated deployments, and the permissions that they need, into a copy of a ClusterServiceVersion."""

import copy
from collections.abc import Iterator

import msgspec

from sidecar.base.manifests import Manifest, annotation, namespace_of
from sidecar.checks.objects import Object
from sidecar.config.derived_checks import view
from sidecar.inject.reads.fields import NAME, Workload
from sidecar.inject.undo_record import Editor, Record, hash_of

ADDED = "readygate/added"  # An annotation on the ClusterServiceVersion.
INSTALL = "spec/install/spec"
LISTS = ("permissions", "clusterPermissions")

Grant = tuple[str, Manifest]  # The name of a list, and an item of it.


class _Added(Object):
    """An item of a list of permissions has no name, so it is known by its hash."""

    grants: dict[str, list[tuple[str, str]]] = {}  # By deployment.
    undo: Record = {}
    related_image: bool = False  # Whether `inject` added the entry in `relatedImages`.


def edited_csv(original: Manifest, outcomes: dict[str, tuple[Manifest, list[Manifest]]]) -> Manifest:
    """`outcomes` has the new manifest and the generated objects of each deployment that changes, by its name."""
    csv = copy.deepcopy(original)
    grants = _take_out_earlier_grants(csv)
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
        editor.get_or_create(f"{INSTALL}/{list_name}", []).append(item)
    related = csv["spec"].get("relatedImages") or []  # A cluster with no internet mirrors only these images.
    adds_image = bool(related) and all(entry.get("name") != NAME for entry in related)
    if adds_image:
        related.append({"name": NAME, "image": images[0]})
    annotations = editor.get_or_create("metadata/annotations", {})
    hashes = {name: [(key, hash_of(item)) for key, item in listed] for name, listed in grants.items() if listed}
    annotations[ADDED] = msgspec.json.encode(_Added(hashes, editor.record, adds_image)).decode()
    return csv


def without_earlier_grants(original: Manifest) -> Manifest:
    csv = copy.deepcopy(original)
    _take_out_earlier_grants(csv)
    return csv


def _take_out_earlier_grants(csv: Manifest) -> dict[str, list[Grant]]:
    """Also takes out all else that an earlier run added beside the deployments. An edited item is the user's."""
    try:
        added = msgspec.json.decode(annotation(csv, ADDED), type=_Added)
    except msgspec.MsgspecError:
        return {}
    install = csv["spec"]["install"]["spec"]
    found: dict[str, list[Grant]] = {}
    for deployment, hashes in added.grants.items():
        for list_name, wanted in hashes:
            items = install.get(list_name) or [] if list_name in LISTS else []
            if places := [index for index, item in enumerate(items) if hash_of(item) == wanted]:
                found.setdefault(deployment, []).append((list_name, items.pop(places[-1])))
    if added.related_image and (related := csv["spec"].get("relatedImages")):
        related[:] = [image for image in related if image.get("name") != NAME]
    del csv["metadata"]["annotations"][ADDED]
    Editor(csv, added.undo).undo_all()
    return found


def _grants_for(account: str, generated: list[Manifest]) -> Iterator[Grant]:
    """OLM can make a Role only in the operator's namespace. Rules for any other namespace go to the whole cluster."""
    for role in (manifest for manifest in generated if "rules" in manifest):
        is_local = role["kind"] == "Role" and not namespace_of(role)
        yield LISTS[not is_local], {"serviceAccountName": account, "rules": role["rules"]}
