"""`readygate validate`."""

from argparse import Namespace

from sidecar.config import loading
from sidecar.serve import listen
from sidecar.serve.settings import Settings


def run(arguments: Namespace) -> int:
    Settings()
    listen.address()
    checks = loading.load_for_command(arguments.file).checks
    print("valid: 1 check" if len(checks) == 1 else f"valid: {len(checks)} checks")
    for check in checks:
        print(f"  {check.name}")
    return 0
