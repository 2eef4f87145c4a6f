"""The library chart, rendered by Helm 3 and Helm 4."""

import pytest
import yaml

from scripts import generate
from sidecar.config import loading
from tests.lab import objects
from tests.lab.helm import Helm, gated_chart
from tests.lab.injecting import FIXTURE, gate, grants_in
from tests.lab.sidecar import REAL_OPERATORS

BASE = {"image": "readygate:1", "checks": [{"crd": "widgets.example.com"}]}


class Chart:
    def __init__(self, version, folder):
        self._helm = Helm(version, "", "ops", folder)
        pod = {"serviceAccountName": "op", "volumes": [{"name": "own", "emptyDir": {}}]}
        self.folder = gated_chart(folder / "chart", [objects.workload(name="op", pod=pod)], "op")
        (self.folder / "crds").mkdir()

    def attempt(self, **values):
        (self.folder / "values.yaml").write_text(yaml.safe_dump({"readygate": BASE | values, "own": 'it\'s: "x"'}))
        return self._helm.attempt("template", "one", self.folder)

    def render(self, **values):
        result = self.attempt(**values)
        assert (result.returncode, result.stderr) == (0, "")
        self.objects = objects.parse(result.stdout)
        by_kind = {item["kind"]: item for item in self.objects}
        self.pod = by_kind["Deployment"]["spec"]["template"]["spec"]
        self.sidecar = self.pod["containers"][-1]
        if "ConfigMap" in by_kind:
            self.config = next(i["data"]["config.yaml"] for i in self.objects if "config.yaml" in i.get("data", {}))
            self.checks = yaml.safe_load(self.config)["checks"]
        return self


@pytest.fixture(params=["helm3", "helm4"])
def chart(request, tmp_path):
    return Chart(request.param, tmp_path)


def test_the_generated_files_are_current():
    assert list(generate.outdated_files()) == []


def test_null_gives_a_value_its_default(chart):
    lists = ["pluginChecks", "crdFiles", "earlyRoute", "services", "rules", "clusterRules", "env", "volumeMounts"]
    nulls = dict.fromkeys([*lists, "labels", "wait", "port"])
    defaults = chart.render(**dict.fromkeys(lists, ())).objects
    (path := chart.folder.parent / "nulls.yaml").write_text(yaml.safe_dump({"readygate": nulls}))
    result = chart._helm.attempt("template", "one", chart.folder, "-f", path)
    assert (result.returncode, objects.parse(result.stdout)) == (0, defaults)


def test_a_gate_that_is_not_enabled_leaves_nothing(chart):
    assert "readygate" not in str(chart.render(enabled=False, image="", checks=[]).objects)
    assert (chart.pod["containers"][0]["startupProbe"], len(chart.pod["volumes"])) == (None, 1)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"earlyRoutes": ["a"]}, "earlyRoutes"),
        ({"checks": [{"crds": "a.b.c"}]}, "crds"),
        ({"checks": [{"any": [{"crd": {"name": "a.b.c", "dryrun": True}}]}]}, "dryrun"),
        ({"image": {"repository": "a", "tags": "1"}}, "tags"),
        ({"image": ""}, "set readygate.image"),
        ({"checks": []}, "list the checks"),
        ({"crdFiles": ["crd/*.yaml"]}, "matches no file"),
    ],
)
def test_mistakes_are_refused(chart, values, words):
    result = chart.attempt(**values)
    assert (result.returncode, words in result.stderr) == (1, True)


def test_the_container_takes_the_usual_values(chart):
    image = {"registry": "r.test", "repository": "a/gate", "tag": "1.10", "pullPolicy": "Always"}
    variable, mount = {"name": "A", "value": "{{ .Values.own }}"}, {"name": "own", "mountPath": "/own"}
    chart.render(image=image, env=[variable], volumeMounts=[mount], securityContext={"runAsUser": 7}, labels={"a": "1"})
    assert (chart.sidecar["image"], chart.sidecar["imagePullPolicy"]) == ("r.test/a/gate:1.10", "Always")
    assert (chart.sidecar["env"][-1]["value"], chart.sidecar["volumeMounts"][-1]) == ('it\'s: "x"', mount)
    assert {"runAsUser": 7, "readOnlyRootFilesystem": True}.items() <= chart.sidecar["securityContext"].items()
    made = [item["metadata"]["labels"] for item in chart.objects if item["kind"] != "Deployment"]
    assert [(labels["a"], labels["app.kubernetes.io/instance"]) for labels in made] == [("1", "one")] * 5
    assert chart.render(image={"repository": "gate", "digest": "sha256:0"}).sidecar["image"] == "gate@sha256:0"


def test_checks_are_templates(chart):
    checks = [{"admission": {"name": '{{ printf "%s-hook" .Release.Name }}', "port": "{{ add 9000 443 }}"}}]
    chart.render(checks=[*checks, {"file": "{{ .Values.own }}"}], earlyRoute=["{{ .Release.Name }}"])
    config = loading.parse(chart.config, "chart")
    assert [check.name for check in config.checks] == ["admission/one-hook", 'file/it\'s: "x"', "route/one"]
    assert (config.early_route, config.checks[0].check.port) == (("one",), 9443)
    assert ("Role", "", "services", "patch", "one") in grants_in(chart.objects)


def test_a_plugins_check_has_a_place(chart):
    assert chart.render(pluginChecks=[{"postgres": "db"}]).checks[-1] == {"postgres": "db"}


def test_the_rules_are_those_that_inject_makes_also_inside_any(chart, tmp_path):
    definition = objects.crd("widgets.example.com")
    (chart.folder / "crds/all.yaml").write_text(yaml.safe_dump(definition))
    inner = [{"admission": "hooks"}, {"resource": "nodes/n"}, {"resource": {"ref": "po", "selector": "a=b"}}]
    checks = [
        {"crd": {"name": "widgets.example.com", "dryRun": True}},
        {"any": [{"any": {"checks": inner}}, {"resource": "Widget.example.com/w"}, {"resource": "deploy/db"}]},
        {"apply": {"object": objects.manifest("v1", "ConfigMap", "own"), "keepName": True}},
    ]
    chart.render(checks=checks, earlyRoute=["op"], crdFiles=["crds/*"], deployment="op")
    (tmp_path / "c.yaml").write_text(chart.config)
    source = [definition, objects.workload(name="op", namespace="ops"), objects.service("op", "ops")]
    assert grants_in(chart.objects) == grants_in(gate(source, "--config", tmp_path / "c.yaml").objects)


def test_the_crds_of_the_chart_get_the_fingerprints_that_inject_makes(chart):
    nested = {"type": "array", "items": {"properties": {"é": {}, "Z": {"additionalProperties": objects.SCHEMA}}}}
    texts = [FIXTURE, yaml.safe_dump(objects.crd(schema={"properties": {"items": nested, "on": {}}}))]
    texts += [path.read_text() for path in REAL_OPERATORS.glob("strimzi/04[035]*")]
    for number, text in enumerate(texts):
        (chart.folder / f"crds/{number}.yaml").write_text(text, newline="\r\n" if number else None)
    templated = yaml.safe_dump(objects.crd("widgets.example.com"))
    (chart.folder / "templates/crd.yaml").write_text("{{- if true }}\n" + templated + "{{- end }}\n")

    def summary(checks):
        return {c["crd"]["name"]: (c["crd"]["versions"], c["crd"]["fingerprint"]) for c in checks if "crd" in c}

    chart.render(crdFiles=["crds/*.yaml", "templates/crd.yaml"])
    assert summary(chart.checks) == summary(gate("\n---\n".join([*texts, templated])).checks)
    assert len(chart.checks) == len(texts) + 1


def test_each_route_has_the_test_webhook_that_inject_makes(chart, tmp_path):
    long = "a" * 63
    checks = [{"route": {"service": long, "port": 9443}}, {"any": [{"route": "inner"}, {"tcp": ":1"}]}]
    chart.render(checks=checks, earlyRoute=[long, "op"], deployment="op")
    assert chart.checks == [*checks, {"route": "op", "maxWait": "30s"}]
    (tmp_path / "c.yaml").write_text(chart.config)
    injected = gate([objects.workload(name="op", namespace="ops")], "--config", tmp_path / "c.yaml")
    [configuration] = [item for item in chart.objects if "webhooks" in item]
    assert configuration["webhooks"] == injected.one("ValidatingWebhookConfiguration")["webhooks"]
    assert (len(configuration["webhooks"]), grants_in(chart.objects)) == (3, grants_in(injected.objects))
