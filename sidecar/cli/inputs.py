"""The checks that the arguments of `wait` and `check` ask for."""

import re
from argparse import Namespace

from sidecar.base.addresses import is_dns_label
from sidecar.base.errors import UsageError
from sidecar.config import loading
from sidecar.kube.pod import in_a_pod
from sidecar.plugin.check import ConfiguredCheck
from sidecar.plugin.shared import Route, Shared


def checks_for(arguments: Namespace) -> tuple[list[ConfiguredCheck], Shared]:
    """With no input named, the checks are the sidecar's own."""
    if arguments.namespace and not is_dns_label(arguments.namespace):
        raise UsageError(f"-n: {arguments.namespace!r} cannot be a namespace's name")
    if not (arguments.names or arguments.filename or arguments.apply):
        config = loading.load_for_command(arguments.config)
        return list(config.checks), Shared() if arguments.config else _as_in_sidecar(config)
    checks = loading.merge(
        _from_names(arguments.names),
        _from_manifests(arguments.filename) if arguments.filename else [],
        [_from_apply(path, keep_name=arguments.keep_name) for path in arguments.apply],
        loading.parse_file(arguments.config).checks if arguments.config else [],
    )
    if not checks and not arguments.config:
        raise UsageError("there is nothing to check; name a CRD or an object")
    return checks, Shared()


def _as_in_sidecar(config: loading.Config) -> Shared:
    """Beside a gate that has opened, the tests that run only once are over, and so are the delays."""
    if not in_a_pod():
        return Shared()
    from sidecar.serve import listen
    from sidecar.serve.opened import OpenedMarker

    if not OpenedMarker(listen.address()).is_set:
        return Shared(deployment=config.deployment)
    routes = {name: Route() for name in config.early_route}
    return Shared(is_sidecar=True, has_opened=True, has_waited=True, deployment=config.deployment, routes=routes)


def _from_names(lists: list[str]) -> list[ConfiguredCheck]:
    checks = []
    for name in loading.split_names(lists):
        if re.match(loading.CRD_PREFIX, name) or ("." in name and "/" not in name):
            checks += loading.crd_checks([name], "CRD")
        else:
            checks.append(_resource_check(name))
    return checks


def _resource_check(reference: str) -> ConfiguredCheck:
    from sidecar.checks.resource import ResourceCheck

    try:
        return ConfiguredCheck("resource", ResourceCheck(reference))
    except ValueError:
        advice = "write a CRD like widgets.example.com, or an object like deployment/web"
        raise UsageError(f"{reference!r} is neither a CRD nor an object; {advice}") from None


def _from_manifests(paths: list[str]) -> list[ConfiguredCheck]:
    from sidecar.base import manifests
    from sidecar.config.derived_checks import custom_resource_checks, derived_checks, workload_check

    objects = manifests.read_objects(paths)
    try:
        checks = [check for _, check in derived_checks(objects, for_command=True)]
        checks += filter(None, map(workload_check, objects))
        checks += custom_resource_checks(objects)
    except ValueError as error:
        raise UsageError(f"{', '.join(paths)}: {error}") from None
    if not checks:
        kinds = "CRD, custom resource, webhook configuration, APIService, Deployment, StatefulSet or DaemonSet"
        raise UsageError(f"{', '.join(paths)}: there is no {kinds} in it; name other objects like job/migrate")
    return checks


def _from_apply(path: str, *, keep_name: bool) -> ConfiguredCheck:
    from sidecar.base import manifests
    from sidecar.config.derived_checks import apply_check

    return apply_check(f"apply/{path}", manifests.read_objects([path]), keep_name=keep_name)
