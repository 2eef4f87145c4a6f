"""Reads Kubernetes manifests as kubectl does, keeping each document's text."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from sidecar.base import yamltree
from sidecar.base.errors import UsageError
from sidecar.base.files import display_name, read_bytes

Manifest = dict[str, Any]

MAX_BYTES = 64 << 20
_SEPARATOR = re.compile(r"\n(?=---(?:\s|$))")
_NOT_FOR_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
RENDER_FIRST = "it is an unrendered Helm template; pipe `helm template` in instead"


@dataclass
class Document:
    text: str  # With the `---` line that starts it, if any.
    data: Any

    def objects(self) -> list[Manifest]:
        return [] if self.data is None else list(objects_in(self.data))


def group_of(manifest: Manifest) -> str:
    return str(manifest["apiVersion"].rpartition("/")[0])


def name_of(manifest: Manifest) -> str:
    return str((manifest.get("metadata") or {}).get("name") or "")


def namespace_of(manifest: Manifest) -> str:
    return str((manifest.get("metadata") or {}).get("namespace") or "")


def annotation(manifest: Manifest, key: str) -> str:
    annotations = (manifest.get("metadata") or {}).get("annotations")
    return str(annotations.get(key) or "") if isinstance(annotations, dict) else ""


def all_objects(documents: Iterable[Document]) -> list[Manifest]:
    return [manifest for document in documents for manifest in document.objects()]


def read(paths: Iterable[str]) -> list[Document]:
    """The documents in these files and folders; `-` is standard input."""
    documents, size = [], 0
    for file in (file for path in paths for file in _files(path)):
        data = read_bytes(file, MAX_BYTES)
        if (size := size + len(data)) > MAX_BYTES:
            raise UsageError(f"{file}: the input is larger than the limit of {MAX_BYTES >> 20} MiB")
        documents += split(data, display_name(file))
    return documents


def read_objects(paths: list[str]) -> list[Manifest]:
    objects = all_objects(read(paths))
    if not objects:
        raise UsageError(f"{', '.join(map(display_name, paths))}: there is no Kubernetes object in it")
    return objects


def objects_in_file(path: str) -> list[Manifest]:
    """Reads the file afresh, but parses it only if it has changed. The result is shared, so do not change it."""
    return _parse_once(read_bytes(path, MAX_BYTES), path)


@lru_cache(maxsize=8)
def _parse_once(data: bytes, source: str) -> list[Manifest]:
    objects = all_objects(split(data, source))
    if not objects:
        raise UsageError(f"{source}: there is no object in it")
    return objects


def _files(path: str) -> list[str]:
    if path == "-" or not Path(path).is_dir():
        return [path]
    return [
        str(file)
        for file in sorted(Path(path).rglob("*"))
        if file.suffix in (".yaml", ".yml", ".json")
        and file.stem != "kustomization"
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]


def split(data: bytes, source: str) -> list[Document]:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"{source}: not UTF-8 at byte {error.start}; save it as UTF-8") from None
    if re.match(r'\s*\{\s*"', text) and not _SEPARATOR.search(text):
        return _split_json(text, source)
    documents, line = [], 0
    text = text.replace("\n\ufeff", "\n")  # `cat` leaves byte-order marks between files.
    text = f"\n{text}".replace("\n---#", "\n--- #")[1:]  # kubectl allows it, and YAML does not.
    for piece in _SEPARATOR.split(text.removesuffix("\n")) if text else ():
        documents.append(_document(f"{piece}\n", source, line))
        line += piece.count("\n") + 1
    return documents


def _document(text: str, source: str, line: int) -> Document:
    try:
        nodes = yamltree.parse(text)
        if len(nodes) > 1:
            raise yamltree.YamlError(nodes[1].start, "start this document with a line of its own that says ---")
        document = Document(text, nodes[0].data() if nodes else None)
        try:
            document.objects()
        except ValueError as error:
            raise yamltree.YamlError(nodes[0].start, str(error)) from None
    except yamltree.YamlError as error:
        if re.search(r"\{\{-?\s*(\.|\$|/\*|if |include |template |define |range |with |toYaml |end\b)", text):
            error.problem = RENDER_FIRST
        raise error.located(source, line) from None
    return document


def _split_json(text: str, source: str) -> list[Document]:
    """JSON goes on as YAML in flow style, which is the same but for a few escapes."""
    documents, position = [], 0
    try:
        while start := re.compile(r"\S").search(text, position):
            data, position = json.JSONDecoder().raw_decode(text, start.start())
            documents.append(_document(f"---\n{flow_text(data, indent=2)}\n", source, 0))
    except RecursionError:
        raise UsageError(f"{source}: nested more than {yamltree.MAX_DEPTH} levels deep") from None
    except ValueError as error:
        raise UsageError(f"{source}: not valid JSON: {error}") from None
    return documents


def flow_text(data: object, indent: int | None = None) -> str:
    text = json.dumps(data, indent=indent, ensure_ascii=False, allow_nan=False)
    text.encode()  # Refuses half a surrogate pair.
    return _NOT_FOR_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def is_list(data: Manifest) -> bool:
    return bool(data["kind"].endswith("List") and "items" in data and isinstance(data["items"] or [], list))


def objects_in(data: Any) -> Iterator[Manifest]:
    """The object itself, or the items of a List."""
    if not isinstance(data, dict) or not all(isinstance(data.get(key), str) for key in ("apiVersion", "kind")):
        raise ValueError("this is not a Kubernetes object: it needs an apiVersion and a kind")
    if is_list(data):
        for item in data["items"] or ():
            yield from objects_in(item)
        return
    metadata = data.get("metadata") or {}
    if not isinstance(metadata, dict):
        raise ValueError("`metadata` must be a mapping")
    for key in ("name", "namespace"):
        if not isinstance(metadata.get(key) or "", str):
            raise ValueError(f"metadata.{key} must be text; quote it")
        if "{{" in (metadata.get(key) or ""):
            raise ValueError(RENDER_FIRST)
    yield data


def as_one(objects: list[Manifest]) -> Manifest:
    return objects[0] if len(objects) == 1 else {"apiVersion": "v1", "kind": "List", "items": objects}
