"""The configuration as the value of a variable. The kubelet expands `$(NAME)` there, and turns `$$` into `$`."""

import re

# Bytes. Linux refuses to start a process that has a variable longer than 128 KiB.
MAX_BYTES = 120 << 10


def escape(text: str, earlier_value: str = "") -> str:
    """A `$(NAME)` that the user wrote into the earlier value is meant for the kubelet, and stays as it is."""
    value = text.replace("$", "$$")
    for reference in set(re.findall(r"\$\(\w+\)", earlier_value.replace("$$", ""))):
        value = value.replace(f"${reference}", reference)
    if len(value.encode()) > MAX_BYTES:
        raise ValueError(
            f"the checks are larger than the limit of {MAX_BYTES >> 10} KiB for a variable; put them in a ConfigMap "
            "and add the sidecar by hand, as docs/adopting.md shows"
        )
    return value


def unescape(value: str) -> str:
    return value.replace("$$", "$")
