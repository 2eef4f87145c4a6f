"""The checks that the environment and the configuration file ask for."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from sidecar.base import yamltree
from sidecar.base.addresses import is_dns_label, is_dns_name
from sidecar.base.errors import UsageError
from sidecar.base.files import read_bytes
from sidecar.config.decode import decode
from sidecar.plugin.check import ConfiguredCheck
from sidecar.plugin.fields import Fields

DEFAULT_PATH = "/etc/readygate/config.yaml"
INLINE = "READYGATE_INLINE_CONFIG"
MAX_BYTES = 1 << 20  # All that a ConfigMap can hold.
MAX_CHECKS = 2000
CRD_PREFIX = r"(?i)^(crds?|customresourcedefinitions?)(\.apiextensions\.k8s\.io)?/"


class Config(Fields, frozen=True, kw_only=True):
    deployment: str = ""
    early_route: tuple[str, ...] = ()
    checks: tuple[ConfiguredCheck, ...]

    def __post_init__(self) -> None:
        if self.deployment and not is_dns_name(self.deployment):
            raise ValueError(f"deployment: {self.deployment!r} cannot be the name of this pod's Deployment")
        for name in self.early_route:
            if not is_dns_label(name):
                raise ValueError(f"earlyRoute: {name!r} cannot be the name of a Service in this pod's namespace")


def find_file(given: str | None = None) -> str | None:
    return given or os.environ.get("READYGATE_CONFIG") or (DEFAULT_PATH if Path(DEFAULT_PATH).exists() else None)


def load(path: str | None, contents: bytes | None = None) -> Config:
    """The checks in READYGATE_CRDS, and then those in the file or in READYGATE_INLINE_CONFIG."""
    checks, inline = crd_checks([os.environ.get("READYGATE_CRDS", "")], "READYGATE_CRDS"), os.environ.get(INLINE)
    if path and inline:
        raise UsageError(f"there is both {INLINE} and the file {path}; remove one of them")
    if path:
        config = parse_file(path) if contents is None else parse(contents, path)
    elif inline:
        config = parse(os.fsencode(inline), INLINE)
    elif checks:
        config = Config(checks=())
    else:
        raise UsageError(
            f"nothing is configured; set READYGATE_CRDS or {INLINE}, "
            f"or put a file at {DEFAULT_PATH} or READYGATE_CONFIG"
        )
    return replace(config, checks=tuple(merge(checks, config.checks)))


def load_for_command(given_path: str | None) -> Config:
    """A file that is named on the command line takes the place of the sidecar's own configuration."""
    if given_path:
        os.environ.pop(INLINE, None)
    return load(find_file(given_path))


def merge(*sources: Iterable[ConfiguredCheck]) -> list[ConfiguredCheck]:
    """Joins the checks of several sources. A check replaces an earlier check that has the same name."""
    merged = {check.name: check for source in sources for check in source}
    try:
        _check_count(len(merged))
    except ValueError as error:
        raise UsageError(str(error)) from None
    return list(merged.values())


def parse_file(path: str) -> Config:
    return parse(read_file(path), path)


def read_file(path: str) -> bytes:
    return read_bytes(path, MAX_BYTES)


def split_names(lists: Iterable[str]) -> list[str]:
    return re.findall(r"[^\s,]+", " ".join(lists))


def crd_checks(lists: Iterable[str], source: str) -> list[ConfiguredCheck]:
    """A `crd` check for each name in these lists, however kubectl or a person wrote them."""
    names = dict.fromkeys(re.sub(CRD_PREFIX, "", word.lower()) for word in split_names(lists))
    if not names:
        return []
    from sidecar.checks.crd import CrdCheck

    try:
        _check_count(len(names))
        return [ConfiguredCheck("crd", CrdCheck(name)) for name in names]
    except ValueError as error:
        raise UsageError(f"{source}: {error}") from None


def parse(text: str | bytes, source: str) -> Config:
    try:
        return _parse(text)
    except yamltree.YamlError as error:
        raise error.located(source) from None
    except ValueError as error:
        raise UsageError(f"{source}: {error}") from None


def _parse(text: str | bytes) -> Config:
    documents = yamltree.parse(text, unique_keys=True)
    if not documents:
        raise ValueError("the configuration is empty; list checks under `checks:`, or write `checks: []` for none")
    if len(documents) > 1:
        raise yamltree.YamlError(documents[1].start, "this is a second document; put all checks in one `checks:` list")
    root = documents[0]
    if not isinstance(root.value, dict):
        raise yamltree.YamlError(root.start, "the file must start with `checks:`, and list the checks under it")
    # As in Compose files, `x-` keys are a place for anchors.
    root.value = {key: pair for key, pair in root.value.items() if not key.startswith("x-")}
    items = root.value["checks"][1].value if "checks" in root.value else []
    nodes = items if isinstance(items, list) else []
    _check_count(len(nodes))
    config: Config = decode(root, Config, "")
    lines: dict[str, int] = {}
    for node, check in zip(nodes, config.checks, strict=True):
        if check.name in lines:
            problem = f"the check name {check.name!r} is also in line {lines[check.name]}"
            raise yamltree.YamlError(node.start, f"{problem}; remove one, or give this one a `name`")
        lines[check.name] = node.start.line + 1
    return config


def _check_count(count: int) -> None:
    if count > MAX_CHECKS:
        raise ValueError(f"{count:,} checks are more than the limit of {MAX_CHECKS:,}")
