"""The checks that the CRDs, webhook configurations and APIServices of an install call for."""

from collections.abc import Iterable

from msgspec.structs import replace

from sidecar.checks.admission import AdmissionCheck
from sidecar.checks.api import ApiCheck
from sidecar.checks.crd import CrdCheck
from sidecar.checks.objects import ServiceReference
from sidecar.checks.webhooks.evidence import LONG
from sidecar.inject.decides import peers
from sidecar.inject.decides.deadlocks import blocking_webhook
from sidecar.inject.decides.routes import why_no_early_route
from sidecar.inject.options import Options
from sidecar.inject.reads.accounts import READ, WRITE
from sidecar.inject.reads.install import OfflineInstall
from sidecar.inject.reads.operator import Operator
from sidecar.inject.reads.webhooks import services_of
from sidecar.kube.resources import Resource
from sidecar.plugin.check import ConfiguredCheck


def checks_from_manifests(operator: Operator, options: Options) -> tuple[list[ConfiguredCheck], list[str]]:
    """The checks, and notes for the user."""
    checks, notes = _crds_and_webhooks(operator)
    for api in operator.shares.apis_for(operator.workload):
        service = api.spec.service
        if not service or operator.is_left_to_peer(service):
            continue
        if why := operator.timeline.why_absent(api.manifest) or _why_api_is_not_checked(operator, service, options):
            notes.append(f"left out APIService {api.metadata.name}: {why}")
        else:
            own_service = service.name if operator.own_service(service) else ""
            check = ApiCheck(f"{api.spec.group}/{api.spec.version}", own_service)
            checks.append(ConfiguredCheck("api", check, max_wait=LONG))  # The operator may work without its API.
    return [with_dry_run(operator, check, options) for check in checks], notes


def _crds_and_webhooks(operator: Operator) -> tuple[list[ConfiguredCheck], list[str]]:
    checks, notes = [], []
    left_out = set()  # A validating and a mutating configuration of one name share a check, which needs both.
    for manifest, check in operator.shares.checks_for(operator.workload):
        if why := operator.timeline.why_absent(manifest):
            notes.append(f"left out {check.name}: {why}")
            left_out.add(check.name)
        elif why := operator.timeline.why_webhooks_cannot_work(manifest):
            notes.append(f"left out the webhook of {check.name}: {why}")
            if isinstance(check.check, CrdCheck):
                checks.append(ConfiguredCheck("crd", replace(check.check, conversion=False)))
            else:
                left_out.add(check.name)
        elif part := peers.own_part(operator, check):
            if not operator.webhooks.are_shown_for(check):
                notes.append(f"{check.name} has no webhooks, so the gate waits up to a minute for them")
            checks.append(with_port(operator, part, services_of(operator.own_webhooks_of(check))))
    return [check for check in checks if check.name not in left_out], notes


def _why_api_is_not_checked(operator: Operator, service: ServiceReference, options: Options) -> str:
    if not operator.own_service(service):
        return "" if operator.inventory.servers_of(service) else "the input does not show which pods serve it"
    why = why_no_early_route(operator, service.name, options.early_route)
    return f"this pod serves it, so it can be checked only with the early route, and {why}" if why else ""


def with_port(operator: Operator, check: ConfiguredCheck, services: Iterable[ServiceReference]) -> ConfiguredCheck:
    """Names the local port if there is just one, which saves the permissions to look it up."""
    assert isinstance(check.check, CrdCheck | AdmissionCheck)
    ports = {operator.local_port(service) for service in services if not operator.is_left_to_peer(service)}
    return check.with_check(replace(check.check, port=ports.pop())) if len(ports) == 1 else check


def with_dry_run(operator: Operator, configured: ConfiguredCheck, options: Options) -> ConfiguredCheck:
    if not isinstance(check := configured.check, CrdCheck):
        return configured
    plural, _, group = check.name.partition(".")
    scopes = [Resource(group, "", plural, namespaced) for namespaced in (True, False)]
    is_blocked = any(blocking_webhook(operator, resource, options.early_route) for resource in scopes)
    is_wanted = _is_dry_run_safe(operator, check) if options.dry_run is None else options.dry_run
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
