"""Stands in for the tunnel through which the API server of k3s and of many managed clusters reaches pods."""

import json
import socket
import socketserver
import threading
from contextlib import suppress

LAB_ADDRESSES = ("10.244.0.", "10.99.0.1")
WEBHOOK_PORT = 9443


class Tunnel(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    fault = None  # For the webhooks' port: "502" or "hang".

    def __init__(self, folder):
        path, self._settings = f"{folder}/tunnel.sock", folder / "egress.json"
        connection = {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": path}}}
        settings = {"apiVersion": "apiserver.k8s.io/v1beta1", "kind": "EgressSelectorConfiguration"}
        settings["egressSelections"] = [{"name": "cluster", "connection": connection}]
        self._settings.write_text(json.dumps(settings))
        super().__init__(path, _Handler)

    @property
    def flags(self):
        return ["--enable-aggregator-routing", f"--egress-selector-config-file={self._settings}"]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        host, _, port = self.rfile.readline().split()[1].decode().rpartition(":")
        while self.rfile.readline().strip():
            pass
        fault = self.server.fault if int(port) == WEBHOOK_PORT else None
        with suppress(OSError):
            if fault == "hang":
                self.connection.settimeout(40)
                self.connection.recv(1)
            elif not fault and host.startswith(LAB_ADDRESSES):
                self._connect(host, int(port))
            self.wfile.write(b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n")

    def _connect(self, host, port):
        with suppress(OSError), socket.create_connection((host, port)) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=_copy, args=(self.connection, far), daemon=True).start()
            _copy(far, self.connection)


def _copy(source, target):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)
