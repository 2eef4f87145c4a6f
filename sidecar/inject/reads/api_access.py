"""How the operator was told to reach the API server. The sidecar must go the same way."""

import re
from typing import NamedTuple
from urllib.parse import urlsplit

from sidecar.base.manifests import Manifest
from sidecar.inject.reads.fields import NAME, Container, Volume
from sidecar.inject.reads.operator import Operator

HOST, PORT, KUBECONFIG = "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "KUBECONFIG"


class ApiAccess(NamedTuple):
    env: list[Manifest]
    env_from: list[Manifest]
    mounts: list[Manifest]


def api_access(operator: Operator) -> ApiAccess:
    for container in operator.workload.pod.containers:
        if container.name != NAME and any(found := _of_container(operator, container)):
            return found
    return ApiAccess([], [], [])


def uses_kubeconfig(operator: Operator) -> bool:
    """False if the file is in an optional volume that the input does not fill. Then the pod's own account is used."""
    access = api_access(operator)
    if all(variable["name"] != KUBECONFIG for variable in access.env):
        return False
    mounted = {mount.get("name") for mount in access.mounts}
    volumes = [volume for volume in operator.workload.pod.volumes if volume.name in mounted]
    return not volumes or not all(_is_left_empty(operator, volume) for volume in volumes)


def _is_left_empty(operator: Operator, volume: Volume) -> bool:
    kind, source = ("Secret", volume.secret) if volume.secret else ("ConfigMap", volume.config_map)
    if not source or not source.optional:
        return False
    return not operator.inventory.named("v1", kind, source.secret_name or source.name)


def _of_container(operator: Operator, container: Container) -> ApiAccess:
    variables = {str(variable.get("name")): variable for variable in container.env}
    if (server := urlsplit(_flag(container, "master"))).hostname:
        variables |= _variables({HOST: server.hostname, PORT: str(server.port or 443)})
    if path := _flag(container, "kubeconfig"):
        variables |= _variables({KUBECONFIG: path})
    wanted = {HOST, PORT, KUBECONFIG}
    for name, variable in reversed(variables.items()):  # A value can use the variables that are above it.
        if name in wanted:
            wanted.update(re.findall(r"\$\((\w+)\)", str(variable.get("value", ""))))
    paths = str(variables.get(KUBECONFIG, {}).get("value", "")).split(":")
    mounts = [
        mount | {"readOnly": True}
        for mount in container.volume_mounts
        if any(path and f"{path}/".startswith(f"{str(mount.get('mountPath')).rstrip('/')}/") for path in paths)
    ]
    env = [variable for name, variable in variables.items() if name in wanted]
    return ApiAccess(env, [source for source in container.env_from if _may_set_address(operator, source)], mounts)


def _variables(values: dict[str, str]) -> dict[str, Manifest]:
    return {name: {"name": name, "value": value} for name, value in values.items()}


def _flag(container: Container, name: str) -> str:
    words = [str(word) for word in [*container.command, *container.args]]
    found = re.search(rf"(?:^|\0)--?{name}[=\0]([^\0]+)", "\0".join(words))
    return found[1] if found else ""


def _may_set_address(operator: Operator, source: Manifest) -> bool:
    """A ConfigMap that is not in the input may hold the address. A Secret that is not in the input is left alone."""
    kind, reference = (
        ("ConfigMap", source["configMapRef"]) if "configMapRef" in source else ("Secret", source.get("secretRef"))
    )
    if source.get("prefix") or not isinstance(reference, dict):
        return False
    found = operator.inventory.named("v1", kind, str(reference.get("name")))
    if not found:
        return kind == "ConfigMap"
    mappings = [manifest.get(key) for manifest in found for key in ("data", "stringData")]
    return any(isinstance(data, dict) and HOST in data for data in mappings)
