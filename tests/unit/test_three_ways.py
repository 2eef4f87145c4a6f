"""For random checks, the library chart and the Kustomize component grant and confine what `inject` does."""

import random

import pytest
import yaml

from tests.lab import objects
from tests.lab.injecting import gate, grants_in, plain, policy_in, refusal
from tests.lab.sidecar import write_checks
from tests.unit.test_library_chart import Chart
from tests.unit.test_manifests import with_component

WIDGETS, GADGETS = objects.crd("widgets.example.com"), objects.crd("gadgets.example.com", scope="Cluster")
WIDGETS["spec"]["names"] |= {"shortNames": ["wd"], "singular": "thing"}
# The names of a kind, its version and its group.
KINDS = [
    (["deployments", "Deployment", "deploy"], "v1", "apps"),
    (["horizontalpodautoscalers", "hpa"], "v2", "autoscaling"),
    (["storageclasses", "StorageClass", "sc"], "v1", "storage.k8s.io"),
    (["widgets", "Widget", "wd", "thing"], "v1beta1", "example.com"),
    (["gadgets", "gadget"], "v1", "example.com"),
    (["configmaps", "cm"], "v1", ""),
    (["nodes", "no"], "v1", ""),
]
APIS = ["widgets.example.com", "widgets.example.com/v1", "metrics.k8s.io/v1beta1", "pods/v1"]
SAMPLES = [objects.instance(WIDGETS), objects.instance(GADGETS), objects.manifest("v1", "ConfigMap")]


def resource_check(chance):
    names, version, group = chance.choice(KINDS)
    kind = chance.choice(names) + chance.choice(["", f".{group}", f".{version}.{group}"] if group else [""])
    return {"resource": chance.choice([f"{kind}/db", {"ref": kind, "selector": "a=b", "namespace": "ops"}])}


def webhook_checks(chance):
    """The kinds that the component covers."""
    crds = [{"name": objects.name_of(crd), "dryRun": chance.random() < 0.7} for crd in (WIDGETS, GADGETS)]
    admission = chance.choice([{"name": "hooks"}, {"selector": "a=b"}]) | chance.choice([{}, {"port": 9443}])
    return [*({"crd": crd} for crd in crds), {"admission": admission}, {"route": "widget-operator"}]


def other_checks(chance):
    sample = {"apply": {"object": chance.choice(SAMPLES), "keepName": chance.random() < 0.5}}
    checks = [*(resource_check(chance) for _ in range(6)), sample, {"api": chance.choice(APIS)}]
    checks = [check | {"name": str(number)} for number, check in enumerate(checks)]
    return [*checks[:3], {"any": checks[3:], "name": "any"}]


def injected(checks, folder):
    service = objects.service("widget-operator", "ops", "op")
    config = write_checks(folder / "c.yaml", {"earlyRoute": ["widget-operator"], "checks": checks})
    return gate([WIDGETS, GADGETS, objects.workload(name="op", namespace="ops"), service], "--config", config).objects


def route_tests_in(items):
    return [item["webhooks"] for item in items if "route.readygate.local" in str(item.get("webhooks"))]


@pytest.mark.parametrize("seed", range(8))
def test_the_chart_and_the_component_agree_with_inject(seed, tmp_path):
    chance, chart = random.Random(seed), Chart(["helm3", "helm4"][seed % 2], tmp_path)
    (chart.folder / "crds/all.yaml").write_text(yaml.safe_dump_all([WIDGETS, GADGETS]))
    for_webhooks = webhook_checks(chance)
    checks = [*for_webhooks, *other_checks(chance)]
    rendered = chart.render(checks=checks, earlyRoute=["widget-operator"], crdFiles=["crds/*"], deployment="op").objects
    for part in (grants_in, policy_in, route_tests_in):
        assert part(rendered) == part(injected(checks, tmp_path))

    built, wanted = with_component(tmp_path, "checks: []", namespace="ops"), injected(for_webhooks, tmp_path)
    assert route_tests_in(built) == route_tests_in(wanted)
    [policy], [wanted_policy] = policy_in(built), policy_in(wanted)
    rules = [spec.pop("matchConstraints")["resourceRules"] for spec in (policy, wanted_policy)]
    assert (policy, [rule for rule in rules[1] if rule not in rules[0]]) == (wanted_policy, [])
    # A component cannot read the checks, so it grants the same verbs on more objects.
    granted = {grant[1:] for grant in grants_in(built)}
    for _, group, plural, verb, name in grants_in(wanted):
        assert {(group, plural, verb, name), (group, plural, verb, ""), (group, "*", verb, name)} & granted


@pytest.mark.parametrize(
    ("check", "key", "group"),
    [
        ({"resource": "certificates.v1.cert-manager.io/a"}, "rules", "cert-manager.io"),
        ({"resource": "cert/a"}, "rules", ""),
        ({"resource": {"ref": "deploy/db", "namespace": "data"}}, "clusterRules", "apps"),
        (
            {"apply": {"object": objects.manifest("other.test/v1", "Other", "a"), "keepName": True}},
            "rules",
            "other.test",
        ),
    ],
)
def test_the_chart_names_the_rule_that_it_cannot_work_out(tmp_path, check, key, group):
    chart = Chart("helm4", tmp_path)
    result = chart.attempt(checks=[check])
    assert (result.returncode, f"readygate.{key}" in result.stderr, f'group "{group}"' in result.stderr) == (
        1,
        True,
        True,
    )
    rendered = chart.render(checks=[check], **{key: [objects.rule(group or "any.test", "things", "*", "a")]}).objects
    assert bool(policy_in(rendered)) == ("apply" in check)


@pytest.mark.parametrize(
    ("check", "rule"),
    [
        ({"resource": "vs/db"}, objects.rule("", "configmaps", "get")),
        ({"apply": {"object": objects.manifest("other.test/v1", "Other")}}, objects.rule("other.test", "*", "get")),
    ],
)
def test_a_rule_for_something_else_does_not_satisfy_the_chart(tmp_path, check, rule):
    result = Chart("helm4", tmp_path).attempt(checks=[check], rules=[rule])
    assert (result.returncode, "the chart cannot grant access" in result.stderr) == (1, True)


def test_a_sample_that_no_policy_can_confine_is_refused(tmp_path):
    sample = objects.manifest("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding")
    checks = [{"apply": {"object": sample}}]
    assert "no policy can confine" in refusal(plain(), "--config", write_checks(tmp_path / "c.yaml", checks))
    assert "no policy can confine" in Chart("helm4", tmp_path).attempt(checks=checks).stderr


def test_of_several_early_routes_none_holds_the_gate_for_ever_unless_a_check_names_it(tmp_path):
    rendered = Chart("helm4", tmp_path).render(checks=[{"route": "hook"}], earlyRoute=["hook", "second"]).objects
    [config] = [item["data"] for item in rendered if item["kind"] == "ConfigMap"]
    checks = yaml.safe_load(*config.values())["checks"]
    assert checks == [{"route": "hook"}, {"route": "second", "maxWait": "30s"}]
