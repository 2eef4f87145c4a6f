"""Lengths of time, as people write them."""

import re

_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_NUMBER = r"[0-9]{1,12}(?:\.[0-9]*)?|\.[0-9]+"
_PART = rf"({_NUMBER})({'|'.join(_UNITS)})"
DURATION_PATTERN = rf"{_NUMBER}|(?:{_PART})+"


class Duration(float):
    """Seconds, written as in Kubernetes (`500ms`, `1m30s`) or as a number."""

    @classmethod
    def parse(cls, text: str) -> "Duration":
        if re.fullmatch(_NUMBER, text):
            return cls(text)
        if not re.fullmatch(f"(?:{_PART})+", text):
            raise ValueError(f"{text!r} is not a duration; write it like 500ms, 1m30s or 2")
        return cls(sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text)))
