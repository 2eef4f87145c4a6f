"""Whatever works without readygate works with it.

Each situation runs twice, side by side: without the gate, and with it. The gated operator must do no worse.
"""

import shutil
import threading
import time
from typing import NamedTuple

import pytest
import yaml

from tests.lab import objects
from tests.lab.certificates import Certificate
from tests.lab.demo_operator import ACCEPTED, deployment_in, pod_in, side_by_side
from tests.lab.helm import Helm, post_renderer, write_chart
from tests.lab.local import consistently, eventually
from tests.lab.node import IDLE, KILL_THE_WORKER, holds, python
from tests.lab.objects import manifest, name_of
from tests.lab.sidecar import CASES, run, write_checks

WATCH_FOR = 6  # Seconds to keep calling after something has gone wrong.


class Outcome(NamedTuple):
    restarts: int = 0  # Of the operator's container.
    refused: int = 0
    stalled: bool = False


class Trial:
    """One of the two runs of a situation."""

    def __init__(self, demo, folder, is_gated, together):
        self.demo, self.node, self.folder, self.is_gated, self._together = demo, demo.node, folder, is_gated, together
        self.items = demo.objects(delay=0)
        self.pod = pod_in(self.items)
        self.operator = self.pod["containers"][0]
        self.calls, self.stalled = [], False

    def gated(self, *arguments):
        return self.demo.inject(self.items, *arguments) if self.is_gated else yaml.safe_dump_all(self.items)

    def install(self, *arguments):
        self.demo.install(self.gated(*arguments))
        self.wait_for_rollout()

    def wait_for_rollout(self):
        try:
            self.demo.rollout_status("60s")
        except AssertionError:
            self.stalled = True

    def install_and_wait_for_webhook(self, *arguments):
        self.install(*arguments)
        eventually(lambda: self.demo.apply_widget() == ACCEPTED, 60)

    def keep_calling(self, action, seconds=WATCH_FOR):
        with self.demo.calling() as self.calls:
            action()
            time.sleep(seconds)

    def once_for_both(self, action):
        if self._together.wait(120) == 0:
            action()
        self._together.wait(120)

    def kubectl(self, *arguments):
        return self.node.kubectl("-n", self.demo.namespace, *arguments)

    def privileged(self):
        self.demo.allow_privileged()
        self.items = [item for item in self.items if item["kind"] != "Namespace"]

    def add(self, api_version, kind, **spec):
        self.items.insert(1, manifest(api_version, kind, None, self.demo.namespace, spec=spec))

    def restarts(self):
        statuses = [status for pod in self.demo.pods() for status in pod["status"].get("containerStatuses", [])]
        return sum(status["restartCount"] for status in statuses if status["name"] == "operator")

    def outcome(self):
        return Outcome(self.restarts(), sum(call != ACCEPTED for call in self.calls), self.stalled)


SITUATIONS = {}


def situation(function):
    SITUATIONS[function.__name__] = function


def a_sidecar_that_cannot_start(trial, break_it, cause):
    """The one exception: the new pod stays unready, and says why. The operator is left alone."""
    items = objects.parse(trial.gated())
    if trial.is_gated:
        break_it(pod_in(items)["containers"][-1])
    trial.demo.install(items)
    eventually(lambda: any("serving the webhooks" in trial.demo.log_of(pod) for pod in trial.demo.pods()), 60, 0.5)
    if trial.is_gated:
        eventually(lambda: cause in trial.kubectl("describe", "pod"), 60, 0.5)
        consistently(lambda: not holds(trial.demo.pods()[0], "Ready"), 65, 1)  # Longer than a usual probe's budget.


@situation
def the_image_cannot_be_pulled(trial):
    absent = {"image": "localhost/absent:1", "imagePullPolicy": "Never"}
    a_sidecar_that_cannot_start(trial, lambda sidecar: sidecar.update(absent), "ErrImageNeverPull")


@situation
def the_configuration_has_a_typo(trial):
    def misspell(sidecar):
        sidecar["env"][-1]["value"] = sidecar["env"][-1]["value"].replace("admission:", "admision:")

    a_sidecar_that_cannot_start(trial, misspell, "did you mean 'admission'?")


@situation
def the_operator_hangs_at_its_first_start(trial):
    hang_once = """
import os, runpy, time
if not os.path.exists("/tmp/hung"):
    open("/tmp/hung", "w")
    time.sleep(600)
runpy.run_path("/source/widget_operator.py", run_name="__main__")
"""
    alive = {"tcpSocket": {"port": 9443}, "periodSeconds": 2, "failureThreshold": 5, "terminationGracePeriodSeconds": 1}
    trial.operator |= {"command": python(hang_once), "livenessProbe": alive}
    trial.install_and_wait_for_webhook()
    eventually(trial.restarts, period=0.5)  # The kubelet reports a restart a little later.


@situation
def the_sidecars_worker_is_killed(trial):
    trial.install_and_wait_for_webhook()

    def kill_twice():
        for _ in range(2 * trial.is_gated):
            trial.demo.run_in(trial.demo.pods()[0], "readygate", *KILL_THE_WORKER)
            time.sleep(1)

    trial.keep_calling(kill_twice)
    assert not trial.is_gated or "worker died" in trial.demo.log_of(trial.demo.pods()[0], "readygate")


@situation
def the_kubelet_restarts_after_a_one_time_check_has_become_false(trial):
    """Calls count only after a pause: a new kubelet reports a pod as unready until it has run its startupProbes."""
    trial.operator["readinessProbe"] = {"tcpSocket": {"port": 9443}, "periodSeconds": 1}
    trial.node.api.apply(flag := manifest("v1", "ConfigMap", "flag", trial.demo.namespace))
    trial.install_and_wait_for_webhook("--config", write_checks(trial.folder / "c.yaml", [{"resource": "cm/flag"}]))
    trial.node.api.delete(flag)
    trial.once_for_both(lambda: trial.node.restart("kubelet"))
    time.sleep(8)
    trial.keep_calling(lambda: None)
    assert holds(trial.demo.pods()[0], "Ready")


@situation
def a_rollback_after_the_webhooks_port_has_moved(trial):
    trial.install_and_wait_for_webhook()
    trial.operator["env"].append({"name": "WIDGET_PORT", "value": "9444"})
    trial.operator["ports"][0]["containerPort"] = 9444
    trial.install_and_wait_for_webhook()
    trial.kubectl("rollout", "undo", f"deployment/{trial.demo.name}")
    trial.wait_for_rollout()


@situation
def a_rollout_on_the_hosts_network(trial):
    """The operator itself declares no port, or it could not roll on one node either."""
    trial.privileged()
    trial.items = [item for item in trial.items if item["kind"] not in ("Service", "ValidatingWebhookConfiguration")]
    trial.pod |= {"hostNetwork": True, "hostIPC": True, "terminationGracePeriodSeconds": 0}
    trial.operator |= {"command": IDLE, "ports": []}
    trial.node.api.apply(definition := objects.crd(trial.demo.crd))
    trial.install()
    trial.node.api.delete(definition)
    trial.kubectl("rollout", "restart", f"deployment/{trial.demo.name}")
    if trial.is_gated:  # The old pod's gate has opened, and the new pod must not get its answer.
        eventually(lambda: [pod["status"]["phase"] for pod in trial.demo.pods()] == ["Running"] * 2, 60)
        consistently(lambda: sum(holds(pod, "Ready") for pod in trial.demo.pods()) == 1, 4, 0.5)
    trial.node.api.apply(definition)
    trial.wait_for_rollout()


@situation
def a_quota_and_a_limit_range_on_a_guaranteed_pod(trial):
    trial.operator["resources"] = {"limits": {"cpu": "500m", "memory": "128Mi"}}
    trial.add("v1", "ResourceQuota", hard={"limits.cpu": "650m", "requests.memory": "250Mi"})
    trial.add("v1", "LimitRange", limits=[{"type": "Container", "min": {"cpu": "50m"}, "max": {"memory": "128Mi"}}])
    trial.install_and_wait_for_webhook()
    assert trial.demo.pods()[0]["status"]["qosClass"] == "Guaranteed"


@situation
def another_address_for_the_api_server(trial):
    """The usual address works too in the lab, so the sidecar's own variables are compared."""
    trial.operator["env"] += [
        {"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "status.hostIP"}}},
        {"name": "KUBERNETES_SERVICE_HOST", "value": "$(NODE)"},
        {"name": "KUBERNETES_SERVICE_PORT", "value": "6443"},
    ]
    trial.install_and_wait_for_webhook()
    script = "import os; print('{KUBERNETES_SERVICE_HOST}:{KUBERNETES_SERVICE_PORT}'.format_map(os.environ))"
    [pod] = trial.demo.pods()
    assert (
        trial.demo.run_in(pod, "readygate" if trial.is_gated else "operator", *python(script))
        == f"{pod['status']['hostIP']}:6443\n"
    )


@situation
def a_shared_process_namespace_in_a_pod_that_runs_as_root(trial):
    trial.privileged()
    trial.pod |= {"shareProcessNamespace": True, "securityContext": {"runAsUser": 0}}
    del trial.operator["securityContext"]
    trial.install_and_wait_for_webhook()
    trial.keep_calling(lambda: None, seconds=1)


@situation
def an_eviction_under_a_disruption_budget(trial):
    """As in a drain. The operator has a readiness probe and a preStop hook, so it loses no call without the gate."""
    deployment_in(trial.items)["spec"]["replicas"] = 2
    trial.operator["readinessProbe"] = {"tcpSocket": {"port": 9443}, "periodSeconds": 1}
    trial.operator["lifecycle"] = {"preStop": {"sleep": {"seconds": 5}}}
    trial.add("policy/v1", "PodDisruptionBudget", minAvailable=1, selector={"matchLabels": {"app": trial.demo.name}})
    trial.install_and_wait_for_webhook()
    name = name_of(trial.demo.pods()[0])
    eviction = manifest("policy/v1", "Eviction", name, trial.demo.namespace)

    def evict():
        eventually(
            lambda: trial.node.api.request("POST", f"{trial.demo.pods_path}/{name}/eviction", eviction).status < 300
        )

    trial.keep_calling(evict, seconds=8)
    trial.wait_for_rollout()


def a_hook_writes_the_ca_bundle(trial, version):
    demo, chart = trial.demo, trial.folder / "chart"
    trial.privileged()
    shutil.copytree(CASES / "ca-bundle-from-a-hook/chart", chart)
    template = chart / "templates/all.yaml"
    template.write_text(template.read_text().replace("hooked", demo.namespace))
    certificate = Certificate(f"op.{demo.namespace}.svc")
    files = {
        path.name: path.read_text().replace("hooked", demo.namespace)
        for path in (CASES / "ca-bundle-from-a-hook").glob("*.py")
    }
    files |= {"tls.crt": certificate.pem.decode(), "tls.key": certificate.key_pem.decode()}
    trial.node.api.apply(manifest("v1", "Secret", "files", demo.namespace, stringData=files))
    config = write_checks(trial.folder / "c.yaml", [{"tcp": ":8443"}])
    renderer = post_renderer(f"--image={trial.node.image}", f"--config={config}") if trial.is_gated else []
    helm = Helm(version, trial.node.context, demo.namespace, trial.folder)
    try:
        helm("install", "op", chart, "--wait", "--timeout=60s", f"--set=image={trial.node.image}", *renderer)
    except AssertionError:
        trial.stalled = True
    helm("uninstall", "op")


for version in ("helm3", "helm4"):
    SITUATIONS[f"a_hook_writes_the_ca_bundle_{version}"] = lambda t, version=version: a_hook_writes_the_ca_bundle(
        t, version
    )


@pytest.mark.usefixtures("lab")
@pytest.mark.parametrize("name", SITUATIONS)
def test_the_gated_operator_does_no_worse(new_demo, tmp_path_factory, name):
    together = threading.Barrier(2)
    trials = [Trial(new_demo(), tmp_path_factory.mktemp("trial"), is_gated, together) for is_gated in (False, True)]
    plain, gated = side_by_side(lambda trial: (SITUATIONS[name](trial), trial.outcome())[1], *trials)
    assert not plain.stalled, "the situation must work without the gate"
    assert all(ours <= theirs for ours, theirs in zip(gated, plain, strict=True)), (gated, plain, set(trials[1].calls))


@pytest.mark.usefixtures("lab")
@pytest.mark.parametrize("case", ["cpu-quota.yaml", "api-address.yaml", "host-network.yaml"])
def test_these_inputs_run_and_roll(node, stack, case):
    gated = run("inject", "--image", node.image, CASES / case).stdout
    stack.callback(node.kubectl, "delete", "--wait=false", "-f", "-", stdin=gated)
    node.kubectl("apply", "--server-side", "-f", "-", stdin=gated)
    where = ["-n", name_of(objects.parse(gated)[0]), "deployment/op"]
    for step in (["status", "--timeout=60s"], ["restart"], ["status", "--timeout=60s"]):
        node.kubectl("rollout", *step, *where)


@pytest.mark.parametrize("version", ["helm3", "helm4"])
def test_the_steps_for_a_stuck_gate_do_not_break_the_next_helm_upgrade(demo, node, tmp_path, version):
    helm, chart = (
        Helm(version, node.context, demo.namespace, tmp_path),
        write_chart(tmp_path / "chart", demo.objects(delay=0)),
    )
    demo.remember(demo.inject(demo.objects()))
    renderer = post_renderer(f"--image={node.image}", f"--crd={demo.crd}")
    helm("install", "demo", chart, *renderer, "--post-renderer-args=--crd=absent.example.test")
    eventually(lambda: any("still waiting" in demo.log_of(pod, "readygate") for pod in demo.pods()), 60, 0.5)
    set_env = ["set", "env", "-n", demo.namespace, f"deployment/{demo.name}", "-c", "readygate"]
    node.kubectl(*set_env, "READYGATE_OPEN_AFTER=0s")
    demo.rollout_status()
    eventually(lambda: "ForcedOpen" in node.kubectl("describe", "pod", "-n", demo.namespace), period=0.5)
    helm("upgrade", "demo", chart, "--wait", "--timeout=60s", *renderer)
    node.kubectl(*set_env, "READYGATE_OPEN_AFTER-")
    demo.rollout_status()
    helm("upgrade", "demo", chart, "--wait", "--timeout=60s", *renderer)
    assert "OPEN_AFTER" not in node.kubectl("get", "-n", demo.namespace, f"deployment/{demo.name}", "-o", "yaml")


def test_text_in_the_inline_configuration_reaches_the_sidecar_unchanged(demo, node, tmp_path):
    words = ["$(READYGATE_LISTEN)", "$$", "$$(HOME)", "a$"]
    check = {"exec": python("import sys; print(*sys.argv[1:], file=open('/dev/shm/words', 'w'), flush=True)", *words)}
    demo.install(demo.inject(demo.objects(delay=0), "--config", write_checks(tmp_path / "c.yaml", [check])))
    node.until_available(demo.namespace, demo.name)
    assert demo.run_in(demo.pods()[0], "readygate", *python("print(open('/dev/shm/words').read())")).split() == words
