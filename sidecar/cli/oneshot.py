"""What `wait` and `check` share: the checks that their arguments ask for, and one run of them."""

from argparse import Namespace
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from typing import Any

from sidecar.base.errors import UsageError
from sidecar.config import loading as config
from sidecar.engine.engine import Runner
from sidecar.kube.access import Access
from sidecar.plugin.check import ConfiguredCheck
from sidecar.plugin.results import Result

_WORKLOADS = {"apps": ("Deployment", "StatefulSet", "DaemonSet"), "apiregistration.k8s.io": ("APIService",)}


def runner_for(arguments: Namespace) -> Runner:
    """With no input named, the checks are the sidecar's own."""
    if arguments.crds or arguments.filename or arguments.apply:
        entries = config.crd_entries(arguments.crds, "CRD")
        if arguments.filename:
            entries += _from_manifests(arguments.filename)
        entries += (_apply_entry(path, keep_name=arguments.keep_name) for path in arguments.apply)
        if arguments.config:
            entries += config.parse(config.read_file(arguments.config), arguments.config)
        if not entries and not arguments.config:
            raise UsageError("there is nothing to check; name a CRD")
    else:
        entries = config.load(config.find_file(arguments.config))
    unique: dict[str, ConfiguredCheck] = {}
    for entry in entries:  # Two different checks under one name must both pass.
        while unique.setdefault(entry.name, entry) != entry:
            entry.name += "'"
    return Runner(list(unique.values()), Access(arguments.kubeconfig, arguments.context, arguments.namespace))


def _from_manifests(paths: list[str]) -> list[ConfiguredCheck]:
    from sidecar.base import manifests

    objects = manifests.read_objects(paths)
    try:
        entries = [entry for manifest in objects for entry in _entries_for(manifest)]
    except ValueError as error:
        raise UsageError(f"{', '.join(paths)}: {error}") from None
    if not entries:
        raise UsageError(f"{', '.join(paths)}: there is no CRD, webhook configuration or workload to wait for")
    return entries


def _entries_for(manifest: dict[str, Any]) -> Iterator[ConfiguredCheck]:
    from sidecar.checks.resource.check import ResourceCheck
    from sidecar.config.derived_checks import derived_check

    group, kind, metadata = (
        manifest["apiVersion"].rpartition("/")[0],
        manifest["kind"],
        manifest.get("metadata") or {},
    )
    if entry := derived_check(manifest):
        yield entry
    elif kind in _WORKLOADS.get(group, ()):
        name, namespace = metadata.get("name") or "", metadata.get("namespace") or ""
        title = "/".join(filter(None, ["resource", namespace, kind.lower(), name]))
        yield ConfiguredCheck("resource", ResourceCheck(f"{kind}.{group}/{name}", namespace), name=title)


def _apply_entry(path: str, *, keep_name: bool) -> ConfiguredCheck:
    from sidecar.base import manifests
    from sidecar.checks.apply import ApplyCheck

    objects = manifests.read_objects([path])
    check = ApplyCheck(object=manifests.as_one(objects), keep_name=keep_name)
    return ConfiguredCheck("apply", check, name=f"apply/{path}", timeout=check.default_timeout() + len(objects) / 10)


class _NoCluster:
    """A sidecar waits for its credentials; a person wants to hear at once that there are none."""

    def __init__(self, runner: Runner) -> None:
        self.runner, self.error = runner, ""

    def check_changed(self, name: str, before: Result, result: Result) -> None:
        if result.reason == "NoCluster":
            self.error = f"{result.cause}; {result.remedy}"
            self.runner.observers.clear()
            self.runner.drain()

    def gate_changed(self, is_open: bool) -> None:
        pass


@asynccontextmanager
async def running(runner: Runner) -> AsyncIterator[None]:
    no_cluster = _NoCluster(runner)
    runner.observers.insert(0, no_cluster)
    runner.start()
    try:
        yield
    finally:
        await runner.stop()
    if no_cluster.error:
        raise UsageError(no_cluster.error)
