"""Standard output and standard error, which may be closed, full or slow."""

import io
import os
import select
import sys

from sidecar.base.errors import UsageError


class _Stream(io.FileIO):
    """Some parents pass a pipe that does not block. This waits for such a pipe too."""

    def write(self, data: object) -> int:
        while (written := super().write(data)) is None:  # type: ignore[arg-type]
            select.select([], [self], [])
        return written


class _Output(_Stream):
    def write(self, data: object) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:  # The reader has seen enough, as `head` has. That needs no message.
            raise
        except OSError as error:
            raise UsageError(f"cannot write to standard output: {error.strerror}") from None


class _Messages(_Stream):
    """A message that cannot be written is dropped, because there is nowhere to report that."""

    def write(self, data: object) -> int:
        try:
            return super().write(data)
        except OSError:
            return memoryview(data).nbytes  # type: ignore[arg-type]


def prepare() -> None:
    """With PYTHONUNBUFFERED, Python's own streams ignore a short write. A buffered stream writes the rest."""
    # A closed descriptor is filled, so that no file or socket gets its number. Using it still fails.
    for number, useless_mode in ((0, os.O_WRONLY), (1, os.O_RDONLY), (2, os.O_RDONLY)):
        try:
            os.fstat(number)
        except OSError:
            os.set_inheritable(os.open(os.devnull, useless_mode), True)
    sys.stdout = _as_text(_Output(1, "w", closefd=False), line_buffering=False)
    sys.stderr = _as_text(_Messages(2, "w", closefd=False), line_buffering=True)


def _as_text(stream: _Stream, *, line_buffering: bool) -> io.TextIOWrapper:
    encoding = sys.__stdout__.encoding if sys.__stdout__ else "utf-8"
    return io.TextIOWrapper(io.BufferedWriter(stream), encoding, "backslashreplace", line_buffering=line_buffering)
