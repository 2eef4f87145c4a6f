import json
import os
import signal
import subprocess
import sys

import pytest

from tests.lab import plugins, tools
from tests.lab.local import eventually, free_port, spawn
from tests.lab.sidecar import ROOT, environment, run, write_checks

UNRULY = """
import asyncio, sys
from sidecar import Check, Duration

class Plugin(Check, frozen=True):
    how: str
    long_pause: Duration | None = None

    def __post_init__(self):
        assert self.how != "invalid"

    async def probe(self, context):
        if self.how == "raise":
            raise RuntimeError("oops")
        if self.how == "exit":
            sys.exit(1)
        if self.how == "cancel":
            raise asyncio.CancelledError
        if self.how == "false":
            return False
        while True:
            try:
                await asyncio.sleep(600)
            except asyncio.CancelledError:
                if self.how != "deaf":
                    raise
"""


def validate(tmp_path, checks, variables):
    return run("validate", write_checks(tmp_path / "c.yaml", checks), **variables)


def test_a_probe_that_misbehaves_is_pending_and_disturbs_nothing(start, tmp_path):
    expected = {
        "raise": "Error",
        "exit": "Error",
        "cancel": "Error",
        "false": "Error",
        "hang": "Timeout",
        "deaf": "Timeout",
    }
    checks = [{"unruly": how, "timeout": "100ms", "invert": True} for how in expected]
    variables = plugins.install(tmp_path, "unruly-checks", "unruly", UNRULY)
    sidecar = start([*checks, {"name": "flag", "file": str(tmp_path / "flag")}], **variables)
    for how, reason in expected.items():
        sidecar.logs(check=f"unruly/{how}", reason=reason, state="pending")
    assert sidecar.logs(check="unruly/raise")["cause"] == "RuntimeError: oops"
    (tmp_path / "flag").touch()
    body = "".join(f"[pending] unruly/{how}\n" for how in expected) + "[ready] flag\n"
    eventually(lambda: sidecar.get("/ready") == (503, body))
    sidecar.process.send_signal(signal.SIGTERM)
    assert sidecar.process.wait(10) == 0


def test_a_plugins_fields_are_validated_and_in_the_schema(tmp_path):
    variables = plugins.install(tmp_path, "unruly-checks", "unruly", UNRULY)
    result = validate(tmp_path, [{"unruly": {"how": "x", "longPause": "ages"}}], variables)
    assert result.returncode == 2
    assert "checks[0].unruly.longPause: 'ages' is not a duration" in result.stderr
    assert "checks[0].unruly: AssertionError" in validate(tmp_path, [{"unruly": "invalid"}], variables).stderr
    assert "longPause" in json.loads(run("schema", **variables).stdout)["$defs"]["Plugin"]["properties"]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import no_such_module", "failed to load 'odd': ModuleNotFoundError"),
        ("Plugin = 1", "other than a sidecar.Check"),
    ],
)
def test_a_plugin_that_does_not_load_names_its_package_and_matters_only_if_configured(tmp_path, source, words):
    variables = plugins.install(tmp_path, "odd-checks", "odd", source)
    result = validate(tmp_path, [{"odd": "x"}], variables)
    assert result.returncode == 2
    assert "the package odd-checks" in result.stderr
    assert words in result.stderr
    assert validate(tmp_path, [{"file": "/"}], variables).returncode == 0


@pytest.mark.parametrize(("kind", "packages"), [("odd", "one and two"), ("file", "one and readygate and two")])
def test_two_packages_may_not_claim_one_kind(tmp_path, kind, packages):
    plugins.install(tmp_path, "one", kind, UNRULY)
    result = validate(tmp_path, [{kind: "x"}], plugins.install(tmp_path, "two", kind, UNRULY))
    assert result.returncode == 2
    assert f"the packages {packages} each provide '{kind}'" in result.stderr


def test_cel_without_the_extra_says_how_to_get_it(tmp_path):
    (tmp_path / "cel_expr_python.py").write_text("raise ImportError")
    result = validate(tmp_path, [{"resource": {"ref": "pod/x", "cel": "true"}}], {"PYTHONPATH": tmp_path})
    assert result.returncode == 2
    assert "--build-arg CEL=true" in result.stderr


def test_kubernetes_asyncio_loads_lightly_with_no_home_and_is_still_whole_for_a_plugin():
    script = """
import pwd, sys
pwd.getpwuid = lambda uid: {}[uid]
import sidecar.kube.with_account, kubernetes_asyncio.config.incluster_config
assert not [name for name in sys.modules if name.startswith("kubernetes_asyncio.client.models.")]
from kubernetes_asyncio import client, config, watch
from kubernetes_asyncio.client.models import V1Secret
import urllib3
print(client.V1Pod(kind="Pod").kind, client.CoreV1Api.__name__, config.load_config.__name__, watch.Watch.__name__)
print(client.Configuration is sidecar.kube.with_account.Configuration, urllib3.util.make_headers(keep_alive=True))
"""
    result = subprocess.run([sys.executable, "-c", script], env=environment(HOME=None), capture_output=True, text=True)
    assert result.stdout == "Pod CoreV1Api load_config Watch\nTrue {'connection': 'keep-alive'}\n", result.stderr


def test_the_example_package_gates_on_a_real_postgresql(start, stack, tmp_path):
    programs = tools.environment("postgresql") / "bin"
    install = ["install", "-q", "--no-index", "--no-deps", "--no-build-isolation", "--target", tmp_path / "site"]
    subprocess.run([sys.executable, "-m", "pip", *install, ROOT / "examples/readygate-postgres"], check=True)
    port, password = free_port(), tmp_path / "password"
    password.write_text("right\n")
    fields = {"address": f"127.0.0.1:{port}", "version": 2, "passwordFile": str(password), "table": 'odd "name'}
    sidecar = start([{"postgres": fields}], PYTHONPATH=tmp_path / "site")
    sidecar.says("DatabaseDown")

    not_root = ["unshare", "--map-user=1000"] if os.geteuid() == 0 else []
    data = ["-D", tmp_path / "data"]
    initdb = [*not_root, programs / "initdb", *data, "-U", "postgres", "-A", "password", f"--pwfile={password}", "-N"]
    subprocess.run(initdb, check=True, capture_output=True)
    server = spawn(
        [*not_root, programs / "postgres", *data, "-h", "127.0.0.1", "-p", port, "-k", ""], stderr=subprocess.DEVNULL
    )
    stack.callback(server.wait)
    stack.callback(server.send_signal, signal.SIGQUIT)
    sidecar.says("NotMigrated")

    def migrate(statement):
        psql = [programs / "psql", f"postgresql://postgres:right@127.0.0.1:{port}", "-c", statement]
        subprocess.run(psql, check=True, capture_output=True)

    table = '"odd ""name"'
    migrate(f"CREATE TABLE {table} (version bigint, dirty boolean); INSERT INTO {table} VALUES (2, true)")
    assert sidecar.status(0.5) == 503
    migrate(f"UPDATE {table} SET dirty = false")
    sidecar.opens()
    migrate(f"UPDATE {table} SET version = 1")
    sidecar.closes()
    password.write_text("wrong")
    sidecar.says("LoginFailed")
