"""The probes, and the preStop sleep, that connect the gate to the kubelet."""

from collections.abc import Collection

from sidecar.base.addresses import DEFAULT_PORT, UNIX
from sidecar.base.manifests import Manifest
from sidecar.inject.reads.fields import NAME, POD, Container, Workload
from sidecar.inject.undo_record import Editor

GATE, GATE_TIMEOUT = "/ready?wait=9&once=true", 10
RECHECK, RECHECK_TIMEOUT = "/recheck?wait=30", 35
HAS_OPENED = "/ready?once=true"
# Seconds between the probes that run for the life of the pod, where once a second would cost too much.
EXEC_PERIOD, LIVENESS_PERIOD = 5, 60
# So many tries that the kubelet never gives up. So no probe restarts a container, or makes a Ready pod unready.
ENDLESS = 1_000_000
# Seconds that an old pod keeps serving after it was told to stop, while the API server's route moves away from it.
PRE_STOP_SLEEP = 5

# Containers that stand beside an operator, and are not the operator.
_HELPERS = (NAME, "kube-rbac-proxy", "istio-proxy", "linkerd-proxy", "oauth-proxy")


def add_probes(workload: Workload, editor: Editor, webhook_ports: set[int], left_out: Collection[str]) -> list[str]:
    """Edits the manifest that `workload` was read from. Returns notes for the user."""
    notes = []
    sidecar = workload.sidecar
    assert sidecar
    port = next((port.container_port for port in sidecar.ports), DEFAULT_PORT)
    has_port = not any(str(variable.get("value")).startswith(UNIX) for variable in sidecar.env)

    manifest = editor.get_or_create(f"{POD}/containers/{NAME}", {})
    for name, probe in _sidecar_probes(workload, port if has_port else None).items():
        if name not in left_out and not manifest.get(name):
            manifest[name] = probe
    for container in _webhook_containers(workload, webhook_ports):
        path = f"{POD}/containers/{container.name}"
        if has_port and not container.startup_probe:
            editor.set(f"{path}/startupProbe", _probe(RECHECK, port, RECHECK_TIMEOUT))
            notes.append(f"container {container.name} got a startupProbe that waits for its webhook after a restart")
        if workload.pods_overlap and not container.lifecycle.pre_stop:
            editor.set(f"{path}/lifecycle/preStop", {"sleep": {"seconds": PRE_STOP_SLEEP}})
            grace_period = workload.pod.termination_grace_period_seconds + PRE_STOP_SLEEP
            editor.set(f"{POD}/terminationGracePeriodSeconds", grace_period)
            notes.append(
                f"container {container.name} sleeps {PRE_STOP_SLEEP}s before it stops, while calls move to the "
                f"new pod; the grace period is now {grace_period}s"
            )
    return notes


def remove_probes_that_ask_sidecar(workload: Workload, pod: Manifest) -> None:
    """Edits `pod`, which has the containers of `workload`."""
    ports = {NAME, *(port.container_port for port in (workload.sidecar.ports if workload.sidecar else ()))}
    for container, manifest in zip(workload.pod.containers, pod["containers"], strict=True):
        request = container.startup_probe and container.startup_probe.http_get
        asks_sidecar = request and request.port in ports and request.path.startswith(("/ready", "/recheck"))
        if asks_sidecar and manifest.get("startupProbe"):
            del manifest["startupProbe"]


def _sidecar_probes(workload: Workload, port: int | None) -> dict[str, Manifest]:
    # A kubelet of 1.35 or later can skip a startupProbe after it has restarted. The readinessProbe then is the gate.
    probes = {
        "startupProbe": _probe(GATE, port, GATE_TIMEOUT),
        "readinessProbe": _probe(HAS_OPENED, port, GATE_TIMEOUT, period=1 if port else EXEC_PERIOD),
    }
    # Some clusters demand one on every container. They would have refused an operator that has none.
    if any(container.liveness_probe for container in workload.pod.containers if container.name != NAME):
        probes["livenessProbe"] = _probe("/healthz", port, GATE_TIMEOUT, period=LIVENESS_PERIOD)
    return probes


def _probe(path: str, port: int | None, timeout: int, period: int = 1) -> Manifest:
    """With no port, the sidecar listens on a Unix socket."""
    action = {"httpGet": {"path": path, "port": port}} if port else {"exec": {"command": ["readygate", "probe", path]}}
    return action | {"periodSeconds": period, "timeoutSeconds": timeout, "failureThreshold": ENDLESS}


def _webhook_containers(workload: Workload, webhook_ports: set[int]) -> list[Container]:
    containers = workload.pod.containers
    declaring = [c for c in containers if any(port.container_port in webhook_ports for port in c.ports)]
    if declaring or not webhook_ports:
        return declaring
    default = workload.spec.template.metadata.annotations.get("kubectl.kubernetes.io/default-container")
    return [max(containers, key=lambda c: (c.name == default, c.name == "manager", c.name not in _HELPERS))]
