"""Edits an object, and records what each edit replaced, so that `--remove` can put it back."""

import hashlib
import json
from typing import Any

from sidecar.base.manifests import Manifest

# By path: the hash of the value that was written, and then the value that was there before, if there was one.
Record = dict[str, list[Any]]


def hash_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]


class Editor:
    """A path is keys joined by slashes. In a list, the key is the name of an item."""

    def __init__(self, manifest: Manifest, record: Record) -> None:
        self.manifest, self.record = manifest, dict(record)

    def set(self, path: str, value: Any) -> None:
        parent_path, _, key = path.rpartition("/")
        parent = self.get_or_create(parent_path, {})
        before = [parent[key]] if key in parent else []
        if self._is_as_written(path):  # Then the value from before the first edit is the one to keep.
            before = self.record[path][1:]
        self.record[path] = [hash_of(value), *before]
        parent[key] = value

    def get_or_create(self, path: str, empty: Any) -> Any:
        if self._find(path) is None:
            self.set(path, empty)
        return self._find(path)

    def undo(self, path: str) -> None:
        """A value that someone has changed since it was written stays as it is."""
        if self._is_as_written(path):
            parent_path, _, key = path.rpartition("/")
            parent, before = self._find(parent_path), self.record[path][1:]
            if before:
                parent[key] = before[0]
            elif isinstance(parent, dict):
                parent.pop(key, None)
        self.record.pop(path, None)

    def undo_all(self) -> None:
        for path in sorted(self.record, reverse=True):  # Children come before their parents.
            self.undo(path)

    def _is_as_written(self, path: str) -> bool:
        return self.record.get(path, [])[:1] == [hash_of(self._find(path))]

    def _find(self, path: str) -> Any:
        found: Any = self.manifest
        for key in filter(None, path.split("/")):
            if isinstance(found, list):
                found = next((item for item in found if isinstance(item, dict) and item.get("name") == key), None)
            else:
                found = found.get(key) if isinstance(found, dict) else None
        return found
