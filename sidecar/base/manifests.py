"""Reads Kubernetes manifests as kubectl does, keeping each document's text."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from sidecar.base import yamltree
from sidecar.base.errors import UsageError
from sidecar.base.files import display_name, read_text

Manifest = dict[str, Any]

MAX_BYTES = 64 << 20
_SEPARATOR = re.compile(r"\n(?=---(?:\s|$))")
# In UTF-8: control characters, line and paragraph separators, the byte-order mark, and two non-characters.
_NOT_FOR_YAML = re.compile(rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xa8\xa9]|\xef\xbb\xbf|\xef\xbf[\xbe\xbf]")
_JSON_DOCUMENT = re.compile(r'(---\s)?\s*\{\s*"')
RENDER_FIRST = "this is a Helm template; pass the output of `helm template` instead"


@dataclass
class Document:
    text: str | None  # With the `---` line that starts it, if any. The text of JSON is not kept.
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
        text = read_text(file, MAX_BYTES)
        if (size := size + len(text)) > MAX_BYTES:
            raise UsageError(f"{file}: the input is larger than the limit of {MAX_BYTES >> 20} MiB")
        documents += split(text, display_name(file))
    return documents


def read_objects(paths: list[str]) -> list[Manifest]:
    objects = all_objects(read(paths))
    if not objects:
        raise UsageError(f"{', '.join(map(display_name, paths))}: no Kubernetes object was found")
    return objects


def objects_in_file(path: str) -> list[Manifest]:
    """Reads the file each time, but parses it only if it has changed. The result is shared, so do not change it."""
    return _parse_once(read_text(path, MAX_BYTES), path)


@lru_cache(maxsize=8)
def _parse_once(text: str, source: str) -> list[Manifest]:
    objects = all_objects(split(text, source))
    if not objects:
        raise UsageError(f"{source}: no Kubernetes object was found")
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


def split(text: str, source: str) -> list[Document]:
    if _JSON_DOCUMENT.match(text) and not text.startswith("---") and not _SEPARATOR.search(text):
        return _split_json(text, source)
    documents, line = [], 0
    text = text.replace("\n\ufeff", "\n")  # `cat` leaves byte-order marks between files.
    text = f"\n{text}".replace("\n---#", "\n--- #")[1:]  # kubectl allows it, and YAML does not.
    for piece in _SEPARATOR.split(text.removesuffix("\n")) if text else ():
        documents.append(_document(f"{piece}\n", source, line))
        line += piece.count("\n") + 1
    return documents


def _document(text: str, source: str, line: int) -> Document:
    if _JSON_DOCUMENT.match(text):  # As in the output of `inject`. JSON is read with far less time and memory.
        with suppress(UsageError, ValueError):  # Then it is YAML in flow style.
            [document] = _split_json(text, source, start=text.index("{"))
            return document
    try:
        nodes = yamltree.parse(text, fold=lambda item: item)
        if len(nodes) > 1:
            raise yamltree.YamlError(nodes[1].start, "start this document with a line that holds only ---")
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


def _split_json(text: str, source: str, start: int = 0) -> list[Document]:
    decoder, documents = json.JSONDecoder(parse_float=_finite, parse_constant=_finite), []
    try:
        while found := re.compile(r"\S").search(text, start):
            data, start = decoder.raw_decode(text, found.start())
            _check_depth(data)
            documents.append(Document(None, data))
        if re.search(r"\\u[dD][89a-fA-F]", text):
            msgspec.json.encode([document.data for document in documents])  # Refuses half a surrogate pair.
    except RecursionError:
        raise UsageError(f"{source}: nested more than {yamltree.MAX_DEPTH} levels deep") from None
    except ValueError as error:
        raise UsageError(f"{source}: not valid JSON: {error}") from None
    try:
        for document in documents:
            list(objects_in(document.data))
    except ValueError as error:
        raise UsageError(f"{source}: {error}") from None
    return documents


def _finite(text: str) -> float:
    """As in YAML, a number with nothing after its point is an integer."""
    if not math.isfinite(float(text)):
        raise ValueError(f"{text} is not a finite number")
    number: float = yamltree.parse_scalar(text)
    return number


def _check_depth(data: Any) -> None:
    level = [[data]]
    for _ in range(yamltree.MAX_DEPTH + 1):
        children = (item for parent in level for item in (parent.values() if isinstance(parent, dict) else parent))
        if not (level := [item for item in children if type(item) in (dict, list)]):
            return
    raise RecursionError


def json_bytes(data: object, indent: int = 2) -> bytes:
    """JSON that means the same when it is read as YAML."""
    text = msgspec.json.format(msgspec.json.encode(data), indent=indent)
    return _NOT_FOR_YAML.sub(lambda found: b"\\u%04x" % ord(found[0].decode()), text)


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


def without_nulls(data: Any) -> Any:
    """A copy with no keys whose value is null. To kubectl, such a key means the same as an absent key."""
    if isinstance(data, dict):
        return {key: without_nulls(item) for key, item in data.items() if item is not None}
    return [without_nulls(item) for item in data] if isinstance(data, list) else data


def as_one(objects: list[Manifest]) -> Manifest:
    return objects[0] if len(objects) == 1 else {"apiVersion": "v1", "kind": "List", "items": objects}
