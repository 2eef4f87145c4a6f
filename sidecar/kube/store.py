"""What is kept of the objects of one watch. No I/O."""

from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from sidecar.base.not_ready import Unknown
from sidecar.kube.messages import MAX_BODY, Status, TooLarge, decode

# Objects in one selection. Their names and verdicts then take about 15 MiB.
MAX_OBJECTS = 50_000
# Bytes of JSON in one selection whose objects are kept whole.
MAX_KEPT = 32 << 20

NARROW_IT = "use a narrower selector, or a name"


class Shape(NamedTuple):
    """How an object is reduced when it arrives: it is decoded `into` a type, and then passed to `keep`."""

    into: Any = dict
    keep: Callable[[Any], Any] | None = None


class Metadata(msgspec.Struct, rename="camel"):
    name: str = ""
    resource_version: str = ""  # Some aggregated APIs give none.
    next_page: str = msgspec.field(default="", name="continue")


class Header(msgspec.Struct):
    metadata: Metadata


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Stored(NamedTuple):
    version: str
    value: Any
    size: int


class Store:
    def __init__(self, shape: Shape | None) -> None:
        """If `shape` is None, only the names and versions are kept."""
        self.version = ""  # Where a watch continues from.
        self._shape = shape
        self._objects: dict[str, _Stored] = {}
        self._size = 0
        self._line = bytearray()

    def values(self) -> list[Any]:
        return [stored.value for stored in self._objects.values()]

    def versions(self) -> dict[str, str]:
        return {name: stored.version for name, stored in self._objects.items()}

    def put(self, data: bytearray | msgspec.Raw) -> Metadata:
        metadata, value, size = decode(data, Header).metadata, None, 0
        if self._shape:
            value = decode(data, self._shape.into)
            if self._shape.keep:
                value = self._shape.keep(value)
            else:
                size = len(data)
        self._remove(metadata.name)
        self._objects[metadata.name] = _Stored(metadata.resource_version or str(hash(bytes(data))), value, size)
        self._size += size
        if len(self._objects) > MAX_OBJECTS:
            raise TooLarge("TooLarge", f"more objects match than the limit of {MAX_OBJECTS:,}", NARROW_IT)
        if self._size > MAX_KEPT:
            cause = f"the objects that match are larger than the limit of {MAX_KEPT >> 20} MiB"
            raise TooLarge("TooLarge", cause, f"{NARROW_IT}; a plugin can also pass `keep`")
        return metadata

    def feed(self, piece: bytes) -> bool:
        """Takes the next piece of a watch stream, cut anywhere. Returns whether an object changed."""
        self._line += piece
        if len(self._line) > MAX_BODY:
            raise TooLarge("TooLarge", f"a watch event is larger than the limit of {MAX_BODY >> 20} MiB")
        if b"\n" not in piece:
            return False
        *lines, self._line = self._line.split(b"\n")
        changes = [self._apply(decode(line, _Event)) for line in lines if not line.isspace() and line]
        return any(changes)

    def end_stream(self) -> bool:
        """Returns whether the stream ended between two events."""
        partial, self._line = self._line, bytearray()
        return not partial.strip()

    def _apply(self, event: _Event) -> bool:
        if event.type not in ("ADDED", "MODIFIED", "DELETED", "BOOKMARK"):
            status = decode(event.object, Status)
            raise Unknown("WatchLost", f"the watch ended with {status.code}: {status.message}")
        has_object = event.type in ("ADDED", "MODIFIED")
        metadata = self.put(event.object) if has_object else decode(event.object, Header).metadata
        if event.type == "DELETED":
            self._remove(metadata.name)
        self.version = metadata.resource_version
        return event.type != "BOOKMARK"

    def _remove(self, name: str) -> None:
        if stored := self._objects.pop(name, None):
            self._size -= stored.size
