"""A 200 rests on fresh results, and a gate whose checks pass never says 503."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from tests.lab import plugins
from tests.lab.local import eventually, kill, spawn
from tests.lab.sidecar import READYGATE, environment, write_checks

LONGER_THAN_FRESH = 0.3


def test_a_200_rests_on_fresh_results_whatever_the_interval(start, tmp_path):
    (flag := tmp_path / "flag").touch()
    sidecar = start([{"file": str(flag), "interval": "20s"}])
    for _ in range(4):
        sidecar.opens()
        time.sleep(LONGER_THAN_FRESH)
    flag.unlink()
    assert sidecar.status() == 503


def test_removing_the_last_pending_check_does_not_open_the_gate_on_old_results(start, tmp_path):
    (flag := tmp_path / "flag").touch()
    kept = {"name": "kept", "file": str(flag), "interval": "1h"}
    sidecar = start([kept, {"file": "/no/such"}])
    sidecar.logs(check="kept", reason="Ready")
    time.sleep(LONGER_THAN_FRESH)
    flag.unlink()
    write_checks(sidecar.config, [kept])
    sidecar.logs(event="configuration reloaded")
    assert sidecar.status() == 503
    assert not sidecar.log(event="gate open")


def test_slow_checks_that_pass_never_give_a_503_under_steady_requests(start):
    checks = [{"name": f"c{n}", "exec": ["bash", "-c", "sleep 0.$((100 + RANDOM % 300))"]} for n in range(20)]
    sidecar = start(checks)
    sidecar.opens()
    with ThreadPoolExecutor(100) as threads:
        requests = [(threads.submit(sidecar.status), time.sleep(0.1))[0] for _ in range(150)]
    assert {request.result() for request in requests} == {200}


def test_a_not_ready_subclass_that_skips_init_does_not_stop_its_check(start, tmp_path):
    source = """
import os
from sidecar import Check, NotReady

class Missing(NotReady):
    def __init__(self, path):
        self.path = path

class Plugin(Check, frozen=True):
    path: str

    async def probe(self, context):
        if not os.path.exists(self.path):
            raise Missing(self.path)
"""
    sidecar = start([{"odd": str(tmp_path / "flag")}], **plugins.install(tmp_path, "odd", "odd", source))
    assert sidecar.says("NotReady")["cause"] == str(tmp_path / "flag")
    (tmp_path / "flag").touch()
    sidecar.opens()


def test_wait_ends_when_nobody_reads_its_output(stack, tmp_path):
    """As in `readygate wait | head -1`."""
    config = write_checks(tmp_path / "c.yaml", [{"file": str(tmp_path / "flag")}])
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = stack.enter_context(spawn([READYGATE, "wait", "--config", config], env=environment(), **pipes))
    stack.callback(kill, process)
    assert b"FileNotFound" in process.stdout.readline()
    process.stdout.close()
    (tmp_path / "flag").touch()
    eventually(lambda: process.poll() is not None)
    assert (process.returncode, process.stderr.read()) == (141, b"")
