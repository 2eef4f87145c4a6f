"""Helm hides what a post-renderer writes to standard error. This module shows the text to the user anyway."""

import os
import re
from contextlib import suppress
from pathlib import Path

# Between Helm and this process there may be a wrapper script, and the shell that runs it.
MAX_ANCESTORS = 4


def tell_user_of_helm(text: str) -> None:
    """If Helm runs this process, also writes the text to Helm's own standard error, or else to the terminal."""
    helm = _helm_process()
    ways = [_reopened_descriptor] if helm else []
    if helm or "HELM_PLUGIN_NAME" in os.environ:
        ways.append(lambda process: os.open("/dev/tty", os.O_WRONLY))
    for way in ways:
        with suppress(OSError), os.fdopen(way(helm), "wb") as stream:
            stream.write(text.encode(errors="backslashreplace"))
            return


def _helm_process() -> int:
    """The id of the Helm process above this process, or 0."""
    process = os.getppid()
    with suppress(OSError):
        for _ in range(MAX_ANCESTORS):
            name, _, fields = Path(f"/proc/{process}/stat").read_text(errors="replace").rpartition(")")
            if re.search(r"\(helm[-_.v0-9]*$", name):
                return process
            process = int(fields.split()[1])
    return 0


def _reopened_descriptor(process: int) -> int:
    flags = os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK  # Otherwise it would hang on a pipe that has no reader.
    descriptor = os.open(f"/proc/{process}/fd/2", flags)
    os.set_blocking(descriptor, True)
    return descriptor
