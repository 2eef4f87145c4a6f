"""The objects of one watch, kept as the bytes that came. No I/O."""

from collections.abc import Iterable
from typing import Any

import msgspec

from sidecar.kube.messages import MAX_BODY, Status, decode
from sidecar.verdicts import Unknown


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


class Stored:
    def __init__(self, data: bytes | msgspec.Raw) -> None:
        metadata = decode(data, _Header).metadata
        self.name, self.version = metadata.name, metadata.resource_version or str(hash(bytes(data)))
        self._data = data
        self._decoded: dict[type, Any] = {}

    def decoded(self, into: type) -> Any:
        if into not in self._decoded:
            self._decoded[into] = decode(self._data, into)
        return self._decoded[into]


def parse_list(data: bytes) -> tuple[str, list[Stored]]:
    listed = decode(data, _List)
    return listed.metadata.resource_version, [Stored(item) for item in listed.items or ()]


class Store:
    def __init__(self) -> None:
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
        stored = Stored(event.object)
        self.version = stored.version
        if event.type == "BOOKMARK":
            return None
        if event.type == "DELETED":
            self.objects.pop(stored.name, None)
        else:
            self.objects[stored.name] = stored
        return stored.name
