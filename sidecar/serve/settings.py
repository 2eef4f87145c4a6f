"""The environment variables that tune the sidecar."""

import os
import sys
from typing import NamedTuple

from sidecar.base.errors import UsageError, choose_from
from sidecar.plugin.fields import Duration


class Settings(NamedTuple):
    log_level: str
    log_format: str
    rest_after: float


def load() -> Settings:
    try:
        rest_after = Duration.parse(os.environ.get("READYGATE_REST_AFTER", "").strip() or "30s")
    except ValueError as error:
        raise UsageError(f"READYGATE_REST_AFTER: {error}") from None
    return Settings(
        _choice("READYGATE_LOG_LEVEL", "info", ["debug", "info", "warning", "warn", "error"]),
        _choice("READYGATE_LOG_FORMAT", "console" if sys.stderr.isatty() else "json", ["json", "console"]),
        rest_after,
    )


def _choice(variable: str, default: str, choices: list[str]) -> str:
    value = os.environ.get(variable, "").strip().lower() or default
    if value not in choices:
        raise UsageError(f"{variable}: {value!r} is not known; {choose_from(value, choices)}")
    return value
