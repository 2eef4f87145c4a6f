"""The real Helm, with a home of its own."""

import os
import subprocess
from pathlib import Path

import yaml

from tests.lab import tools
from tests.lab.sidecar import READYGATE, ROOT


class Helm:
    def __init__(self, version, node, namespace, home):
        self.version = version
        self._command = [tools.environment(version) / "bin/helm", "--kube-context", node.context, "-n", namespace]
        self._env = os.environ | {"PATH": f"{Path(READYGATE).parent}:{os.environ['PATH']}"}
        self._env |= {f"HELM_{what}_HOME": str(home / what) for what in ("CACHE", "CONFIG", "DATA")}
        if version == "helm4":
            self("plugin", "install", ROOT / "manifests/helm/post-renderer")

    def __call__(self, *arguments):
        result = subprocess.run([*self._command, *arguments], env=self._env, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout


def post_renderer(*arguments):
    return ["--post-renderer=readygate", *(f"--post-renderer-args={word}" for word in ("inject", *arguments))]


def write_chart(folder, items, **chart):
    (folder / "templates").mkdir(parents=True)
    (folder / "Chart.yaml").write_text(yaml.safe_dump({"apiVersion": "v2", "name": "op", "version": "1.0.0"} | chart))
    for item in items:
        if item["kind"] != "Namespace":
            (folder / f"templates/{item['kind']}.yaml").write_text(yaml.safe_dump(item))
    return folder
