"""`exec`: this command exits 0."""

import asyncio
import os
import signal
from contextlib import suppress
from subprocess import DEVNULL, STDOUT

from sidecar import Broken, Check, Context, NotReady

KEPT_OUTPUT = 500  # Bytes from the end of the output, for the log.
ADD_THE_PROGRAM = (
    "the program must be in the sidecar's image; the default image has only Python, "
    "so build the image with --target full to get a shell and coreutils"
)


class ExecCheck(Check, frozen=True):
    command: tuple[str, ...]

    def __post_init__(self) -> None:
        if not self.command or not self.command[0] or any("\0" in word for word in self.command):
            raise ValueError("`command` must be a program and its arguments, like [test, -s, /data/catalog]")
        if len(self.command) == 1 and " " in self.command[0] and not os.access(self.command[0], os.X_OK):
            raise ValueError("there is no shell to split `command`; write it as a list, or as [sh, -c, '...']")

    def label(self) -> str:
        return self.command[0]

    async def probe(self, context: Context) -> None:
        process = _Process()
        try:
            await asyncio.get_running_loop().subprocess_exec(
                lambda: process, *self.command, stdin=DEVNULL, stderr=STDOUT, start_new_session=True
            )
            code = await asyncio.shield(process.exited)
            process.kill_group()
            await asyncio.wait([process.drained], timeout=0.1)
        except OSError as error:
            cause = f"{self.command[0]} cannot be started: {error.strerror}"
            raise Broken("CommandNotRun", cause, ADD_THE_PROGRAM) from None
        finally:
            process.end()
        output = process.output.decode(errors="replace").strip()
        if code < 0:
            raise Broken("CommandFailed", f"the command was killed by signal {-code}: {output}".removesuffix(": "))
        if code:
            raise NotReady("CommandFailed", f"the command exited with code {code}: {output}".removesuffix(": "))


class _Process(asyncio.SubprocessProtocol):
    """Unlike asyncio's own, it does not wait for children that hold the output open."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self.exited: asyncio.Future[int] = self._loop.create_future()
        self.drained: asyncio.Future[None] = self._loop.create_future()
        self.output = b""
        self._transport: asyncio.SubprocessTransport | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.SubprocessTransport)
        self._transport = transport

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.output = (self.output + data[-KEPT_OUTPUT:])[-KEPT_OUTPUT:]

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self.drained.set_result(None)

    def process_exited(self) -> None:
        assert self._transport
        self.exited.set_result(self._transport.get_returncode() or 0)

    def kill_group(self) -> None:
        if self._transport:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._transport.get_pid(), signal.SIGKILL)

    def end(self) -> None:
        self.kill_group()
        if transport := self._transport:
            self.exited.add_done_callback(lambda _: transport.close())
