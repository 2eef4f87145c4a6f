"""Loads the configuration, and notices when its file changes."""

import asyncio
import hashlib
from contextlib import suppress

from sidecar.base.errors import UsageError
from sidecar.config import loading
from sidecar.config.loading import Config
from sidecar.serve import stand_ins
from sidecar.serve.logs import log
from sidecar.serve.saved import Saved

# Seconds that a changed file must stay the same. A file that is half written may be valid, with checks missing.
STILL_FOR = 0.1


class Reloader:
    """It compares the file's contents, so it does not matter how the file was replaced."""

    def __init__(self, given_path: str | None, saved: Saved) -> None:
        self._saved = saved
        self._path = loading.find_file(given_path)

    async def load(self, *, must_stay_up: bool) -> Config:
        """The configuration that a new worker begins with. Raises UsageError if the sidecar should exit."""
        saved = self._saved
        if saved.good_config is not None:
            if (config := await self.poll()) is not None:
                return config
            with suppress(UsageError):
                return loading.load(self._path if saved.good_config else None, saved.good_config)
        found = self._read()
        saved.seen_config = _hash(found)
        try:
            return self._accept(found)
        except UsageError as error:
            if not must_stay_up:
                raise
            # An exit would take a working pod out of its Service.
            self._reject(error, "fix the configuration")
            return stand_ins.bad_configuration(str(error))

    async def poll(self) -> Config | None:
        """The new configuration, if the file has changed and is good."""
        self._path = self._path or loading.find_file()
        found = self._read()
        if _hash(found) == self._saved.seen_config:
            return None
        while True:
            await asyncio.sleep(STILL_FOR)
            before, found = found, self._read()
            if found == before:
                break
        self._saved.seen_config = _hash(found)
        try:
            config = self._accept(found)
        except UsageError as error:
            self._reject(error, "fix the file; until then the sidecar uses the last valid configuration")
            return None
        self._saved.reloads += 1
        log.info("configuration reloaded", checks=len(config.checks))
        return config

    def _read(self) -> bytes | str:
        """The file's contents, or why it cannot be read."""
        try:
            return loading.read_file(self._path) if self._path else b""
        except UsageError as error:
            return str(error)

    def _accept(self, found: bytes | str) -> Config:
        if isinstance(found, str):
            raise UsageError(found)
        config = loading.load(self._path, found)
        self._saved.good_config, self._saved.config_is_valid = found, True
        return config

    def _reject(self, error: UsageError, remedy: str) -> None:
        self._saved.reload_failures += 1
        self._saved.config_is_valid = False
        log.error("configuration not reloaded", reason="BadConfiguration", cause=str(error), remedy=remedy)


def _hash(found: bytes | str) -> str:
    return hashlib.sha256(found if isinstance(found, bytes) else found.encode(errors="replace")).hexdigest()
