"""A TCP proxy that cuts, stalls and delays connections, and that can stand in for a failing API server."""

import contextlib
import json
import re
import select
import socket
import ssl
import threading
import time

from tests.lab.local import free_port


class Proxy:
    """Given a certificate and a CA it ends TLS on both sides, so that it sees requests and can answer them."""

    def __init__(self, upstream_port, certificate=None, upstream_ca=None):
        self.port, self._upstream_port = free_port(), upstream_port
        self.tls = certificate and certificate.server_context()
        self._upstream_tls = upstream_ca and upstream_ca.client_context()
        self.flowing = threading.Event()  # While it is clear, answers are delayed.
        self.flowing.set()
        self.swallowing = False
        self.answer = None  # A function from a request's target to raw bytes, or to None to pass it on.
        self.rewrite = lambda data: data
        self.bytes_passed = 0
        self.requests = []  # (time, target)
        self._links, self._listener = set(), None
        self.listen()

    def listen(self):
        if not self._listener:
            self._listener = socket.create_server(("127.0.0.1", self.port), backlog=256)
            threading.Thread(target=self._accept, args=[self._listener], daemon=True).start()

    def refuse(self):
        if listener := self._listener:
            self._listener = None
            listener.shutdown(socket.SHUT_RDWR)
            listener.close()
        self.cut()

    def cut(self, last_words=b""):
        """Closes every connection. A watch first gets these bytes, as a chunk of its stream."""
        for link in list(self._links):
            link.last_words = last_words

    def stall(self):
        """The connections that are open now go silent for good, as behind a load balancer that lost them."""
        for link in list(self._links):
            link.stalled = True

    def black_hole(self):
        self.swallowing = True
        self.stall()

    def fail_with(self, answer):
        self.answer = lambda target: answer
        self.cut()

    def heal(self):
        self.swallowing, self.answer = False, None
        self.listen()

    def watches(self):
        return sum(link.watching and not link.stalled for link in list(self._links))

    def targets(self, since=0):
        return [target for when, target in self.requests if when >= since]

    def _accept(self, listener):
        with contextlib.suppress(OSError):
            while True:
                link = _Link(listener.accept()[0], self.swallowing)
                self._links.add(link)
                threading.Thread(target=self._serve, args=[link], daemon=True).start()

    def _serve(self, link):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            client, upstream = stack.enter_context(link.socket), None
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if not link.stalled:
                upstream = stack.enter_context(socket.create_connection(("127.0.0.1", self._upstream_port)))
                upstream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if self.tls:
                    client = stack.enter_context(self.tls.wrap_socket(client, server_side=True))
                    upstream = stack.enter_context(
                        self._upstream_tls.wrap_socket(upstream, server_hostname="localhost")
                    )
            self._pump(link, client, upstream)
        self._links.discard(link)

    def _pump(self, link, client, upstream):
        while link.last_words is None:
            for source in select.select([client] if link.stalled else [client, upstream], [], [], 0.02)[0]:
                if (data := _receive(source)) == b"":
                    return
                if not data or link.stalled:
                    continue
                self.bytes_passed += len(data)
                if source is upstream:
                    self.flowing.wait()
                    link.watching = link.asked_to_watch
                    client.sendall(data)
                    continue
                if line := re.match(rb"[A-Z]+ (\S+) HTTP/1.1\r\n", data):
                    target = line[1].decode()
                    self.requests.append((time.monotonic(), target))
                    link.asked_to_watch, link.watching = "watch=1" in target, False
                    if answer := self.answer and self.answer(target):
                        client.sendall(answer)
                        return
                upstream.sendall(self.rewrite(data))
        if link.watching and link.last_words:
            client.sendall(b"%x\r\n%s\r\n" % (len(link.last_words), link.last_words))


class _Link:
    def __init__(self, accepted, stalled):
        self.socket, self.stalled = accepted, stalled
        self.asked_to_watch = self.watching = False
        self.last_words = None


def _receive(source):
    source.setblocking(False)
    try:
        return source.recv(1 << 16)
    except (ssl.SSLWantReadError, BlockingIOError):
        return None
    finally:
        source.setblocking(True)


def response(status, body=None, **headers):
    body = body or json.dumps({"kind": "Status", "code": status, "message": "made to fail"}).encode()
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {status} X\r\n{lines}Connection: close\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body
