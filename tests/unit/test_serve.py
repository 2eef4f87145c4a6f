"""The sidecar as a process, with checks that need no cluster."""

import json
import os
import signal
import socket
import subprocess
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families

from sidecar.base.version import __version__
from tests.lab.local import consistently, eventually, free_port, kill, spawn
from tests.lab.sidecar import READYGATE, environment, run, write_checks


@pytest.fixture
def flag(tmp_path):
    return tmp_path / "flag"


@pytest.fixture
def on_flag(flag):
    return [{"name": "flag", "file": str(flag)}]


def test_version():
    assert run("--version").stdout == f"readygate {__version__}\n"


def test_ready_lists_each_check_in_order_and_shows_no_cause(start, on_flag, flag):
    sidecar = start([{"name": "z", "file": "/"}, *on_flag])
    sidecar.says("FileNotFound")
    assert sidecar.get("/ready") == (503, "[ready] z\n[pending] flag\n")
    assert sidecar.get("/healthz") == (200, "ok\n")
    held = sidecar.hold()
    consistently(lambda: not held.done(), 0.3)
    flag.touch()
    assert held.result() == 200
    assert sidecar.get("/ready") == (200, "[ready] z\n[ready] flag\n")
    assert sidecar.get("/ready", method="HEAD") == (200, "")


def test_no_checks_opens_only_when_asked_for_in_so_many_words(start):
    assert start([]).get("/ready") == (200, "[ok] no readiness checks registered\n")


def test_a_held_request_is_answered_when_its_time_is_up(start, on_flag):
    assert start(on_flag).get("/ready?wait=0.2") == (503, "[pending] flag\n")


def test_one_line_per_change_and_a_reminder_while_it_waits(start, on_flag, flag):
    sidecar = start(on_flag)
    assert sidecar.logs(event="still waiting")["checks"][0]["reason"] == "FileNotFound"
    flag.touch()
    sidecar.opens()
    flag.unlink()
    sidecar.closes()
    changes = sidecar.log(check="flag")
    assert [line["reason"] for line in changes] == ["FileNotFound", "Ready", "FileNotFound"]
    assert str(flag) in changes[0]["cause"]
    assert "mounted" in changes[0]["remedy"]


def test_a_request_is_not_answered_from_an_aged_result(start, on_flag, flag):
    flag.touch()
    sidecar = start([on_flag[0] | {"interval": "1h"}])
    sidecar.logs(event="gate open")
    consistently(lambda: sidecar.metric("readygate_open") == 1, 1)
    flag.unlink()
    assert sidecar.status() == 503


def test_the_gate_does_not_open_on_one_checks_aged_result(start, on_flag, flag, tmp_path):
    flag.touch()
    sidecar = start([on_flag[0] | {"interval": "1h"}, {"name": "late", "file": str(tmp_path / "late")}])
    held = sidecar.hold(4)
    sidecar.logs(event="still waiting")
    flag.unlink()
    (tmp_path / "late").touch()
    assert held.result() == 503
    assert not sidecar.log(event="gate open")


def test_at_rest_it_does_nothing_and_a_request_wakes_it_for_fresh_results(start, tmp_path, flag):
    count = tmp_path / "count"
    flag.touch()
    sidecar = start([{"exec": ["sh", "-c", f"echo >> {count}; test -f {flag}"]}], READYGATE_REST_AFTER="200ms")
    sidecar.logs(event="resting")
    probes = count.read_text()
    flag.unlink()
    consistently(lambda: sidecar.metric("readygate_resting") == 1 and sidecar.get("/healthz")[0] == 200, 1.5)
    assert count.read_text() == probes
    assert sidecar.status() == 503
    consistently(lambda: sidecar.metric("readygate_resting") == 0, 1.2)
    flag.touch()
    eventually(lambda: len(sidecar.log(event="resting")) == 2)
    assert sidecar.status() == 200


def test_sigterm_answers_held_requests_and_exits_0(start, on_flag):
    sidecar = start([*on_flag, {"exec": ["sleep", "600"], "timeout": "10m"}])
    held = [sidecar.hold(60) for _ in range(3)]
    sidecar.logs(event="still waiting")
    sidecar.process.send_signal(signal.SIGTERM)
    assert [request.result(10) for request in held] == [503] * 3
    assert sidecar.process.wait(10) == 0
    assert not sidecar.log(level="warning")


def test_what_is_not_configured_is_not_imported(start):
    sidecar = start([{"file": "/"}], PYTHONVERBOSE="1")
    sidecar.opens()
    assert "import 'sidecar.checks.file'" in sidecar.text
    for module in ("grpclib", "kubernetes_asyncio", "prometheus_client", "cel_expr_python", "sidecar.checks.http"):
        assert f"import '{module}" not in sidecar.text


def test_it_listens_on_ipv4_and_ipv6(start):
    sidecar = start([], READYGATE_LISTEN=":{port}")
    hosts = ["127.0.0.1", "::1"] if socket.has_dualstack_ipv6() else ["127.0.0.1"]
    assert [sidecar.get("/ready", host)[0] for host in hosts] == [200] * len(hosts)


def test_it_listens_where_there_is_no_ipv6(start):
    script = "import socket, sidecar.cli.main; socket.has_ipv6 = False; sidecar.cli.main.main()"
    assert start([], program=[sys.executable, "-c", script], READYGATE_LISTEN=":{port}").status() == 200


def test_a_service_called_readygate_does_not_disturb_it(start):
    links = {
        "READYGATE_PORT": "tcp://127.0.0.1:80",
        "READYGATE_SERVICE_HOST": "127.0.0.1",
        "READYGATE_CONFIG_PORT": "x",
    }
    assert start([], **links).status() == 200


def test_a_port_that_is_taken_names_the_setting():
    with socket.create_server(("127.0.0.1", port := free_port())):
        result = run("serve", READYGATE_CRDS="a.b.c", READYGATE_LISTEN=f"127.0.0.1:{port}")
    assert result.returncode == 2
    assert "Address already in use" in result.stderr
    assert "set READYGATE_LISTEN" in result.stderr


def test_with_no_credentials_it_stays_up_and_says_so(start):
    assert "KUBECONFIG" in start(READYGATE_CRDS="a.b.c").says("NoCluster")["remedy"]


def test_the_console_format_and_the_level(start, on_flag):
    sidecar = start([*on_flag, {"exec": ["/no/such"]}], READYGATE_LOG_FORMAT="console", READYGATE_LOG_LEVEL="WARNING")
    eventually(lambda: "reason=CommandNotRun" in sidecar.text)
    assert "FileNotFound" not in sidecar.text


def test_metrics(start, flag):
    name = 'a "quoted" \\ name'
    sidecar = start([{"name": name, "file": str(flag)}])
    sidecar.says("FileNotFound")
    flag.touch()
    sidecar.opens()
    families = text_string_to_metric_families(sidecar.get("/metrics")[1])
    values = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    assert [values["readygate_check_state", name, state] for state in ("ready", "pending", "unknown")] == [1, 0, 0]
    assert [values["readygate_check_transitions_total", name, s] for s in ("ready", "pending")] == [1, 1]
    assert 0 < values["readygate_check_time_to_ready_seconds", name] <= values["readygate_time_to_ready_seconds",]
    assert (values["readygate_open",], values["readygate_api_requests_total",]) == (1, 0)


class ConfigMap:
    """Updated as the kubelet does it: a new folder, then a swap of the `..data` link."""

    def __init__(self, folder, checks):
        self._folder, self._version, self.path = folder, 0, folder / "config.yaml"
        self.path.symlink_to("..data/config.yaml")
        self.update(checks)

    def update(self, checks):
        self._version += 1
        (self._folder / f"..{self._version}").mkdir()
        if checks is not None:
            write_checks(self._folder / f"..{self._version}/config.yaml", checks)
        os.symlink(f"..{self._version}", self._folder / "..new")  # noqa: PTH211 - reads as ln -s does.
        (self._folder / "..new").replace(self._folder / "..data")


def test_a_reload_keeps_unchanged_checks_and_starts_new_ones_pending(start, tmp_path, on_flag):
    count = tmp_path / "count"
    kept = {"name": "kept", "exec": ["sh", "-c", f"echo >> {count}"], "interval": "1h"}
    mounted = ConfigMap(tmp_path, [kept, {"name": "changed", "file": "/"}])
    sidecar = start(READYGATE_CONFIG=mounted.path)
    sidecar.logs(event="gate open")
    probes = count.read_text()
    mounted.update([*on_flag, kept, {"name": "changed", "file": "/no/such"}])
    sidecar.logs(event="gate closed")
    assert sidecar.get("/ready") == (503, "[pending] flag\n[ready] kept\n[pending] changed\n")
    assert count.read_text() == probes
    mounted.update([kept])
    assert sidecar.get("/ready?wait=20") == (200, "[ready] kept\n")
    assert sidecar.metric("readygate_config_reloads_total") == 2


@pytest.mark.parametrize("bad", ["checks: [{fiel: /}]", "", None])
def test_a_bad_or_vanished_file_keeps_the_last_good_configuration(start, tmp_path, on_flag, bad):
    mounted = ConfigMap(tmp_path, on_flag)
    sidecar = start(READYGATE_CONFIG=mounted.path)
    sidecar.says("FileNotFound")
    mounted.update(bad)
    assert str(mounted.path) in sidecar.logs(event="configuration not reloaded")["cause"]
    consistently(lambda: sidecar.get("/ready") == (503, "[pending] flag\n"))
    assert (sidecar.metric("readygate_config_valid"), sidecar.metric("readygate_config_reload_failures_total")) == (
        0,
        1,
    )
    mounted.update([])
    sidecar.opens()
    assert sidecar.metric("readygate_config_valid") == 1


def test_a_change_made_at_rest_holds_for_the_next_request(start, tmp_path, on_flag):
    mounted = ConfigMap(tmp_path, [])
    sidecar = start(READYGATE_CONFIG=mounted.path, READYGATE_REST_AFTER="100ms")
    sidecar.logs(event="resting")
    mounted.update(on_flag)
    assert sidecar.get("/ready") == (503, "[pending] flag\n")


def test_an_inline_configuration(start, on_flag, flag):
    sidecar = start(READYGATE_INLINE_CONFIG=json.dumps({"checks": on_flag}), READYGATE_REST_AFTER="0s")
    sidecar.says("FileNotFound")
    flag.touch()
    sidecar.rests()
    assert sidecar.get("/ready") == (200, "[ready] flag\n")


@pytest.mark.parametrize("after", ["0s", "1s"])
def test_open_after_opens_the_gate_whatever_the_checks_say(start, on_flag, after):
    sidecar = start(on_flag, READYGATE_OPEN_AFTER=after, READYGATE_REST_AFTER="0s")
    assert sidecar.get("/ready?wait=20") == (200, "[ready] READYGATE_OPEN_AFTER\n")
    assert sidecar.logs(event="gate open")["waited"] >= 0.9 * int(after[0])
    assert "without waiting for flag" in sidecar.logs(reason="ForcedOpen", level="warning")["cause"]
    sidecar.rests()
    assert (sidecar.status(), sidecar.metric("readygate_forced_open")) == (200, 1)


def test_open_after_also_covers_a_bad_configuration(start):
    start("checks: [{fiel: /}]", READYGATE_OPEN_AFTER="0s").opens()


def test_open_after_does_nothing_once_the_gate_has_opened_by_itself(start, tmp_path, flag):
    flag.touch()
    sidecar = start([{"file": str(flag)}], READYGATE_OPEN_AFTER="2s")
    sidecar.opens()
    flag.unlink()
    sidecar.closes()
    assert (sidecar.status(2.5), sidecar.metric("readygate_forced_open")) == (503, 0)


def test_a_unix_socket_and_the_probe_command(stack, tmp_path, on_flag, flag):
    variables = {"READYGATE_LISTEN": f"unix:{tmp_path}/s", "READYGATE_INLINE_CONFIG": json.dumps({"checks": on_flag})}
    result = run("probe", **variables)
    assert (result.returncode, "does not answer" in result.stdout) == (1, True)
    for code, body in [(1, "[pending] flag\n"), (0, "[ready] flag\n")]:  # The second start finds the first one's file.
        process = spawn([READYGATE, "serve"], env=environment(**variables), stderr=subprocess.DEVNULL)
        stack.callback(kill, process)
        eventually(lambda: run("probe", "/healthz", **variables).returncode == 0)
        assert "Address already in use" in run("serve", **variables).stderr
        result = run("probe", "/ready?wait=0.2", **variables)
        assert (result.returncode, result.stdout) == (code, body)
        process.terminate()
        process.wait()
        flag.touch()
