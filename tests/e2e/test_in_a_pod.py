"""What only a real container shows."""

import os
import re
from concurrent.futures import ThreadPoolExecutor

from tests.lab import objects
from tests.lab.demo_operator import ACCEPTED
from tests.lab.gated_pod import CATALOG
from tests.lab.local import consistently, eventually
from tests.lab.node import KILL_THE_WORKER, holds, image, python, touch
from tests.lab.sidecar import CASES, run, write_checks

NAME_SERVER = r"""
import os, socket
server = socket.socket(type=socket.SOCK_DGRAM)
server.bind(("127.0.0.1", 53))
while True:
    query, client = server.recvfrom(512)
    question = query[12 : query.index(0, 12) + 5]
    known = os.path.exists("/dev/shm/on")
    record = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4\x7f\0\0\1" * (known and question.endswith(b"\0\1\0\1"))
    header = query[:2] + bytes([0x85, 0x80 if known else 0x83, 0, 1, 0, bool(record), 0, 0, 0, 0])
    server.sendto(header + question + record, client)
"""


def test_a_slow_grpc_catalog_is_waited_for_and_not_killed(gated):
    pod = gated([{"grpc": "127.0.0.1:50051"}], CATALOG)
    pod.says("NotServing")
    consistently(lambda: not holds(pod.read(), "Ready"), 21, 0.5)  # Longer than two held probes.
    pod.run(*touch("/dev/shm/on"))
    eventually(lambda: holds(pod.read(), "Ready"))
    assert [status["restartCount"] for status in pod.read()["status"]["containerStatuses"]] == [0, 0]


def test_dns_against_a_real_name_server(gated):
    low_ports = {"sysctls": [{"name": "net.ipv4.ip_unprivileged_port_start", "value": "0"}]}
    resolver = {"dnsPolicy": "None", "dnsConfig": {"nameservers": ["127.0.0.1"]}}
    pod = gated([{"dns": "database.test", "interval": "200ms"}], NAME_SERVER, securityContext=low_ports, **resolver)
    pod.says("NotResolved")
    pod.run(*touch("/dev/shm/on"))
    pod.says("Ready")
    pod.run(*python("import os; os.remove('/dev/shm/on')"))
    pod.says("NotResolved")


def test_the_kubelets_update_of_the_configmap_takes_effect_and_exec_leaves_no_zombies(gated, node):
    script = "echo >> /dev/shm/runs; sleep 600 & sleep 600 & exit 1"
    pod = gated([{"exec": ["sh", "-c", script]}], image=image("E2E_FULL_IMAGE"))
    pod.says("CommandFailed")
    eventually(lambda: int(pod.run("sh", "-c", "wc -l < /dev/shm/runs")) > 20)
    pod.configure([{"file": "/"}])
    node.api.patch(pod.manifest, {"metadata": {"annotations": {"sync": "now"}}})
    pod.says("Ready")
    eventually(lambda: "(sleep)" not in pod.run("sh", "-c", "cat /proc/[0-9]*/stat || true"))


def test_a_worker_that_is_killed_does_not_restart_the_container(gated):
    pod = gated([{"file": "/"}])
    eventually(lambda: holds(pod.read(), "Ready"), 120)
    pod.run(*KILL_THE_WORKER)
    eventually(lambda: "waking" in pod.log())
    assert holds(pod.read(), "Ready")
    assert [status["restartCount"] for status in pod.read()["status"]["containerStatuses"]] == [0, 0]


def test_wait_agrees_with_the_real_controllers(node, namespace, lab, tmp_path):
    def case(path):
        text = (CASES / path).read_text()
        return re.sub(r"(namespace|name): (ttl|paused)\b", rf"\1: {namespace}", text)

    node.kubectl("label", "--overwrite", "namespace", namespace, "pod-security.kubernetes.io/enforce=privileged")
    variables = {"KUBECONFIG": os.environ["KUBECONFIG"]}
    config = write_checks(tmp_path / "checks.yaml", case("job-ttl/checks.yaml"))
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(run, "wait", "--config", config, "--timeout=90s", **variables)
        for path in ("job-ttl/input.yaml", "paused-deployment.yaml"):
            node.kubectl("apply", "--server-side", "-f", "-", stdin=case(path))
        eventually(lambda: not node.api.exists(f"/apis/batch/v1/namespaces/{namespace}/jobs/migrate"), 60, 0.2)
        node.api.apply(objects.manifest("v1", "ConfigMap", "later", namespace))
        assert waiting.result().returncode == 0
    for verb in ("status", "pause"):
        node.kubectl("rollout", verb, "-n", namespace, "deployment/app")
    assert run("wait", "-f", "-", "--timeout=20s", stdin=case("paused-deployment.yaml"), **variables).returncode == 0
    node.kubectl("delete", "-n", namespace, "deployment/app")


def test_kubectl_describe_shows_a_bad_configuration(gated, node):
    pod = gated([{"fiel": "/"}])
    describe = ["describe", "pod", "-n", pod.namespace, pod.name]
    eventually(lambda: "unknown kind 'fiel'; did you mean 'file'?" in node.kubectl(*describe), 120, 0.5)


def test_the_probes_that_keep_running_let_the_worker_rest(demo, node, tmp_path):
    items = demo.objects(delay=0)
    patch = {"env": [{"name": "READYGATE_REST_AFTER", "value": "2s"}]}
    patch["livenessProbe"] = {"httpGet": {"path": "/healthz", "port": 8711}, "periodSeconds": 1}
    demo.install(demo.inject(items, "--sidecar-patch", write_checks(tmp_path / "patch.yaml", patch)))
    assert demo.first_apply() == ACCEPTED
    [pod] = demo.pods()
    eventually(lambda: "resting" in demo.log_of(pod, "readygate"), 30, 0.5)
    consistently(lambda: holds(demo.pods()[0], "Ready") and "waking" not in demo.log_of(pod, "readygate"), 6, 1)
