"""Each form that a kubeconfig can take. A form writes its files, and says who the user then is."""

import base64
import json
import sys
from pathlib import Path
from typing import NamedTuple

from sidecar.inject.writes.yaml_text import block_text
from tests.lab.certificates import Certificate
from tests.lab.local import free_port

V1, V1BETA1 = "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"
MASTERS = "system:masters"


class Refused(NamedTuple):
    """Neither program gets through, and readygate's message has these words."""

    words: str


class Form(NamedTuple):
    expected: str | Refused  # The user's name, as the API server sees it.
    user: dict | None = None
    cluster: dict | None = None
    files: dict | None = None  # To write beside the kubeconfig.
    kubeconfig: str = "{folder}/config"  # The value of KUBECONFIG.
    arguments: tuple = ()
    variables: dict | None = None
    encoding: str = "utf-8"
    context: dict | None = None

    def write(self, plane, folder):
        """Returns the variables for both programs."""
        folder.mkdir()
        text = block_text(config(plane, self.user, self.cluster, self.context))
        for name, content in ({"config": text.encode(self.encoding)} | (self.files or {})).items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
            (folder / name).chmod(0o700)
        variables = {"KUBECONFIG": self.kubeconfig} | (self.variables or {})
        return {name: value.format(folder=folder) for name, value in variables.items()}


def config(plane, user=None, cluster=None, context=None, name="test"):
    cluster = {"server": plane.url, "certificate-authority-data": plane.ca.bundle} | (cluster or {})
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name} | (context or {})}],
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user or {"token": plane.token}}],
    }


def script(status, *, before="", version=V1):
    """The source of a credential plugin. `status` is a Python expression."""
    return (
        f"#!{sys.executable}\nimport json, os, sys, time\ninfo = json.loads(os.environ['KUBERNETES_EXEC_INFO'])\n"
        f"{before}\nprint(json.dumps(dict(apiVersion={version!r}, kind='ExecCredential', status={status})))\n"
    )


def plugin(**fields):
    return {"exec": {"apiVersion": V1, "command": "./login", "interactiveMode": "Never"} | fields}


def encoded(data):
    return base64.b64encode(data).decode()


def token_forms(plane):
    token = {"token": plane.token}
    return {
        "token": Form("admin"),
        "wrong token": Form(Refused("Unauthorized"), {"token": "wrong"}),
        "token with a line break": Form(Refused("token"), {"token": f"{plane.token}\nx"}),
        "token file with a newline": Form("admin", {"tokenFile": "token"}, files={"token": f"{plane.token}\r\n"}),
        "token file that is missing": Form(Refused("nowhere"), {"tokenFile": "nowhere"}),
        "token and a missing token file": Form("admin", token | {"tokenFile": "nowhere"}),
        "token and password": Form(Refused("both"), token | {"username": "a", "password": "b"}),
        "as": Form("jo", token | {"as": "jo", "as-groups": [MASTERS]}),
        "as, with everything": Form(
            "jo",
            token
            | {"as": "jo", "as-uid": "7", "as-groups": ["a", MASTERS], "as-user-extra": {"x.test/a b": ["1", "é"]}},
        ),
        "as a user with no rights": Form(Refused('User "nobody"'), token | {"as": "nobody"}),
        "as-groups alone": Form(Refused("`as`"), token | {"as-groups": [MASTERS]}),
        "auth-provider that was removed": Form(Refused("gcp"), {"auth-provider": {"name": "gcp"}}),
    }


def tls_forms(plane):
    client = plane.ca.issue("x", subject=f"CN=holder,O={MASTERS}")
    data = {"client-certificate-data": client.bundle, "client-key-data": encoded(client.key_pem)}
    paths, files = {"client-certificate": "c", "client-key": "k"}, {"c": client.pem, "k": client.key_pem}
    no_ca = {"certificate-authority-data": None}
    return {
        "certificate as data": Form("holder", data),
        "certificate as files": Form("holder", paths, files=files),
        "certificate twice": Form(Refused("both"), data | paths, files=files),
        "certificate with no key": Form(Refused("client-key"), {"client-certificate-data": client.bundle}),
        "CA as a file": Form("admin", None, no_ca | {"certificate-authority": "ca"}, {"ca": plane.ca.pem}),
        "CA with a comment": Form(
            "admin", None, {"certificate-authority-data": encoded("# Zürich\n".encode() + plane.ca.pem)}
        ),
        "CA of the system": Form(
            "admin", None, no_ca, {"ca": plane.ca.pem}, variables={"SSL_CERT_FILE": "{folder}/ca"}
        ),
        "wrong CA": Form(Refused("certificate"), None, {"certificate-authority-data": Certificate().bundle}),
        "insecure": Form("admin", None, no_ca | {"insecure-skip-tls-verify": True}),
        "insecure with a CA": Form(Refused("insecure-skip-tls-verify"), None, {"insecure-skip-tls-verify": True}),
        "server name": Form("admin", None, {"tls-server-name": "kubernetes.test"}),
        "wrong server name": Form(Refused("other.test"), None, {"tls-server-name": "other.test"}),
        "server with a final slash": Form("admin", None, {"server": f"{plane.url}/"}),
        "no server": Form(Refused("server"), None, {"server": ""}, variables={"KUBERNETES_MASTER": nowhere()}),
        "proxy of an unknown sort": Form(Refused("ftp"), None, {"proxy-url": "ftp://127.0.0.1:1"}),
    }


def plugin_forms(plane):
    token, client = repr({"token": plane.token}), plane.ca.issue("x", subject=f"CN=holder,O={MASTERS}")
    pair = repr({"clientCertificateData": client.pem.decode(), "clientKeyData": client.key_pem.decode()})
    good, failing = {"login": script(token)}, {"login": script(token, before="sys.exit('the login failed')")}
    extension = {"extensions": [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}]}
    cluster_info = {"server": plane.url, "certificate-authority-data": plane.ca.bundle, "config": {"audience": "a"}}
    as_yaml = block_text({"apiVersion": V1, "kind": "ExecCredential", "status": {"token": plane.token}})
    wanted = {"cluster": cluster_info, "interactive": False}
    wants_cluster = script(token, before=f"assert info['spec'] == {wanted}")
    return {
        "plugin with a relative path": Form("admin", plugin(), files=good),
        "plugin on the PATH": Form("admin", plugin(command="login"), files=good, variables={"PATH": "{folder}"}),
        "plugin of v1beta1": Form(
            "admin",
            plugin(apiVersion=V1BETA1, interactiveMode=None, args=None, env=None),
            files={"login": script(token, version=V1BETA1)},
        ),
        "plugin with arguments and variables": Form(
            "admin",
            plugin(args=[plane.token[:5]], env=[{"name": "REST", "value": plane.token[5:]}]),
            files={"login": script("dict(token=sys.argv[1] + os.environ['REST'])")},
        ),
        "plugin that gives a certificate": Form("holder", plugin(), files={"login": script(pair)}),
        "plugin that wants the cluster": Form(
            "admin", plugin(provideClusterInfo=True), extension, {"login": wants_cluster}
        ),
        "plugin that gives nulls": Form(
            "admin", plugin(), files={"login": script(f"dict({token}, clientKeyData=None)")}
        ),
        "plugin that prints YAML": Form("admin", plugin(), files={"login": f"#!/bin/sh\necho '{as_yaml}'"}),
        "plugin that is slow": Form("admin", plugin(), files={"login": script(token, before="time.sleep(6)")}),
        "plugin and as": Form("jo", plugin() | {"as": "jo", "as-groups": [MASTERS]}, files=good),
        "plugin beside a token": Form("admin", plugin() | {"token": plane.token}, files=failing),
        "plugin that fails": Form(Refused("the login failed"), plugin(), files=failing),
        "plugin that is missing": Form(Refused("get it here"), plugin(command="nowhere", installHint="get it here")),
        "plugin that gives nothing": Form(Refused("token"), plugin(), files={"login": script("{}")}),
        "plugin of another version": Form(Refused(V1BETA1), plugin(), files={"login": script(token, version=V1BETA1)}),
        "plugin of v1alpha1": Form(
            Refused("v1alpha1"), plugin(apiVersion="client.authentication.k8s.io/v1alpha1"), files=good
        ),
        "plugin with no interactiveMode": Form(Refused("interactiveMode"), plugin(interactiveMode=None), files=good),
        "plugin that needs a terminal": Form(Refused("terminal"), plugin(interactiveMode="Always"), files=good),
    }


def file_forms(plane):
    broken = json.dumps(config(plane, {"token": "wrong"}, {"server": nowhere()}))
    other = json.dumps(config(plane, cluster={"server": nowhere()}, name="other"))
    user_only = json.dumps({"users": [{"name": "far", "user": {"tokenFile": "token"}}]})
    twice = config(plane)
    twice["users"] *= 2
    both = "{folder}/config:{folder}/second"
    return {
        "UTF-16": Form("admin", encoding="utf-16"),
        "byte-order mark": Form("admin", encoding="utf-8-sig"),
        "in the home folder": Form(
            "admin", files={".kube/config": json.dumps(config(plane))}, kubeconfig="", variables={"HOME": "{folder}"}
        ),
        "first file wins": Form("admin", files={"second": broken}, kubeconfig=both),
        "first file names the context": Form("admin", files={"second": other}, kubeconfig=both),
        "--context": Form(
            "admin", files={"first": other}, kubeconfig="{folder}/first:{folder}/config", arguments=("--context=test",)
        ),
        "missing and empty files": Form("admin", files={"0": ""}, kubeconfig="/nowhere::{folder}/0:{folder}/config"),
        "paths belong to their own file": Form(
            "admin",
            files={"far/users": user_only, "far/token": plane.token},
            kubeconfig="{folder}/config:{folder}/far/users",
            context={"user": "far"},
        ),
        "--kubeconfig that is missing": Form(Refused("/nowhere"), arguments=("--kubeconfig=/nowhere",)),
        "--context that is missing": Form(Refused("did you mean 'test'"), arguments=("--context=tset",)),
        "a name twice": Form(Refused("twice"), files={"config": json.dumps(twice)}),
        "a second file that is not YAML": Form(
            Refused("second:1"), files={"second": f"token: [{plane.token}}}"}, kubeconfig=both
        ),
    }


def nowhere():
    return f"https://127.0.0.1:{free_port()}"


def all_forms(plane):
    return token_forms(plane) | tls_forms(plane) | plugin_forms(plane) | file_forms(plane)


def write_plugin(plane, folder, source, **fields):
    """Returns the path of a kubeconfig that uses this plugin."""
    return Form("", plugin(**fields), files={"login": source}).write(plane, Path(folder, "kube"))["KUBECONFIG"]
