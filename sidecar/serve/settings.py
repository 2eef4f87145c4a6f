"""The environment variables that tune the sidecar."""

import os
import sys
from collections.abc import Mapping

from sidecar.base.duration import Duration
from sidecar.base.errors import UsageError, choose_from


class Settings:
    def __init__(self, variables: Mapping[str, str] = os.environ) -> None:
        levels, default_format = ["debug", "info", "warning", "warn", "error"], _default_format()
        self.log_level = _choice(variables, "READYGATE_LOG_LEVEL", "info", levels)
        self.log_format = _choice(variables, "READYGATE_LOG_FORMAT", default_format, ["json", "console"])
        self.rest_after = _duration(variables, "READYGATE_REST_AFTER", 30)
        self.open_after = _duration(variables, "READYGATE_OPEN_AFTER", float("inf"))


def _default_format() -> str:
    return "console" if sys.stderr.isatty() else "json"


def _choice(variables: Mapping[str, str], name: str, default: str, choices: list[str]) -> str:
    value = variables.get(name, "").strip().lower() or default
    if value not in choices:
        raise UsageError(f"{name}: {value!r} is not known; {choose_from(value, choices)}")
    return value


def _duration(variables: Mapping[str, str], name: str, default: float) -> float:
    text = variables.get(name, "").strip()
    try:
        return Duration.parse(text) if text else default
    except ValueError as error:
        raise UsageError(f"{name}: {error}") from None
