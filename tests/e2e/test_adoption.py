"""Each way of adding the gate to the demonstration operator's ungated manifests."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.lab import tools
from tests.lab.sidecar import READYGATE, ROOT

CHECKS = [{"crd": "widgets.example.com"}, {"admission": {"name": "widget-operator", "port": 9443}}]
WIDGET = ROOT / "manifests/widget.yaml"


def test_inject_with_the_token_off_and_a_uid_of_the_clusters_choosing(demo, node):
    items = list(yaml.safe_load_all(demo.manifests("manifests/operator")))
    pod = next(item for item in items if item["kind"] == "Deployment")["spec"]["template"]["spec"]
    pod |= {"automountServiceAccountToken": False, "securityContext": {"runAsUser": 1000680000}}
    # As such operators do, it mounts a token of its own.
    sources = [
        {"serviceAccountToken": {"path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt"}},
        {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}]}},
    ]
    pod["volumes"].append({"name": "own", "projected": {"sources": sources}})
    pod["containers"][0]["volumeMounts"].append(
        {"name": "own", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}
    )
    demo.install(demo.inject(yaml.safe_dump_all(items)))
    assert demo.first_apply() == "accepted"
    inside = ["exec", "-n", demo.namespace, f"deployment/{demo.name}", "-c", "readygate", "--"]
    assert node.kubectl(*inside, "readygate", "check").count(" ready ") == 2
    assert "ReadyGateOpen" in node.kubectl("describe", "pod", "-n", demo.namespace)


def test_the_kustomize_component(demo, tmp_path):
    shutil.copytree(ROOT / "manifests", tmp_path / "readygate/manifests")
    (tmp_path / "config.yaml").write_text(yaml.safe_dump({"checks": CHECKS}))
    kustomization = {
        "namespace": demo.namespace,
        "resources": ["readygate/manifests/operator"],
        "components": ["readygate/manifests/component"],
        "configMapGenerator": [{"name": "readygate", "files": ["config.yaml"]}],
    }
    (tmp_path / "kustomization.yaml").write_text(yaml.safe_dump(kustomization))
    text = demo.manifests(tmp_path)
    assert "OPERATOR" not in text
    demo.install(text)
    assert demo.first_apply() == "accepted"


@pytest.fixture(params=["helm3", "helm4"])
def helm(request, demo, node, tmp_path):
    program = tools.environment(request.param) / "bin/helm"
    env = os.environ | {"PATH": f"{Path(READYGATE).parent}:{os.environ['PATH']}"}
    env |= {f"HELM_{what}_HOME": str(tmp_path / what) for what in ("CACHE", "CONFIG", "DATA")}

    def call(*arguments):
        command = [program, "--kube-context", node.context, "-n", demo.namespace, *arguments]
        result = subprocess.run(command, env=env, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr

    call.version = request.param
    yield call
    demo.remove_crd()
    call("uninstall", "--ignore-not-found", "demo")


def write_chart(demo, folder, **chart):
    items = [item for item in yaml.safe_load_all(demo.manifests("manifests/operator")) if item["kind"] != "Namespace"]
    (folder / "templates").mkdir(parents=True)
    (folder / "Chart.yaml").write_text(
        yaml.safe_dump({"apiVersion": "v2", "name": "widgets", "version": "1.0.0"} | chart)
    )
    for item in items:
        (folder / f"templates/{item['kind']}.yaml").write_text(yaml.safe_dump(item))
    return folder


def test_the_library_chart(demo, node, helm, tmp_path):
    library = {"name": "readygate", "version": "0.1.0", "repository": f"file://{ROOT}/manifests/helm/readygate"}
    chart = write_chart(demo, tmp_path / "chart", dependencies=[library])
    deployment = chart / "templates/Deployment.yaml"
    text = deployment.read_text().replace("\nspec:\n", "\nspec:\n  minReadySeconds: 2\n")
    text = text.replace(
        "    metadata:\n", '    metadata:\n      annotations: {{- include "readygate.annotations" . | nindent 8 }}\n'
    )
    text = text.replace(
        "      serviceAccountName:",
        '        startupProbe: {{- include "readygate.startupProbe" . | nindent 10 }}\n'
        '      {{- include "readygate.container" . | nindent 6 }}\n'
        "      serviceAccountName:",
    )
    text += '      {{- include "readygate.volumes" . | nindent 6 }}\n'
    deployment.write_text(text + '---\n{{ include "readygate.resources" (list . "widget-operator") }}\n')
    values = {"image": node.image, "checks": CHECKS}
    if helm.version == "helm3":  # It does not wait out minReadySeconds, so it needs the Job.
        values["wait"] = {
            "podSpec": {"enableServiceLinks": False},
            "samples": [{"resource": "widgets", "object": yaml.safe_load(WIDGET.read_text())}],
        }
    (chart / "values.yaml").write_text(yaml.safe_dump({"readygate": values}))
    helm("dependency", "update", "--skip-refresh", chart)
    with node.churning():
        helm("install", "demo", chart, "--wait", "--timeout=2m")
        assert demo.apply_widget() == "accepted"


def test_the_post_renderer(demo, node, helm, tmp_path):
    arguments = ["inject", f"--image={node.image}", "--crd=widgets.example.com"]
    if helm.version == "helm3":
        arguments += ["--early-route", f"--sample={WIDGET}"]
    else:
        helm("plugin", "install", ROOT / "manifests/helm/post-renderer")
    renderer = ["--post-renderer=readygate", *(f"--post-renderer-args={argument}" for argument in arguments)]
    with node.churning():
        helm("install", "demo", write_chart(demo, tmp_path / "chart"), "--wait", "--timeout=2m", *renderer)
        assert demo.apply_widget() == "accepted"
