"""The plugin API of readygate: all that a check kind needs. See docs/plugins.md."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sidecar.kube.resources import Install, Permission, Resource
    from sidecar.plugin.check import Check
    from sidecar.plugin.context import Context
    from sidecar.plugin.fields import Address, Duration, Port
    from sidecar.plugin.results import Broken, NotReady, Unknown
    from sidecar.plugin.tls import Tls
else:

    def __getattr__(name: str) -> object:
        # On first use, because `serve` binds its port before it imports anything slow.
        if name in __all__:
            for module in (
                "plugin.results",
                "kube.resources",
                "plugin.fields",
                "plugin.check",
                "plugin.tls",
                "plugin.context",
            ):
                if found := vars(import_module(f"sidecar.{module}")).get(name):
                    return found
        raise AttributeError(f"module 'sidecar' has no attribute {name!r}")


__all__ = [
    "Address",
    "Broken",
    "Check",
    "Context",
    "Duration",
    "Install",
    "NotReady",
    "Permission",
    "Port",
    "Resource",
    "Tls",
    "Unknown",
]
