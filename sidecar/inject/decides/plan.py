"""The checks that the gate will run."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from sidecar.base.manifests import Manifest, as_one
from sidecar.checks.admission import AdmissionCheck
from sidecar.checks.any import AnyCheck
from sidecar.checks.api import ApiCheck
from sidecar.checks.apply import ApplyCheck
from sidecar.checks.crd import CrdCheck
from sidecar.checks.objects import WEBHOOK_CONFIGURATIONS, AdmissionWebhook, ClientConfig, Crd, WebhookConfiguration
from sidecar.checks.webhooks.evidence import LONG
from sidecar.config.derived_checks import crd_check, view
from sidecar.config.loading import Config, merge
from sidecar.inject.decides import peers
from sidecar.inject.decides.deadlocks import refuse_endless_checks
from sidecar.inject.decides.routes import Routing, choose_routing, why_no_early_route
from sidecar.inject.decides.skips import Skips
from sidecar.inject.options import Options
from sidecar.inject.reads.accounts import READ, WRITE
from sidecar.inject.reads.earlier_run import Earlier, Sources, hash_of_check
from sidecar.inject.reads.fields import API_REGISTRATION, ApiService
from sidecar.inject.reads.install import OfflineInstall
from sidecar.inject.reads.inventory import conversion_clients, references_of
from sidecar.inject.reads.operator import Operator
from sidecar.inject.reads.timeline import Timeline
from sidecar.kube.resources import Resource
from sidecar.plugin.check import ConfiguredCheck


class Plan(NamedTuple):
    config: Config
    sources: Sources
    routing: Routing
    skips: Skips
    notes: list[str]


def make_plan(operator: Operator, earlier: Earlier, options: Options) -> Plan:
    early_route = earlier.sources.early_route if options.early_route is None else options.early_route
    dry_run = earlier.sources.dry_run if options.dry_run is None else options.dry_run
    inventory = operator.inventory
    derived, unusable, notes = _from_manifests(operator, early_route)
    if early_route is False or (operator.is_in_csv and not early_route):
        unusable += peers.webhooks_of_peers(operator)
    crds = earlier.checks_from(earlier.sources.crd) if options.crds is None else _from_crds(operator, options.crds)
    crds = [part for check in crds if (part := peers.own_part(operator, check))]
    derived, crds = (
        [_with_dry_run(operator, check, dry_run, unusable) for check in checks] for checks in (derived, crds)
    )
    samples = earlier.checks_from(earlier.sources.sample) if options.samples is None else _from_samples(options.samples)
    users = options.config or earlier.users_config()
    written = [_self_contained(check) for check in users.checks]
    for check in options.config.checks if options.config else ():
        _refuse_selector_that_matches_nothing(operator, check)

    # The manifests know more of a CRD than `--crd` does.
    in_manifests = {check.name for check in derived}
    crds = [check for check in crds if check.name not in in_manifests]
    skips = Skips(earlier.sources.skip if options.skip is None else options.skip)
    notes += (
        f"warning: --skip has deleted your {check.name}; to get it back, give it to `inject` again"
        for check in (*crds, *samples, *written)
        if skips.has(check.name)
    )
    derived, crds, samples, written = map(skips.without, (derived, crds, samples, written))
    routing = choose_routing(operator, merge(derived, crds, samples, written), skips, early=early_route)
    notes += (f"left out {name}, because of --skip" for name, patterns in skips.seen.items() if patterns)
    derived = [*(inventory.csv.for_both_versions(derived) if inventory.csv else derived), *routing.checks]
    added_routes = [name for name in routing.early_route if name not in users.early_route]
    config = Config(
        deployment=operator.workload.metadata.name if operator.workload.kind == "Deployment" else "",
        early_route=(*added_routes, *users.early_route),
        checks=tuple(merge(derived, crds, samples, written)),
    )
    refuse_endless_checks(operator, config, unusable)
    lacks_dry_run = any(isinstance(check.check, CrdCheck) and not check.check.dry_run for check in derived)
    if lacks_dry_run and dry_run is None and operator.is_in_csv:
        notes.append("left out dry runs, because a bundle cannot confine their permission (--dry-run-checks grants it)")
    written_names = {check.name for check in written}
    notes += (
        f"kept your {name} in place of the check that `inject` would add"
        for name in sorted(written_names.intersection(check.name for check in derived))
    )

    def record(source: list[ConfiguredCheck]) -> dict[str, str]:
        return {check.name: hash_of_check(check) for check in source if check.name not in written_names}

    sources = Sources(
        owner=operator.owner,
        manifests=record(derived),
        crd=record(crds),
        sample=record(samples),
        routes=added_routes,
        early_route=None if early_route and not operator.is_in_csv else early_route,  # Elsewhere it is the default.
        dry_run=dry_run,
        skip=skips.patterns,
    )
    return Plan(config, sources, routing, skips, notes)


def _from_manifests(
    operator: Operator, early_route: bool | None
) -> tuple[list[ConfiguredCheck], list[AdmissionWebhook], list[str]]:
    inventory, timeline = operator.inventory, Timeline(operator)
    checks, notes = [], []
    unusable: list[AdmissionWebhook] = []
    left_out = set()  # A validating and a mutating configuration of one name share a check, which needs both.
    for manifest, check in inventory.derived_checks:
        if why := timeline.why_absent(manifest):
            notes.append(f"left out {check.name}: {why}")
            left_out.add(check.name)
            continue
        hooks = [] if check.kind == "crd" else view(manifest, WebhookConfiguration).webhooks
        clients = inventory.clients_of(check) if check.kind == "crd" else [hook.client_config for hook in hooks]
        if why := timeline.why_webhooks_cannot_work(manifest, references_of(clients)):
            unusable += (hook for hook in hooks if not hook.fails_open)
            notes.append(f"left out the webhook of {check.name}: {why}")
            if isinstance(check.check, CrdCheck):
                checks.append(ConfiguredCheck("crd", replace(check.check, conversion=False)))
            else:
                left_out.add(check.name)
        elif part := peers.own_part(operator, check):
            if not inventory.shows_webhooks_of(check):
                notes.append(f"{check.name} has no webhooks, so the gate waits up to a minute for them")
            checks.append(_with_port(operator, part, inventory.clients_of(check)))
    for manifest, api in zip(inventory.of(API_REGISTRATION, "APIService"), inventory.api_services, strict=True):
        if not api.spec.service or operator.is_left_to_peer(api.spec.service):
            continue
        if why := timeline.why_absent(manifest) or _why_not_checked(operator, api, early_route):
            notes.append(f"left out APIService {api.metadata.name}: {why}")
        else:
            service = api.spec.service.name if operator.own_service(api.spec.service) else ""
            served = ApiCheck(f"{api.spec.group}/{api.spec.version}", service)
            checks.append(ConfiguredCheck("api", served, max_wait=LONG))  # The operator may work without its API.
    return [check for check in checks if check.name not in left_out], unusable, notes


def _why_not_checked(operator: Operator, api: ApiService, early_route: bool | None) -> str:
    assert api.spec.service
    if operator.own_service(api.spec.service):
        why = why_no_early_route(operator, api.spec.service.name, early_route)
        return why and f"this pod serves it, so it can be checked only with the early route, and {why}"
    has_server = any(operator.inventory.served_by(w, [api.spec.service]) for w in operator.inventory.workloads)
    return "" if has_server else "the input does not show which pods serve it"


def _with_port(operator: Operator, check: ConfiguredCheck, clients: list[ClientConfig]) -> ConfiguredCheck:
    """Names the local port if there is just one, which saves the permissions to look it up."""
    assert isinstance(check.check, CrdCheck | AdmissionCheck)
    ports = {operator.local_port(r) for r in references_of(clients) if not operator.is_left_to_peer(r)}
    return check.with_check(replace(check.check, port=ports.pop())) if len(ports) == 1 else check


def _with_dry_run(
    operator: Operator, configured: ConfiguredCheck, wanted: bool | None, unusable: list[AdmissionWebhook]
) -> ConfiguredCheck:
    if not isinstance(check := configured.check, CrdCheck):
        return configured
    plural, _, group = check.name.partition(".")
    scopes = [Resource(group, "", plural, namespaced) for namespaced in (True, False)]
    is_blocked = any(hook.covers("CREATE", resource) for hook in unusable for resource in scopes)
    is_wanted = _is_dry_run_safe(operator, check) if wanted is None else wanted
    return ConfiguredCheck("crd", replace(check, dry_run=is_wanted and not is_blocked))


def _is_dry_run_safe(operator: Operator, check: CrdCheck) -> bool:
    """A bundle cannot confine the permission. An account on every node gets none for a kind that it does not use."""
    inventory, account = operator.inventory, operator.workload.account
    if operator.is_in_csv:
        needs = replace(check, dry_run=True).permissions(OfflineInstall(operator, []))
        return not any(operator.lacks(needed) for needed in needs if needed.is_confined)
    if account in inventory.node_accounts and inventory.accounts.has_bindings(account):
        return inventory.accounts.surely_may_use(account, {*READ, *WRITE, "create"}, [check.name])
    return True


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


def _refuse_selector_that_matches_nothing(operator: Operator, configured: ConfiguredCheck) -> None:
    """Unless the input leaves room for a configuration that is made at run time."""
    check, inventory = configured.check, operator.inventory
    if not isinstance(check, AdmissionCheck) or not check.selector or configured.invert:
        return
    if not inventory.configurations or inventory.selected_by(check.selector):
        return
    accounts, resources = inventory.accounts, WEBHOOK_CONFIGURATIONS.values()
    if not any(accounts.may(w.account, {"create"}, r, "") for w in inventory.workloads for r in resources):
        listed = "; ".join(
            f"{c.metadata.name} has {','.join(f'{k}={v}' for k, v in c.metadata.labels.items()) or 'no labels'}"
            for c in inventory.configurations
        )
        raise ValueError(f"the selector {check.selector!r} matches no webhook configuration in the input: {listed}")
