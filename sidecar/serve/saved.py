"""What one worker passes to the next, through the supervisor."""

import msgspec

from sidecar.plugin.results import State


class CheckHistory(msgspec.Struct, array_like=True):
    state: State | None = None
    summary: str = ""  # The last reason and remedy that were logged.
    transitions: dict[State, int] = {}
    time_to_ready: float | None = None


class Saved(msgspec.Struct):
    started_at: float  # By the monotonic clock, which all processes share.
    was_open: bool = False
    forced_open: str = ""  # If READYGATE_OPEN_AFTER has opened the gate: what it was still waiting for.
    is_replacement: bool | None = None
    time_to_open: float | None = None
    checks: dict[str, CheckHistory] = {}
    expired_delays: dict[str, list[str]] = {}
    events_sent: dict[str, int] = {}
    api_requests: int = 0
    cpu_seconds: float = 0

    good_config: bytes | None = None  # The contents of the last configuration file that was good.
    seen_config: str = ""  # A hash of the last contents that were read, good or bad.
    config_is_valid: bool = True
    reloads: int = 0
    reload_failures: int = 0
