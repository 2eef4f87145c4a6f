"""The answers that both the supervisor and the worker give."""

TEXT = "text/plain; charset=utf-8"
METRICS = "text/plain; version=0.0.4; charset=utf-8"

HEALTHY = b"ok\n"
HAS_OPENED = b"[ok] the gate has opened in this pod\n"
HAS_NOT_OPENED = b"[ok] the gate has not opened yet, so there is nothing to check again\n"
