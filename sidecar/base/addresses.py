"""Host names, addresses and the names of Kubernetes objects."""

import re
import socket

DEFAULT_PORT = 8711  # Where the sidecar listens.
UNIX = "unix:"  # Before the path of a Unix socket.

_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"


class Address(str):
    """`HOST:PORT`, with an IPv6 host in brackets. With no host it is this pod."""

    @classmethod
    def parse(cls, text: str) -> "Address":
        found = re.fullmatch(r"(\[[^]]*:[^]]*\]|[^]:[]*):([0-9]{1,5})", text)
        if not found or not 0 < int(found[2]) < 65536:
            raise ValueError(f"{text!r} is not an address; write HOST:PORT, like 127.0.0.1:8080 or [::1]:8080")
        if found[1]:
            check_host(found[1].strip("[]"))
        return cls(text)

    @classmethod
    def of(cls, host: str, port: int) -> "Address":
        return cls(f"[{host}]:{port}" if ":" in host else f"{host}:{port}")

    @property
    def host(self) -> str:
        return self.rpartition(":")[0].strip("[]") or "localhost"

    @property
    def port(self) -> int:
        return int(self.rpartition(":")[2])


def check_host(host: str) -> None:
    """Raises ValueError unless the text is a host name or an IP address."""
    if not re.fullmatch(r"(?:[-\w]{1,63}\.)*[-\w]{1,63}\.?", host):
        try:
            socket.inet_pton(socket.AF_INET6, host)
        except (OSError, ValueError):
            raise ValueError(f"{host!r} is not a host name or an IP address") from None


def is_dns_label(text: str) -> bool:
    """A name with no dot, such as the name of a Service or a namespace."""
    return is_dns_name(text) and "." not in text


def is_dns_name(text: str, *, labels: int = 1) -> bool:
    """Whether the text is a valid name for a Kubernetes object, with at least that many parts."""
    return len(text) <= 253 and bool(re.fullmatch(rf"{_LABEL}(?:\.{_LABEL}){{{labels - 1},}}", text))
