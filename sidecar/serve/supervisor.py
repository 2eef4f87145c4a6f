"""The process that lives as long as the container. It owns the port, and runs a worker when one is needed.

Its memory is all that the sidecar costs at rest, so it uses only a small part of the standard library.
The worker is a fork of this process, and makes the large imports after the fork.
"""

import json
import os
import selectors
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from sidecar.base.errors import UsageError
from sidecar.base.process import exit_now
from sidecar.serve.handover import OPENED, REFUSED, RESTING, SAVED, Handover
from sidecar.serve.opened import OpenedMarker
from sidecar.serve.settings import Settings
from sidecar.serve.standby import Standby

# Seconds before a worker that died is replaced. The pause doubles while workers keep dying.
FIRST_BACKOFF, MAX_BACKOFF = 0.1, 10.0
# Seconds that the worker gets after SIGTERM before it is killed, so that both processes end within a second.
STOP_TIMEOUT = 0.8


class Supervisor:
    def __init__(
        self, listener: socket.socket, settings: Settings, opened: OpenedMarker, work: Callable[[Handover], int]
    ) -> None:
        self._listener, self._settings, self._opened, self._work = listener, settings, opened, work
        self._selector = selectors.PollSelector()
        self._standby = Standby(listener, self._selector, opened)
        self._stopping = False
        self._saved = ""
        self._deaths = 0
        self._refusal = ""
        self._worker = 0  # Its process id, while it runs.
        self._exit_cause = ""
        self._unread = bytearray()

    def run(self) -> int:
        self._catch_signals()
        backoff = FIRST_BACKOFF
        while not self._stopping:
            began = time.monotonic()
            self._run_worker()
            if self._refusal:
                raise UsageError(self._refusal)
            self._standby.begin()
            if self._standby.metrics is not None:
                self._serve_until(lambda: self._stopping or self._standby.needs_worker)
            elif not self._stopping:
                has_lasted = time.monotonic() - began > MAX_BACKOFF
                backoff = FIRST_BACKOFF if has_lasted or not self._deaths else min(2 * backoff, MAX_BACKOFF)
                self._deaths += 1
                self._log_death(backoff)
                self._serve_until(lambda: self._stopping, time.monotonic() + backoff)
        return 0

    def _run_worker(self) -> None:
        """Returns when the worker has ended."""
        with self._start_worker() as channel:
            channel.setblocking(False)
            self._unread.clear()
            self._selector.register(channel, selectors.EVENT_READ, lambda: self._receive(channel))
            self._serve_until(lambda: self._stopping or not self._worker)
            for number, timeout in ((signal.SIGTERM, STOP_TIMEOUT), (signal.SIGKILL, 1 - STOP_TIMEOUT)):
                if self._worker:
                    os.kill(self._worker, number)
                    self._serve_until(lambda: not self._worker, time.monotonic() + timeout)
            if channel in self._selector.get_map():
                self._receive(channel)  # Its last messages may not have been read yet.
            with suppress(KeyError):
                self._selector.unregister(channel)

    def _start_worker(self) -> socket.socket:
        connections = self._standby.hand_over()
        ours, theirs = socket.socketpair()
        try:
            self._worker = os.fork()
        except OSError as error:  # The pod is out of memory or of process ids.
            self._exit_cause = f"the worker could not be started: {error.strerror}"
        else:
            if not self._worker:
                ours.close()
                self._become_worker(connections, theirs)
        for copy in (theirs, *connections):
            copy.close()
        return ours

    def _become_worker(self, connections: list[socket.socket], channel: socket.socket) -> None:
        code = 1
        try:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            self._standby.close_copies()
            code = self._work(
                Handover(
                    self._settings,
                    self._listener,
                    connections,
                    channel,
                    saved=self._saved,
                    has_opened=self._opened.is_set,
                    deaths=self._deaths,
                )
            )
        except BaseException:
            sys.excepthook(*sys.exc_info())
        finally:
            exit_now(code)  # The worker must never return into the supervisor's loop.

    def _serve_until(self, is_done: Callable[[], bool], deadline: float = float("inf")) -> None:
        while not is_done() and (now := time.monotonic()) < deadline:
            wake_at = min(deadline, self._standby.next_deadline)
            for key, _ in self._selector.select(None if wake_at == float("inf") else wake_at - now):
                key.data()
            self._standby.expire()

    def _receive(self, channel: socket.socket) -> None:
        with suppress(BlockingIOError):
            while data := channel.recv(1 << 16):
                *lines, self._unread = (self._unread + data).split(b"\n")
                for line in lines:
                    self._take_message(*json.loads(line))
            self._selector.unregister(channel)

    def _take_message(self, name: str, text: str) -> None:
        if name == OPENED:
            self._opened.set()
        elif name == SAVED:
            self._saved = text
        elif name == RESTING:
            self._standby.metrics = text.encode()
        elif name == REFUSED:
            self._refusal = text

    def _catch_signals(self) -> None:
        """Python writes the number of each signal into a pipe, which wakes the selector."""
        read_end, write_end = os.pipe()
        os.set_blocking(write_end, False)
        signal.set_wakeup_fd(write_end)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGCHLD):
            signal.signal(number, lambda *_: None)
        self._selector.register(read_end, selectors.EVENT_READ, lambda: self._take_signals(os.read(read_end, 256)))

    def _take_signals(self, numbers: bytes) -> None:
        if signal.SIGTERM in numbers or signal.SIGINT in numbers:
            self._stopping = True
        # As the first process of a container, this process also inherits the children of `exec` checks.
        with suppress(ChildProcessError):
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if child[0] == self._worker:
                    self._worker, self._exit_cause = 0, _describe_exit(os.waitstatus_to_exitcode(child[1]))

    def _log_death(self, backoff: float) -> None:
        fields = {
            "event": "worker died",
            "cause": self._exit_cause,
            "restart_in": backoff,
            "level": "error",
            "timestamp": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        }
        as_text = " ".join(f"{name}={value!r}" for name, value in fields.items())
        with suppress(OSError):
            print(json.dumps(fields) if self._settings.log_format == "json" else as_text, file=sys.stderr, flush=True)


def _describe_exit(code: int) -> str:
    if code == -signal.SIGKILL:
        return f"the worker was killed by signal {-code}, perhaps at the memory limit"
    return f"the worker was killed by signal {-code}" if code < 0 else f"the worker exited with code {code}"
