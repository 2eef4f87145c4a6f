"""Every command, with the files and descriptors that real shells give it."""

import fcntl
import os
import resource
import subprocess
import time

import pytest

from tests.lab import objects
from tests.lab.sidecar import READYGATE, ROOT, environment, run

OPERATOR = ROOT / "tests/fixtures/operator.yaml"
CONFIG = "checks:\n  - {name: größe, file: /}\n"
COMMANDS = {
    "version": ["--version"],
    "help": ["wait", "--help"],
    "schema": ["schema"],
    "validate": ["validate"],
    "check": ["check"],
    "wait": ["wait"],
    "inject": ["inject", "--image=x", str(OPERATOR)],
}
VARIABLES = environment(READYGATE_INLINE_CONFIG=CONFIG, PYTHONUNBUFFERED="1")


def in_shell(arguments, redirection):
    command = ["sh", "-c", f'exec "$0" "$@" {redirection}', READYGATE, *arguments]
    return subprocess.run(command, env=VARIABLES, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_is_read_like_utf_8(tmp_path, encoding):
    def saved(name, text):
        (tmp_path / name).write_bytes(f"\ufeff{text}".replace("\n", "\r\n").encode(encoding))
        return tmp_path / name

    result = run("inject", "--image=x", saved("operator.yaml", OPERATOR.read_text()))
    assert objects.parse(result.stdout) == objects.parse(run("inject", "--image=x", OPERATOR).stdout) != []
    assert run("validate", saved("checks.yaml", CONFIG)).stdout == "valid: 1 check\n  größe\n"


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.parametrize(("redirection", "cause"), [(">/dev/full", "No space left"), (">&-", "Bad file descriptor")])
def test_output_that_cannot_be_written_gives_one_line(name, redirection, cause):
    result = in_shell(COMMANDS[name], redirection)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr
    assert result.stderr.startswith(f"readygate: cannot write to standard output: {cause}")


@pytest.mark.parametrize("redirection", ["2>/dev/full", "2>&-"])
def test_a_broken_standard_error_changes_neither_the_output_nor_the_exit_code(redirection):
    result = in_shell(COMMANDS["inject"], redirection)
    assert (result.returncode, result.stdout) == (0, run(*COMMANDS["inject"]).stdout)
    result = in_shell(["validate", "/nowhere"], redirection)
    assert (result.returncode, result.stdout) == (2, "")


@pytest.mark.parametrize("arguments", [["inject", "--image=x"], ["validate", "-"], ["wait", "-f", "-"]])
def test_a_closed_standard_input_gives_one_line(arguments):
    result = in_shell(arguments, "<&-")
    assert (result.returncode, result.stderr) == (2, "readygate: standard input: cannot be read: Bad file descriptor\n")


@pytest.mark.parametrize("name", ["schema", "inject"])
def test_a_short_write_is_an_error(tmp_path, name):
    limit = len(run(*COMMANDS[name]).stdout.encode()) - 5
    with (tmp_path / "out").open("wb") as output:
        result = subprocess.run(
            [READYGATE, *COMMANDS[name]],
            env=VARIABLES | {"PYTHONDONTWRITEBYTECODE": "1"},
            stdout=output,
            stderr=subprocess.PIPE,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        )
    assert (result.returncode, result.stderr) == (2, b"readygate: cannot write to standard output: File too large\n")


def test_a_slow_reader_of_a_pipe_that_does_not_block_gets_everything():
    reader, writer = os.pipe2(os.O_NONBLOCK)
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
    os.set_blocking(reader, True)
    with subprocess.Popen([READYGATE, "schema"], env=VARIABLES, stdout=writer) as process:
        os.close(writer)
        output = b""
        while piece := os.read(reader, 1000):
            output += piece
            time.sleep(0.005)
    os.close(reader)
    assert (process.returncode, output.decode()) == (0, run("schema").stdout)
