"""The real Kustomize."""

import subprocess

import yaml

from tests.lab import tools


def attempt(folder, **kustomization):
    if kustomization:
        (folder / "kustomization.yaml").write_text(yaml.safe_dump(kustomization))
    return subprocess.run([tools.program("helm4", "kustomize"), "build", folder], capture_output=True, text=True)


def build(folder, **kustomization):
    result = attempt(folder, **kustomization)
    assert result.returncode == 0, result.stderr
    return result.stdout
