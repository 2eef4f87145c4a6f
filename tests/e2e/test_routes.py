"""When the pod is Ready, the API server can reach it: whatever its webhooks cover, and beside any other pods."""

import copy
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab import objects
from tests.lab.demo_operator import ACCEPTED, pod_in, side_by_side
from tests.lab.local import consistently, eventually
from tests.lab.node import IDLE, holds
from tests.lab.objects import name_of
from tests.lab.sidecar import write_checks
from tests.lab.tunnel import Tunnel

SITUATIONS = []
situation = SITUATIONS.append


def first_apply(install, definition, items):
    install.apply(install.gated([definition, *items]))
    install.until_ready()
    return install.dry_run(definition)


@situation
def a_webhook_for_pods_that_fails_open(install):
    [sample] = install.case("ignore-pod.sample")
    install.apply(install.gated(install.case("ignore-pod")))
    install.until_ready()
    assert install.node.api.dry_run(sample).json()["metadata"]["annotations"] == {"marked": "yes"}
    install.assert_every_route_was_proved()


@situation
def a_webhook_that_the_operator_registers_late(install):
    [sample] = install.case("runtime-late.sample")
    install.apply(install.gated(install.case("runtime-late")))
    install.until_ready()
    consistently(lambda: install.node.api.dry_run(sample).status < 300, 6)
    install.assert_every_route_was_proved()


@situation
def a_webhook_that_covers_its_own_service(install):
    [sample] = install.case("own-service.sample")
    items = install.case("own-service")
    items[-1]["webhooks"][1]["namespaceSelector"] = {"matchLabels": {"kubernetes.io/metadata.name": install.namespace}}
    install.apply(install.gated(items))
    assert "covers updates of that Service" in install.notes
    install.node.until_available(install.namespace, "op")
    # The delay is as long as kube-proxy's period, and a sync takes a moment too.
    eventually(lambda: install.node.api.dry_run(sample).status < 300, timeout=1)


@situation
def an_eviction_with_a_fast_replacement(install):
    definition = objects.crd()
    assert first_apply(install, definition, install.operator(definition)) == ACCEPTED
    [old] = map(name_of, install.pods())
    time.sleep(3)  # The early route has closed.
    eviction = objects.manifest("policy/v1", "Eviction", old, install.namespace)
    install.node.api.call("POST", f"{install.pods_path}/{old}/eviction", eviction)
    install.until_ready(other_than=[old])
    consistently(lambda: install.dry_run(definition) == ACCEPTED, 6)


@situation
def a_second_replica_that_cannot_be_scheduled(install):
    definition = objects.crd()
    items = install.operator(definition)
    apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "op"}}}
    items[0]["spec"]["replicas"] = 2
    pod_in(items)["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    assert first_apply(install, definition, items) == ACCEPTED
    assert "NoEarlyRoute" not in install.reasons()


@situation
def a_ready_pod_that_lacks_the_port(install):
    definition = objects.crd()
    workload, service, configuration = install.operator(definition)
    pod_in([workload])["containers"][0]["ports"] = [{"name": "webhook", "containerPort": 9443}]
    workload["spec"]["template"]["metadata"]["labels"]["part-of"] = "op"
    service["spec"]["selector"] = {"part-of": "op"}
    service["spec"]["ports"] = [{"name": "https", "port": 443, "targetPort": "webhook"}, {"name": "http", "port": 80}]
    idle = {"containers": [{"name": "main", "image": install.node.image, "command": IDLE}]}
    labels = {"part-of": "op", "app": "audit"}
    eventually(lambda: install.node.api.exists(f"/api/v1/namespaces/{install.namespace}/serviceaccounts/default"))
    install.apply([objects.manifest("v1", "Pod", "audit", install.namespace, labels, spec=idle)])
    install.until_ready("audit")
    assert first_apply(install, definition, [workload, service, configuration]) == ACCEPTED


def test_the_first_apply_is_accepted_in_each_situation(slow_proxy, new_install):
    for _ in range(2):
        side_by_side(lambda happen: happen(new_install()), *SITUATIONS)


def test_two_operators_whose_webhooks_cover_each_others_kinds(slow_proxy, new_install):
    installs, definitions = [new_install(), new_install()], [objects.crd(), objects.crd()]

    def start(number):
        install, own, other = installs[number], definitions[number], definitions[1 - number]
        return first_apply(install, own, install.operator(other))

    for install, definition in zip(installs, definitions, strict=True):
        install.apply([definition])
    assert side_by_side(start, 0, 1) == [ACCEPTED] * 2
    for install in installs:
        install.assert_every_route_was_proved()  # With no warning, no delay has run out.


def test_a_release_that_fixes_a_broken_first_release_rolls_out_10_times_of_10(slow_proxy, new_install, node, tmp_path):
    def roll_out(install):
        definition = objects.crd()
        sample = write_checks(tmp_path / f"{install.namespace}.yaml", objects.instance(definition))
        fixed = [definition, *install.operator(definition)]
        broken = copy.deepcopy(fixed)
        pod_in(broken)["containers"][0]["env"].append({"name": "DENY", "value": "1"})
        fixed, broken = (install.gated(items, "--sample", sample) for items in (fixed, broken))
        install.apply(broken)
        eventually(lambda: "Denied" in install.reasons(), 90, 1)
        [old] = map(name_of, install.pods())

        def becomes_ready():
            for pod in node.api.watch(f"{install.pods_path}?fieldSelector=metadata.name={old}"):
                if holds(pod, "Ready") or pod["status"]["phase"] != "Running":
                    return holds(pod, "Ready")
            raise AssertionError("the broken pod is still there")

        with ThreadPoolExecutor() as threads:
            watching = threads.submit(becomes_ready)
            install.apply(fixed)
            node.kubectl("rollout", "status", "-n", install.namespace, "deployment/op", "--timeout=90s")
            return watching.result()

    for _ in range(2):
        assert side_by_side(roll_out, *(new_install() for _ in range(5))) == [False] * 5


@pytest.mark.usefixtures("lab")
def test_an_api_server_that_bypasses_kube_proxy(new_install, node, tmp_path):
    def start(install, **hook_fields):
        definition = objects.crd()
        install.apply(install.gated([definition, *install.operator(definition, 2, **hook_fields)]))
        return install, definition

    def assert_accepted(install, definition):
        install.until_ready()
        assert install.dry_run(definition) == ACCEPTED
        install.assert_every_route_was_proved()

    with Tunnel(tmp_path) as tunnel, node.api_server_with(*tunnel.flags):
        assert_accepted(*start(new_install()))

        tunnel.fault = "502"
        (closed, definition), (optional, _) = start(new_install()), start(new_install(), failurePolicy="Ignore")
        optional.until_ready()
        assert "NoRoute" in {line["reason"] for line in optional.log_of(optional.pods()[0]) if "reason" in line}
        tunnel.fault = "hang"
        consistently(lambda: not holds(closed.pods()[0], "Ready"), 12, 0.5)
        tunnel.fault = None
        assert_accepted(closed, definition)

        node.restart("kube-apiserver", LAB_API_FLAGS="--enable-aggregator-routing")
        assert_accepted(*start(new_install()))
