"""What `wait` and `check` print."""

import asyncio
import shutil
import sys
from time import monotonic

from sidecar.engine.gate import Gate
from sidecar.kube.access import LoginTimer
from sidecar.plugin.results import NOT_CHECKED, Result

# Seconds between two redraws on a terminal.
REDRAW = 0.1


def _one_line(text: str) -> str:
    """Causes quote peers, whose control characters must not reach a terminal."""
    return "".join(char if char.isprintable() else " " for char in text)


def table(results: dict[str, Result]) -> str:
    rows = [("CHECK", "STATE", "REASON", "CAUSE")]
    for name, result in results.items():
        rows.append((name, result.state, result.reason, result.cause))
        if result.remedy:
            rows.append(("", "", "", f"fix: {result.remedy}"))
    widths = [max(len(row[column]) for row in rows) for column in range(3)]
    return "\n".join(_one_line("  ".join([*map(str.ljust, row, widths), row[3]])).rstrip() for row in rows)


def _line(name: str, result: Result) -> str:
    return _one_line(f"[{result.state}] {name}" + (f": {result.reason}: {result.cause}" if result.cause else ""))


class Progress:
    """A line for each change or, on a terminal, a list that is redrawn in place."""

    def __init__(self, gate: Gate, login: LoginTimer) -> None:
        self._gate, self._login, self._started = gate, login, monotonic()
        login.before_start = self._erase  # A login may write a prompt, which must not be drawn over.
        self._height = 0
        self._timer = asyncio.get_running_loop().call_later(REDRAW, self._draw) if sys.stdout.isatty() else None

    def check_changed(self, name: str, result: Result) -> None:
        if not self._timer:
            print(_line(name, result), flush=True)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._erase()

    def report_ready(self) -> None:
        if warnings := {name: result for name, result in self._gate.results.items() if result.is_warning}:
            print(f"readygate: warning: these checks passed in spite of a problem:\n{table(warnings)}", file=sys.stderr)
        print(f"ready after {self._elapsed()}: {len(self._gate.results)} of {len(self._gate.results)} checks")

    def report_timeout(self) -> None:
        waiting = self._gate.waiting() or dict.fromkeys(sorted(self._gate.to_confirm), NOT_CHECKED)
        print(f"readygate: timed out after {self._elapsed()}, still waiting for:\n{table(waiting)}", file=sys.stderr)

    def report_failure(self, results: dict[str, Result]) -> None:
        print(f"readygate: failed after {self._elapsed()}:\n{table(results)}", file=sys.stderr)

    def _elapsed(self) -> str:
        return f"{monotonic() - self._started:.1f}s"

    def _draw(self) -> None:
        if not self._login.is_running:
            waiting, total, size = self._gate.waiting(), len(self._gate.results), shutil.get_terminal_size()
            heading = f"{total - len(waiting)} of {total} checks ready, {monotonic() - self._started:.0f}s"
            lines = [heading, *(_line(*pair) for pair in waiting.items())]
            self._replace([line[: size.columns - 1] for line in lines[: max(size.lines - 2, 1)]])
        self._timer = asyncio.get_running_loop().call_later(REDRAW, self._draw)

    def _erase(self) -> None:
        if self._height:
            self._replace([])

    def _replace(self, lines: list[str]) -> None:
        up = f"\x1b[{self._height}F" if self._height else ""
        print(up, *(f"{line}\x1b[K\n" for line in lines), "\x1b[J", sep="", end="", flush=True)
        self._height = len(lines)
