"""Puts the documents together again, with the generated objects among them."""

from sidecar.base.manifests import Document, Manifest, name_of
from sidecar.inject.operator import Operator
from sidecar.inject.rewrite import block_text, rewrite


def assemble(
    documents: list[Document], operator: Operator, generated: list[Manifest], before: dict[int, Manifest]
) -> str:
    """`before` holds, by identity, a copy of each object that may have been edited."""
    new, outdated = _update_in_place(operator, generated)
    texts = []
    for document in documents:
        objects = document.objects()
        kept = [manifest for manifest in objects if id(manifest) not in outdated]
        if objects and not kept:
            continue
        if len(kept) < len(objects):
            document.data["items"] = kept
        text = document.text
        if len(kept) < len(objects) or any(before.get(id(manifest), manifest) != manifest for manifest in kept):
            text = rewrite(document, operator.notes)
        added = [block_text(manifest) for manifest in new if any(m is operator.workload.manifest for m in kept)]
        # Before the workload, so that they are there when its pod starts; but a List may hold their Namespace.
        texts += [*added, text] if document.data is operator.workload.manifest else [text, *added]
    # kubectl would take a stream that starts with a brace for JSON.
    return "".join(
        text if text.startswith("---") or (index == 0 and not text.lstrip().startswith("{")) else f"---\n{text}"
        for index, text in enumerate(texts)
    )


def _update_in_place(operator: Operator, generated: list[Manifest]) -> tuple[list[Manifest], set[int]]:
    """Returns the objects that are new, and the identities of an earlier run's that are no longer needed."""

    def key(manifest: Manifest) -> tuple[str, str, str]:
        namespace = (manifest.get("metadata") or {}).get("namespace") or operator.namespace
        return manifest["kind"], namespace, name_of(manifest)

    present = {key(manifest): manifest for manifest in operator.objects}
    outdated, new = {id(manifest) for manifest in operator.generated}, []
    for manifest in generated:
        if (old := present.get(key(manifest))) is None:
            new.append(manifest)
        elif id(old) in outdated:
            outdated.remove(id(old))
            if isinstance(rules := old.get("rules"), list) and any(r not in manifest.get("rules", ()) for r in rules):
                operator.notes.append(f"replaced the rules of {old['kind']} {name_of(old)}; keep your own in another")
            old["metadata"]["annotations"] |= manifest["metadata"]["annotations"]
            old |= {field: value for field, value in manifest.items() if field not in ("metadata", "data")}
            if "data" in manifest:
                old["data"] |= manifest["data"]
        else:
            raise ValueError(f"the input has a {manifest['kind']} {name_of(manifest)} already; rename it")
    return new, outdated
