"""The package as users get it: outside the checkout, and through `make demo`."""

import os
import re
import shutil
import site
import subprocess
import sys

import pytest

from tests.lab.sidecar import ROOT


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_and_gates_a_crd(api, as_admin, definition, name, tmp_path, source):
    def call(*command, **options):
        return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout

    copy, venv = tmp_path / "copy", tmp_path / "venv"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".git", ".venv*", ".*_cache", "__pycache__"))
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    # The dependencies are borrowed, so that this needs no index. A path in a .pth brings no editable installs.
    next(venv.glob("lib/*/site-packages")).joinpath("borrowed.pth").write_text(site.getsitepackages()[0])
    pip = [venv / "bin/python", "-m", "pip"]
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    if source == "git":
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        for step in (["init"], ["add", "."], ["commit", "-m", "test"]):
            call(*git, *step, cwd=copy)
        target = f"git+file://{copy}"
    else:
        call(*pip, "wheel", *offline, "-w", tmp_path, copy)
        target = next(tmp_path.glob("readygate-*.whl"))
    call(*pip, "install", "--ignore-installed", *offline, target)
    shutil.rmtree(copy)
    assert call(venv / "bin/python", "-c", "import sidecar; print(sidecar.__file__)", cwd="/").startswith(str(venv))

    sidecar = as_admin(program=[venv / "bin/readygate"], READYGATE_CRDS=name)
    sidecar.says("CrdNotFound")
    api.apply(definition)
    sidecar.opens()


def test_the_demonstration(tmp_path):
    env = os.environ | {"TMPDIR": str(tmp_path)}
    result = subprocess.run([sys.executable, "-m", "tests.demo"], cwd=ROOT, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(r"-> 503.*no matches for kind.*-> 200.*first created", result.stdout, re.S)
    assert not list(tmp_path.iterdir())


def test_with_no_kubernetes_programs_it_says_so(tmp_path):
    env = os.environ | {"KUBEBUILDER_ASSETS": str(tmp_path)}
    result = subprocess.run([sys.executable, "-m", "tests.demo"], cwd=ROOT, env=env, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (1, f"KUBEBUILDER_ASSETS is {tmp_path}, which has no etcd\n")
