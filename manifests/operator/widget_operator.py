"""A demonstration operator that starts as slowly as real ones do, and knows nothing of readygate.

It installs its own CRD, makes a certificate, puts that into the caBundles, and only then serves its
conversion and validating webhooks. It needs Python and the cryptography package, which readygate's image has.
"""

import base64
import ipaddress
import json
import os
import re
import signal
import ssl
import sys
import tempfile
import time
import urllib.error
import urllib.request
import uuid
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

Json = dict[str, Any]

ACCOUNT = Path(os.environ.get("WIDGET_ACCOUNT", "/var/run/secrets/kubernetes.io/serviceaccount"))
DELAY = float(os.environ.get("WIDGET_DELAY", "2"))  # Before the CRD, and again before the webhooks.
PORT = int(os.environ.get("WIDGET_PORT", "9443"))
IN_POD = "WIDGET_ACCOUNT" not in os.environ
NAMESPACE = (ACCOUNT / "namespace").read_text().strip()

CRD = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.example.com"
CONFIGURATION = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/widget-operator"
COUNT = {"v1": "size", "v2": "replicas"}  # What each version calls the one field.


def api(path: str, patch: object = None, patch_type: str = "") -> Any:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    request = urllib.request.Request(
        f"https://{f'[{host}]' if ':' in host else host}:{port}{path}",
        json.dumps(patch).encode() if patch else None,
        {"Authorization": f"Bearer {(ACCOUNT / 'token').read_text()}", "Content-Type": f"application/{patch_type}"},
        method="PATCH" if patch else "GET",
    )
    trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trust.load_verify_locations(ACCOUNT / "ca.crt")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=trust))
    with opener.open(request, timeout=10) as response:
        return json.load(response)


def persist(step: Callable[[], object]) -> None:
    """Its permissions may still be on their way, or another replica may be writing too."""
    while True:
        try:
            step()
            return
        except urllib.error.URLError as error:
            print(f"trying again: {error}", flush=True)
            time.sleep(0.2)


def install_crd() -> None:
    def version(name: str) -> Json:
        spec = {"type": "object", "properties": {COUNT[name]: {"type": "integer"}}}
        schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
        return {"name": name, "served": True, "storage": name == "v1", "schema": schema}

    service = {"namespace": NAMESPACE, "name": "widget-operator", "path": "/convert"}
    client = {"service": service} if IN_POD else {"url": f"https://127.0.0.1:{PORT}/convert"}
    crd = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.example.com"},
        "spec": {
            "group": "example.com",
            "scope": "Namespaced",
            "names": {"plural": "widgets", "singular": "widget", "kind": "Widget"},
            "versions": [version(name) for name in COUNT],
            "conversion": {
                "strategy": "Webhook",
                "webhook": {"clientConfig": client, "conversionReviewVersions": ["v1"]},
            },
        },
    }
    api(f"{CRD}?fieldManager=widget-operator&force=true", crd, "apply-patch+yaml")


def make_certificate() -> tuple[ssl.SSLContext, bytes]:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name.from_rfc4514_string(f"CN={uuid.uuid4()}")
    names = [x509.DNSName(f"widget-operator.{NAMESPACE}.svc"), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(days=365))
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .sign(key, SHA256())
        .public_bytes(Encoding.PEM)
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(certificate + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        context.load_cert_chain(file.name)
    return context, certificate


def add_to_bundle(path: str, client_config: str, certificate: bytes) -> None:
    """Keeps the last few certificates, which other replicas may still be serving."""
    found = client = api(path)
    for key in client_config.split("/"):
        client = client[int(key) if key.isdigit() else key]
    others = re.findall(rb"-----BEGIN.*?END CERTIFICATE-----\n", base64.b64decode(client.get("caBundle", "")), re.S)
    bundle = base64.b64encode(b"".join([*others[-15:], certificate])).decode()
    patch = [
        {"op": "test", "path": "/metadata/resourceVersion", "value": found["metadata"]["resourceVersion"]},
        {"op": "add", "path": f"/{client_config}/caBundle", "value": bundle},
    ]
    api(path, patch, "json-patch+json")


def count_in(widget: Json) -> int:
    return int(widget.get("spec", {}).get(COUNT[widget["apiVersion"].split("/")[1]], 0))


def convert(request: Json) -> Json:
    wanted = request["desiredAPIVersion"]
    field = COUNT[wanted.split("/")[1]]
    converted = [widget | {"apiVersion": wanted, "spec": {field: count_in(widget)}} for widget in request["objects"]]
    return {"result": {"status": "Success"}, "convertedObjects": converted}


def validate(request: Json) -> Json:
    if not request.get("object"):  # controller-runtime denies such a request too.
        return {"allowed": False, "status": {"code": 400, "message": "there is no object to judge"}}
    if count_in(request["object"]) > 10:
        return {"allowed": False, "status": {"message": "a widget has at most 10 replicas"}}
    return {"allowed": True}


class Webhooks(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        response = (convert if self.path.startswith("/convert") else validate)(request)
        body = json.dumps(review | {"response": {"uid": request["uid"], **response}}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    time.sleep(DELAY)
    persist(install_crd)
    print("installed the CRD", flush=True)
    tls, certificate = make_certificate()
    persist(lambda: add_to_bundle(CRD, "spec/conversion/webhook/clientConfig", certificate))
    persist(lambda: add_to_bundle(CONFIGURATION, "webhooks/0/clientConfig", certificate))
    time.sleep(DELAY)
    server = ThreadingHTTPServer(("" if IN_POD else "127.0.0.1", PORT), Webhooks)
    server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    print("serving the webhooks", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
