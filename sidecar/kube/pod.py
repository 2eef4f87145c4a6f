"""Which pod this process runs in. The supervisor uses this module, so it imports little."""

import binascii
import json
import os
import socket

ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


class Pod:
    def __init__(self, namespace: str, name: str, uid: str) -> None:
        self.namespace = namespace
        self.name = name
        self.uid = uid  # Empty if the token does not name a pod.


def in_a_pod() -> bool:
    return "KUBERNETES_SERVICE_HOST" in os.environ


def own_pod() -> Pod:
    """Raises OSError if the service account is not mounted."""
    namespace = _read("namespace")
    try:
        # The token names the pod that it was issued to. Under hostNetwork the host name does not.
        claims = _read("token").split(".")[1].replace("-", "+").replace("_", "/")
        pod = json.loads(binascii.a2b_base64(claims + "=="))["kubernetes.io"]["pod"]
        return Pod(namespace, pod["name"], pod["uid"])
    except (LookupError, ValueError):
        return Pod(namespace, socket.gethostname(), "")


def _read(name: str) -> str:
    with open(f"{ACCOUNT}/{name}") as file:
        return file.read().strip()
