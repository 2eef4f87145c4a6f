"""Finds the class of a kind: built in, or from a package's entry point."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from sidecar.base.errors import describe
from sidecar.plugin.check import Check

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

BUILT_IN = (
    "crd",
    "api",
    "admission",
    "route",
    "apply",
    "resource",
    "grpc",
    "http",
    "tcp",
    "dns",
    "file",
    "exec",
    "any",
)


@cache
def _plugins() -> "list[EntryPoint]":
    from importlib.metadata import entry_points

    return list(entry_points(group="readygate.checks"))


def names() -> list[str]:
    return list(dict.fromkeys([*BUILT_IN, *(plugin.name for plugin in _plugins())]))


@cache
def load(kind: str) -> type[Check]:
    plugins = [plugin for plugin in _plugins() if plugin.name == kind]
    packages = [plugin.dist.name if plugin.dist else plugin.module for plugin in plugins]
    if kind in BUILT_IN:
        packages.append("readygate")
    if len(packages) > 1:
        raise ValueError(f"the packages {' and '.join(sorted(packages))} each provide {kind!r}; uninstall one")
    if kind in BUILT_IN:
        loaded = getattr(import_module(f"sidecar.checks.{kind}"), f"{kind.capitalize()}Check")
    else:
        try:
            loaded = plugins[0].load()
        except (Exception, SystemExit) as error:
            raise ValueError(f"the package {packages[0]} failed to load {kind!r}: {describe(error)}") from None
    if not (isinstance(loaded, type) and issubclass(loaded, Check)):
        raise ValueError(f"the package {packages[0]} gives {kind!r} as something other than a sidecar.Check")
    return loaded
