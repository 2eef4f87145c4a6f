"""HTTP headers and gRPC metadata, whose values may come from files."""

import re

from sidecar import Broken, Fields, UsageError, read_text

MAX_FILE_BYTES = 1 << 20


class FromFile(Fields, frozen=True):
    """A value that is read again for each request, because tokens are replaced."""

    file: str
    prefix: str = ""


Headers = dict[str, str | FromFile]

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


def check_headers(headers: Headers, name_pattern: str) -> None:
    for name, value in headers.items():
        if not re.fullmatch(name_pattern, name):
            raise ValueError(f"{name!r} cannot be a header's name")
        if _CONTROL.search(value if isinstance(value, str) else value.prefix):
            raise ValueError(f"the value of {name} must be one line")


def read_headers(headers: Headers) -> dict[str, str]:
    return {name: value if isinstance(value, str) else _read(value) for name, value in headers.items()}


def _read(source: FromFile) -> str:
    try:
        value = read_text(source.file, MAX_FILE_BYTES).strip()
    except UsageError as error:
        raise Broken("UnreadableFile", str(error), "mount the file in the sidecar's container") from None
    if _CONTROL.search(value):
        raise Broken("UnreadableFile", f"{source.file} holds more than one line", "keep only the value in the file")
    return source.prefix + value
