"""Things that go wrong between a pod and its API server: how each begins, and how it ends."""

import json
from dataclasses import dataclass

from tests.lab.certificates import Certificate
from tests.lab.control_plane import SERVER_NAMES
from tests.lab.proxy import response


@dataclass
class Scene:
    plane: object
    pod: object
    proxy: object
    rules: list

    def grant(self):
        self.pod.grant(*self.rules)

    def heal(self):
        self.proxy.heal()

    def revoke(self):
        self.pod.grant()
        self.proxy.cut()

    def expire_token(self):
        (self.pod.folder / "token").write_text("expired")
        old = f"Bearer {self.pod.token}".encode()
        self.proxy.rewrite = lambda data: data.replace(old, b"Bearer expired")
        self.proxy.cut()

    def rotate_token(self):
        ca = (self.pod.folder / "ca.crt").read_bytes()
        self.pod.renew()
        (self.pod.folder / "ca.crt").write_bytes(ca)

    def change_ca(self):
        self.ca = Certificate()
        self.proxy.tls = self.ca.issue(*SERVER_NAMES).server_context()
        self.proxy.cut()

    def publish_ca(self):
        self.ca.write(self.pod.folder, "ca")


GONE = json.dumps({"type": "ERROR", "object": {"kind": "Status", "code": 410, "message": "too old"}}).encode() + b"\n"
# What a watch may deliver just before its connection is cut.
LAST_WORDS = {"cut": b"", "cut-mid-line": b'{"type": "DELETED", "obj', "410-in-stream": GONE}

FAULTS = {
    "down": (lambda scene: scene.proxy.refuse(), Scene.heal),
    "black-holed": (lambda scene: scene.proxy.black_hole(), Scene.heal),
    "429": (lambda scene: scene.proxy.fail_with(response(429, Retry_After=1)), Scene.heal),
    "500": (lambda scene: scene.proxy.fail_with(response(500)), Scene.heal),
    "garbage": (lambda scene: scene.proxy.fail_with(response(200, b'{"items": "<html>"}')), Scene.heal),
    "not-http": (lambda scene: scene.proxy.fail_with(b"\x00\xff" * 99), Scene.heal),
    "410": (lambda scene: scene.proxy.fail_with(response(410)), Scene.heal),
    "token-rotated": (Scene.expire_token, Scene.rotate_token),
    "ca-rotated": (Scene.change_ca, Scene.publish_ca),
    "rbac-removed": (Scene.revoke, Scene.grant),
}
