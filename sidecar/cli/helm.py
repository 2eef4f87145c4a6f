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
    if not helm and "HELM_PLUGIN_NAME" not in os.environ:
        return
    for path in (f"/proc/{helm}/fd/2", "/dev/tty"):
        # Without O_NONBLOCK, opening would hang on a pipe that has no reader.
        with suppress(OSError), os.fdopen(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK), "wb") as stream:
            os.set_blocking(stream.fileno(), True)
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
