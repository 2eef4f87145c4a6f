"""Once the pod is Ready, a custom resource applied at once is accepted."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from tests.lab import objects
from tests.lab.demo_operator import ACCEPTED, pod_in, side_by_side
from tests.lab.helm import Helm, post_renderer, write_chart
from tests.lab.local import consistently, eventually
from tests.lab.node import IDLE, holds, python, touch
from tests.lab.objects import name_of
from tests.lab.sidecar import CASES, run, write_checks

ROUNDS = int(os.environ.get("E2E_ROUNDS", "20"))
FROM_THE_API_SERVER = "?timeout="  # The sidecar's own calls have no query.


def test_without_the_sidecar_the_first_apply_fails(demo):
    demo.install(demo.manifests(delay=5))
    assert "404" in demo.first_apply()


def test_without_the_early_route_the_first_apply_can_fail(slow_proxy, demo):
    """This shows that the cluster in the next test is slow enough to matter."""
    text = demo.inject(demo.objects(delay=0), "--no-early-route")

    def install():
        demo.install(text)
        outcome = demo.apply_when_a_pod_is_ready()
        demo.uninstall()
        return outcome

    assert any(install() != ACCEPTED for _ in range(10))


def test_20_fresh_installs_of_20_accept_the_first_apply_for_every_way_of_waiting(slow_proxy, new_demo, node, tmp_path):
    """Helm 3 installs, and a Widget is applied at the first Ready pod, at Available, and when Helm returns."""

    def install_again_and_again(shape):
        demo, replicas, strategy = shape
        items = demo.objects(delay=0.5, replicas=replicas, strategy={"type": strategy})
        chart, helm = write_chart(tmp_path / demo.name, items), Helm("helm3", node.context, demo.namespace, tmp_path)
        renderer, outcomes = post_renderer(f"--image={node.image}", f"--crd={demo.crd}"), []
        gated = demo.inject(items)
        for number in range(ROUNDS):
            demo.remember(gated)
            with ThreadPoolExecutor() as threads:
                waiters = [threads.submit(demo.apply_when_a_pod_is_ready), threads.submit(demo.first_apply)]
                helm("install", f"round-{number}", chart, "--wait", "--timeout=2m", *renderer)
                outcomes += [demo.apply_widget("after-helm"), *(waiter.result() for waiter in waiters)]
            eventually(demo.service_is_as_shipped)
            demo.uninstall()
        return outcomes

    shapes = [(new_demo(), replicas, strategy) for replicas in (1, 2) for strategy in ("RollingUpdate", "Recreate")]
    assert side_by_side(install_again_and_again, *shapes) == [[ACCEPTED] * 3 * ROUNDS] * 4


def test_no_call_comes_before_the_readiness_probe_and_none_is_refused_in_the_handover(demo, node):
    items = demo.objects(delay=0, replicas=2)
    probe = {"exec": {"command": python("open('/tmp/ready')")}, "periodSeconds": 1, "timeoutSeconds": 5}
    pod_in(items)["containers"][0]["readinessProbe"] = probe
    demo.install(demo.inject(items))
    eventually(lambda: sum("serving the webhooks" in demo.log_of(pod) for pod in demo.pods()) == 2, 60, 0.5)
    first, second = demo.pods()
    with node.churning(), demo.calling() as outcomes:
        demo.run_in(first, "operator", *touch("/tmp/ready"))
        consistently(lambda: not any(FROM_THE_API_SERVER in demo.log_of(pod) for pod in (first, second)), 4, 0.5)
        demo.run_in(second, "operator", *touch("/tmp/ready"))
        node.until_available(demo.namespace, demo.name)
        eventually(demo.service_is_as_shipped)
        time.sleep(3)  # For kube-proxy to follow.
    assert outcomes[0] != ACCEPTED
    assert set(outcomes[outcomes.index(ACCEPTED) :]) == {ACCEPTED}
    assert any("early route open" in demo.log_of(pod, "readygate") for pod in (first, second))


def test_10_upgrades_of_10_accept_the_first_apply_and_refuse_no_call(demo, node):
    demo.install(demo.inject(demo.objects(delay=0)))
    assert demo.first_apply() == ACCEPTED
    firsts = []
    with node.churning(), demo.calling() as outcomes:
        for release in range(1, 11):
            demo.install(demo.inject(demo.objects(delay=release / 100)))
            demo.rollout_status()
            firsts.append(demo.apply_widget())
        eventually(lambda: len(node.pods(demo.namespace)) == 1, 60)
    assert (firsts, set(outcomes)) == ([ACCEPTED] * 10, {ACCEPTED})


def test_a_broken_old_pod_does_not_block_its_replacement(demo, node):
    broken = demo.objects()
    pod_in(broken)["containers"][0]["command"] = IDLE  # It is Ready, and refuses every call.
    demo.install(broken)
    node.until_available(demo.namespace, demo.name)
    demo.install(demo.inject(demo.objects()))
    demo.rollout_status()
    eventually(lambda: demo.apply_widget() == ACCEPTED)


def test_a_restarted_operator_is_held_back_until_its_webhook_answers(demo, node):
    demo.install(demo.manifests("manifests", delay=2))
    assert demo.first_apply() == ACCEPTED
    [pod] = demo.pods()
    demo.run_in(pod, "operator", *python("import os; os.kill(1, 15)"))

    def restarted_and_ready(seen):
        operator = seen["status"]["containerStatuses"][0]
        return operator["restartCount"] == 1 and operator["ready"]

    assert "serving the webhooks" in demo.log_of(node.until(demo.pods_path, name_of(pod), restarted_and_ready))


def test_two_replicas_roll_and_each_new_pod_waits_for_its_own_webhook(demo, node, tmp_path):
    """With no `port`, so that each pod has to find itself behind the Service, by a named target port."""
    config = write_checks(tmp_path / "c.yaml", [{"admission": demo.name}])
    demo.install(demo.inject(demo.objects(delay=1, replicas=2), "--config", config))
    assert demo.first_apply() == ACCEPTED
    seen = {name_of(pod) for pod in demo.pods()}
    demo.install(demo.inject(demo.objects(delay=3, replicas=2), "--config", config))
    for pod in node.api.watch(f"{demo.pods_path}?labelSelector=app={demo.name}"):
        if holds(pod, "Ready") and name_of(pod) not in seen:
            assert "serving the webhooks" in demo.log_of(pod)
            seen.add(name_of(pod))
        if len(seen) == 4:
            break
    demo.rollout_status()
    assert (len(seen), demo.apply_widget()) == (4, ACCEPTED)


@pytest.mark.usefixtures("lab")
def test_a_policy_whose_parameter_kind_is_new(node, stack):
    """The API server needs up to 30 seconds to find that kind, and denies every object meanwhile."""

    def install(number):
        text, sample = (
            (CASES / "policy-param-crd" / name).read_text().replace("NN", number)
            for name in ("input.yaml", "sample.yaml")
        )
        gated = run("inject", "--image", node.image, stdin=text).stdout
        stack.callback(node.kubectl, "delete", "--wait=false", "-f", "-", stdin=gated)
        node.kubectl("apply", "--server-side", "-f", "-", stdin=gated)
        node.until_available(f"policy{number}", "op")
        return node.api.dry_run(yaml.safe_load(sample)).status

    assert side_by_side(install, *(objects.unique("") for _ in range(3))) == [201] * 3


def test_a_pod_on_the_hosts_network(demo):
    demo.allow_privileged()
    items = [item for item in demo.objects() if item["kind"] != "Namespace"]
    pod_in(items)["hostNetwork"] = True
    demo.install(demo.inject(items))
    assert demo.first_apply() == ACCEPTED
