"""Reads the files that users name."""

import sys
from contextlib import nullcontext
from pathlib import Path

from sidecar.base.errors import UsageError


def display_name(path: str) -> str:
    return "standard input" if path == "-" else path


def read_text(path: str, limit: int) -> str:
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"{display_name(path)}: not UTF-8 at byte {error.start}; save it as UTF-8") from None


def read_bytes(path: str, limit: int) -> bytes:
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"{path}: cannot be read: {error.strerror}") from None
    if len(data) > limit:
        raise UsageError(f"{display_name(path)}: larger than the limit of {limit >> 20} MiB")
    return data
