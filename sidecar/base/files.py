"""Reads the files that users name."""

import json

from sidecar.base.errors import UsageError


def display_name(path: str) -> str:
    return "standard input" if path == "-" else path


def read_text(path: str, limit: int) -> str:
    """UTF-8, or the UTF-16 that PowerShell writes."""
    data = read_bytes(path, limit)
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        problem = f"not {error.encoding.upper()} at byte {error.start}; save it as UTF-8"
        raise UsageError(f"{display_name(path)}: {problem}") from None


def read_bytes(path: str, limit: int) -> bytes:
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"{display_name(path)}: cannot be read: {error.strerror}") from None
    if len(data) > limit:
        raise UsageError(f"{display_name(path)}: larger than the limit of {limit >> 20} MiB")
    return data
