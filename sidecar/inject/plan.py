"""The checks that the gate will run."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from sidecar.base.manifests import Manifest, annotation, as_one, name_of
from sidecar.checks.admission import AdmissionCheck
from sidecar.checks.any import AnyCheck
from sidecar.checks.api import ApiCheck
from sidecar.checks.apply import ApplyCheck
from sidecar.checks.crd import CrdCheck
from sidecar.checks.objects import ClientConfig, Crd, ServiceReference
from sidecar.config.derived_checks import crd_check, derived_checks, view
from sidecar.config.loading import Config, merge
from sidecar.inject.earlier import Earlier, Sources, earlier_run, hash_of
from sidecar.inject.inventory import conversion_clients
from sidecar.inject.operator import Operator
from sidecar.inject.options import Options
from sidecar.inject.views import ApiService, Workload
from sidecar.plugin.check import ConfiguredCheck


class Plan(NamedTuple):
    config: Config  # Its `early_route` holds only the Services that the user listed.
    sources: Sources
    notes: list[str]


def make_plan(operator: Operator, earlier: Earlier, options: Options) -> Plan:
    early_route = earlier.sources.early_route if options.early_route is None else options.early_route
    dry_run = earlier.sources.dry_run if options.dry_run is None else options.dry_run
    derived, notes = _from_manifests(operator, early_route)
    crds = earlier.checks_from(earlier.sources.crd) if options.crds is None else _from_crds(operator, options.crds)
    derived, crds = ([_with_dry_run(check, dry_run) for check in checks] for checks in (derived, crds))
    samples = earlier.checks_from(earlier.sources.sample) if options.samples is None else _from_samples(options.samples)
    users = options.config or earlier.users_config()
    written = [_self_contained(check) for check in users.checks]

    # The manifests know more of a CRD than `--crd` does.
    derived_names, written_names = ({check.name for check in checks} for checks in (derived, written))
    checks = merge(derived, (check for check in crds if check.name not in derived_names), samples, written)
    if not checks:
        raise ValueError("there is nothing to check: the input has no CRD or webhook; add --crd NAME or --config")
    notes += (
        f"kept your {name} in place of the one that the manifests call for"
        for name in sorted(derived_names & written_names)
    )

    def record(source: list[ConfiguredCheck], replaced: set[str]) -> dict[str, str]:
        return {check.name: hash_of(check) for check in source if check.name not in replaced}

    sources = Sources(
        record(derived, written_names),
        record(crds, written_names | derived_names),
        record(samples, written_names),
        early_route=early_route,
        dry_run=dry_run,
    )
    return Plan(Config(early_route=users.early_route, checks=tuple(checks)), sources, notes)


def _from_manifests(operator: Operator, early_route: bool) -> tuple[list[ConfiguredCheck], list[str]]:
    inventory, checks, notes = operator.inventory, [], []
    waiting_for_us = list(_waiting_for(operator))
    for manifest, check in derived_checks(inventory.objects):
        clients = inventory.clients(check.kind, name_of(manifest))
        server = next((other for other in waiting_for_us if inventory.served_by(other, _references(clients))), None)
        if _is_absent_hook(manifest):
            notes.append(f"left out {check.name}: as a Helm hook, it is not there while the pod starts")
        elif server:
            notes.append(f"left out the webhook of {check.name}: {server.title} serves it, and waits for us")
            if isinstance(check.check, CrdCheck):
                checks.append(ConfiguredCheck("crd", replace(check.check, conversion=False)))
        else:
            if not inventory.shows_webhooks_of(check.kind, name_of(manifest)):
                notes.append(f"{check.name} has no webhooks, so the gate waits up to a minute for some to be filled in")
            checks.append(_with_port(operator, check, clients))
    for api in inventory.api_services:
        if why_not := _why_not_checked(operator, api, waiting_for_us, early_route):
            notes.append(f"left out APIService {api.metadata.name}: {why_not}")
        elif api.spec.service:
            own = api.spec.service.name if operator.own_service(api.spec.service) else ""
            checks.append(ConfiguredCheck("api", ApiCheck(f"{api.spec.group}/{api.spec.version}", own)))
    return checks, notes


def _is_absent_hook(manifest: Manifest) -> bool:
    hook = annotation(manifest, "helm.sh/hook")
    return bool(hook) and (
        "pre-install" not in hook or "succeeded" in annotation(manifest, "helm.sh/hook-delete-policy")
    )


def _why_not_checked(operator: Operator, api: ApiService, waiting_for_us: list[Workload], early_route: bool) -> str:
    if not (reference := api.spec.service):
        return ""
    if operator.own_service(reference):
        return "" if early_route else "this pod serves it, which only the early route could prove"
    servers = [w for w in operator.inventory.workloads if operator.inventory.served_by(w, [reference])]
    if not servers:
        return "the input does not show which pods serve it"
    return next((f"{server.title} serves it, and waits for us" for server in servers if server in waiting_for_us), "")


def _waiting_for(operator: Operator) -> Iterator[Workload]:
    """The other workloads whose gates wait for this workload."""
    inventory = operator.inventory
    for other in inventory.workloads:
        if other is not operator.workload:
            names = earlier_run(inventory, other).sources.manifests
            references = _references([c for name in names for c in inventory.clients(*name.partition("/")[::2])])
            references += (
                api.spec.service
                for api in inventory.api_services
                if api.spec.service and f"api/{api.spec.group}/{api.spec.version}" in names
            )
            if inventory.served_by(operator.workload, references):
                yield other


def _references(clients: list[ClientConfig]) -> list[ServiceReference]:
    return [client.service for client in clients if client.service]


def _with_port(operator: Operator, check: ConfiguredCheck, clients: list[ClientConfig]) -> ConfiguredCheck:
    """Names the local port if there is just one, which saves the permissions to look it up."""
    assert isinstance(check.check, CrdCheck | AdmissionCheck)
    ports = {operator.local_port(reference) for reference in _references(clients)}
    return ConfiguredCheck(check.kind, replace(check.check, port=ports.pop())) if len(ports) == 1 else check


def _with_dry_run(check: ConfiguredCheck, dry_run: bool) -> ConfiguredCheck:
    return ConfiguredCheck("crd", replace(check.check, dry_run=dry_run)) if isinstance(check.check, CrdCheck) else check


def _from_crds(operator: Operator, crds: Sequence[ConfiguredCheck | Manifest]) -> list[ConfiguredCheck]:
    by_name = [crd for crd in crds if isinstance(crd, ConfiguredCheck)]
    whole = [
        _with_port(operator, ConfiguredCheck("crd", check), conversion_clients(view(crd, Crd)))
        for crd in crds
        if not isinstance(crd, ConfiguredCheck) and (check := crd_check(crd))
    ]
    return merge(by_name, whole)


def _from_samples(samples: Sequence[Manifest]) -> list[ConfiguredCheck]:
    checks = []
    for number, sample in enumerate(samples, 1):
        name = f"apply/{sample['kind'].lower()}" + (f"/{number}" if len(samples) > 1 else "")
        checks.append(_self_contained(ConfiguredCheck("apply", ApplyCheck(object=sample), name=name)))
    return checks


def _self_contained(configured: ConfiguredCheck) -> ConfiguredCheck:
    """The sidecar will not have the files that are here, so their objects move into the configuration."""
    check = configured.check
    if isinstance(check, AnyCheck):
        return configured.with_check(AnyCheck(tuple(map(_self_contained, check.checks))))
    if not isinstance(check, ApplyCheck):
        return configured
    if any((manifest["apiVersion"], manifest["kind"]) == ("v1", "Secret") for manifest in check.objects()):
        raise ValueError(f"{configured.name}: a Secret would be copied into the checks; leave it out of the sample")
    return configured.with_check(replace(check, file="", object=as_one(check.objects())))
