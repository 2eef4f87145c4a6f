"""The CRD of the last release must not pass for the CRD of this release."""

import yaml

from tests.lab import objects
from tests.lab.local import eventually
from tests.lab.sidecar import CASES, injected_config, run

STALE = CASES / "stale-schema"


def test_the_gate_and_wait_are_pending_until_the_new_crd_is_there(api, plane, create, as_admin):
    [old], [sample] = (objects.parse((STALE / name).read_text()) for name in ("old-crd.yaml", "sample.yaml"))
    namespace, new, _ = objects.parse((STALE / "new.yaml").read_text())
    api.apply(namespace)
    create(old)
    assert "colour" in api.dry_run(sample).json()["message"]
    sidecar = as_admin(injected_config(run("inject", "--image=x", STALE / "new.yaml").stdout))
    sidecar.says("SchemaOutdated")
    checked = run("check", "-f", STALE / "new.yaml", "--kubeconfig", plane.kubeconfig)
    assert "the CRD's schema has no v1.spec.colour" in checked.stdout
    api.apply(new)
    sidecar.opens()
    assert api.dry_run(sample).status == 201

    spec = new["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    spec["properties"]["lid"] = {"type": "boolean"}  # A newer release.
    api.apply(new)
    as_admin(sidecar.config.read_text()).opens()
    del spec["properties"]["colour"]  # As many fields, but not the same fields.
    api.apply(new)
    sidecar.closes()
    sidecar.says("SchemaOutdated")


def test_a_file_of_crds_gives_the_same_checks_and_is_not_written_out(tmp_path):
    namespace, new, workload = objects.parse((STALE / "new.yaml").read_text())
    (tmp_path / "crds.yaml").write_text(yaml.safe_dump(new))
    text = yaml.safe_dump_all([namespace, workload])
    output = run("inject", "--image=x", "--crd", tmp_path / "crds.yaml", stdin=text).stdout
    assert "CustomResourceDefinition" not in output
    assert injected_config(output) == injected_config(run("inject", "--image=x", STALE / "new.yaml").stdout)
    assert run("inject", "--image=x", stdin=output).stdout == output


def test_a_conversion_webhook_counts_once_another_version_has_been_stored(api, plane, create):
    [definition] = objects.parse((CASES / "single-version-conversion.yaml").read_text())
    create(definition)
    arguments = [objects.name_of(definition), "--kubeconfig", plane.kubeconfig]
    assert run("wait", *arguments).returncode == 0
    old = definition["spec"]["versions"][0]
    definition["spec"]["versions"] = [old | {"served": False, "storage": False}, old | {"name": "v2"}]
    api.apply(definition)
    eventually(lambda: "NoCaBundle" in run("check", *arguments).stdout)
