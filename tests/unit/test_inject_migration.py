"""What release 0.1.0 stored still opens whole."""

import pytest
import yaml

from tests.lab import objects
from tests.lab.injecting import gate, refusal
from tests.lab.sidecar import ROOT, run

STORED = ROOT / "tests/fixtures/0.1.0"
INJECTED = (STORED / "injected.yaml").read_text()


@pytest.fixture
def items():
    return objects.parse(INJECTED)


def one(items, kind):
    return next(item for item in items if item["kind"] == kind)


def gate_items(items):
    output = gate(objects.documents(items))
    assert gate(output.text).text == output.text
    return output


def test_its_configuration_file():
    assert run("validate", STORED / "config.yaml").stdout.startswith("valid: 8 checks")


def test_its_manifests(items):
    checks = yaml.safe_load(one(items, "ConfigMap")["data"]["config.yaml"])["checks"]
    checks[0]["crd"] |= {"fingerprint": "2-fields-dca4a3d3", "dryRun": True}
    checks[2]["crd"] |= {"dryRun": True}
    checks.insert(2, {"route": {"service": "gizmo-webhook", "port": 443}})
    output = gate(INJECTED)
    assert (len(checks), output.checks) == (12, checks)
    kept = [item["kind"] for item in output.objects if not objects.name_of(item).startswith("readygate.")]
    assert kept == [item["kind"] for item in items if item["kind"] != "ConfigMap"]
    assert "ConfigMap gizmo-readygate is no longer needed; delete it" in output.notes
    assert [container["image"] for container in output.pod["containers"]] == ["proxy", "gizmo", "readygate:1"]
    paths = [container["startupProbe"]["httpGet"]["path"] for container in output.pod["containers"][1:]]
    assert paths == ["/recheck?wait=30", "/ready?wait=9&once=true"]
    assert ([volume["name"] for volume in output.pod["volumes"]], "volumeMounts" in output.sidecar) == (
        ["scripts"],
        False,
    )
    assert ("# The one that matters" in output.text, "lost its comments" in output.notes) == (True, False)
    assert gate(output.text).text == output.text


def test_edits_by_hand_stay(items):
    config_map, pod = one(items, "ConfigMap"), one(items, "Deployment")["spec"]["template"]["spec"]
    config_map["data"]["config.yaml"] += "- exec: [sh, -c, 'test -n $(cat /etc/readygate/ca.crt) $$']\n"
    config_map["data"]["ca.crt"] = "ours"
    pod["containers"][2]["resources"]["limits"]["memory"] = "1Gi"
    pod["containers"][2]["env"].append({"name": "READYGATE_LOG_LEVEL", "value": "debug"})
    output = gate_items(items)
    assert output.checks[-1]["exec"]["command"][2] == "test -n $(cat /etc/readygate/ca.crt) $$"
    assert (output.sidecar["resources"]["limits"], output.env["READYGATE_LOG_LEVEL"]) == ({"memory": "1Gi"}, "debug")
    assert output.one("ConfigMap") == config_map
    assert output.pod["volumes"][1]["configMap"]["items"] == [{"key": "ca.crt", "path": "ca.crt"}]


def test_its_sidecar_is_fitted_to_the_pod(items):
    pod = one(items, "Deployment")["spec"]["template"]["spec"]
    pod["hostNetwork"] = True
    for container in pod["containers"][:2]:
        container["resources"] = {"limits": {"cpu": "1", "memory": "1Gi"}}
    output = gate_items(items)
    assert output.sidecar["resources"]["requests"] == output.sidecar["resources"]["limits"]
    assert ("ports" in output.sidecar, list(output.sidecar["startupProbe"])[0]) == (False, "exec")  # noqa: RUF015
    assert "startupProbe" not in output.pod["containers"][1]


def test_without_its_config_map_the_checks_are_not_lost_in_silence(items):
    items.remove(one(items, "ConfigMap"))
    assert "its ConfigMap is not in the input" in refusal(objects.documents(items))
