"""`readygate inject`."""

import os
import sys
from argparse import Namespace
from pathlib import Path

from sidecar.base import manifests, yamltree
from sidecar.base.errors import UsageError
from sidecar.base.manifests import Manifest
from sidecar.checks.objects import CRDS
from sidecar.cli.helm import tell_user_of_helm
from sidecar.config import loading
from sidecar.config.derived_checks import is_a
from sidecar.inject.add_gates import add_gates
from sidecar.inject.options import Options
from sidecar.inject.remove_gates import remove_gates
from sidecar.inject.writes.kustomize_component import HEADER, component_files, without_generated
from sidecar.inject.writes.manifest_stream import assemble
from sidecar.inject.writes.sidecar_patch import check_patch
from sidecar.plugin.check import ConfiguredCheck


def run(arguments: Namespace) -> int:
    try:
        notes = _inject(arguments)
    except (UsageError, ValueError) as error:
        tell_user_of_helm(f"readygate: {error}\n")
        raise UsageError(str(error)) from None
    text = "".join(f"readygate: {note}\n" for note in notes)
    tell_user_of_helm(text)
    sys.stderr.write(text)
    return 0


def _inject(arguments: Namespace) -> list[str]:
    """Writes the output, and returns notes for the user."""
    if not arguments.paths and os.isatty(0):
        raise UsageError("name the files or folders to gate, or pass manifests on standard input")
    options = _options(arguments)
    documents = manifests.read(arguments.paths or ["-"])
    objects = manifests.all_objects(documents)
    if arguments.kustomize:
        objects = without_generated(objects)
    change = remove_gates(objects, options.deployments) if arguments.remove else add_gates(objects, options)
    if arguments.kustomize:
        _write_component(Path(arguments.kustomize), component_files(objects, change))
        return [*change.notes, f"wrote a Kustomize component to {arguments.kustomize}; list it under `components`"]
    pieces, notes = assemble(documents, change)
    sys.stdout.buffer.writelines(pieces)
    sys.stdout.flush()
    return [*change.notes, *notes]


def _options(arguments: Namespace) -> Options:
    if arguments.remove:
        for flag in ("crd", "config", "sample", "skip", "sidecar_patch"):
            if getattr(arguments, flag):
                raise UsageError(
                    f"--remove removes the whole gate, so it cannot be used with --{flag.replace('_', '-')}"
                )
    elif arguments.image is None:
        raise UsageError("--image is required; give the name of the readygate image that you built")
    elif not arguments.image or not arguments.image.isprintable() or " " in arguments.image:
        raise UsageError(f"--image: {arguments.image!r} is not an image's name")
    return Options(
        arguments.image or "",
        arguments.deployment,
        arguments.namespace or "",
        is_component=bool(arguments.kustomize),
        early_route=arguments.early_route,
        dry_run=arguments.dry_run,
        crds=[crd for value in arguments.crd for crd in _crds_in(value)] if arguments.crd else None,
        samples=manifests.read_objects(arguments.sample) if arguments.sample else None,
        skip=list(filter(None, arguments.skip)) if arguments.skip else None,
        config=loading.parse_file(arguments.config) if arguments.config else None,
        sidecar_patch=_patch_in(arguments.sidecar_patch) if arguments.sidecar_patch else None,
    )


def _write_component(folder: Path, files: dict[str, str]) -> None:
    """No file is replaced until all are written, and never a file that the user wrote."""
    try:
        for path in (folder / name for name in {*files, "kustomization.yml", "Kustomization"}):
            if path.exists() and HEADER.strip().encode() not in path.read_bytes():
                raise UsageError(f"--kustomize: {path} was not written by `inject`; choose a new or empty folder")
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / f".{name}.new").write_text(text, "utf-8")
        for name in files:
            (folder / f".{name}.new").replace(folder / name)
    except OSError as error:
        raise UsageError(f"--kustomize: cannot write to {folder}: {error.strerror}") from None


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
