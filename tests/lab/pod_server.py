"""Runs in a pod. After a delay, it serves webhooks that allow everything, and an aggregated API of one kind."""

import json
import signal
import ssl
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DELAY, GROUP = float(sys.argv[1]), sys.argv[2]
REPORTS = {"name": "reports", "singularName": "report", "namespaced": False, "kind": "Report", "verbs": ["list"]}
ANSWERS = {
    f"/apis/{GROUP}/v1": {"kind": "APIResourceList", "groupVersion": f"{GROUP}/v1", "resources": [REPORTS]},
    f"/apis/{GROUP}/v1/reports": {"kind": "ReportList", "items": []},
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        answer = ANSWERS.get(self.path.partition("?")[0])
        self.answer(200 if answer else 404, {"apiVersion": "v1"} | (answer or {}))

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        response = {"uid": request["uid"], "allowed": True, "result": {"status": "Success"}}
        if wanted := request.get("desiredAPIVersion"):
            response["convertedObjects"] = [item | {"apiVersion": wanted} for item in request["objects"]]
        self.answer(200, review | {"response": response})

    def answer(self, status, content):
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


signal.signal(signal.SIGTERM, lambda *_: sys.exit())
time.sleep(DELAY)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("/tls/tls.crt", "/tls/tls.key")
server = ThreadingHTTPServer(("", 9443), Handler)
server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
server.serve_forever()
