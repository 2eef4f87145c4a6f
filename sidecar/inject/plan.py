"""The checks that the gate will run, and the ConfigMap that holds them."""

import hashlib
import json
from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import replace

from sidecar import config as configuration
from sidecar.check import Entry
from sidecar.checks.admission import AdmissionCheck
from sidecar.checks.any import AnyCheck
from sidecar.checks.apply import ApplyCheck
from sidecar.checks.crd import CrdCheck
from sidecar.inject.operator import CHECKSUM, Operator
from sidecar.inject.rewrite import block_text
from sidecar.manifests import Manifest, as_one
from sidecar.shipped import name_of, shipped_check

FILE = "config.yaml"
SOURCES = "readygate/sources"  # Which checks came from where, so that a later run replaces only those.


class Plan:
    def __init__(
        self,
        operator: Operator,
        *,
        crds: Sequence[Entry] | None,
        samples: Sequence[Manifest] | None,
        config: Sequence[Entry] | None,
    ) -> None:
        earlier = _earlier(operator)
        shipped = [_with_port(operator, entry) for entry in map(shipped_check, operator.objects) if entry]
        sources = {
            "manifests": shipped,
            "crd": earlier["crd"] if crds is None else crds,
            "sample": earlier["sample"] if samples is None else list(_sample_checks(samples)),
            "config": earlier["config"] if config is None else [_self_contained(entry) for entry in config],
        }
        # Of two checks with one name, the configuration's wins, and the manifests' knows more than --crd.
        chosen = {e.name: (source, e) for source in ("crd", "sample", "manifests", "config") for e in sources[source]}
        origins = {source: [name for name in chosen if chosen[name][0] == source] for source in sources}
        self.entries = [chosen[name][1] for names in origins.values() for name in names]
        if not self.entries:
            raise ValueError("there is nothing to check: the input has no CRD or webhook; add --crd NAME or --config")
        operator.crd_names += (entry.check.name for entry in self.entries if isinstance(entry.check, CrdCheck))

        text = block_text({"checks": [entry.to_config() for entry in self.entries]})
        if len(text.encode()) > configuration.MAX_BYTES or len(self.entries) > configuration.MAX_CHECKS:
            raise ValueError(f"the checks pass the limit of 1 MiB or {configuration.MAX_CHECKS:,} checks")
        self.checksum = _checksum(text)
        self.config_map = operator.new_object("v1", "ConfigMap", namespace=operator.namespace)
        self.config_map["data"] = {FILE: text}
        self.config_map["metadata"]["annotations"][SOURCES] = json.dumps(origins)
        listed = ", ".join(entry.name for entry in self.entries[:12]) + (", ..." if len(self.entries) > 12 else "")
        operator.notes.insert(0, f"gated {operator.workload.title} on {len(self.entries)} checks: {listed}")


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _earlier(operator: Operator) -> dict[str, list[Entry]]:
    """The checks that an earlier run left, by source. Whatever was edited by hand counts as configuration."""
    by_source: dict[str, list[Entry]] = {"manifests": [], "crd": [], "sample": [], "config": []}
    checksum = operator.workload.spec.template.metadata.annotations.get(CHECKSUM)
    for manifest in (manifest for manifest in operator.generated if manifest["kind"] == "ConfigMap"):
        try:
            text = msgspec.convert(manifest.get("data"), dict[str, str])[FILE]
            origins = msgspec.json.decode(manifest["metadata"]["annotations"][SOURCES], type=dict[str, list[str]])
        except (msgspec.MsgspecError, KeyError, TypeError):
            raise ValueError(f"ConfigMap {name_of(manifest)} has lost its {FILE} or {SOURCES}; remove it") from None
        source_of = {name: source for source in ("crd", "sample", "manifests") for name in origins.get(source, ())}
        for entry in configuration.parse(text, f"ConfigMap {name_of(manifest)}"):
            by_source[source_of.get(entry.name, "config") if _checksum(text) == checksum else "config"].append(entry)
    return by_source


def _with_port(operator: Operator, entry: Entry) -> Entry:
    """Names the local port where there is just one, which spares the permissions to look it up."""
    assert isinstance(entry.check, CrdCheck | AdmissionCheck)
    clients = operator.clients(entry.kind, entry.check.name) or []
    ports = {operator.local_port(client) for client in clients if client.service}
    return Entry(entry.kind, replace(entry.check, port=ports.pop())) if len(ports) == 1 else entry


def _sample_checks(samples: Sequence[Manifest]) -> Iterator[Entry]:
    for number, sample in enumerate(samples, 1):
        name = f"apply/{sample['kind'].lower()}" + (f"/{number}" if len(samples) > 1 else "")
        yield _self_contained(Entry("apply", ApplyCheck(object=sample), name=name))


def _self_contained(entry: Entry) -> Entry:
    """The sidecar will not have the files that are here, so their objects move into the configuration."""
    check = entry.check
    if isinstance(check, AnyCheck):
        return entry.with_check(AnyCheck(tuple(map(_self_contained, check.checks))))
    if not isinstance(check, ApplyCheck):
        return entry
    if any((manifest["apiVersion"], manifest["kind"]) == ("v1", "Secret") for manifest in check.objects()):
        raise ValueError(f"{entry.name}: a Secret would be copied into a ConfigMap; leave it out of the sample")
    return entry.with_check(replace(check, file="", object=as_one(check.objects())))
