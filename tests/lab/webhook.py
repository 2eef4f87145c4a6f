"""A webhook server over real TLS, that can be told to misbehave."""

import base64
import contextlib
import json
import socket
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.lab.certificates import Certificate
from tests.lab.local import free_port

SUCCESS = {"status": "Success", "message": None}  # Many serializers write what is not set as null.


class Webhook:
    def __init__(self, *names, host="127.0.0.1", port=None, ca=None):
        self.host, self.port, self.ca = host, port or free_port(), ca or Certificate()
        self.names = names or ("127.0.0.1",)
        self.serve(self.ca.issue(*self.names))
        self.fault = None
        self.fault_for = lambda request: self.fault
        self.pause, self.moved, self.patch = 0, None, None
        self.allows = lambda request: True
        self.calls = []  # (path, headers, review)
        self._server = None

    def serve(self, certificate):
        self.certificate, self.tls = certificate, certificate.server_context()

    def by_url(self, path="/review", **changes):
        return {"url": f"https://127.0.0.1:{self.port}{path}", "caBundle": self.ca.bundle} | changes

    def by_service(self, **changes):
        name, namespace, _ = self.names[0].split(".")
        return {"service": {"name": name, "namespace": namespace} | changes, "caBundle": self.ca.bundle}

    def start(self):
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        server_class = type("Server", (_Server,), {"address_family": family, "webhook": self})
        self._server = server_class((self.host, self.port), _Handler)
        self._server.stopped = threading.Event()
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def stop(self):
        if server := self._server:
            self._server = None
            server.stopped.set()
            server.shutdown()
            server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def finish_request(self, request, address):
        with contextlib.suppress(OSError):
            if self.webhook.fault != "plain http":
                request = self.webhook.tls.wrap_socket(request, server_side=True)
            with request:
                if self.webhook.fault == "plain http":
                    request.recv(4096)
                    request.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
                else:
                    super().finish_request(request, address)


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        webhook = self.server.webhook
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        webhook.calls.append((self.path, dict(self.headers), review))
        request, fault = review["request"], webhook.fault_for(review["request"])
        if self.path.partition("?")[0] == webhook.moved:
            self._start(307)
            return
        self.server.stopped.wait(webhook.pause)
        response = {"uid": {"wrong uid": "another", "no uid": ""}.get(fault, request["uid"])}
        if review["kind"] == "ConversionReview":
            converted = [item | {"apiVersion": request["desiredAPIVersion"]} for item in request["objects"]]
            converted = [] if fault == "nothing converted" else converted
            result = {"status": "Failure", "message": "no can do"} if fault == "failure" else SUCCESS
            response |= {"result": result, "convertedObjects": converted}
        else:
            response |= {"allowed": webhook.allows(request), "status": {"message": "too big"}}
            if fault == "denial with 500":
                response |= {"allowed": False, "status": {"code": 500, "message": "the cache is not started"}}
            if webhook.patch:
                response |= {
                    "patchType": "JSONPatch",
                    "patch": base64.b64encode(json.dumps(webhook.patch).encode()).decode(),
                }
        answer = {"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}
        if fault == "hang":
            self.server.stopped.wait(30)
        elif fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        elif fault == "endless":
            self._start(200)
            while True:
                self.wfile.write(b" " * 65536)
        else:
            self._start({"redirect": 307, "error": 500, "not found": 404}.get(fault, 200))
            self.wfile.write(
                b"<html>hello</html>" if fault in ("html", "error", "not found") else json.dumps(answer).encode()
            )

    def _start(self, status):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Location", "/elsewhere")
        self.end_headers()
