"""Runs in a pod, in place of an operator. It serves webhooks that allow everything, and an aggregated API of one kind.

It speaks TLS and plain HTTP on each port, and keeps its connections alive, as a Go server does. Its variables are:

    LATE        seconds before it listens on PORTS; it listens on HEALTH at once
    DENY, MARK  deny every object, or add the annotation `marked` to it
    FORBID_API  answer 403 for the aggregated API
    PANIC       hang up on an object that has no defaults, and say so in the log
    SELF_FIRST  a Service of its own that it must reach before it listens
    LEADER_ONLY listen only while it holds a lock, which is free when the holder's pod has gone
    REGISTER    a webhook configuration that it creates, REGISTER_AFTER seconds after it listens
"""

import base64
import json
import os
import signal
import socket
import ssl
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
REPORTS = {"name": "reports", "singularName": "report", "namespaced": False, "kind": "Report", "verbs": ["list"]}
MARK = [{"op": "add", "path": "/metadata/annotations", "value": {"marked": "yes"}}]
setting = os.environ.get


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        if self.request.recv(1, socket.MSG_PEEK) == b"\x16":
            self.request = tls.wrap_socket(self.request, server_side=True)
        super().setup()

    def log_message(self, *_):
        pass

    def do_GET(self):
        root, *rest = self.path.partition("?")[0].strip("/").split("/")
        if root == "apis" and setting("FORBID_API"):
            self.answer({}, 403)
        elif root == "openapi" or (root == "apis" and not rest):
            self.answer({}, 404)
        elif len(rest) == 2:
            self.answer({"kind": "APIResourceList", "groupVersion": "/".join(rest), "resources": [REPORTS]})
        else:
            self.answer({"kind": "ReportList", "items": []})

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        if setting("PANIC") and request.get("object") and not request["object"]["metadata"].get("uid"):
            print("panic", flush=True)
            self.close_connection = True
            return
        response = {"uid": request["uid"], "allowed": not setting("DENY"), "result": {"status": "Success"}}
        if wanted := request.get("desiredAPIVersion"):
            response["convertedObjects"] = [item | {"apiVersion": wanted} for item in request["objects"]]
        elif setting("MARK"):
            response |= {"patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(MARK).encode()).decode()}
        self.answer(review | {"response": response})

    def answer(self, content, status=200):
        body = json.dumps({"apiVersion": "v1"} | content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_):
        pass


def listen(ports):
    for port in filter(None, ports.split(",")):
        threading.Thread(target=Server(("", int(port)), Handler).serve_forever, daemon=True).start()


def api(method, path, body=None, content_type="json"):
    headers = {
        "Authorization": f"Bearer {(ACCOUNT / 'token').read_text()}",
        "Content-Type": f"application/{content_type}",
    }
    url, data = f"https://{setting('KUBERNETES_SERVICE_HOST')}{path}", body and json.dumps(body).encode()
    trust = ssl.create_default_context(cafile=ACCOUNT / "ca.crt")
    request = urllib.request.Request(url, data, headers, method=method)
    return json.load(urllib.request.urlopen(request, context=trust, timeout=5))


def retry(action):
    while True:
        try:
            return action()
        except OSError:
            time.sleep(0.5)


def lead():
    namespace = f"/api/v1/namespaces/{(ACCOUNT / 'namespace').read_text()}"
    try:
        api("POST", f"{namespace}/configmaps", {"metadata": {"name": "lock"}, "data": {"holder": setting("HOSTNAME")}})
    except OSError:
        pods = [pod["metadata"]["name"] for pod in api("GET", f"{namespace}/pods")["items"]]
        if api("GET", f"{namespace}/configmaps/lock")["data"]["holder"] not in pods:
            api("DELETE", f"{namespace}/configmaps/lock")
        raise


def register():
    configuration = json.loads(setting("REGISTER"))
    collection = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
    api("PATCH", f"{collection}/{configuration['metadata']['name']}?fieldManager=op", configuration, "apply-patch+yaml")


signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("/certs/tls.pem")
listen(setting("HEALTH", ""))
time.sleep(float(setting("LATE", "3")))
if service := setting("SELF_FIRST"):
    retry(lambda: socket.create_connection((setting(f"{service}_SERVICE_HOST"), 8081), 1).close())
if setting("LEADER_ONLY"):
    retry(lead)
listen(setting("PORTS", "9443"))
if setting("REGISTER"):
    time.sleep(float(setting("REGISTER_AFTER", "0")))
    retry(register)
time.sleep(1e6)
