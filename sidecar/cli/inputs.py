"""The checks that the arguments of `wait` and `check` ask for."""

from argparse import Namespace

from sidecar.base.errors import UsageError
from sidecar.config import loading
from sidecar.plugin.check import ConfiguredCheck

# Seconds that are added to the timeout of `--apply` for each object.
TIMEOUT_PER_OBJECT = 0.1


def checks_for(arguments: Namespace) -> list[ConfiguredCheck]:
    """With no input named, the checks are the sidecar's own."""
    if not (arguments.crds or arguments.filename or arguments.apply):
        return list(loading.load_for_command(arguments.config).checks)
    checks = loading.merge(
        loading.crd_checks(arguments.crds, "CRD"),
        _from_manifests(arguments.filename) if arguments.filename else [],
        [_apply_check(path, keep_name=arguments.keep_name) for path in arguments.apply],
        loading.parse_file(arguments.config).checks if arguments.config else [],
    )
    if not checks and not arguments.config:
        raise UsageError("there is nothing to check; name a CRD")
    return checks


def _from_manifests(paths: list[str]) -> list[ConfiguredCheck]:
    from sidecar.base import manifests
    from sidecar.config.derived_checks import derived_checks, workload_check

    objects = manifests.read_objects(paths)
    try:
        checks = [check for _, check in derived_checks(objects, with_paths=True)]
        checks += filter(None, map(workload_check, objects))
    except ValueError as error:
        raise UsageError(f"{', '.join(paths)}: {error}") from None
    if not checks:
        raise UsageError(f"{', '.join(paths)}: there is no CRD, webhook configuration or workload to wait for")
    return checks


def _apply_check(path: str, *, keep_name: bool) -> ConfiguredCheck:
    from sidecar.base import manifests
    from sidecar.checks.apply import ApplyCheck

    objects = manifests.read_objects([path])
    check = ApplyCheck(object=manifests.as_one(objects), keep_name=keep_name)
    timeout = check.default_timeout() + TIMEOUT_PER_OBJECT * len(objects)
    return ConfiguredCheck("apply", check, name=f"apply/{path}", timeout=timeout)
