"""What the user asked `inject` for."""

from collections.abc import Sequence
from typing import NamedTuple

from sidecar.base.manifests import Manifest
from sidecar.config.loading import Config
from sidecar.plugin.check import ConfiguredCheck


class Options(NamedTuple):
    image: str
    deployments: Sequence[str] = ()
    namespace: str = ""
    sidecar_patch: Manifest | None = None
    is_component: bool = False
    # For each of the following, None keeps what an earlier run was given.
    early_route: bool | None = None
    dry_run: bool | None = None
    crds: Sequence[ConfiguredCheck | Manifest] | None = None  # By name, or whole.
    samples: Sequence[Manifest] | None = None
    config: Config | None = None
    skip: list[str] | None = None
