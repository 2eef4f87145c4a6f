"""What an earlier run has added to a ClusterServiceVersion, beside the changes of its deployments."""

import copy

import msgspec

from sidecar.base.manifests import Manifest, annotation
from sidecar.checks.objects import Object
from sidecar.inject.reads.fields import NAME
from sidecar.inject.undo_record import Editor, Record, hash_of

ADDED = "readygate/added"  # An annotation on the ClusterServiceVersion.

Grant = tuple[str, Manifest]  # `permissions` or `clusterPermissions`, and an item of that list.


class Added(Object):
    """An item of a list of permissions has no name, so it is known by its hash."""

    grants: dict[str, list[tuple[str, str]]] = {}  # By deployment.
    undo: Record = {}
    related_image: bool = False  # Whether `inject` added the entry in `relatedImages`.


def without_earlier_grants(original: Manifest) -> tuple[Manifest, dict[str, list[Grant]]]:
    """A copy, and the grants that were taken out of it, by deployment. An edited item is the user's, and stays."""
    csv = copy.deepcopy(original)
    try:
        added = msgspec.json.decode(annotation(csv, ADDED), type=Added)
    except msgspec.MsgspecError:
        return csv, {}
    lists = {name: csv["spec"]["install"]["spec"].get(name) or [] for name in ("permissions", "clusterPermissions")}
    found: dict[str, list[Grant]] = {}
    for deployment, hashes in added.grants.items():
        for list_name, wanted in hashes:
            items = lists.get(list_name, [])
            if places := [index for index, item in enumerate(items) if hash_of(item) == wanted]:
                found.setdefault(deployment, []).append((list_name, items.pop(places[-1])))
    if added.related_image and (related := csv["spec"].get("relatedImages")):
        related[:] = [image for image in related if image.get("name") != NAME]
    del csv["metadata"]["annotations"][ADDED]
    Editor(csv, added.undo).undo_all()
    return csv, found
