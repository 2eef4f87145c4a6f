"""Runs a command, and turns its errors into exit codes. Each command imports only what it needs."""

import gc
import sys

from sidecar.base.errors import UsageError
from sidecar.base.process import exit_now
from sidecar.cli import streams


def main() -> None:
    gc.disable()  # Until the imports are done. They make many objects, and few of those are garbage.
    streams.prepare()
    try:
        code = _run_command()
        sys.stdout.flush()
    except UsageError as error:
        print(f"readygate: {error}", file=sys.stderr)
        code = 2
    except KeyboardInterrupt:
        code = 130
    except BrokenPipeError:
        code = 141
    exit_now(code)


def _run_command() -> int:
    if sys.argv[1:] == ["serve"]:  # As in the image. The parser would add a fifth to the memory at rest.
        from sidecar.cli.serve import serve

        return serve()
    from importlib import import_module

    from sidecar.cli.arguments import parse_arguments

    try:
        arguments = parse_arguments()
    except SystemExit as stop:  # After --help, --version or a mistake.
        return int(stop.code or 0)
    code: int = import_module(f"sidecar.cli.{arguments.command}").run(arguments)
    return code
