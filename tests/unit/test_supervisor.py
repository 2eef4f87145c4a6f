"""The two processes, and the handover between them."""

import http.client
import os
import random
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab import plugins
from tests.lab.local import consistently, eventually, is_running, kill
from tests.lab.sidecar import write_checks

READY = [{"name": "root", "file": "/"}]


@pytest.fixture
def resting(start):
    sidecar = start(READY, READYGATE_REST_AFTER="0s")
    sidecar.rests()
    return sidecar


def test_at_rest_the_supervisor_answers_what_needs_no_check(resting):
    assert resting.get("/healthz") == (200, "ok\n")
    assert resting.get("/healthz", method="HEAD") == (200, "")
    assert (resting.metric("readygate_resting"), resting.metric("readygate_open")) == (1, 1)
    socket.create_connection(("127.0.0.1", resting.port)).close()  # As a tcpSocket probe does.
    consistently(lambda: not resting.worker(), 0.3)
    assert not resting.log(event="waking")


@pytest.mark.parametrize(("method", "path", "status"), [("GET", "/ready", 200), ("GET", "/", 404), ("PUT", "/", 405)])
def test_any_other_request_starts_a_worker(resting, method, path, status):
    assert resting.get(path, method=method)[0] == status
    assert len(resting.log(event="waking")) == 1


@pytest.mark.parametrize("first_part", [b"", b"GET /hea"])
def test_a_request_that_arrives_slowly_is_answered(resting, first_part):
    with socket.create_connection(("127.0.0.1", resting.port), 30) as client:
        client.sendall(first_part)
        resting.logs(event="waking")
        consistently(resting.worker, 1.2)  # It does not rest while it has a client.
        client.sendall(b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n".removeprefix(first_part))
        assert client.recv(12) == b"HTTP/1.1 200"


def test_no_request_is_lost_in_a_handover_in_either_direction(start):
    sidecar, done = start(READY, READYGATE_REST_AFTER="0s"), threading.Event()

    def client(seed, paths, keep_alive):
        rng, answered = random.Random(seed), 0
        connection = http.client.HTTPConnection("127.0.0.1", sidecar.port, timeout=30)
        while not done.wait(rng.uniform(0, 0.04)):
            connection.request("GET", rng.choice(paths))
            response = connection.getresponse()
            assert (response.status, bool(response.read())) == (200, True)
            answered += 1
            if not keep_alive:
                connection.close()
        connection.close()
        return answered

    with ThreadPoolExecutor() as threads:
        clients = [
            threads.submit(client, 1, ["/healthz", "/metrics"], keep_alive=True),
            threads.submit(client, 2, ["/healthz", "/metrics"], keep_alive=False),
            threads.submit(client, 3, ["/ready"], keep_alive=False),
        ]
        try:
            eventually(lambda: len(sidecar.log(event="waking")) >= 8 or any(c.done() for c in clients), 90)
        finally:
            done.set()
        assert all(client.result() > 8 for client in clients)
    assert {line["level"] for line in sidecar.log()} == {"info"}


def test_a_crowd_at_rest_is_answered(resting, stack):
    clients = [stack.enter_context(socket.create_connection(("127.0.0.1", resting.port), 30)) for _ in range(300)]
    assert resting.status() == 200
    for client in clients:
        client.sendall(b"GET /ready HTTP/1.1\r\nHost: x\r\n\r\n")
    assert {client.recv(12) for client in clients} == {b"HTTP/1.1 200"}


def test_a_client_that_does_not_read_its_metrics_blocks_nobody(start, stack):
    checks = [{"name": f"{number}{'x' * 450}", "file": "/"} for number in range(2000)]
    sidecar = start(checks, READYGATE_REST_AFTER="0s")
    sidecar.rests()
    slow = stack.enter_context(socket.create_connection(("127.0.0.1", sidecar.port), 30))
    slow.sendall(b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n")
    assert slow.recv(12) == b"HTTP/1.1 200"
    assert (sidecar.get("/healthz")[0], sidecar.status()) == (200, 200)
    assert b"process_cpu_seconds_total" in slow.makefile("rb").read()


def test_numbers_and_the_log_carry_on_from_one_worker_to_the_next(resting):
    names = ["readygate_time_to_ready_seconds", 'readygate_check_transitions_total{check="root",state="ready"}']
    before, cpu = [resting.metric(name) for name in names], resting.metric("process_cpu_seconds_total")
    assert resting.status() == 200
    eventually(lambda: len(resting.log(event="resting")) == 2)
    assert [resting.metric(name) for name in names] == before
    assert resting.metric("process_cpu_seconds_total") > cpu
    assert (len(resting.log(event="gate open")), len(resting.log(check="root"))) == (1, 1)


def test_a_file_that_goes_bad_at_rest_leaves_the_last_good_configuration(resting):
    write_checks(resting.config, "checks: [{fiel: /}]")
    for rests in (2, 3):
        assert resting.get("/ready") == (200, "[ready] root\n")
        eventually(lambda: len(resting.log(event="resting")) == rests)  # noqa: B023 - it is called at once.
    assert resting.metric("readygate_config_valid") == 0
    assert resting.metric("readygate_config_reload_failures_total") == 1


def test_a_worker_that_dies_is_replaced(start, tmp_path):
    sidecar = start([{"file": str(tmp_path / "flag")}])
    sidecar.says("FileNotFound")
    os.kill(sidecar.worker(), signal.SIGKILL)
    assert "signal 9" in sidecar.logs(event="worker died", level="error")["cause"]
    assert sidecar.status() == 503
    (tmp_path / "flag").touch()
    sidecar.opens()
    assert sidecar.metric("readygate_worker_deaths_total") == 1


@pytest.mark.parametrize("code", [0, 2])
def test_workers_that_keep_dying_are_replaced_ever_more_slowly(start, tmp_path, code):
    sidecar = start([{"fatal": "x"}], **plugins.install(tmp_path, "fatal", "fatal", f"import os; os._exit({code})"))
    eventually(lambda: len(sidecar.log(event="worker died")) == 5)
    assert [line["restart_in"] for line in sidecar.log(event="worker died")][:5] == [0.1, 0.2, 0.4, 0.8, 1.6]
    assert sidecar.get("/healthz") == (200, "ok\n")


def test_sigterm_at_rest(resting):
    resting.process.send_signal(signal.SIGTERM)
    assert resting.process.wait(10) == 0


def test_sigterm_ends_a_worker_that_is_stuck(start):
    sidecar = start(READY)
    sidecar.opens()
    os.kill(worker := sidecar.worker(), signal.SIGSTOP)
    sidecar.process.send_signal(signal.SIGTERM)
    assert sidecar.process.wait(10) == 0
    assert not is_running(worker)


def test_the_worker_does_not_outlive_the_supervisor(start):
    sidecar = start(READY)
    sidecar.opens()
    worker = sidecar.worker()
    kill(sidecar.process)
    eventually(lambda: not is_running(worker))


def test_the_supervisor_imports_only_a_little_of_the_standard_library(start):
    sidecar = start(READY, PYTHONVERBOSE="1")
    sidecar.opens()
    before_fork = sidecar.text.partition("import 'sidecar.cli.serve'")[0]
    assert "import 'sidecar.serve.supervisor'" in before_fork
    for module in ("asyncio", "argparse", "typing", "pathlib", "ssl", "msgspec", "structlog", "yaml"):
        assert f"import '{module}'" not in before_fork


def test_once_stays_200_after_the_gate_has_opened_and_never_wakes_a_worker(start, tmp_path):
    flag = tmp_path / "flag"
    sidecar = start([{"name": "flag", "file": str(flag)}], READYGATE_REST_AFTER="0s")
    assert sidecar.get("/ready?wait=0&once=true") == (503, "[pending] flag\n")
    flag.touch()
    assert sidecar.get("/ready?wait=9&once=true")[0] == 200
    sidecar.rests()
    flag.unlink()
    opened = (200, "[ok] the gate has opened in this pod\n")
    assert (sidecar.get("/ready?wait=9&once=true"), sidecar.worker()) == (opened, None)
    assert sidecar.status() == 503
    assert sidecar.get("/ready?once=true") == opened
    assert sidecar.get("/ready?once=yes") == (400, "once must be true or false\n")


def test_recheck_is_always_200_and_waits_only_after_the_gate_has_opened(start, tmp_path):
    flag = tmp_path / "flag"
    sidecar = start([{"name": "flag", "file": str(flag)}])
    assert sidecar.get("/recheck?wait=60")[0] == 200
    flag.touch()
    sidecar.opens()
    flag.unlink()
    sidecar.closes()
    assert sidecar.get("/recheck?wait=0.2") == sidecar.get("/recheck?wait=soon") == (200, "[pending] flag\n")
    held = sidecar.in_thread("/recheck?wait=60")
    consistently(lambda: not held.done(), 0.5)
    flag.touch()
    assert held.result() == (200, "[ready] flag\n")
