"""`readygate validate`."""

from argparse import Namespace

from sidecar.config import loading
from sidecar.serve import listen
from sidecar.serve.settings import Settings


def run(arguments: Namespace) -> int:
    Settings()
    listen.address()
    checks = loading.load_for_command(arguments.file).checks
    print(f"valid: {len(checks)} check{'s' * (len(checks) != 1)}")
    for check in checks:
        print(f"  {check.name}")
    return 0
