import pytest

from sidecar import Resource
from sidecar.checks.resource import ResourceCheck, status


def conditions(**states):
    return [{"type": name, "status": state} for name, state in states.items()]


def reason(name, found, spec=None, **metadata):
    plural, _, group = name.partition(".")
    item = {
        "metadata": {"name": "x", "generation": 2} | metadata,
        "spec": {"replicas": 2} | (spec or {}),
        "status": found,
    }
    resource = Resource(group, "v1", plural, has_status=True)
    problem = ResourceCheck("kind/x").judge(resource, item).problem
    return problem[0] if problem else "Ready"


COUNTS = {"observedGeneration": 2, "replicas": 2, "updatedReplicas": 2, "readyReplicas": 2, "availableReplicas": 2}
ROLLED_OUT = COUNTS | {"conditions": conditions(Available="True")}
DAEMONS = dict.fromkeys(["observedGeneration", "desiredNumberScheduled", "currentNumberScheduled"], 2)
STUCK = [{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}]


@pytest.mark.parametrize(
    ("name", "found", "expected"),
    [
        ("deployments.apps", ROLLED_OUT, "Ready"),
        ("deployments.apps", {}, "NoStatus"),
        ("deployments.apps", ROLLED_OUT | {"observedGeneration": 1}, "StatusOutdated"),
        ("deployments.apps", ROLLED_OUT | {"replicas": 3}, "InProgress"),
        ("deployments.apps", ROLLED_OUT | {"availableReplicas": 1}, "InProgress"),
        ("deployments.apps", COUNTS | {"conditions": STUCK}, "Failed"),
        ("statefulsets.apps", COUNTS, "Ready"),
        ("statefulsets.apps", COUNTS | {"currentRevision": "a", "updateRevision": "b"}, "InProgress"),
        ("daemonsets.apps", DAEMONS | {"updatedNumberScheduled": 2, "numberAvailable": 2}, "Ready"),
        ("daemonsets.apps", DAEMONS | {"updatedNumberScheduled": 1, "numberAvailable": 2}, "InProgress"),
        ("daemonsets.apps", {"desiredNumberScheduled": 0}, "NoStatus"),
        ("jobs.batch", {"active": 1, "startTime": "now"}, "InProgress"),
        ("jobs.batch", {"conditions": conditions(Complete="True")}, "Ready"),
        ("jobs.batch", {"conditions": conditions(Failed="True")}, "Failed"),
        ("pods", {"phase": "Running", "conditions": conditions(Ready="True")}, "Ready"),
        ("pods", {"phase": "Pending"}, "ConditionNotMet"),
        ("pods", {"phase": "Succeeded"}, "Ready"),
        ("pods", {"phase": "Failed"}, "Failed"),
        ("persistentvolumeclaims", {"phase": "Pending"}, "InProgress"),
        ("persistentvolumeclaims", {"phase": "Bound"}, "Ready"),
        ("apiservices.apiregistration.k8s.io", {"conditions": conditions(Available="False")}, "ConditionNotMet"),
        ("replicationcontrollers", COUNTS | {"availableReplicas": 1}, "InProgress"),
        ("replicasets.apps", COUNTS, "Ready"),
        ("services", {}, "Ready"),
        ("persistentvolumes", {"phase": "Failed"}, "Failed"),
        ("widgets.example.com", {"state": "creating"}, "InProgress"),
        ("widgets.example.com", {"state": {"name": "Pending"}}, "Ready"),
        ("widgets.example.com", {"ready": False}, "InProgress"),
        ("widgets.example.com", {"conditions": conditions(Available="False")}, "ConditionNotMet"),
        ("widgets.example.com", {"phase": "Pending", "conditions": conditions(Ready="True")}, "Ready"),
        ("ingresses.networking.k8s.io", {}, "Ready"),
        ("gateways.gateway.networking.k8s.io", {}, "NoStatus"),
        ("widgets.example.com", {"conditions": None}, "Ready"),
        ("widgets.example.com", {"conditions": conditions(Ready="Unknown")}, "ConditionNotMet"),
        ("widgets.example.com", {"conditions": conditions(Ready="True", Reconciling="True")}, "ConditionNotMet"),
        ("widgets.example.com", {"observedGeneration": -1}, "StatusOutdated"),
        ("widgets.example.com", {"observedGeneration": "1"}, "StatusOutdated"),
        (
            "widgets.example.com",
            {"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]},
            "StatusOutdated",
        ),
    ],
)
def test_the_default_judgement(name, found, expected):
    assert reason(name, found) == expected


def test_partitions_and_deletion():
    held_back = COUNTS | {"updatedReplicas": 1, "currentRevision": "a", "updateRevision": "b"}
    assert reason("statefulsets.apps", held_back, {"updateStrategy": {"rollingUpdate": {"partition": 1}}}) == "Ready"
    assert reason("deployments.apps", ROLLED_OUT, deletionTimestamp="now") == "Terminating"


def test_paths_and_values():
    item = {"data": {"tls.crt": "x"}, "ports": [{"port": 80}]}
    paths = [r"data.tls\.crt", ".ports[0].port", "ports[1].port", "data.tls.crt"]
    assert [status.value_at(item, path) for path in paths] == ["x", 80, None, None]
    assert all(status.equals(*pair) for pair in [(80, "80"), (True, "true"), ("1.10", "1.10"), ("no", "no")])
    assert not any(status.equals(*pair) for pair in [(1, "true"), (None, "null"), ("1.1", "1.10"), (False, "0")])
