"""Puts the documents together again, with the changed and the generated objects among them."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from sidecar.base.manifests import Document, Manifest, is_list, json_bytes
from sidecar.inject.writes.changed_objects import Change
from sidecar.inject.writes.yaml_text import block_text, rewrite

SEPARATOR = b"---\n"


def assemble(documents: list[Document], change: Change) -> tuple[Iterator[bytes], list[str]]:
    """The output in pieces, because joining them would take as much memory again, and notes for the user."""
    pieces: list[Iterable[bytes]] = []
    notes = []
    for document in documents:
        objects, data, text = document.objects(), document.data, document.text
        if any(change.replaced.get(id(manifest), manifest) != manifest for manifest in objects):
            if (data := _replaced(data, change)) is None:
                continue
            if text is not None:
                text, kept_comments = rewrite(text, data)
                if not kept_comments:
                    notes.append(
                        f"the {data['kind']} could not be edited in place, so it lost its comments and anchors"
                    )
        own = _json_pieces(data) if text is None else iter([text.encode()])
        added = [iter([block_text(new).encode()]) for old in objects for new in change.added.get(id(old), ())]
        # New objects must exist before the pod starts, so they go first. But a List may hold their Namespace.
        in_order = [own, *added] if added and is_list(data) else [*added, own]
        for rest in in_order:
            first = next(rest)
            looks_like_json = first.lstrip().startswith(b"{")  # kubectl would then read the whole stream as JSON.
            if not first.startswith(b"---") and (pieces or looks_like_json):
                pieces.append([SEPARATOR])
            pieces += [[first], rest]
    return itertools.chain.from_iterable(pieces), notes


def _json_pieces(data: Manifest) -> Iterator[bytes]:
    """A List can be huge, so each of its items is written by itself, on one line."""
    if not is_list(data) or not data["items"]:
        yield json_bytes(data) + b"\n"
        return
    head = json_bytes({key: value for key, value in data.items() if key != "items"}, indent=0).removesuffix(b"}")
    yield head + b', "items": [\n'
    for index, item in enumerate(data["items"]):
        yield (b",\n" if index else b"") + json_bytes(item, indent=0)
    yield b"\n]}\n"


def _replaced(data: Manifest, change: Change) -> Any:
    if not is_list(data):
        return change.replaced.get(id(data), data)
    items = [_replaced(item, change) for item in data["items"] or ()]
    return data | {"items": [item for item in items if item is not None]}
