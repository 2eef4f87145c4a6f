"""What `inject` says reaches the user, although Helm hides a post-renderer's standard error."""

import os
import pty
import shutil
import subprocess

import pytest

from tests.lab.helm import Helm, post_renderer, write_chart
from tests.lab.injecting import plain

# Without this capability even root may not borrow Helm's descriptor, as is so for most users.
UNPRIVILEGED = ["setpriv", "--bounding-set=-sys_ptrace"] if os.getuid() == 0 and shutil.which("setpriv") else []


def on_a_terminal(command, env, _):
    ours, theirs = pty.openpty()
    code = subprocess.run(command, env=env, stdout=subprocess.DEVNULL, stderr=theirs).returncode
    os.write(theirs, b"end")
    text = b""
    while not text.endswith(b"end"):
        text += os.read(ours, 65536)
    os.close(ours), os.close(theirs)
    return code, text.decode()


def into_a_pipe(command, env, _):
    result = subprocess.run(command, env=env, capture_output=True, text=True, start_new_session=True)
    return result.returncode, result.stderr


def into_a_log_file(command, env, folder):
    (folder / "log").write_text("")
    with (folder / "log").open("a") as log:
        code = subprocess.run(command, env=env, stdout=log, stderr=log, start_new_session=True).returncode
    return code, (folder / "log").read_text()


@pytest.mark.parametrize("version", ["helm3", "helm4"])
@pytest.mark.parametrize("run", [on_a_terminal, into_a_pipe, into_a_log_file])
def test_the_reason_for_a_failure_and_each_warning_are_shown(version, run, tmp_path):
    helm = Helm(version, "", "ops", tmp_path)
    chart = write_chart(tmp_path / "chart", plain(strategy={"rollingUpdate": {"maxUnavailable": 1}}))

    def template(*arguments):
        return run([*UNPRIVILEGED, *helm.command, "template", chart, *post_renderer(*arguments)], helm.env, tmp_path)

    code, text = template("--image=x")
    assert (code, text.count("warning: the strategy lets every pod be unavailable")) == (0, 1)
    code, text = template("--image=x", "--deployment=typo")
    assert (code, "readygate: 'typo' does not name one workload" in text) == (1, True)
