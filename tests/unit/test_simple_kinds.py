"""tcp, dns, file, exec, any and invert."""

import asyncio
import socket
import threading

import pytest

from tests.lab.local import eventually, free_port, is_running


@pytest.mark.parametrize(
    ("family", "host"), [(socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "[::1]"), (socket.AF_INET, "")]
)
async def test_tcp(checking, family, host):
    if family == socket.AF_INET6 and not socket.has_dualstack_ipv6():
        pytest.skip("this machine has no IPv6")
    port = free_port()
    check = checking({"tcp": f"{host}:{port}"})
    await check.becomes("ConnectionRefused")
    with socket.create_server((host.strip("[]") or "127.0.0.1", port), family=family):
        await check.becomes("Ready")
    await check.becomes("ConnectionRefused")


async def test_dns_with_the_real_resolver(checking):
    await checking({"dns": "localhost"}).becomes("Ready")


async def test_dns_tells_no_such_name_from_no_answer(checking, monkeypatch):
    """Scripted, because a name that is not in /etc/hosts would be sent off this machine. See also the e2e tests."""
    errors = [socket.EAI_AGAIN]

    def resolve(*_):
        raise socket.gaierror(errors[-1], "scripted")

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    check = checking({"dns": "database.test", "invert": True})
    await check.becomes("NotResolved")
    errors.append(socket.EAI_NONAME)
    await check.becomes("Ready")


async def test_file_and_invert(checking, tmp_path):
    path = tmp_path / "flag"
    plain, inverted = checking({"file": str(path)}), checking({"file": str(path), "invert": True})
    for _ in range(2):
        await plain.becomes("FileNotFound")
        await inverted.becomes("Ready")
        path.touch()
        await plain.becomes("Ready")
        await inverted.becomes("Inverted")
        path.unlink()
    path.symlink_to(path)
    await inverted.becomes("UnreadableFile")


async def test_exec_passes_its_arguments_untouched(checking, tmp_path):
    path = tmp_path / "a b; $(c)"
    check = checking({"exec": ["ls", str(path)]})
    assert "No such file" in (await check.becomes("CommandFailed")).cause
    path.touch()
    await check.becomes("Ready")
    path.unlink()
    await check.becomes("CommandFailed")


async def test_a_command_that_cannot_run_or_that_crashes_is_never_ready(checking):
    await checking({"exec": ["/no/such"], "invert": True}).becomes("CommandNotRun")
    await checking({"exec": ["sh", "-c", "kill -9 $$"], "invert": True}).becomes("CommandFailed")


@pytest.mark.parametrize(("ending", "reason"), [("wait", "Timeout"), ("true", "Ready")])
async def test_exec_leaves_no_child_behind(checking, tmp_path, ending, reason):
    pids = tmp_path / "pids"
    check = checking({"exec": ["sh", "-c", f"sleep 600 & echo $! >> {pids}; {ending}"], "timeout": "1s"})
    await check.becomes(reason)
    await asyncio.to_thread(eventually, lambda: not is_running(pids.read_text().split()[0]))


def test_exec_output_is_bounded(start):
    sidecar = start([{"exec": ["sh", "-c", "head -c 300000000 /dev/zero; echo the end; exit 3"], "timeout": "1m"}])
    cause = sidecar.says("CommandFailed")["cause"]
    assert cause.startswith("the command exited with code 3")
    assert cause.endswith("the end")
    assert len(cause) < 600
    assert sidecar.memory("VmHWM") < 100


async def test_any(checking, tmp_path):
    one, other = tmp_path / "one", tmp_path / "other"
    other.touch()
    check = checking({"any": [{"name": "one", "file": str(one)}, {"name": "gone", "file": str(other), "invert": True}]})
    cause = (await check.becomes("NoneReady")).cause
    assert "one: FileNotFound" in cause
    assert "gone: Inverted" in cause
    other.unlink()
    await check.becomes("Ready")
    other.touch()
    await check.becomes("NoneReady")


async def test_any_is_not_held_up_by_a_check_that_hangs(checking, tmp_path):
    check = checking({"any": [{"exec": ["sleep", "600"], "timeout": "10m"}, {"file": str(tmp_path / "flag")}]})
    assert not await check.engine.ask(0.3)
    (tmp_path / "flag").touch()
    assert await check.engine.ask(20)


async def test_an_inverted_any_is_not_ready_on_an_error(checking):
    await checking({"any": [{"file": "/no/such"}, {"exec": ["/no/such"]}], "invert": True}).becomes("NoneReady")
    await checking({"any": [{"file": "/no/such"}, {"exec": ["false"]}], "invert": True}).becomes("Ready")


async def test_a_call_that_blocks_takes_one_thread_however_often_it_times_out(checking, monkeypatch):
    release, calls = threading.Event(), []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: calls.append(1) or release.wait(20))
    check = checking({"dns": "stuck.test", "timeout": "20ms"})
    await check.becomes("Timeout")
    await asyncio.sleep(0.5)
    assert len(calls) == 1
    release.set()
    await check.becomes("Ready")
