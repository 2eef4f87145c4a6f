"""Notices a changed configuration file."""

import asyncio

from sidecar.base.errors import UsageError
from sidecar.config import loading as config
from sidecar.plugin.check import ConfiguredCheck
from sidecar.serve.logs import log

STILL_FOR = 0.1  # A file that is half written may be valid, with checks missing.


class Reloader:
    """Compares contents, so that it does not matter how the file was replaced."""

    def __init__(self, given_path: str | None) -> None:
        self.reloads = self.failures = 0
        self.healthy = True
        self._path = config.find_file(given_path)
        self._seen = self._look()
        self.entries = self._parse(self._seen)

    async def poll(self) -> list[ConfiguredCheck] | None:
        """The new checks, if the file has changed and is good."""
        self._path = self._path or config.find_file()
        seen, found = self._seen, self._look()
        if found == seen:
            return None
        while found != seen:
            await asyncio.sleep(STILL_FOR)
            seen, found = found, self._look()
        self._seen = found
        try:
            self.entries = self._parse(found)
        except UsageError as error:
            self.failures, self.healthy = self.failures + 1, False
            remedy = "mend the file; until then the last good configuration stays"
            log.error("configuration not reloaded", reason="BadConfiguration", cause=str(error), remedy=remedy)
            return None
        self.reloads, self.healthy = self.reloads + 1, True
        log.info("configuration reloaded", checks=len(self.entries))
        return self.entries

    def _look(self) -> bytes | str:
        """The file's contents, or why it cannot be read."""
        try:
            return config.read_file(self._path) if self._path else b""
        except UsageError as error:
            return str(error)

    def _parse(self, found: bytes | str) -> list[ConfiguredCheck]:
        if isinstance(found, str):
            raise UsageError(found)
        return config.load(self._path, found)
