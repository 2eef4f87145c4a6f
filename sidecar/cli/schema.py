"""`readygate schema`."""

import json
from argparse import Namespace

from sidecar.base.errors import UsageError
from sidecar.config import kinds
from sidecar.config.schema import build


def run(arguments: Namespace) -> int:
    try:
        print(json.dumps(build(kinds.names()), indent=2))
    except ValueError as error:
        raise UsageError(str(error)) from None
    return 0
