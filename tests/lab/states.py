"""Each state that a workload can be in, with what `kubectl rollout status` and readygate make of it."""

from typing import NamedTuple

READY, WAITING, FAILED = "ready", "waiting", "failed"


class State(NamedTuple):
    kind: str
    spec: dict
    status: dict
    expected: str
    kubectl: str = ""  # Only where the manual lists a difference.


def deployment(expected, replicas=2, updated=2, available=2, reason="NewReplicaSetAvailable", observed=1, **spec):
    progressing = {"type": "Progressing", "status": str(reason != "ProgressDeadlineExceeded"), "reason": reason}
    status = {
        "observedGeneration": observed,
        "replicas": replicas,
        "updatedReplicas": updated,
        "readyReplicas": replicas,
        "availableReplicas": available,
        "conditions": [progressing, {"type": "Available", "status": str(available > 0)}],
    }
    return State("Deployment", {"replicas": 2} | spec, status, expected)


def stateful_set(expected, strategy=None, replicas=2, updated=2, ready=2, available=None, revision="new", kubectl=""):
    status = {
        "observedGeneration": 1,
        "replicas": replicas,
        "updatedReplicas": updated,
        "readyReplicas": ready,
        "availableReplicas": ready if available is None else available,
        "currentRevision": revision,
        "updateRevision": "new",
    }
    spec = {"replicas": 2, "serviceName": "x", "updateStrategy": strategy or {}}
    return State("StatefulSet", spec, status, expected, kubectl)


def daemon_set(expected, strategy="RollingUpdate", desired=2, updated=2, available=2, observed=1, kubectl=""):
    status = {
        "observedGeneration": observed,
        "desiredNumberScheduled": desired,
        "currentNumberScheduled": desired,
        "updatedNumberScheduled": updated,
        "numberReady": available,
        "numberAvailable": available,
    }
    return State("DaemonSet", {"updateStrategy": {"type": strategy}}, status, expected, kubectl)


def partition(number):
    return {"type": "RollingUpdate", "rollingUpdate": {"partition": number}}


ON_DELETE, ROLLING = {"type": "OnDelete"}, {"type": "RollingUpdate"}
STATES = {
    "Deployment, rolled out": deployment(READY),
    "Deployment, not seen by its controller": State("Deployment", {}, {}, WAITING),
    "Deployment, status of the last generation": deployment(WAITING, observed=0),
    "Deployment, half updated": deployment(WAITING, updated=1, reason="ReplicaSetUpdated"),
    "Deployment, an old pod is left": deployment(WAITING, replicas=3, reason="ReplicaSetUpdated"),
    "Deployment, a pod is not available": deployment(WAITING, available=1),
    "Deployment, scaling down": deployment(READY, replicas=3, updated=3, available=3),
    "Deployment, scaled to zero": deployment(READY, 0, 0, 0)._replace(spec={"replicas": 0}),
    "Deployment, paused after its rollout": deployment(READY, reason="DeploymentPaused", paused=True),
    "Deployment, paused in its rollout": deployment(WAITING, updated=1, reason="DeploymentPaused", paused=True),
    "Deployment, resumed": deployment(READY, reason="DeploymentResumed"),
    "Deployment, Recreate with no pods": deployment(WAITING, 0, 0, 0, strategy={"type": "Recreate"}),
    "Deployment, past its deadline": deployment(FAILED, updated=1, reason="ProgressDeadlineExceeded"),
    "Deployment, changed since its deadline": deployment(WAITING, reason="ProgressDeadlineExceeded", observed=0),
    "StatefulSet, rolled out": stateful_set(READY),
    "StatefulSet, not seen by its controller": State("StatefulSet", {"replicas": 0, "serviceName": "x"}, {}, WAITING),
    "StatefulSet, a pod is not ready": stateful_set(WAITING, ready=1),
    "StatefulSet, within minReadySeconds": stateful_set(READY, available=1),
    "StatefulSet, scaling down": stateful_set(READY, replicas=3, updated=3, ready=3),
    "StatefulSet, half updated": stateful_set(WAITING, updated=1, revision="old"),
    "StatefulSet, updated with an old revision": stateful_set(READY, revision="old"),
    "StatefulSet, no partition and an old revision": stateful_set(WAITING, ROLLING, revision="old"),
    "StatefulSet, partition done": stateful_set(READY, partition(1), updated=1, revision="old"),
    "StatefulSet, partition not done": stateful_set(WAITING, partition(1), updated=0, revision="old"),
    "StatefulSet, partition above its size": stateful_set(READY, partition(5), updated=0, revision="old"),
    "StatefulSet, OnDelete": stateful_set(READY, ON_DELETE, updated=0, revision="old", kubectl=FAILED),
    "StatefulSet, OnDelete and not ready": stateful_set(WAITING, ON_DELETE, ready=1, kubectl=FAILED),
    "DaemonSet, rolled out": daemon_set(READY),
    "DaemonSet, not seen by its controller": daemon_set(WAITING, desired=0, updated=0, available=0, observed=0),
    "DaemonSet, on no node": daemon_set(READY, desired=0, updated=0, available=0),
    "DaemonSet, half updated": daemon_set(WAITING, updated=1),
    "DaemonSet, a pod is not available": daemon_set(WAITING, available=1),
    "DaemonSet, a node has left": daemon_set(READY, updated=3, available=3),
    "DaemonSet, OnDelete": daemon_set(READY, "OnDelete", updated=0, kubectl=FAILED),
    "DaemonSet, OnDelete and not available": daemon_set(WAITING, "OnDelete", available=1, kubectl=FAILED),
}
