"""OLM bundles."""

import pytest
import yaml

from tests.lab import objects, olm
from tests.lab.injecting import attempt, refusal, without_gate
from tests.lab.sidecar import write_checks

DEFINITION = objects.crd("widgets.example.com", ("v1", "v2"))


@pytest.fixture
def version():
    deployments = [objects.workload(name=name, pod={"serviceAccountName": name}) for name in ("op", "api", "console")]
    hooks = [olm.hook("op", DEFINITION), olm.hook("op", DEFINITION, "Conversion")]
    apis = [{"group": "x.y", "version": "v1", "deploymentName": "api", "containerPort": 8443}]
    return olm.csv(deployments, [DEFINITION], hooks, apis, relatedImages=[{"name": "op", "image": "op"}])


def gated(source, *arguments):
    result = attempt(source, *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def configs(text):
    pods = {d["name"]: d["spec"]["template"]["spec"] for d in olm.install_spec(objects.parse(text))["deployments"]}
    sidecars = {name: pod["containers"][1] for name, pod in pods.items() if len(pod["containers"]) > 1}
    return {name: yaml.safe_load(sidecar["env"][-1]["value"]) for name, sidecar in sidecars.items()}


def test_the_sidecar_and_its_permissions_go_into_the_csv(version):
    text = gated([DEFINITION, version], "--early-route", "--dry-run-checks")
    assert gated(text) == text
    definition, changed = objects.parse(text)
    assert (definition, list(configs(text))) == (DEFINITION, ["op", "api"])
    crd, admission = configs(text)["op"]["checks"]
    assert (crd["crd"]["port"], crd["crd"]["dryRun"], configs(text)["op"]["earlyRoute"]) == (9443, True, ["op-service"])
    selector = "olm.owner=op.v1.0.0,olm.webhook-description-generate-name=validatingadmission.op.test"
    assert admission["any"]["checks"] == [
        {"admission": found_by | {"services": ["op-service"], "port": 9443}}
        for found_by in ({"selector": selector}, {"name": "validatingadmission.op.test"})
    ]
    assert configs(text)["api"]["checks"][1] == {
        "api": {"resource": "x.y/v1", "service": "api-service"},
        "maxWait": "60s",
    }
    install = olm.install_spec([changed])
    for key in ("permissions", "clusterPermissions"):
        assert [grant["serviceAccountName"] for grant in install[key]] == ["op", "api"]
    assert objects.rule("", "services", "patch", "op-service") in install["permissions"][0]["rules"]
    assert changed["spec"]["relatedImages"][1] == {"name": "readygate", "image": "readygate:1"}
    assert (text.count("placeholder"), "install-namespace" in text) == (1, False)


def test_a_later_run_updates_it_and_remove_restores_it(version):
    olm.install_spec([version])["permissions"] = [{"serviceAccountName": "op", "rules": []}]
    source = yaml.safe_dump_all([DEFINITION, version])
    text = gated(source)
    assert gated(text) == text
    assert gated(text, "--image=readygate:2") == text.replace("readygate:1", "readygate:2")
    assert objects.parse(without_gate(text)) == objects.parse(source)
    only_api = without_gate(text, "--deployment=op")
    assert [
        grant["serviceAccountName"] for grant in olm.install_spec(objects.parse(only_api))["clusterPermissions"]
    ] == ["api"]
    assert objects.parse(without_gate(only_api)) == objects.parse(source)


def test_the_csv_alone_needs_the_bundles_crds(version, tmp_path):
    assert "owns widgets.example.com, which the input does not have" in refusal([version])
    (tmp_path / "crd.yaml").write_text(yaml.safe_dump(DEFINITION))
    assert objects.parse(gated([version], "--crd", tmp_path)) == objects.parse(gated([DEFINITION, version]))[1:]


def test_a_selector_for_a_webhook_that_the_csv_lacks_is_refused(version, tmp_path):
    def config(name):
        selector = f"olm.webhook-description-generate-name={name},olm.owner.namespace=ops"
        return "--config", write_checks(tmp_path / "c.yaml", [{"admission": {"selector": selector}}])

    assert gated([DEFINITION, version], *config("validatingadmission.op.test"))
    assert "generate-name=validatingadmission.op.test" in refusal([DEFINITION, version], *config("typo"))


def test_a_bundle_that_olm_could_not_install_is_refused(version):
    assert "one ClusterServiceVersion at a time" in refusal([DEFINITION, version, olm.csv([], [], name="op.v2")])
    version["spec"]["webhookdefinitions"][0]["deploymentName"] = "typo"
    assert "'typo', which is not one of: op, api, console" in refusal([DEFINITION, version])


def test_a_related_image_that_was_there_before_stays(version):
    version["spec"]["relatedImages"].append({"name": "readygate", "image": "readygate:1"})
    text = gated([DEFINITION, version])
    assert objects.parse(text)[1]["spec"]["relatedImages"] == version["spec"]["relatedImages"]
    assert objects.parse(without_gate(gated(text))) == [DEFINITION, version]


def test_a_bundle_gains_no_write_unless_the_user_asks_for_it(version, tmp_path):
    def writes(text):
        install = olm.install_spec(objects.parse(text))
        rules = [
            rule for key in ("permissions", "clusterPermissions") for grant in install[key] for rule in grant["rules"]
        ]
        return {plural for rule in rules for plural in rule["resources"] if {"create", "patch"} & set(rule["verbs"])}

    text = gated([DEFINITION, version])
    assert (writes(text), "earlyRoute" in text, "dryRun" in text) == ({"events"}, False, False)
    assert (len(objects.parse(text)), "minReadySeconds: 5" in text) == (2, True)
    assert writes(gated(text, "--dry-run-checks")) == {"events", "widgets"}
    assert "a bundle cannot hold a policy" in attempt(text, "--dry-run-checks").stderr
    sample = write_checks(tmp_path / "s.yaml", objects.manifest("v1", "ConfigMap"))
    assert "pass --dry-run-checks to grant it anyway" in refusal(text, "--sample", sample)


def test_a_bundle_uses_the_rights_that_its_account_has(version):
    rules = [objects.rule("", "*", "*"), objects.rule(DEFINITION["spec"]["group"], "widgets", "create patch")]
    olm.install_spec([version])["permissions"] = [{"serviceAccountName": "op", "rules": rules}]
    text = gated([DEFINITION, version], "--deployment=op")
    config = configs(text)["op"]
    assert (config["earlyRoute"], config["checks"][0]["crd"]["dryRun"]) == (["op-service"], True)
    assert "patch" not in str(olm.install_spec(objects.parse(text))["permissions"][1:])
