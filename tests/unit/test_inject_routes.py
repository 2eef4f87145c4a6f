"""Which routes `inject` tests, and where it falls back on a delay."""

import pytest

from tests.lab import kustomize, objects
from tests.lab.demo_operator import as_text
from tests.lab.injecting import attempt, configs_in, gate, plain, refusal, serving, without_gate
from tests.lab.objects import RBAC, manifest, rule
from tests.lab.sidecar import CASES, write_checks

ELSEWHERE = {"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["ops"]}]}
FIELD = "publishNotReadyAddresses"


def routes_in(output):
    return {(c["route"]["service"], c["route"]["port"]): c.get("maxWait") for c in output.checks if "route" in c}


def may_create_webhooks(account="default"):
    rules = [rule("admissionregistration.k8s.io", "mutatingwebhookconfigurations", "create")]
    subjects = [{"kind": "ServiceAccount", "name": account, "namespace": "ops"}]
    binding = manifest(f"{RBAC}/v1", "ClusterRoleBinding", roleRef={"name": "creator"}, subjects=subjects)
    return [manifest(f"{RBAC}/v1", "ClusterRole", "creator", rules=rules), binding]


@pytest.mark.parametrize(
    "hook_fields",
    [
        {},
        {"rules": []},
        {"namespaceSelector": ELSEWHERE},
        {"objectSelector": {"matchLabels": {"a": "b"}}},
        {"matchConditions": [{"name": "a", "expression": "true"}]},
        {"failurePolicy": "Ignore"},
        {"operations": ["DELETE"]},
        {"rules": objects.hook({}, objects.crd())["rules"]},
    ],
)
def test_the_route_is_tested_whatever_the_webhook_covers(hook_fields):
    definition = objects.crd()
    output = gate([definition, *serving("op", definition, **hook_fields)])
    assert (output.early_route, output.min_ready) == (["op"], None)
    assert routes_in(output) == {("op", 443): "30s" if "failurePolicy" in hook_fields else None}


def test_each_port_is_tested_and_is_optional_only_if_all_its_webhooks_fail_open():
    workload, service, configuration = serving("op", definition := objects.crd())
    service["spec"]["ports"].append({"name": "other", "port": 8443})
    for port in (443, 8443):
        client = {"service": {"name": "op", "namespace": "ops", "port": port}}
        configuration["webhooks"].append(objects.hook(client, definition, failurePolicy="Ignore"))
    output = gate([workload, service, configuration])
    assert routes_in(output) == {("op", 443): None, ("op", 8443): "30s"}
    [tests] = [item["webhooks"] for item in output.objects if "route.readygate.local" in str(item.get("webhooks"))]
    assert [hook["clientConfig"] for hook in tests] == [
        {"service": {"namespace": "ops", "name": "op", "port": port}} for port in (443, 8443)
    ]


def test_a_second_run_does_not_take_a_test_webhook_for_one_of_the_operators():
    first = gate(serving("op", objects.crd()))
    assert gate(first.text).text == first.text
    [test] = [item for item in first.objects if "route.readygate.local" in str(item.get("webhooks"))]
    del test["metadata"]["annotations"]  # As if the library chart had made it.
    assert len(gate([*plain(), objects.service("op", "ops"), test]).checks) == 1


@pytest.mark.parametrize(
    ("name", "ports", "expected"),
    [
        ("op", [{"port": 443}], [443]),
        ("op", [{"name": "webhook", "port": 9443}, {"name": "metrics", "port": 8080}], [9443]),
        ("op-admission", [{"port": 8443}], [8443]),
        ("op", [{"port": 8443}], []),
        ("op-metrics-service", [{"name": "https", "port": 443}], []),
        ("op-webhook", [{"port": 443, "protocol": "UDP"}], []),
        ("op", [{"port": 443, "targetPort": "undeclared"}], []),
    ],
)
def test_a_webhook_is_guessed_only_if_the_account_may_register_one(name, ports, expected):
    source = [*plain(), objects.service(name, "ops", "op", ports=ports)]
    assert routes_in(gate([*source, *may_create_webhooks()])) == {(name, port): "30s" for port in expected}
    without_right = gate([*source, *may_create_webhooks("someone-else")])
    assert (without_right.early_route, without_right.min_ready, routes_in(without_right)) == ([], None, {})
    assert "services" not in [plural for plural, *_ in without_right.rules("Role")]


def test_of_several_workloads_the_one_that_registers_webhooks_is_gated():
    others = [objects.workload(name="recommender", namespace="ops"), objects.service("op", "ops")]
    assert list(configs_in(gate([*plain(), *others, *may_create_webhooks()]).text)) == ["op"]


def test_an_admission_check_says_that_there_is_a_webhook(tmp_path):
    source = [*plain(), objects.service("op", "ops", ports=[{"port": 8443}])]
    config = write_checks(tmp_path / "c.yaml", [{"admission": "made-at-run-time"}])
    assert routes_in(gate(source, "--config", config)) == {("op", 8443): "30s"}
    assert "if Service op serves a webhook" in gate([*plain(), objects.service("op", "ops")]).notes


def test_a_route_check_of_the_user_gets_its_early_route_and_its_test_webhook(tmp_path):
    source, config = [*plain(), objects.service("op", "ops")], write_checks(tmp_path / "c.yaml", [{"route": "op"}])
    output = gate(source, "--config", config)
    assert (output.early_route, len(output.one("ValidatingWebhookConfiguration")["webhooks"])) == (["op"], 1)
    assert "route/op would wait forever" in refusal(source, "--config", config, "--no-early-route")


def test_a_service_that_is_not_in_the_input_gets_a_delay():
    output = gate([*plain(), serving("hooks", objects.crd())[-1]])
    assert (output.min_ready, "Service ops/hooks, which is not in the input" in output.notes) == (5, True)


@pytest.mark.parametrize(
    ("fields", "is_blocked"),
    [
        ({}, True),
        ({"failurePolicy": "Ignore"}, False),
        ({"objectSelector": {"matchLabels": {"guard": "others"}}}, False),
        ({"namespaceSelector": {"matchLabels": {"guard": "me"}}}, False),
    ],
)
def test_a_webhook_that_would_refuse_the_early_route_gets_a_delay(fields, is_blocked):
    items = objects.parse((CASES / "own-service.yaml").read_text())
    items[-1]["webhooks"][1] |= fields
    output = gate(items)
    assert (output.early_route, output.min_ready) == (([], 5) if is_blocked else (["hook"], None))
    assert ("s.field.test covers updates of that Service" in output.notes) == is_blocked


def test_a_webhook_that_may_refuse_the_early_route_gets_the_test_and_the_delay():
    items = objects.parse((CASES / "own-service.yaml").read_text())
    items[-1]["webhooks"][1]["matchConditions"] = [{"name": "a", "expression": "request.name != 'other'"}]
    output = gate(items)
    assert (output.early_route, output.min_ready, routes_in(output)) == (["hook"], 5, {("hook", 443): None})
    assert "match conditions of webhook s.field.test" in output.notes


@pytest.mark.parametrize(("optional", "is_shipped"), [(True, False), (True, True), (False, False)])
def test_a_kubeconfig_counts_unless_it_is_optional_and_absent(optional, is_shipped):
    workload, *others = serving("op", objects.crd())
    pod = workload["spec"]["template"]["spec"]
    pod["volumes"] = [{"name": "remote", "secret": {"secretName": "remote", "optional": optional}}]
    pod["containers"][0]["env"] = [{"name": "KUBECONFIG", "value": "/remote/config"}]
    pod["containers"][0]["volumeMounts"] = [{"name": "remote", "mountPath": "/remote"}]
    output = gate([workload, *others, *[manifest("v1", "Secret", "remote", "ops")] * is_shipped])
    is_used = is_shipped or not optional
    assert ("kubeconfig" in output.notes, output.early_route) == (is_used, [] if is_used else ["op"])
    assert output.env["KUBECONFIG"] == "/remote/config"


def test_an_explicit_false_is_taken_out_of_the_service_and_is_put_back(tmp_path):
    source = serving("op", objects.crd())
    source[1]["spec"][FIELD] = False
    output = gate(source)
    assert (FIELD in output.one("Service")["spec"], gate(output.text).text) == (False, output.text)
    assert objects.parse(without_gate(output.text)) == source
    assert gate(output.text, "--no-early-route").one("Service") == source[1]

    assert attempt(source, "--kustomize", tmp_path / "gate").returncode == 0
    (tmp_path / "in.yaml").write_text(as_text(source))
    assert output.one("Service") in objects.parse(kustomize.build(tmp_path, resources=["in.yaml"], components=["gate"]))
