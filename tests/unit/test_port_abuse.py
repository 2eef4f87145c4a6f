import contextlib
import resource
import socket
import sys

import pytest

from tests.lab.local import eventually

HELD = b"GET /ready?wait=60 HTTP/1.1\r\nHost: x\r\n\r\n"


@pytest.fixture(autouse=True)
def enough_descriptors():
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 8192), hard))


@pytest.fixture
def sidecar(start, tmp_path):
    started = start([{"name": "flag", "file": str(tmp_path / "flag")}])
    started.says("FileNotFound")
    return started


def connect(stack, sidecar, data, count=1):
    clients = [stack.enter_context(socket.create_connection(("127.0.0.1", sidecar.port), 30)) for _ in range(count)]
    for client in clients:
        with contextlib.suppress(ConnectionError):
            client.sendall(data)
    return clients


def first_bytes(client):
    try:
        return client.recv(12)
    except ConnectionError:
        return b""


def test_a_thousand_held_requests_are_all_answered(stack, sidecar, tmp_path):
    clients = connect(stack, sidecar, HELD, 1000)
    assert sidecar.status() == 503
    (tmp_path / "flag").touch()
    assert {first_bytes(client) for client in clients} == {b"HTTP/1.1 200"}


def test_clients_that_vanish_leave_nothing_behind(sidecar):
    descriptors, peaks = len(sidecar.descriptors()), []
    for _ in range(6):
        with contextlib.ExitStack() as wave:
            connect(wave, sidecar, HELD, 1000)
            assert sidecar.status() == 503
            peaks.append(sidecar.memory())
        eventually(lambda: len(sidecar.descriptors()) <= descriptors)
    assert peaks[-1] < peaks[2] + 6


def test_the_worst_crowd_fits_in_the_memory_limit(stack, sidecar):
    padding = b"".join(b"X-%d: %s\r\n" % (n, b"x" * 150) for n in range(36))
    connect(stack, sidecar, HELD[:-2] + padding + b"\r\n", 2000)
    assert sidecar.status() == 503
    assert sidecar.memory("VmHWM") < 100


def test_a_request_that_is_never_finished_is_closed(stack, sidecar):
    clients = connect(stack, sidecar, b"GET /ready HTTP/1.1\r\nHost:", 200) + connect(stack, sidecar, b"", 200)
    assert sidecar.status() == 503
    assert {first_bytes(client) for client in clients} == {b""}


def test_past_the_limit_the_oldest_connection_makes_room_for_the_probe(stack, start):
    script = "from resource import *; from sidecar.cli.main import main; setrlimit(RLIMIT_NOFILE, (300, 300)); main()"
    sidecar = start([{"file": "/no/such"}], program=[sys.executable, "-c", script])
    clients = connect(stack, sidecar, HELD, 600)
    assert sidecar.status() == 503
    assert first_bytes(clients[0]) == b""
    assert not sidecar.log(level="warning")


@pytest.mark.parametrize("data", [b"\x16\x03\x01\x00" * 9, b"GET /ready HTTP/1.1\r\n" + b"A: b\r\n" * 9000])
def test_nonsense_is_turned_away_without_a_word_in_the_log(stack, sidecar, data):
    assert first_bytes(connect(stack, sidecar, data)[0])[-3:] in (b"400", b"")
    assert sidecar.status() == 503
    assert not sidecar.log(level="warning")


def test_nonsense_in_wait_is_never_a_200(start):
    sidecar = start([])
    for wait in ("", "-1", "nan", "inf", "1e999", "soon", "9" * 5000, "%00", "%D9%A3"):
        assert sidecar.get(f"/ready?wait={wait}") == (400, "wait must be a number of seconds\n")
    assert [sidecar.get(path)[0] for path in ("/ready?wait=9s", "/ready?wait=3600", "/ready?a", "/")] == [200] * 3 + [
        404
    ]
    assert sidecar.get("/ready", method="POST")[0] == 405
