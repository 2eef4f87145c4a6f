"""What an earlier run left in the manifests, and which of it the user has edited since."""

import hashlib
import json
from typing import NamedTuple

import msgspec

from sidecar.base.manifests import annotation, name_of
from sidecar.checks.objects import Object
from sidecar.config import loading
from sidecar.config.loading import Config
from sidecar.inject.inventory import Inventory
from sidecar.inject.views import Workload
from sidecar.plugin.check import ConfiguredCheck

FILE = "config.yaml"
SOURCES = "readygate/sources"  # The annotation that holds `Sources` as JSON.


class Sources(Object, omit_defaults=True):
    """What a run made itself. A later run replaces only that. Each check is recorded by its name and its hash."""

    manifests: dict[str, str] = {}
    crd: dict[str, str] = {}
    sample: dict[str, str] = {}
    routes: list[str] = []
    early_route: bool = True
    dry_run: bool = True


class Earlier(NamedTuple):
    text: str = ""
    config: Config = Config(checks=())
    sources: Sources = Sources()

    def checks_from(self, source: dict[str, str]) -> list[ConfiguredCheck]:
        return [check for check in self.config.checks if source.get(check.name) == hash_of(check)]

    def users_config(self) -> Config:
        """What came from `--config`, and what was added or edited by hand."""
        made = self.checks_from(self.sources.manifests | self.sources.crd | self.sources.sample)
        routes = tuple(name for name in self.config.early_route if name not in self.sources.routes)
        names = {check.name for check in made}
        return Config(early_route=routes, checks=tuple(c for c in self.config.checks if c.name not in names))


def hash_of(check: ConfiguredCheck) -> str:
    return hashlib.sha256(json.dumps(check.to_config(), sort_keys=True).encode()).hexdigest()[:8]


def earlier_run(inventory: Inventory, workload: Workload) -> Earlier:
    if not (config_map := inventory.config_map_of(workload)):
        return Earlier()
    try:
        text = msgspec.convert(config_map.get("data"), dict[str, str])[FILE]
    except (msgspec.MsgspecError, KeyError):
        raise ValueError(f"ConfigMap {name_of(config_map)} has lost its {FILE}; remove it") from None
    return Earlier(
        text, loading.parse(text, f"ConfigMap {name_of(config_map)}"), _sources(annotation(config_map, SOURCES))
    )


def _sources(text: str) -> Sources:
    try:
        return msgspec.json.decode(text, type=Sources)
    except msgspec.MsgspecError:  # Then every check counts as the user's, and none is lost.
        return Sources()
