"""Checks that take the place of the configured checks."""

from sidecar.base.not_ready import Broken, NotReady
from sidecar.config.loading import Config
from sidecar.plugin.check import Check, ConfiguredCheck
from sidecar.plugin.context import Context


def bad_configuration(cause: str) -> Config:
    """Keeps /ready at 503 while there is no good configuration."""
    return Config(checks=(ConfiguredCheck("configuration", _BadConfiguration(cause), name="configuration"),))


def forced_open(cause: str) -> Config:
    """Opens the gate, with a warning."""
    return Config(checks=(ConfiguredCheck("openAfter", _ForcedOpen(cause), name="READYGATE_OPEN_AFTER"),))


class _BadConfiguration(Check, frozen=True):
    cause: str

    async def probe(self, context: Context) -> None:
        raise Broken("BadConfiguration", self.cause, "fix the configuration", poll=False)


class _ForcedOpen(Check, frozen=True):
    cause: str

    async def probe(self, context: Context) -> None:
        context.delay(NotReady("ForcedOpen", self.cause, "fix those checks, and then remove READYGATE_OPEN_AFTER"), 0)
