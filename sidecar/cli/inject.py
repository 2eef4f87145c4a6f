"""`readygate inject`."""

import sys
from argparse import Namespace

from sidecar.base import manifests
from sidecar.base.errors import UsageError
from sidecar.config import loading
from sidecar.inject import Options, inject


def run(arguments: Namespace) -> int:
    if not arguments.image or not arguments.image.isprintable() or " " in arguments.image:
        raise UsageError(f"--image: {arguments.image!r} is not an image's name")
    if not arguments.paths and sys.stdin.isatty():
        raise UsageError("name the files or folders to gate, or pipe manifests in")
    options = Options(
        arguments.image,
        arguments.deployment or "",
        arguments.namespace or "",
        arguments.early_route,
        crds=loading.crd_checks(arguments.crd, "--crd") if arguments.crd else None,
        samples=manifests.read_objects(arguments.sample) if arguments.sample else None,
        config=loading.parse_file(arguments.config) if arguments.config else None,
    )
    try:
        text, notes = inject(manifests.read(arguments.paths or ["-"]), options)
    except ValueError as error:
        raise UsageError(str(error)) from None
    sys.stdout.buffer.write(text.encode())
    for note in notes:
        print(f"readygate: {note}", file=sys.stderr)
    return 0
