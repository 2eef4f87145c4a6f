"""The base of every kind, and a configured check."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Protocol

import msgspec

from sidecar.base.duration import Duration
from sidecar.kube.resources import Permission, Resource
from sidecar.plugin.fields import Fields

if TYPE_CHECKING:
    from sidecar.plugin.context import Context


class Install(Protocol):
    """What `inject` knows, with no cluster to ask, of the operator that a check will run beside."""

    @property
    def namespace(self) -> str:
        """The pod's namespace."""

    def resource(self, spelling: str) -> Resource:
        """The resource that kubectl spells this way."""

    def has_crd(self, name: str) -> bool:
        """Whether this CRD is in the manifests."""

    def webhook_services(self, resource: Resource, name: str) -> Iterable[tuple[str, str]]:
        """The namespace and name of each Service that this CRD or webhook configuration may call."""


class Check(Fields, frozen=True):
    """A kind of check. Its fields are its configuration, and the first is its main field."""

    async def probe(self, context: "Context") -> None:
        """Looks once. Returns when ready, and raises NotReady when not."""
        raise NotImplementedError

    def permissions(self, install: Install) -> Iterable[Permission]:
        """What the probe needs from RBAC."""
        return ()

    def label(self) -> str:
        """The end of the default name. Anyone can read it, so it must hold no secret."""
        return str(getattr(self, self.__struct_fields__[0])) if self.__struct_fields__ else ""

    def default_timeout(self) -> float:
        return 5.0


class ConfiguredCheck:
    """One item of `checks`: a check, with the settings that every kind takes."""

    def __init__(
        self,
        kind: str,
        check: Check,
        *,
        name: str = "",
        timeout: float | None = None,
        interval: float | None = None,
        invert: bool = False,
        max_wait: float | None = None,
    ) -> None:
        self.kind, self.check, self.interval, self.invert, self.max_wait = kind, check, interval, invert, max_wait
        self.name = name or f"{kind}/{check.label()}".removesuffix("/")
        self.timeout = timeout or check.default_timeout()
        self.has_own_timeout = timeout is not None
        self._given = {"name": name, "timeout": timeout, "interval": interval, "invert": invert}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ConfiguredCheck) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(self.name)

    def with_check(self, check: Check) -> "ConfiguredCheck":
        """The same entry, under the same name, with another check in it."""
        keeps_name = check.label() == self.check.label()
        settings: dict[str, Any] = self._given if keeps_name else self._given | {"name": self.name}
        return ConfiguredCheck(self.kind, check, max_wait=self.max_wait, **settings)

    def to_config(self) -> dict[str, Any]:
        """The entry as it is written in the configuration file."""
        written = {self.kind: self.check} | {key: value for key, value in self._given.items() if value}
        if self.max_wait is not None:
            written["maxWait"] = Duration(self.max_wait)
        return dict(msgspec.to_builtins(written, enc_hook=_to_builtin))


def _to_builtin(value: object) -> object:
    if isinstance(value, ConfiguredCheck):
        return value.to_config()
    return f"{value:.9f}".rstrip("0").rstrip(".") + "s" if isinstance(value, float) else str(value)
