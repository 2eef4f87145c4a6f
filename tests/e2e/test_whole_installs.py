"""Operators of several workloads, and operators that OLM installs."""

import time

import pytest

from tests.lab import objects, olm
from tests.lab.demo_operator import ACCEPTED, side_by_side
from tests.lab.local import eventually
from tests.lab.node import holds


@pytest.mark.parametrize("slowest", ["convert", "admit", "api"])
def test_three_workloads_of_which_one_serves_an_aggregated_api(slow_proxy, new_install, node, slowest):
    """One configuration has a webhook in each of two workloads, so a plain check of it would wait forever."""
    install = new_install()
    kinds = {"convert": "Deployment", "admit": "DaemonSet", "api": "StatefulSet"}
    definition = objects.converted_crd(install.client("convert"))
    hooks = [objects.hook(install.client(name), definition) for name in ("convert", "admit")]
    spec = {"group": install.group, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1}
    api = objects.manifest("apiregistration.k8s.io/v1", "APIService", f"v1.{install.group}")
    items = [definition, objects.configuration(*hooks), api | {"spec": spec | install.client("api")}]
    for name, kind in kinds.items():
        items += [objects.service(name, install.namespace), install.server(name, name, 6 * (name == slowest), kind)]
    items[-1]["spec"]["serviceName"] = "api"
    install.apply(install.gated(items))

    def use_at_once(name):
        install.until_ready(name)
        reports = node.api.request("GET", f"/apis/{install.group}/v1/reports").status if name == "api" else 200
        return install.dry_run(definition, "v2"), reports

    assert side_by_side(use_at_once, *kinds) == [(ACCEPTED, 200)] * 3
    install.assert_every_route_was_proved()


def test_a_bundle_that_is_installed_as_olm_does(slow_proxy, new_install, node):
    """Each round leaves its install running, so the selector also matches the configurations in other namespaces."""
    for olm_version in (0, 0, 1):
        install, definition = new_install(), objects.crd(versions=("v1", "v2"))
        hooks = [olm.hook("op", definition, s) for s in ("ValidatingAdmission", "MutatingAdmission", "Conversion")]
        bundle = [definition, olm.csv([install.server("op", "op-service", 1)], [definition], hooks)]
        gated = install.gated(bundle, "--early-route", "--dry-run-checks")
        made = olm.installed(gated, install.namespace, install.ca.bundle, olm_version)
        install.apply(made[:-2])
        eventually(lambda install=install: node.pods(install.namespace))
        time.sleep(4)  # The gate must wait for the configurations, although the webhook answers already.
        assert not any(holds(pod, "Ready") for pod in node.pods(install.namespace))
        install.apply(made[-2:])
        node.until_available(install.namespace, "op")
        assert install.dry_run(definition, "v2") == ACCEPTED
        install.assert_every_route_was_proved()
