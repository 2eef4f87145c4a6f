"""Types for the fields of a check."""

import re
import socket
from typing import Annotated, Self

import msgspec

Port = Annotated[int, msgspec.Meta(ge=1, le=65535)]

_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_NUMBER = r"[0-9]{1,12}(?:\.[0-9]*)?|\.[0-9]+"
_PART = rf"({_NUMBER})({'|'.join(_UNITS)})"
DURATION_PATTERN = rf"{_NUMBER}|(?:{_PART})+"
_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"


class Duration(float):
    """Seconds, written as in Kubernetes (`500ms`, `1m30s`) or as a number."""

    @classmethod
    def parse(cls, text: str) -> Self:
        if re.fullmatch(_NUMBER, text):
            return cls(text)
        if not re.fullmatch(f"(?:{_PART})+", text):
            raise ValueError(f"{text!r} is not a duration; write it like 500ms, 1m30s or 2")
        return cls(sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text)))


class Address(str):
    """`HOST:PORT`, with an IPv6 host in brackets. With no host it is this pod."""

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(r"(\[[^]]*:[^]]*\]|[^]:[]*):([0-9]{1,5})", text)
        if not found or not 0 < int(found[2]) < 65536:
            raise ValueError(f"{text!r} is not an address; write HOST:PORT, like 127.0.0.1:8080 or [::1]:8080")
        if found[1]:
            check_host(found[1].strip("[]"))
        return cls(text)

    @property
    def host(self) -> str:
        return self.rpartition(":")[0].strip("[]") or "localhost"

    @property
    def port(self) -> int:
        return int(self.rpartition(":")[2])


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def check_host(host: str) -> None:
    if not re.fullmatch(r"(?:[-\w]{1,63}\.)*[-\w]{1,63}\.?", host):
        try:
            socket.inet_pton(socket.AF_INET6, host)
        except (OSError, ValueError):
            raise ValueError(f"{host!r} is not a host name or an IP address") from None


def is_dns_name(text: str, *, labels: int = 1) -> bool:
    """Whether it is a name as Kubernetes wants them, of at least that many labels."""
    return len(text) <= 253 and bool(re.fullmatch(rf"{_LABEL}(?:\.{_LABEL}){{{labels - 1},}}", text))


def check_pattern(pattern: str) -> None:
    try:
        re.compile(pattern)
    except (re.error, OverflowError) as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
