"""Ports, processes and waiting, on this machine."""

import itertools
import os
import random
import shutil
import socket
import subprocess
import time
from pathlib import Path

# Below the ephemeral range, and apart for each test worker, so that a port stays free until it is used.
_first = 12000 + int(os.environ.get("PYTEST_XDIST_WORKER", "gw5")[2:]) % 6 * 3000
_offsets = itertools.count(random.SystemRandom().randrange(3000))


def free_port():
    while True:
        port = _first + next(_offsets) % 3000
        try:
            with socket.socket() as trial:
                trial.bind(("", port))
            return port
        except OSError:
            continue


def eventually(condition, timeout=20, period=0.02):
    """Returns the condition's first true value. The timeout only keeps a failing test from hanging."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout}s"
        time.sleep(period)
    return value


def consistently(condition, seconds=0.7, period=0.05):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert condition()
        time.sleep(period)


# Not a preexec_fn, which is unsafe beside threads such as gRPC's.
_DIE_WITH_PARENT = ["setpriv", "--pdeathsig=KILL"] if shutil.which("setpriv") else []


def spawn(command, **options):
    """A process that dies with this one, however this one ends."""
    return subprocess.Popen([*_DIE_WITH_PARENT, *map(str, command)], **options)


def kill(process):
    process.kill()
    process.wait()


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def is_listening(port, host="127.0.0.1"):
    with socket.socket() as trial:
        return trial.connect_ex((host, port)) == 0
