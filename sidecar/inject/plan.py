"""The checks that the gate will run."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from sidecar.base.manifests import Manifest, as_one, name_of
from sidecar.checks.admission import AdmissionCheck
from sidecar.checks.any import AnyCheck
from sidecar.checks.api import ApiCheck
from sidecar.checks.apply import ApplyCheck
from sidecar.checks.crd import CrdCheck
from sidecar.checks.objects import AdmissionWebhook, ClientConfig, Crd, WebhookConfiguration
from sidecar.config.derived_checks import crd_check, derived_checks, view
from sidecar.config.loading import Config, merge
from sidecar.inject.earlier import Earlier, Sources, earlier_run, hash_of
from sidecar.inject.inventory import API_REGISTRATION, conversion_clients, references_of
from sidecar.inject.operator import Operator
from sidecar.inject.options import Options
from sidecar.inject.timeline import Timeline
from sidecar.inject.views import ApiService, Workload
from sidecar.kube.resources import Resource
from sidecar.plugin.check import ConfiguredCheck


class Plan(NamedTuple):
    config: Config  # Its `early_route` holds only the Services that the user listed.
    sources: Sources
    unusable: list[AdmissionWebhook]  # Webhooks that are registered, but cannot work until the pod is Ready.
    notes: list[str]


def make_plan(operator: Operator, earlier: Earlier, options: Options) -> Plan:
    early_route = earlier.sources.early_route if options.early_route is None else options.early_route
    dry_run = earlier.sources.dry_run if options.dry_run is None else options.dry_run
    derived, unusable, notes = _from_manifests(operator, early_route)
    crds = earlier.checks_from(earlier.sources.crd) if options.crds is None else _from_crds(operator, options.crds)
    derived, crds = ([_with_dry_run(check, dry_run, unusable) for check in checks] for checks in (derived, crds))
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
        manifests=record(derived, written_names),
        crd=record(crds, written_names | derived_names),
        sample=record(samples, written_names),
        early_route=early_route,
        dry_run=dry_run,
    )
    return Plan(Config(early_route=users.early_route, checks=tuple(checks)), sources, unusable, notes)


def _from_manifests(
    operator: Operator, early_route: bool
) -> tuple[list[ConfiguredCheck], list[AdmissionWebhook], list[str]]:
    inventory, timeline, waiting_for_us = operator.inventory, Timeline(operator), list(_waiting_for(operator))
    checks, notes = [], []
    unusable: list[AdmissionWebhook] = []
    left_out = set()  # A validating and a mutating configuration of one name share a check, which needs both.
    for manifest, check in derived_checks(inventory.objects):
        clients = inventory.clients(check.kind, name_of(manifest))
        references = references_of(clients)
        if why := timeline.why_absent(manifest):
            notes.append(f"left out {check.name}: {why}")
            left_out.add(check.name)
            continue
        own = conversion_clients(view(manifest, Crd)) if check.kind == "crd" else []
        hooks = [] if check.kind == "crd" else view(manifest, WebhookConfiguration).webhooks
        if why := timeline.why_webhooks_cannot_work(manifest, references_of([*own, *(h.client_config for h in hooks)])):
            unusable += (hook for hook in hooks if not hook.fails_open)
        elif server := next((other for other in waiting_for_us if inventory.served_by(other, references)), None):
            why = f"{server.title} serves it, and waits for us"
        if why:
            notes.append(f"left out the webhook of {check.name}: {why}")
            if isinstance(check.check, CrdCheck):
                checks.append(ConfiguredCheck("crd", replace(check.check, conversion=False)))
            else:
                left_out.add(check.name)
            continue
        if not inventory.shows_webhooks_of(check.kind, name_of(manifest)):
            notes.append(f"{check.name} has no webhooks, so the gate waits up to a minute for some to be filled in")
        checks.append(_with_port(operator, check, clients))
    for manifest, api in zip(inventory.of(API_REGISTRATION, "APIService"), inventory.api_services, strict=True):
        if why := timeline.why_absent(manifest) or _why_not_checked(operator, api, waiting_for_us, early_route):
            notes.append(f"left out APIService {api.metadata.name}: {why}")
        elif api.spec.service:
            service = api.spec.service.name if operator.own_service(api.spec.service) else ""
            checks.append(ConfiguredCheck("api", ApiCheck(f"{api.spec.group}/{api.spec.version}", service)))
    return [check for check in checks if check.name not in left_out], unusable, notes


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
            references = references_of([c for name in names for c in inventory.clients(*name.partition("/")[::2])])
            references += (
                api.spec.service
                for api in inventory.api_services
                if api.spec.service and f"api/{api.spec.group}/{api.spec.version}" in names
            )
            if inventory.served_by(operator.workload, references):
                yield other


def _with_port(operator: Operator, check: ConfiguredCheck, clients: list[ClientConfig]) -> ConfiguredCheck:
    """Names the local port if there is just one, which saves the permissions to look it up."""
    assert isinstance(check.check, CrdCheck | AdmissionCheck)
    ports = {operator.local_port(reference) for reference in references_of(clients)}
    return ConfiguredCheck(check.kind, replace(check.check, port=ports.pop())) if len(ports) == 1 else check


def _with_dry_run(configured: ConfiguredCheck, wanted: bool, unusable: list[AdmissionWebhook]) -> ConfiguredCheck:
    if not isinstance(check := configured.check, CrdCheck):
        return configured
    plural, _, group = check.name.partition(".")
    scopes = [Resource(group, "", plural, namespaced) for namespaced in (True, False)]
    is_blocked = any(hook.covers_create(resource) for hook in unusable for resource in scopes)
    return ConfiguredCheck("crd", replace(check, dry_run=wanted and not is_blocked))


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
