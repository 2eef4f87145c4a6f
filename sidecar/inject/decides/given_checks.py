"""The checks from `--crd`, `--sample` and `--config`. If an option is not given, its earlier checks stay."""

from collections.abc import Sequence

from msgspec.structs import replace

from sidecar.base.manifests import Manifest, as_one
from sidecar.checks.admission import AdmissionCheck
from sidecar.checks.any import AnyCheck
from sidecar.checks.apply import ApplyCheck
from sidecar.checks.objects import WEBHOOK_CONFIGURATIONS, Crd
from sidecar.config.derived_checks import crd_check, view
from sidecar.config.loading import Config, merge
from sidecar.inject.decides import peers
from sidecar.inject.decides.manifest_checks import with_dry_run, with_port
from sidecar.inject.options import Options
from sidecar.inject.reads.earlier_run import Earlier
from sidecar.inject.reads.operator import Operator
from sidecar.plugin.check import ConfiguredCheck


def checks_from_crds(operator: Operator, earlier: Earlier, options: Options) -> list[ConfiguredCheck]:
    checks = earlier.checks_from(earlier.sources.crd) if options.crds is None else _crd_checks(operator, options.crds)
    parts = filter(None, (peers.own_part(operator, check) for check in checks))
    return [with_dry_run(operator, check, options) for check in parts]


def _crd_checks(operator: Operator, crds: Sequence[ConfiguredCheck | Manifest]) -> list[ConfiguredCheck]:
    by_name, whole = [], []
    for crd in crds:
        if isinstance(crd, ConfiguredCheck):
            by_name.append(crd)
        elif check := crd_check(crd):
            conversion = view(crd, Crd).conversion_webhook
            services = filter(None, [conversion.client_config.service] if conversion else [])
            whole.append(with_port(operator, ConfiguredCheck("crd", check), services))
    return merge(by_name, whole)


def checks_from_samples(earlier: Earlier, options: Options) -> list[ConfiguredCheck]:
    if options.samples is None:
        return earlier.checks_from(earlier.sources.sample)
    checks = []
    for number, sample in enumerate(options.samples, 1):
        name = f"apply/{sample['kind'].lower()}" + (f"/{number}" if len(options.samples) > 1 else "")
        checks.append(_self_contained(ConfiguredCheck("apply", ApplyCheck(object=sample), name=name)))
    return checks


def users_config(operator: Operator, earlier: Earlier, options: Options) -> Config:
    for check in options.config.checks if options.config else ():
        _refuse_selector_that_matches_nothing(operator, check)
    config = options.config or earlier.users_config()
    return replace(config, checks=tuple(map(_self_contained, config.checks)))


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
    if not operator.webhooks.configurations or operator.webhooks.subjects_of(configured):
        return
    accounts, resources = inventory.accounts, WEBHOOK_CONFIGURATIONS.values()
    if not any(accounts.may(w.account, {"create"}, r, "") for w in inventory.workloads for r in resources):
        listed = "; ".join(
            f"{c.metadata.name} has {','.join(f'{k}={v}' for k, v in c.metadata.labels.items()) or 'no labels'}"
            for c in operator.webhooks.configurations
        )
        raise ValueError(f"the selector {check.selector!r} matches no webhook configuration in the input: {listed}")
