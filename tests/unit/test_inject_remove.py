"""`--remove` and `--kustomize`."""

import pytest
import yaml

from tests.lab import kustomize, objects
from tests.lab.injecting import FIXTURE, attempt, gate, plain, refusal, without_gate
from tests.lab.sidecar import CASES, REAL_OPERATORS, ROOT, run

OPERATORS = ["kubebuilder/install.yaml", "metallb", "olm-bundle", "prometheus-operator", "strimzi"]


def test_remove_gives_back_the_text_with_its_comments():
    assert without_gate(gate(FIXTURE, "--no-early-route").text) == FIXTURE.replace("Seconds: 1e3", "Seconds: 1000")


def test_remove_keeps_what_the_user_has_changed_since():
    text = gate(FIXTURE, "--no-early-route").text.replace("minReadySeconds: 5", "minReadySeconds: 30")
    [deployment] = [
        i for i in objects.parse(without_gate(text.replace("wait=30", "wait=20"))) if i["kind"] == "Deployment"
    ]
    assert (deployment["spec"]["minReadySeconds"], "startupProbe" in str(deployment)) == (30, False)


def test_min_ready_seconds_goes_when_it_is_no_longer_needed():
    assert gate(gate(FIXTURE, "--no-early-route").text, "--early-route").objects == gate(FIXTURE).objects


def test_remove_takes_out_the_gate_of_the_first_release():
    result = run("inject", "--remove", ROOT / "tests/fixtures/0.1.0/injected.yaml")
    assert (result.returncode, "readygate" in result.stdout, "startupProbe" in result.stdout) == (0, False, False)
    assert "kept no record of its edits" in result.stderr


def test_remove_says_when_there_is_nothing_to_remove():
    result = run("inject", "--remove", stdin=FIXTURE)
    assert (result.stdout, "nothing was removed" in result.stderr) == (FIXTURE, True)
    assert "from: gizmos/deployment/gizmo" in refusal(gate(FIXTURE).text, "--remove", "--deployment=typo")
    assert "cannot be used with --crd" in refusal(FIXTURE, "--remove", "--crd=a.b.c")
    assert "--image is required" in run("inject", stdin=FIXTURE).stderr


def in_order(text):
    return sorted(objects.parse(text), key=lambda item: (item["kind"], objects.name_of(item)))


def assert_each_form_agrees(source, folder):
    """`source` is a file or a folder."""
    gated = attempt("", source)
    assert gated.returncode == 0, gated.stderr
    original = run("inject", "--remove", source).stdout
    assert objects.parse(without_gate(gated.stdout)) == objects.parse(original) != objects.parse(gated.stdout)
    written = attempt("", source, "--kustomize", folder / "gate")
    assert (written.returncode, written.stdout) == (0, "")
    (folder / "original.yaml").write_text(original)
    (folder / "gated.yaml").write_text(gated.stdout)
    by_component = kustomize.build(folder, resources=["original.yaml"], components=["gate"])
    assert in_order(by_component) == in_order(kustomize.build(folder, resources=["gated.yaml"]))


@pytest.mark.parametrize(
    "source",
    [ROOT / "tests/fixtures/operator.yaml", CASES / "host-network.yaml", CASES / "cpu-quota.yaml"],
    ids=lambda path: path.name,
)
def test_the_component_gives_the_same_objects(source, tmp_path):
    assert_each_form_agrees(source, tmp_path)


@pytest.mark.skipif(not REAL_OPERATORS.is_dir(), reason="other projects' manifests are not part of this one")
@pytest.mark.parametrize("operator", OPERATORS)
def test_real_operators_in_each_form(operator, tmp_path):
    assert_each_form_agrees(REAL_OPERATORS / operator, tmp_path)


def test_the_component_keeps_list_items_that_share_a_key(tmp_path):
    env = [{"name": "P", "value": "a"}, {"name": "Q", "value": "$(P)"}, {"name": "P", "value": "$(P):b"}]
    ports = [{"name": name, "containerPort": 8080} for name in ("http", "metrics")]
    items = plain(containers=[{"name": "main", "image": "x", "env": env, "ports": ports}])
    (source := tmp_path / "source.yaml").write_text(yaml.safe_dump_all(items))
    assert_each_form_agrees(source, tmp_path)


def test_remove_keeps_a_volume_that_the_operator_has_mounted_since():
    items = gate(plain()).objects
    pod = items[-1]["spec"]["template"]["spec"]
    pod["volumes"].append({"name": "readygate", "emptyDir": {}})
    pod["containers"][0]["volumeMounts"] = [
        {"name": name, "mountPath": f"/{name}"} for name in ("readygate", "readygate-token")
    ]
    [*_, deployment] = objects.parse(without_gate(yaml.safe_dump_all(items)))
    assert deployment["spec"]["template"]["spec"]["volumes"] == pod["volumes"]


def test_a_component_that_no_longer_fits_fails_the_build(tmp_path):
    (tmp_path / "in.yaml").write_text(FIXTURE)
    assert attempt("", tmp_path / "in.yaml", "--kustomize", tmp_path / "gate").returncode == 0
    for change in (
        lambda d: d["metadata"].update(name="new"),
        lambda d: d["spec"]["template"]["spec"]["containers"].reverse(),
    ):
        items = objects.parse(FIXTURE)
        change(next(item for item in items if item["kind"] == "Deployment"))
        (tmp_path / "in.yaml").write_text(yaml.safe_dump_all(items))
        assert kustomize.attempt(tmp_path, resources=["in.yaml"], components=["gate"]).returncode == 1


def test_the_component_replaces_only_its_own_files(tmp_path):
    (tmp_path / "in.yaml").write_text(FIXTURE)
    runs = []
    for _ in range(2):  # The second run reads the folder of the first.
        assert attempt("", tmp_path, "--kustomize", tmp_path / "gate").returncode == 0
        runs.append({path.name: path.read_text() for path in (tmp_path / "gate").iterdir()})
    assert (runs[0], (tmp_path / "in.yaml").read_text()) == (runs[1], FIXTURE)
    (tmp_path / "kustomization.yaml").write_text("resources: [in.yaml]")
    assert "was not written by `inject`" in refusal(FIXTURE, "--kustomize", tmp_path)
    assert "has a gate already" in refusal(gate(plain()).text, "--kustomize", tmp_path / "gate")
    assert "cannot write to" in refusal(FIXTURE, "--kustomize", tmp_path / "in.yaml")
