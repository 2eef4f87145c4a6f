"""The objects of one watch, with only the fields that are wanted. No I/O."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec

from sidecar.kube.messages import MAX_BODY, Status, decode
from sidecar.plugin.results import Unknown


class _Metadata(msgspec.Struct, rename="camel"):
    resource_version: str = ""  # Some aggregated APIs give none.
    name: str = ""


class _Header(msgspec.Struct):
    metadata: _Metadata


class _List(_Header):
    items: list[msgspec.Raw] | None


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class Stored(NamedTuple):
    name: str
    version: str
    value: Any


def parse_object(data: bytes | msgspec.Raw, into: type | None) -> Stored:
    metadata = decode(data, _Header).metadata
    return Stored(metadata.name, metadata.resource_version or str(hash(bytes(data))), into and decode(data, into))


def parse_list(data: bytes, into: type | None) -> tuple[str, list[Stored]]:
    listed = decode(data, _List)
    return listed.metadata.resource_version, [parse_object(item, into) for item in listed.items or ()]


class Store:
    def __init__(self, into: type | None) -> None:
        self._into = into
        self.objects: dict[str, Stored] = {}
        self.version = ""
        self._line = bytearray()

    def version_of(self, name: str) -> str | None:
        return self.objects[name].version if name in self.objects else None

    def matches(self, objects: Iterable[Stored]) -> bool:
        return {o.name: o.version for o in objects} == {o.name: o.version for o in self.objects.values()}

    def replace(self, version: str, objects: Iterable[Stored]) -> None:
        self.version, self.objects = version, {stored.name: stored for stored in objects}

    def end_stream(self) -> bool:
        """Whether the stream ended between lines."""
        partial, self._line = self._line, bytearray()
        return not partial.strip()

    def feed(self, piece: bytes) -> set[str]:
        """Takes any piece of a watch stream, and returns the names of the objects that changed."""
        self._line += piece
        if len(self._line) > MAX_BODY:
            raise Unknown("ApiError", "a watch sent a line with no end")
        if b"\n" not in piece:
            return set()
        *lines, self._line = self._line.split(b"\n")
        return {name for line in lines if line.strip() and (name := self._apply(bytes(line)))}

    def _apply(self, line: bytes) -> str | None:
        event = decode(line, _Event)
        if event.type not in ("ADDED", "MODIFIED", "DELETED", "BOOKMARK"):
            status = decode(event.object, Status)
            raise Unknown("WatchLost", f"the watch ended with {status.code}: {status.message}")
        stored = parse_object(event.object, self._into if event.type != "BOOKMARK" else None)
        self.version = stored.version
        if event.type == "BOOKMARK":
            return None
        if event.type == "DELETED":
            self.objects.pop(stored.name, None)
        else:
            self.objects[stored.name] = stored
        return stored.name
