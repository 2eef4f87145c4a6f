"""The real Helm, with a home of its own."""

import os
import shutil
import subprocess
from pathlib import Path

import yaml

from sidecar.base.version import __version__
from tests.lab import tools
from tests.lab.sidecar import READYGATE, ROOT


class Helm:
    def __init__(self, version, context, namespace, home):
        self.version = version
        self.command = [tools.program(version, "helm"), "--kube-context", context, "-n", namespace]
        self.env = os.environ | {"PATH": f"{Path(READYGATE).parent}:{os.environ['PATH']}"}
        self.env |= {f"HELM_{what}_HOME": str(home / what) for what in ("CACHE", "CONFIG", "DATA")}
        if not context:  # Never the developer's own cluster.
            self.env["KUBECONFIG"] = os.devnull
        if version == "helm4":
            self("plugin", "install", ROOT / "manifests/helm/post-renderer")

    def __call__(self, *arguments):
        result = self.attempt(*arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def attempt(self, *arguments):
        return subprocess.run([*self.command, *arguments], env=self.env, capture_output=True, text=True)


def post_renderer(*arguments):
    return ["--post-renderer=readygate", *(f"--post-renderer-args={word}" for word in ("inject", *arguments))]


def gated_chart(folder, items, account):
    """A chart of these objects whose Deployment uses the library chart, as the manual shows."""
    write_chart(folder, items, dependencies=[{"name": "readygate", "version": __version__}])
    shutil.copytree(ROOT / "manifests/helm/readygate", folder / "charts/readygate")
    deployment = folder / "templates/Deployment.yaml"
    text = deployment.read_text().replace(
        "    metadata:\n", '    metadata:\n      annotations: {{- include "readygate.annotations" . | nindent 8 }}\n'
    )
    text = text.replace(
        "      serviceAccountName:",
        '        startupProbe: {{- include "readygate.startupProbe" . | nindent 10 }}\n'
        '        lifecycle: {{- include "readygate.lifecycle" . | nindent 10 }}\n'
        '      {{- include "readygate.container" . | nindent 6 }}\n'
        "      serviceAccountName:",
    )
    text += '      {{- include "readygate.volumes" . | nindent 6 }}\n'
    deployment.write_text(text + f'---\n{{{{ include "readygate.resources" (list . "{account}") }}}}\n')
    return folder


def write_chart(folder, items, **chart):
    (folder / "templates").mkdir(parents=True)
    (folder / "Chart.yaml").write_text(yaml.safe_dump({"apiVersion": "v2", "name": "op", "version": "1.0.0"} | chart))
    for item in items:
        if item["kind"] != "Namespace":
            (folder / f"templates/{item['kind']}.yaml").write_text(yaml.safe_dump(item))
    return folder
