import json

import pytest
import yaml

from tests.lab import objects
from tests.lab.api import unique
from tests.lab.objects import instance, manifest, name_of
from tests.lab.proxy import response
from tests.lab.sidecar import CASES


def conditions(**states):
    return [{"type": name, "status": state} for name, state in states.items()]


@pytest.mark.parametrize("spelling", ["deploy", "Deployment", "deployments.apps", "deployment.v1.apps"])
async def test_a_deployment(api, checking, spelling):
    deployment = objects.workload()
    check = checking({"resource": f"{spelling}/{name_of(deployment)}"})
    await check.becomes("NotFound")
    api.apply(deployment)
    await check.becomes("NoStatus")
    counts = dict.fromkeys(["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"], 1)
    api.set_status(deployment, observedGeneration=1, conditions=conditions(Available="True"), **counts)
    await check.becomes("Ready")
    api.patch(deployment, {"spec": {"minReadySeconds": 1}})
    await check.becomes("StatusOutdated")


async def test_a_custom_resource_whose_kind_comes_later_and_goes_again(api, checking, create, name):
    definition = objects.crd(name, status=True)
    widget = instance(definition)
    check = checking({"resource": f"{name}/{name_of(widget)}"})
    await check.becomes("KindNotServed")
    create(definition)
    await check.becomes("NotFound")
    api.apply(widget)
    await check.becomes("NoStatus")
    api.set_status(widget, conditions=conditions(Ready="False"))
    await check.becomes("ConditionNotMet")
    api.set_status(widget, conditions=conditions(Ready="True"))
    await check.becomes("Ready")
    api.delete(definition)
    await check.becomes("KindNotServed")


def case(path):
    return objects.parse((CASES / path).read_text())[0]


async def test_a_custom_resource_that_has_only_a_phase(api, checking, create):
    create(case("phase-only/crd.yaml"))
    api.apply(oven := case("phase-only/object.yaml"))
    check = checking(*yaml.safe_load((CASES / "phase-only/checks.yaml").read_text())["checks"])
    for phase, reason in {"Pending": "InProgress", "Hot": "Ready", "Failed": "Failed"}.items():
        api.set_status(oven, phase=phase)
        await check.becomes(reason)


async def test_a_load_balancer_needs_an_address(api, checking, create):
    service = create(case("load-balancer.yaml"))
    check = checking({"resource": "service/front"})
    await check.becomes("InProgress")
    api.set_status(service, loadBalancer={"ingress": [{"hostname": "front.test"}]})
    await check.becomes("Ready")


async def test_conditions_and_match_are_judged_on_one_version(api, checking, create, name):
    definition = create(objects.crd(name, status=True))
    api.apply(widget := instance(definition))
    fields = {"conditions": ["Ready", "Degraded=False"], "match": {"status.phase": "Running", "status.count": 2}}
    check = checking({"resource": {"ref": f"{name}/{name_of(widget)}"} | fields})
    good = conditions(Ready="True", Degraded="False")
    api.set_status(widget, phase="Starting", count=2, conditions=good)
    await check.becomes("FieldMismatch")
    api.set_status(widget, phase="Running", conditions=conditions(Ready="True"))
    await check.becomes("ConditionNotMet")
    api.set_status(widget, conditions=good)
    await check.becomes("Ready")


async def test_cel(api, checking, create, name):
    definition = create(objects.crd(name, status=True))
    api.apply(widget := instance(definition, spec={"size": 2}))
    ref = f"{name}/{name_of(widget)}"
    check = checking({"resource": {"ref": ref, "cel": "status.?count.orValue(0) == self.spec.size"}})
    await check.becomes("CelFalse")
    await checking({"resource": {"ref": ref, "cel": "status.count == 2"}, "invert": True}).becomes("CelError")
    api.set_status(widget, count=2, other=None)
    await check.becomes("Ready")
    api.set_status(widget, count=1)
    await check.becomes("CelFalse")


async def test_a_selector_needs_a_match_and_all_that_match(api, checking, pod):
    label = {"batch": unique()}
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    first, second = (manifest("v1", "PersistentVolumeClaim", None, pod.namespace, label, spec=claim) for _ in "12")
    check = checking(
        {"resource": {"ref": "pvc", "selector": f"batch in ({label['batch']})", "namespace": pod.namespace}}
    )
    await check.becomes("NotFound")
    api.apply(first)
    api.set_status(first, phase="Bound")
    await check.becomes("Ready")
    api.apply(second)
    assert name_of(second) in (await check.becomes("InProgress")).cause
    api.patch(second, {"metadata": {"labels": None}})
    await check.becomes("Ready")


async def test_invert_waits_for_an_object_to_go(api, checking):
    api.apply(lock := manifest("v1", "ConfigMap"))
    check = checking({"resource": f"cm/{name_of(lock)}", "invert": True})
    await check.becomes("Inverted")
    api.delete(lock)
    await check.becomes("Ready")


def test_a_secret_in_the_pods_namespace_never_reaches_the_log(api, start, pod):
    pod.grant(objects.rule("", "secrets", "list watch", "issued"))
    checks = [
        {"name": "exists", "resource": "secret/issued"},
        {"name": "match", "resource": {"ref": "secret/issued", "match": {"data.key": "d2FudGVk"}}},
        {"name": "whole", "resource": {"ref": "secret/issued", "match": {"data": "x"}}},
        {"name": "cel", "resource": {"ref": "secret/issued", "cel": "data[data.key] == ''"}},
    ]
    sidecar = start(checks, pod=pod, READYGATE_LOG_LEVEL="debug")
    sidecar.says("NotFound")
    api.apply(manifest("v1", "Secret", "issued", pod.namespace, data={"key": "aHVudGVyMg=="}))
    for check, reason in {
        "exists": "Ready",
        "match": "FieldMismatch",
        "whole": "FieldMismatch",
        "cel": "CelError",
    }.items():
        sidecar.logs(check=check, reason=reason)
    assert "aHVudGVyMg" not in sidecar.text
    assert "d2FudGVk" not in sidecar.text


def test_a_missing_permission_is_not_absence(start, pod):
    start([{"resource": "secret/x", "invert": True}], pod=pod).says("Forbidden")


async def test_grpc_against_etcd(checking, plane):
    address = f"127.0.0.1:{plane.etcd_port}"
    await checking({"grpc": address}).becomes("Ready")
    await checking({"grpc": {"address": address, "service": "other"}}).becomes("UnknownService")


def test_an_api_with_no_resource_versions_is_polled(start, pod, proxy):
    """As some aggregated APIs are; the API server's own always have them."""
    data = {"phase": "old"}

    def answer(target):
        listed = {"metadata": {}, "items": [{"metadata": {"name": "x"}, "data": data}]}
        return response(200, json.dumps(listed).encode()) if "/configmaps" in target else None

    proxy.answer = answer
    sidecar = start([{"resource": {"ref": "cm/x", "match": {"data.phase": "new"}}}], pod=pod)
    sidecar.says("FieldMismatch")
    data["phase"] = "new"
    sidecar.opens()
    assert not any("watch=1" in target for target in proxy.targets())
