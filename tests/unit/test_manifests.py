"""The gate is written out in four places. These tests hold them equal, and try the manual's recipes."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.lab import kustomize, objects, olm, tools
from tests.lab.api import Api
from tests.lab.demo_operator import pod_in
from tests.lab.docs import blocks
from tests.lab.helm import Helm, gated_chart, write_chart
from tests.lab.injecting import FIXTURE, Output, attempt, gate, grants_in, plain, policy_in
from tests.lab.local import eventually, free_port, is_listening, kill, spawn
from tests.lab.sidecar import READYGATE, ROOT

IMAGE = "registry.example.com:5000/team/readygate"


@pytest.fixture(scope="module")
def example():
    return objects.parse(kustomize.build(ROOT / "manifests"))


@pytest.fixture(scope="module")
def config(example):
    return next(item["data"]["config.yaml"] for item in example if "config.yaml" in item.get("data", {}))


@pytest.fixture
def ungated():
    items = objects.parse(kustomize.build(ROOT / "manifests/operator"))
    pod_in(items)["containers"][0]["resources"] = {"requests": {"cpu": "1"}}  # Or `inject` would give the sidecar none.
    return items


def gate_in(items):
    """All but the image, and the way in which the configuration and the token get there."""
    operator, sidecar = pod_in(items)["containers"]
    env = [variable for variable in sidecar["env"] if variable["name"] != "READYGATE_INLINE_CONFIG"]
    [test] = [item["webhooks"] for item in items if "route.readygate.local" in str(item.get("webhooks"))]
    sidecar = sidecar | {"env": env, "image": "", "volumeMounts": []}
    return operator["startupProbe"], operator["lifecycle"], sidecar, test, policy_in(items)


def gates_grants(items):
    return grants_in([item for item in items if "readygate" in objects.name_of(item)])


def with_component(folder, config, **changes):
    """Builds the kustomization in the manual."""
    shutil.copytree(ROOT / "manifests", folder / "readygate/manifests")
    shutil.copytree(ROOT / "manifests/operator", folder / "operator")
    (folder / "config.yaml").write_text(config)
    text = next(block for block in blocks("recipes", "yaml") if "configMapGenerator" in block)
    kustomization = yaml.safe_load(
        text.replace("REGISTRY/readygate", IMAGE).replace("widget-webhook", "widget-operator")
    )
    return objects.parse(kustomize.build(folder, **kustomization | changes))


def test_inject_and_the_example_are_equal(example, config, ungated, tmp_path):
    (tmp_path / "c.yaml").write_text(config)
    injected = gate([*ungated, objects.crd("widgets.example.com")], "--config", tmp_path / "c.yaml").objects
    assert (gate_in(injected), gates_grants(injected)) == (gate_in(example), gates_grants(example))
    assert pod_in(injected)["terminationGracePeriodSeconds"] == pod_in(example)["terminationGracePeriodSeconds"]


def test_the_chart_and_the_example_are_equal(example, config, ungated, tmp_path):
    chart = gated_chart(tmp_path / "chart", ungated, "widget-operator")
    (chart / "crd.yaml").write_text(yaml.safe_dump(objects.crd("widgets.example.com")))
    values = yaml.safe_load(config) | {"image": "x", "crdFiles": ["crd.yaml"]}
    (chart / "values.yaml").write_text(yaml.safe_dump({"readygate": values}))
    rendered = objects.parse(Helm("helm4", "", "widget-system", tmp_path)("template", chart))
    assert (gate_in(rendered), gates_grants(rendered)) == (gate_in(example), gates_grants(example))


def test_the_component_and_the_example_are_equal(example, config, tmp_path):
    built = with_component(tmp_path, config)
    assert gate_in(built) == gate_in(example)
    # A component cannot read the checks, so it grants the same verbs on more objects.
    granted = {grant[1:] for grant in gates_grants(built)}
    for _, group, plural, verb, name in gates_grants(example):
        assert {(group, plural, verb, name), (group, plural, verb, ""), (group, "*", verb, name)} & granted


def test_the_manuals_example_of_images_gives_a_valid_image(config, tmp_path):
    image = pod_in(with_component(tmp_path, config))["containers"][1]["image"]
    assert image == f"{IMAGE}:{yaml.safe_load((ROOT / 'manifests/helm/readygate/Chart.yaml').read_text())['version']}"


def test_two_installs_share_no_role_and_no_binding(config, tmp_path):
    names = []
    for namespace in ("one", "two"):
        (tmp_path / namespace).mkdir()
        items = with_component(tmp_path / namespace, config, namespace=namespace, nameSuffix="-x")
        rbac = [
            item
            for item in items
            if item["apiVersion"].startswith(objects.RBAC) and "readygate" in objects.name_of(item)
        ]
        bindings = [item for item in rbac if "roleRef" in item]
        [name] = {*map(objects.name_of, rbac), *(binding["roleRef"]["name"] for binding in bindings)}
        assert [binding["subjects"][0]["namespace"] for binding in bindings] == [namespace] * 2
        assert "readygate.local/v1" not in str(items)
        names.append(name)
    assert names[0] != names[1]


def run_recipe(heading, folder, **names):
    """Runs a block of commands in docs/recipes.md, with these values for the names in capital letters."""
    script = blocks("recipes", "sh", heading)[0]
    for name, value in names.items():
        script = script.replace(name, value)
    programs = [READYGATE, tools.program("helm4", "kustomize"), tools.kubernetes("kubectl")]
    path = ":".join([*(str(Path(program).parent) for program in programs), os.environ["PATH"]])
    return subprocess.run(["bash", "-eo", "pipefail", "-c", script], cwd=folder, env={"PATH": path}).returncode


def test_the_recipe_for_flux(tmp_path):
    """Flux builds the folder. Then it runs Kustomize over the chart's objects, and over its hooks, with the patches."""
    items = [objects.crd(), objects.workload(name="op")]
    hook = objects.manifest("batch/v1", "Job", "migrate", spec={"template": {"spec": {"containers": []}}})
    hook["metadata"]["annotations"] = {"helm.sh/hook": "post-install"}
    chart, folder = write_chart(tmp_path / "chart", [*items, hook]), tmp_path / "repository"
    folder.mkdir()
    (folder / "values.yaml").touch()
    release = objects.manifest(
        "helm.toolkit.fluxcd.io/v2", "HelmRelease", "one", "flux-system", spec={"interval": "1h"}
    )
    (folder / "release.yaml").write_text(yaml.safe_dump(release))
    (folder / "kustomization.yaml").write_text(next(b for b in blocks("recipes", "yaml") if "release.yaml" in b))
    names = {"RELEASE": "one", "CHART": str(chart), "NAMESPACE": "ops", "IMAGE": "readygate:1"}
    assert run_recipe("A Flux HelmRelease", folder, **names) == 0

    built = {item["kind"]: item for item in objects.parse(kustomize.build(folder))}
    assert [built[kind]["metadata"]["namespace"] for kind in ("Role", "RoleBinding")] == ["ops", "ops"]
    assert objects.name_of(built["Namespace"]) == "ops"
    patches = built["HelmRelease"]["spec"]["postRenderers"][0]["kustomize"]["patches"]

    def rendered(stream, **kustomization):
        (tmp_path / "stream.yaml").write_text(yaml.safe_dump_all(stream))
        return objects.parse(kustomize.build(tmp_path, resources=["stream.yaml"], **kustomization))

    assert pod_in(rendered(items, patches=patches)) == pod_in(rendered(gate(items, "-n", "ops").objects))
    assert rendered([hook], patches=patches) == [hook]

    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add the gate"]):
        subprocess.run([*git, *command], cwd=folder, check=True)
    for expected in (0, 1):
        assert run_recipe("A Flux HelmRelease", folder, **names) == 0
        assert run_recipe("Keeping a committed component current", folder) == expected
        (chart / "templates/more.yaml").write_text(yaml.safe_dump(objects.crd()))


@pytest.mark.parametrize(
    ("heading", "folder"), [("A kubebuilder project", "config/default"), ("An OLM bundle", "bundle/manifests")]
)
def test_the_recipes_commands(heading, folder, tmp_path):
    (tmp_path / folder).mkdir(parents=True)
    if is_olm := "OLM" in heading:
        definition = objects.crd()
        version = olm.csv([objects.workload(name="op")], [definition], [olm.hook("op", definition)])
        files = {"crd.yaml": yaml.safe_dump(definition), "op.clusterserviceversion.yaml": yaml.safe_dump(version)}
    else:
        files = {"all.yaml": FIXTURE, "kustomization.yaml": "resources: [all.yaml]"}
    for name, text in files.items():
        (tmp_path / folder / name).write_text(text)
    assert [run_recipe(heading, tmp_path) for _ in range(2)] == [0, 0]
    csv = tmp_path / folder / "op.clusterserviceversion.yaml"
    result = csv.read_text() if is_olm else kustomize.build(tmp_path / "config/gated")
    assert result.count("READYGATE_INLINE_CONFIG") == 1


def test_the_recipe_for_a_helm_chart_under_argo_cd(tmp_path):
    chart, helm = write_chart(tmp_path / "charts/op", plain()), Helm("helm3", "", "ops", tmp_path)
    (chart / "values.yaml").touch()
    assert attempt(helm("template", "one", chart, "--include-crds"), "--kustomize", tmp_path / "gate").returncode == 0
    text = next(block for block in blocks("recipes", "yaml") if "helmCharts" in block)
    text = (
        text.replace("CHART, repo: URL, version: VERSION", "op").replace("NAMESPACE", "ops").replace("RELEASE", "one")
    )
    (tmp_path / "kustomization.yaml").write_text(text)
    command = [
        tools.program("helm4", "kustomize"),
        "build",
        "--enable-helm",
        f"--helm-command={helm.command[0]}",
        tmp_path,
    ]
    assert Output(subprocess.run(command, capture_output=True, text=True)).checks == gate(plain()).checks


def test_the_alert_fires_only_for_a_gate_that_has_never_opened(start, stack, tmp_path):
    (tmp_path / "flag").touch()
    files = {"stuck": "/nonexistent", "open": "/", "closed-later": str(tmp_path / "flag")}
    sidecars = {pod: start([{"file": path}]) for pod, path in files.items()}
    sidecars["open"].opens(), sidecars["closed-later"].opens()
    (tmp_path / "flag").unlink()
    sidecars["closed-later"].closes()

    rules = yaml.safe_load((ROOT / "manifests/monitoring/alert.yaml").read_text())["spec"]
    rules["groups"][0]["rules"][0]["for"] = "2s"
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rules))
    targets = [{"targets": [f"127.0.0.1:{s.port}"], "labels": {"pod": pod}} for pod, s in sidecars.items()]
    settings = {"global": {"scrape_interval": "1s", "evaluation_interval": "1s"}, "rule_files": ["rules.yaml"]}
    settings["scrape_configs"] = [{"job_name": "readygate", "static_configs": targets}]
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(settings))
    port = free_port()
    command = [tools.program("prometheus", "prometheus"), f"--web.listen-address=127.0.0.1:{port}"]
    stack.callback(kill, spawn(command, cwd=tmp_path, stderr=subprocess.DEVNULL))
    eventually(lambda: is_listening(port))
    prometheus = Api(f"http://127.0.0.1:{port}")
    eventually(lambda: prometheus.exists("/-/ready"))
    eventually(lambda: len(prometheus.get("/api/v1/query?query=readygate_open")["data"]["result"]) == 3, 60)
    eventually(lambda: "firing" in str(prometheus.get("/api/v1/alerts")), 60)
    [alert] = prometheus.get("/api/v1/alerts")["data"]["alerts"]
    assert "stuck has not opened" in alert["annotations"]["summary"]
