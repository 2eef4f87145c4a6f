"""The plan for one gate: the checks from all sources, and the routes that they need."""

from typing import NamedTuple

from sidecar.checks.crd import CrdCheck
from sidecar.config.loading import Config, merge
from sidecar.inject.decides.deadlocks import refuse_endless_checks
from sidecar.inject.decides.given_checks import checks_from_crds, checks_from_samples, users_config
from sidecar.inject.decides.manifest_checks import checks_from_manifests
from sidecar.inject.decides.routes import Routing, choose_routing
from sidecar.inject.decides.skips import Skips
from sidecar.inject.options import Options
from sidecar.inject.reads.earlier_run import Earlier, Sources, hash_of_check
from sidecar.inject.reads.operator import Operator
from sidecar.plugin.check import ConfiguredCheck


class Plan(NamedTuple):
    operator: Operator
    earlier: Earlier
    options: Options
    config: Config
    users_checks: list[ConfiguredCheck]
    sources: Sources
    routing: Routing
    skips: Skips
    notes: list[str]


def make_plan(operator: Operator, earlier: Earlier, options: Options) -> Plan:
    options = _with_remembered(options, earlier.sources)
    derived, notes = checks_from_manifests(operator, options)
    in_manifests = {check.name for check in derived}  # The manifests know more of a CRD than `--crd` does.
    crds = [check for check in checks_from_crds(operator, earlier, options) if check.name not in in_manifests]
    samples = checks_from_samples(earlier, options)
    users = users_config(operator, earlier, options)

    skips = Skips(options.skip or [])
    notes += (
        f"warning: --skip has deleted your {check.name}; to get it back, give it to `inject` again"
        for check in (*crds, *samples, *users.checks)
        if skips.has(check.name)
    )
    derived, crds, samples, written = map(skips.without, (derived, crds, samples, users.checks))
    routing = choose_routing(operator, merge(derived, crds, samples, written), skips, early=options.early_route)
    notes += (f"left out {name}, because of --skip" for name, patterns in skips.seen.items() if patterns)
    if csv := operator.inventory.csv:
        derived = csv.for_both_versions(derived)
    derived += routing.checks

    added_routes = [name for name in routing.early_route if name not in users.early_route]
    config = Config(
        deployment=operator.workload.metadata.name if operator.workload.kind == "Deployment" else "",
        early_route=(*added_routes, *users.early_route),
        checks=tuple(merge(derived, crds, samples, written)),
    )
    refuse_endless_checks(operator, config, options.early_route)
    lacks_dry_run = any(isinstance(check.check, CrdCheck) and not check.check.dry_run for check in derived)
    if lacks_dry_run and options.dry_run is None and operator.is_in_csv:
        notes.append("left out dry runs, because a bundle cannot confine their permission (--dry-run-checks grants it)")
    written_names = {check.name for check in written}
    notes += (
        f"kept your {name} in place of the check that `inject` would add"
        for name in sorted(written_names.intersection(check.name for check in derived))
    )

    def record(source: list[ConfiguredCheck]) -> dict[str, str]:
        return {check.name: hash_of_check(check) for check in source if check.name not in written_names}

    early_route_is_default = options.early_route and not operator.is_in_csv
    sources = Sources(
        owner=operator.workload.full_title,
        manifests=record(derived),
        crd=record(crds),
        sample=record(samples),
        routes=added_routes,
        early_route=None if early_route_is_default else options.early_route,
        dry_run=options.dry_run,
        skip=skips.patterns,
    )
    return Plan(operator, earlier, options, config, written, sources, routing, skips, notes)


def _with_remembered(options: Options, earlier: Sources) -> Options:
    return options._replace(
        early_route=earlier.early_route if options.early_route is None else options.early_route,
        dry_run=earlier.dry_run if options.dry_run is None else options.dry_run,
        skip=earlier.skip if options.skip is None else options.skip,
    )
