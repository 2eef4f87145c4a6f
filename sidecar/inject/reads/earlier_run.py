"""What an earlier run left in the manifests, and which of it the user has edited since."""

from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from sidecar.base.manifests import Manifest, annotation, name_of
from sidecar.checks.objects import Object
from sidecar.config import loading
from sidecar.config.loading import INLINE, Config
from sidecar.inject.reads import release_0_1_0
from sidecar.inject.reads.fields import OWNER, SOURCES, Workload
from sidecar.inject.reads.inventory import Inventory
from sidecar.inject.undo_record import Record, hash_of
from sidecar.plugin.check import ConfiguredCheck


class Sources(Object, omit_defaults=True):
    """What a run made itself. A later run replaces only that. Each check is recorded by its name and its hash."""

    owner: str = ""
    manifests: dict[str, str] = {}
    crd: dict[str, str] = {}
    sample: dict[str, str] = {}
    routes: list[str] = []
    edited_services: list[str] = []  # They had `publishNotReadyAddresses: false`.
    early_route: bool | None = None  # What the user has chosen, if anything.
    dry_run: bool | None = None
    skip: list[str] = []
    removed_probes: list[str] = []  # Those that the user has taken from the sidecar with a patch.
    undo: Record | None = None  # For the edits of the workload outside the sidecar's container.


class Earlier(NamedTuple):
    value: str = ""  # Of READYGATE_INLINE_CONFIG.
    config: Config = Config(checks=())
    sources: Sources = Sources()
    config_map: Manifest | None = None  # Only if release 0.1.0 made it.

    def checks_from(self, source: dict[str, str]) -> list[ConfiguredCheck]:
        return [check for check in self.config.checks if source.get(check.name) == hash_of_check(check)]

    def users_config(self) -> Config:
        """What came from `--config`, and what was added or edited by hand."""
        made = self.checks_from(self.sources.manifests | self.sources.crd | self.sources.sample)
        routes = tuple(name for name in self.config.early_route if name not in self.sources.routes)
        names = {check.name for check in made}
        return Config(early_route=routes, checks=tuple(c for c in self.config.checks if c.name not in names))


def hash_of_check(check: ConfiguredCheck) -> str:
    return hash_of(check.to_config())


def earlier_run(inventory: Inventory, workload: Workload) -> Earlier:
    config_map = release_0_1_0.config_map_of(inventory, workload)
    sources = sources_of(workload, config_map)
    if config_map:
        text = release_0_1_0.files_in(config_map)[release_0_1_0.FILE]
        config = loading.parse(text, f"ConfigMap {name_of(config_map)}")
        return Earlier(text.replace("$", "$$"), config, sources, config_map)
    if not workload.is_gated:
        return Earlier()
    variables = workload.sidecar.env if workload.sidecar else []
    if not (value := next((str(v.get("value", "")) for v in variables if v.get("name") == INLINE), "")):
        return Earlier(sources=sources)
    return Earlier(value, loading.parse(unescape(value), f"{INLINE} of {workload.title}"), sources)


def unescape(value: str) -> str:
    """As the kubelet does with the value of a variable."""
    return value.replace("$$", "$")


def generated_for(inventory: Inventory, workload: Workload, sources: Sources) -> list[Manifest]:
    """The objects that an earlier run made for this workload, which may have been renamed since."""
    owners = dict.fromkeys([sources.owner, workload.full_title])
    made = [manifest for owner in owners for manifest in inventory.by_owner.get(owner, ())]
    return [m for m in made if m["kind"] != "ConfigMap" or not release_0_1_0.is_still_needed(m)]


def sources_of(workload: Workload, config_map: Manifest | None) -> Sources:
    if config_map:
        return replace(_sources(annotation(config_map, SOURCES)), owner=annotation(config_map, OWNER))
    return _sources(annotation(workload.manifest["spec"]["template"], SOURCES))


def _sources(text: str) -> Sources:
    try:
        return msgspec.json.decode(text, type=Sources)
    except msgspec.MsgspecError:  # Then every check counts as the user's, and none is lost.
        return Sources()
