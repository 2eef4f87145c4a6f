import base64
import contextlib
import json
import os
import pty
import socket
import subprocess
import sys
import threading

import pytest
import yaml

from tests.lab import objects
from tests.lab.local import eventually, free_port, kill, spawn
from tests.lab.objects import configuration, hook, instance, name_of
from tests.lab.sidecar import READYGATE, environment, run, write_checks


@pytest.fixture
def waiting(plane, stack):
    def begin(*arguments, **options):
        options = {"stdout": subprocess.PIPE, "text": True} | options
        process = stack.enter_context(
            spawn([READYGATE, "wait", *arguments], env=environment(KUBECONFIG=plane.kubeconfig), **options)
        )
        stack.callback(kill, process)
        return process

    return begin


def read_until(process, words):
    assert any(words in line for line in process.stdout)


def test_wait_for_a_crd_that_does_not_exist_yet(api, waiting, definition, name):
    process = waiting(f"crd/{name}")
    assert process.stdout.readline() == f"[pending] crd/{name}: CrdNotFound: there is no CRD {name}\n"
    api.apply(definition)
    assert process.wait(30) == 0
    assert api.in_discovery(name)
    assert f"[ready] crd/{name}\nready after" in process.stdout.read()


def test_a_timeout_says_what_is_pending_and_why(plane, name):
    result = run("wait", name, "--timeout", "2s", "--kubeconfig", plane.kubeconfig)
    assert result.returncode == 124
    assert f"crd/{name}  pending  CrdNotFound  there is no CRD" in result.stderr
    assert "\x1b" not in result.stdout


def test_on_a_terminal_progress_is_redrawn_in_place(api, waiting, stack, definition, name):
    screen, terminal = pty.openpty()
    stack.callback(os.close, screen)
    stack.callback(os.close, terminal)
    process, shown = waiting(name, stdout=terminal), b""
    while not (b"CrdNotFound" in shown and b"\x1b[2F" in shown):
        shown += os.read(screen, 4096)
    assert b"0 of 1 checks ready" in shown
    api.apply(definition)
    while b"ready after" not in shown:
        shown += os.read(screen, 4096)
    assert process.wait(30) == 0


def test_wait_for_manifests(api, waiting, definition, pod, tmp_path):
    deployment = objects.workload(replicas=0)
    (tmp_path / "install.yaml").write_text(yaml.safe_dump_all([definition, deployment, objects.service("x")]))
    process = waiting("-f", tmp_path / "install.yaml", "-n", pod.namespace)
    api.apply(definition)
    read_until(process, "[ready] crd/")
    deployment["metadata"]["namespace"] = pod.namespace
    api.apply(deployment)
    read_until(process, "NoStatus")
    api.set_status(deployment, observedGeneration=1, conditions=[{"type": "Available", "status": "True"}])
    assert process.wait(30) == 0


def test_wait_until_objects_would_be_accepted(api, waiting, create, definition, webhook, tmp_path):
    api.apply(definition)
    create(configuration(hook(webhook.by_url(), definition)))
    eventually(lambda: api.dry_run(instance(definition)).status == 500)
    (tmp_path / "widgets.yaml").write_text(yaml.safe_dump_all([instance(definition), instance(definition)]))
    process = waiting("--apply", tmp_path / "widgets.yaml")
    read_until(process, "ConnectionRefused")
    webhook.start()
    assert process.wait(30) == 0


def test_check_prints_one_round_with_causes(api, plane, definition, name, tmp_path):
    config = write_checks(tmp_path / "c.yaml", [{"name": "root", "file": "/"}])
    sidecars_own = {"KUBECONFIG": plane.kubeconfig, "READYGATE_CRDS": name, "READYGATE_CONFIG": config}
    result = run("check", **sidecars_own)
    assert result.returncode == 1
    assert [line.split()[:3] for line in result.stdout.splitlines()] == [
        ["CHECK", "STATE", "REASON"],
        [f"crd/{name}", "pending", "CrdNotFound"],
        ["fix:", "install", "it,"],
        ["root", "ready", "Ready"],
    ]
    api.apply(definition)
    eventually(lambda: api.in_discovery(name))
    result = run("check", "-o", "json", **sidecars_own)
    assert (result.returncode, json.loads(result.stdout)["ready"]) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["wait"], "nothing is configured"),
        (["wait", "a.b.c"], "there is no kubeconfig"),
        (["check", "a.b.c", "--kubeconfig", "/dev/null"], "no credentials for a cluster"),
        (["wait", "a.b.c", "--timeout", "soon"], "--timeout: 'soon' is not a duration"),
        (["wait", "-f", "/dev/null"], "no Kubernetes object"),
        (["wait", "--apply", "/no/such"], "cannot be read"),
    ],
)
def test_bad_usage_exits_2(arguments, words):
    result = run(*arguments)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert words in result.stderr


@pytest.fixture
def passes(create, tmp_path):
    name = name_of(create(objects.crd()))
    return lambda *arguments, **variables: run("wait", name, "--timeout=20", *arguments, **variables).returncode == 0


def test_an_exec_plugin(plane, passes, tmp_path):
    version = "client.authentication.k8s.io/v1"
    credential = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": plane.token}})
    plugin = {"apiVersion": version, "command": sys.executable, "args": ["-c", f"print({credential!r})"]}
    assert passes(KUBECONFIG=plane.write_kubeconfig(tmp_path / "k", user={"exec": plugin}))


def test_a_client_certificate_leaves_no_key_behind(plane, passes, tmp_path):
    client = plane.ca.issue("admin", subject="CN=admin,O=system:masters")
    user = {"client-certificate-data": client.bundle, "client-key-data": base64.b64encode(client.key_pem).decode()}
    (tmp_path / "tmp").mkdir()
    assert passes(KUBECONFIG=plane.write_kubeconfig(tmp_path / "k", user=user), TMPDIR=tmp_path / "tmp")
    assert not list((tmp_path / "tmp").iterdir())


def test_of_several_kubeconfigs_the_first_names_the_context(plane, passes, tmp_path):
    other = plane.write_kubeconfig(tmp_path / "k", server=f"https://127.0.0.1:{free_port()}")
    (tmp_path / "k").write_text((tmp_path / "k").read_text().replace('"test"', '"other"'))
    assert passes(KUBECONFIG=f"{plane.kubeconfig}:{other}")
    assert passes("--context", "test", KUBECONFIG=f"{other}:{plane.kubeconfig}")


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
