"""Runs a command, and turns its errors into exit codes. Each command imports only what it needs."""

import gc
import io
import sys

from sidecar.base.errors import UsageError
from sidecar.base.process import exit_now


def main() -> None:
    gc.disable()  # Until the imports are done. They make many objects, and few of those are garbage.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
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

    from sidecar.cli.arguments import build_parser

    arguments = build_parser().parse_args()
    code: int = import_module(f"sidecar.cli.{arguments.command}").run(arguments)
    return code
