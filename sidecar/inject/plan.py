"""The checks that the gate will run, and the ConfigMap that holds them."""

import hashlib
import json
from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import replace

from sidecar.base.manifests import Manifest, annotation, as_one, name_of
from sidecar.checks.admission import AdmissionCheck
from sidecar.checks.any import AnyCheck
from sidecar.checks.apply import ApplyCheck
from sidecar.checks.crd import CrdCheck
from sidecar.config import loading as configuration
from sidecar.config.derived_checks import derived_check
from sidecar.inject.operator import Operator
from sidecar.inject.rewrite import block_text
from sidecar.plugin.check import ConfiguredCheck

FILE = "config.yaml"
SOURCES = "readygate/sources"  # By source, each check's name and hash: a later run replaces only those.
_REPLACED = ("manifests", "crd", "sample")


class Plan:
    def __init__(
        self,
        operator: Operator,
        *,
        crds: Sequence[ConfiguredCheck] | None,
        samples: Sequence[Manifest] | None,
        config: Sequence[ConfiguredCheck] | None,
    ) -> None:
        old_text, earlier = _earlier(operator)
        shipped = list(_derived(operator))
        sources = {
            "manifests": shipped,
            "crd": earlier["crd"] if crds is None else crds,
            "sample": earlier["sample"] if samples is None else list(_sample_checks(samples)),
            "config": earlier["config"] if config is None else [_self_contained(entry) for entry in config],
        }
        # Of two checks with one name, the configuration's wins, and the manifests' knows more than --crd.
        chosen = {e.name: (source, e) for source in ("crd", "sample", "manifests", "config") for e in sources[source]}
        origins = {s: {n: _hash(e) for n, (source, e) in sorted(chosen.items()) if source == s} for s in _REPLACED}
        self.entries = [entry for wanted in sources for source, entry in chosen.values() if source == wanted]
        for entry in shipped:
            if chosen[entry.name][0] == "config":
                operator.notes.append(f"kept your {entry.name} in place of the one that the manifests call for")
        if not self.entries:
            raise ValueError("there is nothing to check: the input has no CRD or webhook; add --crd NAME or --config")
        operator.crd_names += (entry.check.name for entry in self.entries if isinstance(entry.check, CrdCheck))

        text = block_text({"checks": [entry.to_config() for entry in self.entries]})
        if {entry.name: entry for entries in earlier.values() for entry in entries} == {
            e.name: e for e in self.entries
        }:
            text = old_text  # With any comments that it has been given.
        if len(text.encode()) > configuration.MAX_BYTES:
            raise ValueError("the checks are larger than the limit of 1 MiB")
        configuration.parse(text, "the checks that the input calls for")  # The sidecar must not exit on them.
        self.checksum = hashlib.sha256(text.encode()).hexdigest()
        self.config_map = operator.new_object("v1", "ConfigMap", namespace=operator.namespace)
        self.config_map["data"] = {FILE: text}
        self.config_map["metadata"]["annotations"][SOURCES] = json.dumps(origins)
        listed = ", ".join(entry.name for entry in self.entries[:12]) + (", ..." if len(self.entries) > 12 else "")
        operator.notes.insert(0, f"gated {operator.workload.title} on {len(self.entries)} checks: {listed}")


def _hash(entry: ConfiguredCheck) -> str:
    return hashlib.sha256(json.dumps(entry.to_config(), sort_keys=True).encode()).hexdigest()[:8]


def _origins(config_map: Manifest) -> dict[str, dict[str, str]]:
    try:
        return msgspec.json.decode(annotation(config_map, SOURCES), type=dict[str, dict[str, str]])
    except msgspec.MsgspecError:
        return {}


def _earlier(operator: Operator) -> tuple[str, dict[str, list[ConfiguredCheck]]]:
    """What an earlier run left, and its checks by source. One that was edited by hand counts as configuration."""
    text, by_source = "", {source: list[ConfiguredCheck]() for source in (*_REPLACED, "config")}
    for manifest in [manifest for manifest in operator.generated if manifest["kind"] == "ConfigMap"][:1]:
        try:
            text = msgspec.convert(manifest.get("data"), dict[str, str])[FILE]
        except (msgspec.MsgspecError, KeyError):
            raise ValueError(f"ConfigMap {name_of(manifest)} has lost its {FILE}; remove it") from None
        origins = _origins(manifest)
        for entry in configuration.parse(text, f"ConfigMap {name_of(manifest)}"):
            made_by = (source for source in _REPLACED if origins.get(source, {}).get(entry.name) == _hash(entry))
            by_source[next(made_by, "config")].append(entry)
    return text, by_source


def _derived(operator: Operator) -> Iterator[ConfiguredCheck]:
    waiting_for_us = [
        other
        for other in operator.workloads
        if other is not operator.workload
        for name in _origins(operator.config_map_of(other) or {}).get("manifests", ())
        if operator.is_served_by(operator.workload, name)
    ]
    for manifest in operator.objects:
        if manifest["kind"] == "APIService":
            operator.notes.append(f"APIService {name_of(manifest)} is not checked, since it needs its pod to be Ready")
        if not (entry := derived_check(manifest)):
            continue
        hook = annotation(manifest, "helm.sh/hook")
        if hook and ("pre-install" not in hook or "succeeded" in annotation(manifest, "helm.sh/hook-delete-policy")):
            operator.notes.append(f"left out {entry.name}: as a Helm hook, it is not there while the pod starts")
        elif other := next((other for other in waiting_for_us if operator.is_served_by(other, entry.name)), None):
            operator.notes.append(f"left out the webhook of {entry.name}: {other.title} serves it, and waits for us")
            if isinstance(entry.check, CrdCheck):
                yield ConfiguredCheck(entry.kind, replace(entry.check, conversion=False))
        else:
            if entry.kind == "admission" and not operator.ships(entry.kind, name_of(manifest)):
                operator.notes.append(f"{entry.name} has no webhooks, so the gate waits until some are filled in")
            yield _with_port(operator, entry)


def _with_port(operator: Operator, entry: ConfiguredCheck) -> ConfiguredCheck:
    """Names the local port where there is just one, which spares the permissions to look it up."""
    assert isinstance(entry.check, CrdCheck | AdmissionCheck)
    clients = operator.clients(entry.kind, entry.check.name)
    ports = {operator.local_port(client) for client in clients if client.service}
    return ConfiguredCheck(entry.kind, replace(entry.check, port=ports.pop())) if len(ports) == 1 else entry


def _sample_checks(samples: Sequence[Manifest]) -> Iterator[ConfiguredCheck]:
    for number, sample in enumerate(samples, 1):
        name = f"apply/{sample['kind'].lower()}" + (f"/{number}" if len(samples) > 1 else "")
        yield _self_contained(ConfiguredCheck("apply", ApplyCheck(object=sample), name=name))


def _self_contained(entry: ConfiguredCheck) -> ConfiguredCheck:
    """The sidecar will not have the files that are here, so their objects move into the configuration."""
    check = entry.check
    if isinstance(check, AnyCheck):
        return entry.with_check(AnyCheck(tuple(map(_self_contained, check.checks))))
    if not isinstance(check, ApplyCheck):
        return entry
    if any((manifest["apiVersion"], manifest["kind"]) == ("v1", "Secret") for manifest in check.objects()):
        raise ValueError(f"{entry.name}: a Secret would be copied into a ConfigMap; leave it out of the sample")
    return entry.with_check(replace(check, file="", object=as_one(check.objects())))
