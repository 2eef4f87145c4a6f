"""What each image holds, and that readygate works in it."""

import json
import re

import pytest
import yaml

from sidecar.config import kinds
from tests.lab.demo_operator import ACCEPTED, pod_in
from tests.lab.gated_pod import CATALOG
from tests.lab.local import eventually
from tests.lab.node import RESTRICTED, image, python
from tests.lab.objects import name_of
from tests.lab.sidecar import write_checks

SYSTEM_CAS = "/etc/ssl/certs/ca-certificates.crt"
CONTENTS = """
import importlib.metadata, json, os, re, ssl
records = open("/var/lib/dpkg/status").read()
packages = re.findall(r"^Package: (.*)", records, re.M)
print(json.dumps({
    "programs": os.listdir("/usr/bin"),
    "shells": [path for path in ("/bin", "/sbin", "/usr/sbin") if os.path.exists(path)],
    "wheels": [found.name for found in importlib.metadata.distributions()],
    "packages": packages,
    "with no licence": [name for name in packages if not os.path.exists(f"/usr/share/doc/{name}/copyright")],
    "system": open("/etc/os-release").read(),
    "CAs": ssl.create_default_context().cert_store_stats()["x509_ca"],
}))
"""


@pytest.mark.parametrize("variable", ["E2E_IMAGE", "E2E_CEL_IMAGE", "E2E_FULL_IMAGE"])
def test_every_kind_works(demo, node, tmp_path, variable):
    api_server = node.api.get("/api/v1/namespaces/default/services/kubernetes")["spec"]["clusterIP"]
    expression = {"cel": "metadata.name.startsWith('kube-')"} if variable == "E2E_CEL_IMAGE" else {}
    checks = [
        {"api": demo.crd},
        {"apply": {"object": {"apiVersion": "v1", "kind": "ConfigMap"}}},
        {"resource": {"ref": "configmap/kube-root-ca.crt"} | expression},
        {"grpc": "127.0.0.1:50051"},
        {"http": {"url": f"https://{api_server}/version", "status": [200, 401]}},
        {"dns": "localhost"},
        {"file": SYSTEM_CAS},
        {"exec": python("pass")},
        {"tcp": "127.0.0.1:9443"},
        {"any": [{"file": "/"}]},
    ]
    items = demo.objects(delay=0)
    catalog = {"name": "catalog", "image": node.image, "securityContext": RESTRICTED}
    pod_in(items)["containers"].append(catalog | {"command": python(f"open('/dev/shm/on', 'w')\n{CATALOG}")})
    # The cluster has no server with a public certificate, so its own CA takes the place of the system's.
    pod_in(items)["volumes"].append({"name": "cas", "configMap": {"name": "kube-root-ca.crt"}})
    patch = {"volumeMounts": [{"name": "cas", "mountPath": SYSTEM_CAS, "subPath": "ca.crt"}]}
    (tmp_path / "patch.yaml").write_text(yaml.safe_dump(patch))
    options = ["--config", write_checks(tmp_path / "c.yaml", checks), "--sidecar-patch", tmp_path / "patch.yaml"]
    demo.install(demo.inject(items, *options, "--image", image(variable)))
    assert demo.first_apply() == ACCEPTED
    results = json.loads(demo.run_in(demo.pods()[0], "readygate", "readygate", "check", "-o", "json"))["checks"]
    assert [result for result in results if result["state"] != "ready"] == []
    assert {result["name"].partition("/")[0] for result in results} == set(kinds.BUILT_IN)


def test_the_small_image_has_no_shell_and_scanners_can_see_what_it_has(gated):
    found = json.loads(gated([{"file": "/"}]).once_running().run(*python(CONTENTS)))
    assert [name for name in found["programs"] if not name.startswith("python3")] == found["shells"] == []
    assert {"readygate", "aiohttp"} <= set(found["wheels"]) and "pip" not in found["wheels"]
    assert {"libc6", "libssl3t64", "python3.13-minimal", "ca-certificates"} <= set(found["packages"])
    assert found["with no licence"] == []
    assert "ID=debian" in found["system"] and found["CAs"] > 100


def test_it_has_bytecode_for_all_that_it_imports(gated, node):
    pod = gated([{"crd": "a.b.c"}, {"grpc": ":1"}, {"http": "http://127.0.0.1:1"}]).once_running()
    imports = re.findall("code object from (.*)", pod.run("python", "-v", "-m", "sidecar", "check", errors=True))
    assert any("/asyncio/__pycache__/" in path for path in imports)
    assert [path for path in imports if ".pyc" not in path] == []


def test_what_the_small_image_lacks_is_named_with_its_build_option(gated, node):
    pod = gated([{"exec": ["sh", "-c", "true"]}])
    pod.says("CommandNotRun")
    assert "--target full" in pod.log()
    describe = [
        "describe",
        "pod",
        "-n",
        pod.namespace,
        name_of(gated([{"resource": {"ref": "a/b", "cel": "x"}}]).manifest),
    ]
    eventually(lambda: "--build-arg CEL=true" in node.kubectl(*describe), 120, 0.5)


def test_the_example_plugin_installs_into_the_full_image(gated):
    gated([{"postgres": {"address": "127.0.0.1:5432", "version": 1}}], image=image("E2E_PLUGIN_IMAGE")).says(
        "DatabaseDown"
    )
