"""The sidecar's container restarts, and the pod stays."""

from tests.lab.local import consistently, eventually, free_port
from tests.lab.sidecar import run, write_checks


def test_a_bad_configuration_exits_only_if_the_gate_has_never_opened_in_this_pod(start, pod, tmp_path):
    port, config = free_port(), write_checks(tmp_path / "c.yaml", [{"file": "/"}])
    variables = {"READYGATE_LISTEN": f"127.0.0.1:{port}", "READYGATE_CONFIG": config}
    with start(pod=pod, port=port, READYGATE_CONFIG=config) as first:
        first.opens()
        eventually(lambda: list(pod.folder.glob("readygate-opened-*")))

    write_checks(config, "checks: [{fiel: /}]")
    with start(pod=pod, port=port, READYGATE_CONFIG=config) as second:
        assert "did you mean 'file'" in second.says("BadConfiguration")["cause"]
        consistently(lambda: second.get("/ready") == (503, "[pending] configuration\n"))
        write_checks(config, [{"file": "/"}])
        second.opens()

    write_checks(config, "checks: [{fiel: /}]")
    pod.renew()  # Another pod that sees the same folder, as under hostIPC.
    assert run("serve", pod=pod, **variables).returncode == 2
