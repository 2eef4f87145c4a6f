"""`readygate probe`: asks the sidecar in this container. It is the exec probe of a sidecar that has no port."""

import re
import time
from argparse import Namespace

from sidecar.base.errors import UsageError
from sidecar.serve import listen

# Seconds to wait for the sidecar to listen. The kubelet's first probe can come before the sidecar has started.
START_WAIT, RETRY = 2.0, 0.02
# Seconds for the answer. The sidecar holds a request for at most 60 s, and the kubelet has its own timeout.
ANSWER_TIMEOUT = 120.0


def run(arguments: Namespace) -> int:
    if not re.fullmatch(r"/[!-~]*", arguments.path):
        raise UsageError(f"{arguments.path!r} is not a path; write it like /ready?wait=9")
    where, deadline = listen.address(), time.monotonic() + START_WAIT
    while True:
        try:
            head, _, body = _ask(where, arguments.path).partition("\r\n\r\n")
        except OSError as error:
            if time.monotonic() < deadline:
                time.sleep(RETRY)
                continue
            head, body = "", f"the sidecar does not answer at {where}: {error.strerror or error}\n"
        print(body, end="")
        return 0 if head.split(" ")[1:2] == ["200"] else 1


def _ask(where: str, path: str) -> str:
    with listen.connect(where, ANSWER_TIMEOUT) as connection, connection.makefile("rb") as answer:
        connection.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        return answer.read().decode(errors="replace")
