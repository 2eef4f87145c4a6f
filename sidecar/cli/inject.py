"""`readygate inject`."""

import os
import sys
from argparse import Namespace

from sidecar.base import manifests, yamltree
from sidecar.base.errors import UsageError
from sidecar.base.manifests import Manifest
from sidecar.checks.objects import CRDS
from sidecar.config import loading
from sidecar.config.derived_checks import is_a
from sidecar.inject import inject
from sidecar.inject.options import Options
from sidecar.inject.patch import check_patch
from sidecar.plugin.check import ConfiguredCheck


def run(arguments: Namespace) -> int:
    if not arguments.image or not arguments.image.isprintable() or " " in arguments.image:
        raise UsageError(f"--image: {arguments.image!r} is not an image's name")
    if not arguments.paths and sys.stdin.isatty():
        raise UsageError("name the files or folders to gate, or pipe manifests in")
    options = Options(
        arguments.image,
        arguments.deployment or "",
        arguments.namespace or "",
        early_route=arguments.early_route,
        dry_run=arguments.dry_run,
        crds=[crd for value in arguments.crd for crd in _crds_in(value)] if arguments.crd else None,
        samples=manifests.read_objects(arguments.sample) if arguments.sample else None,
        config=loading.parse_file(arguments.config) if arguments.config else None,
        sidecar_patch=_patch_in(arguments.sidecar_patch) if arguments.sidecar_patch else None,
    )
    try:
        text, notes = inject(manifests.read(arguments.paths or ["-"]), options)
    except ValueError as error:
        raise UsageError(str(error)) from None
    sys.stdout.buffer.write(text.encode())
    for note in notes:
        print(f"readygate: {note}", file=sys.stderr)
    return 0


def _patch_in(path: str) -> Manifest:
    try:
        documents = yamltree.parse(loading.read_file(path), unique_keys=True)
        return check_patch(documents[0].data() if len(documents) == 1 else None)
    except yamltree.YamlError as error:
        raise error.located(path) from None
    except ValueError as error:
        raise UsageError(f"{path}: {error}") from None


def _crds_in(value: str) -> list[ConfiguredCheck] | list[Manifest]:
    """The value of `--crd` is a file or a folder of CRDs, or else it holds names."""
    is_path = os.path.exists(value)  # noqa: PTH110 - Path raises an error on a long list of names.
    if not is_path and not value.endswith((".yaml", ".yml", ".json")):
        return loading.crd_checks([value], "--crd")
    if crds := [manifest for manifest in manifests.read_objects([value]) if is_a(manifest, CRDS)]:
        return crds
    raise UsageError(f"--crd: there is no CRD in {value}")
