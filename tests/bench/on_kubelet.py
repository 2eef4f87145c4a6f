"""The rows that need a real kubelet."""

import time
from pathlib import Path

from tests.bench import first_apply
from tests.bench.inputs import at_a_random_moment, in_turn, since
from tests.bench.report import Samples, sooner
from tests.lab import objects, tools
from tests.lab.api import CRDS
from tests.lab.local import eventually
from tests.lab.node import IDLE, Node

NAMESPACE = "readygate-bench"
TIMING = {"periodSeconds": 1, "timeoutSeconds": 10, "failureThreshold": 60}
HELD = {"httpGet": {"path": "/ready?wait=9&once=true", "port": 8711}}


def deployment(node, probe, crd):
    main = {"name": "main", "image": node.image, "command": IDLE}
    containers, pod = [main], {"terminationGracePeriodSeconds": 0, "serviceAccountName": NAMESPACE}
    if "httpGet" in probe:
        containers.append({"name": "readygate", "image": node.image, "env": [{"name": "READYGATE_CRDS", "value": crd}]})
    else:
        main["volumeMounts"] = [{"name": "kubectl", "mountPath": "/kubectl"}]
        pod["volumes"] = [{"name": "kubectl", "hostPath": {"path": str(Path(tools.kubernetes("kubectl")).resolve())}}]
    containers[-1]["startupProbe"] = probe | TIMING
    return objects.workload(namespace=NAMESPACE, containers=containers, pod=pod)


def remove(node, *items):
    for item in items:
        node.api.delete(item)
    eventually(lambda: not node.pods(NAMESPACE), 60)
    time.sleep(1.5)  # The kubelet goes on tidying up.


def crd_to_available(node, probe_for):
    definition = objects.crd()
    workload = deployment(node, probe_for(objects.name_of(definition)), objects.name_of(definition))
    node.api.apply(workload)
    eventually(lambda: [pod for pod in node.pods(NAMESPACE) if pod["status"]["phase"] == "Running"], 60, 0.2)
    at_a_random_moment(after=2)
    node.api.call("POST", CRDS, definition)
    started = time.perf_counter()
    node.until_available(NAMESPACE, objects.name_of(workload))
    took = since(started)
    remove(node, workload, definition)
    return took


def rows():
    with Node() as node:
        subjects = [{"kind": "ServiceAccount", "name": NAMESPACE, "namespace": NAMESPACE}]
        role = {"apiGroup": objects.RBAC, "kind": "ClusterRole", "name": NAMESPACE}
        setting = [
            objects.manifest("v1", "Namespace", NAMESPACE),
            objects.manifest("v1", "ServiceAccount", NAMESPACE, NAMESPACE),
            objects.manifest(
                f"{objects.RBAC}/v1", "ClusterRole", NAMESPACE, rules=[objects.crd_rule("get list watch")]
            ),
            objects.manifest(f"{objects.RBAC}/v1", "ClusterRoleBinding", NAMESPACE, roleRef=role, subjects=subjects),
        ]
        for item in setting:
            node.api.apply(item)

        def kubectl_wait(crd):
            return {"exec": {"command": ["/kubectl", "wait", "--for=condition=Established", f"crd/{crd}"]}}

        held, executed, plain = in_turn(
            11,
            lambda: crd_to_available(node, lambda crd: HELD),
            lambda: crd_to_available(node, kubectl_wait),
            lambda: crd_to_available(node, lambda crd: {"httpGet": {"path": "/ready", "port": 8711}}),
        )
        peers = [Samples("`kubectl wait` as an exec probe", executed), Samples("a probe every second", plain)]
        yield sooner("CRD created to Deployment Available", Samples("", held), peers, 6)

        remove(node, *setting[::-1])
        yield from first_apply.rows(node)
