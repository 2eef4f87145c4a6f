"""What a table cannot show of credentials: logins, renewal, proxies, and what is refused by name."""

import asyncio
import base64
import contextlib
import json
import os
import pty
import socket
import subprocess
import threading
import time

import pytest
from aiohttp import web
from yarl import URL

from sidecar.kube import credentials
from tests.lab import kubeconfigs, objects
from tests.lab.kubeconfigs import Form, script, write_plugin
from tests.lab.local import eventually, free_port, is_running
from tests.lab.objects import manifest, name_of
from tests.lab.sidecar import run


@pytest.fixture
def passes(create):
    name = name_of(create(objects.crd()))
    return lambda *arguments, **variables: run("wait", name, "--timeout=20", *arguments, **variables).returncode == 0


def test_a_client_certificate_needs_no_temporary_file(plane, passes, tmp_path):
    variables = kubeconfigs.tls_forms(plane)["certificate as data"].write(plane, tmp_path / "kube")
    (folder := tmp_path / "tmp").mkdir()
    changed_at = folder.stat().st_mtime_ns
    assert passes(**variables, TMPDIR=folder)
    assert folder.stat().st_mtime_ns == changed_at


def test_a_login_prompt_is_shown_once_and_is_not_drawn_over(api, plane, waiting, stack, definition, name, tmp_path):
    source = script("dict(token=input())", before="assert info['spec']['interactive']; os.write(2, b'Password: ')")
    kubeconfig = write_plugin(plane, tmp_path, source, interactiveMode="IfAvailable")
    screen, terminal = pty.openpty()
    stack.callback(os.close, screen)
    stack.callback(os.close, terminal)
    api.apply(definition)
    process, shown = waiting(name, "--kubeconfig", kubeconfig, stdin=terminal, stdout=terminal, stderr=terminal), b""
    while b"Password: " not in shown:
        shown += os.read(screen, 4096)
    time.sleep(6)  # Longer than a check's timeout.
    os.write(screen, f"{plane.token}\n".encode())
    while b"ready after" not in shown:
        shown += os.read(screen, 4096)
    assert process.wait(30) == 0
    assert shown.count(b"Password: ") == 1
    assert f"Password: {plane.token}".encode() in shown


def test_a_login_that_never_ends_is_stopped_at_the_timeout(plane, tmp_path):
    source = script("{}", before="print(os.getpid(), file=sys.stderr, flush=True); time.sleep(600)")
    result = run("wait", "a.b.c", "--timeout=3", KUBECONFIG=write_plugin(plane, tmp_path, source))
    assert result.returncode == 124
    eventually(lambda: not is_running(int(result.stderr.split()[0])))


def test_an_expired_token_is_renewed_before_the_server_refuses_it(plane, waiting, name, tmp_path):
    expiry = "time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime(time.time() + 2))"
    status = f"dict(token={plane.token!r}, expirationTimestamp={expiry})"
    kubeconfig = write_plugin(plane, tmp_path, script(status, before="os.write(2, b'login\\n')"))
    process = waiting(name, "--kubeconfig", kubeconfig, stderr=subprocess.PIPE)
    assert [process.stderr.readline() for _ in range(3)] == ["login\n"] * 3
    process.terminate()
    assert "unknown" not in process.stdout.read()


@pytest.mark.parametrize("source", ["plugin", "file"])
def test_a_token_that_the_server_refuses_is_renewed(api, plane, waiting, definition, name, tmp_path, source):
    (token := tmp_path / "token").write_text("old")
    if source == "plugin":
        kubeconfig = write_plugin(plane, tmp_path, script(f"dict(token=open({str(token)!r}).read())"))
    else:
        kubeconfig = plane.write_kubeconfig(tmp_path / "config", user={"tokenFile": str(token)})
    api.apply(definition)
    process = waiting(name, "--kubeconfig", kubeconfig)
    assert "Unauthorized" in process.stdout.readline()
    token.with_suffix(".new").write_text(plane.token)
    token.with_suffix(".new").replace(token)
    assert process.wait(30) == 0


def test_a_renewal_that_fails_does_not_end_the_wait(api, plane, waiting, definition, name, tmp_path):
    expiry = "time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime(time.time() + 2))"
    outage = tmp_path / "outage"
    source = script(
        f"dict(token={plane.token!r}, expirationTimestamp={expiry})", before=f"assert not os.path.exists('{outage}')"
    )
    process = waiting(name, "--kubeconfig", write_plugin(plane, tmp_path, source), stderr=subprocess.DEVNULL)
    assert "CrdNotFound" in process.stdout.readline()
    outage.touch()
    assert "NoCluster" in process.stdout.readline()
    outage.unlink()
    api.apply(definition)
    assert process.wait(30) == 0


def id_token(expires_in):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": int(time.time()) + expires_in}).encode())
    return f"e30.{claims.decode().rstrip('=')}.x"


@pytest.mark.parametrize(
    ("form", "words"),
    [
        (Form("", cluster={"proxy-url": "socks5://jo:hunter2@127.0.0.1:1"}), "socks5"),
        (Form("", {"auth-provider": {"name": "oidc", "config": {"id-token": id_token(-5)}}}), "oidc"),
    ],
    ids=["SOCKS", "oidc"],
)
def test_what_is_not_supported_is_refused_by_name(plane, tmp_path, form, words):
    result = run("wait", "a.b.c", **form.write(plane, tmp_path / "kube"))
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert words in result.stderr
    assert "hunter2" not in result.stderr


@pytest.mark.parametrize(("scheme", "is_sent"), [("https://", True), ("http://", False), ("", False)])
async def test_a_token_is_sent_only_over_tls(aiohttp_raw_server, plane, waiting, tmp_path, scheme, is_sent):
    seen = asyncio.Queue()

    async def record(request):
        seen.put_nowait((request.path, request.headers.get("Authorization")))
        return web.Response(status=500)

    server = await aiohttp_raw_server(record, ssl=plane.certificate.server_context() if is_sent else None)
    user = {"auth-provider": {"name": "oidc", "config": {"id-token": (token := id_token(600))}}}
    form = Form("", user, {"server": f"{scheme}127.0.0.1:{server.port}/k8s/one"})
    waiting("a.b.c", "--kubeconfig", form.write(plane, tmp_path / "kube")["KUBECONFIG"])
    path, header = await asyncio.wait_for(seen.get(), 20)
    assert path.startswith("/k8s/one/apis")
    assert header == (f"Bearer {token}" if is_sent else None)


@pytest.mark.parametrize(("has_cluster", "expected"), [(True, 0), (False, 1)])
def test_in_a_pod_a_kubeconfig_wins_if_it_names_a_cluster(plane, create, pod, tmp_path, has_cluster, expected):
    (tmp_path / ".kube").mkdir()
    (tmp_path / ".kube/config").write_text(json.dumps(kubeconfigs.config(plane) if has_cluster else {"users": None}))
    reference = f"configmap/{name_of(create(manifest('v1', 'ConfigMap')))}"
    result = run("check", reference, pod=pod, HOME=tmp_path)
    assert (result.returncode, "Forbidden" in result.stdout) == (expected, not has_cluster)


@pytest.fixture
def tunnel(plane, stack):
    """An HTTP proxy that takes every CONNECT to the API server."""
    listener = stack.enter_context(socket.create_server(("127.0.0.1", free_port())))

    def pump(source, sink):
        with contextlib.suppress(OSError), source:
            while data := source.recv(65536):
                sink.sendall(data)

    def serve():
        with contextlib.suppress(OSError):
            while True:
                client = listener.accept()[0]
                client.recv(4096)
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                upstream = socket.create_connection(("127.0.0.1", plane.port))
                for pair in ((client, upstream), (upstream, client)):
                    threading.Thread(target=pump, args=pair, daemon=True).start()

    threading.Thread(target=serve, daemon=True).start()
    return f"http://127.0.0.1:{listener.getsockname()[1]}"


def test_proxies(plane, passes, tunnel, tmp_path):
    nowhere = {"server": f"https://127.0.0.1:{free_port()}"}
    assert passes(KUBECONFIG=plane.write_kubeconfig(tmp_path / "a", **nowhere, **{"proxy-url": tunnel}))
    assert passes(
        KUBECONFIG=plane.write_kubeconfig(tmp_path / "b", server="https://kubernetes.test"), HTTPS_PROXY=tunnel
    )
    assert passes(KUBECONFIG=plane.kubeconfig, HTTPS_PROXY=f"http://127.0.0.1:{free_port()}")


@pytest.mark.parametrize(
    ("no_proxy", "uses_proxy"),
    [
        *((entry, False) for entry in ("*.test", ".test", "test", "KUBERNETES.test:443", "a, *", "kubernetes.test")),
        *((entry, True) for entry in ("*.kubernetes.test", ".kubernetes.test", "est", "kubernetes.test:1", ",")),
    ],
)
def test_no_proxy_means_what_it_means_to_go(monkeypatch, no_proxy, uses_proxy):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert credentials._proxy_for(URL("https://kubernetes.test")) == ("http://proxy.test:3128" if uses_proxy else "")


@pytest.mark.parametrize(
    ("policy", "allowlist", "variables", "may_run"),
    [
        ("DenyAll", None, {}, False),
        ("DenyAll", None, {"KUBERC": "off"}, True),
        ("DenyAll", None, {"KUBECTL_KUBERC": "false"}, True),
        ("AllowAll", None, {}, True),
        ("AllowAll", None, {"KUBERC": "/nonexistent"}, False),
        ("allowall", None, {}, False),
        (None, [{"name": "other"}], {}, False),
        ("Allowlist", [{"name": "other"}], {}, False),
        ("Allowlist", [], {}, False),
        ("Allowlist", [{"name": "login"}], {}, True),
        ("Allowlist", [{"command": "login"}], {}, True),
        ("Allowlist", [{"command": "login"}], {"PATH": "/nonexistent"}, False),
    ],
)
def test_a_plugin_runs_only_if_the_kuberc_file_allows_it(plane, tmp_path, policy, allowlist, variables, may_run):
    source = script(repr({"token": plane.token}), before=f"open({str(tmp_path / 'ran')!r}, 'w')")
    kubeconfig = write_plugin(plane, tmp_path, source)
    preference = {"apiVersion": "kubectl.config.k8s.io/v1beta1", "kind": "Preference"}
    (tmp_path / ".kube").mkdir()
    (tmp_path / ".kube/kuberc").write_text(
        json.dumps(preference | {"credentialPluginPolicy": policy, "credentialPluginAllowlist": allowlist})
    )
    variables = {"HOME": tmp_path, "PATH": next(tmp_path.rglob("login")).parent} | variables
    result = run("wait", "ns/default", "--kubeconfig", kubeconfig, **variables)
    assert (result.returncode, (tmp_path / "ran").exists()) == (0 if may_run else 2, may_run)
