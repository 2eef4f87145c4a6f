"""What the releases have stored still opens whole. test_inject_migration.py does the same for 0.1.0."""

import pytest
import yaml

from sidecar.checks.route import RouteCheck
from sidecar.config import loading
from tests.lab import objects
from tests.lab.injecting import without_gate
from tests.lab.sidecar import ROOT, run

STORED = ROOT / "tests/fixtures"


def configurations_in(data):
    if isinstance(data, dict) and data.get("name") == loading.INLINE:
        return [loading.parse(data["value"].replace("$$", "$"), "stored")]
    children = data.values() if isinstance(data, dict) else data if isinstance(data, list) else []
    return [found for child in children for found in configurations_in(child)]


def checks_in(config):
    """In a bundle, an `admission` check is the first of two ways to find its configuration, except in 0.2.0."""
    return [entry.check.checks[0].check if entry.kind == "any" else entry.check for entry in config.checks]


@pytest.mark.parametrize(("release", "count"), [("0.2.0", 10), ("0.3.0", 12)])
def test_its_configuration_file(release, count):
    path = STORED / release / "config.yaml"
    config, written = loading.parse_file(str(path)), yaml.safe_load(path.read_text())
    assert (config.deployment, config.early_route) == (written.get("deployment", ""), ("hooks",))
    assert len(config.checks) == count
    assert config.checks[1].to_config()["crd"]["fingerprint"] == written["checks"][1]["crd"]["fingerprint"]
    assert config.checks[-1].to_config().get("maxWait") == written["checks"][-1].get("maxWait")


@pytest.mark.parametrize("name", ["operator", "bundle"])
@pytest.mark.parametrize("release", ["0.2.0", "0.3.0"])
def test_its_manifests_keep_their_checks_and_can_lose_the_gate_again(release, name):
    stored = (STORED / release / f"{name}.injected.yaml").read_text()
    options = ["--early-route", "--dry-run-checks"] if release == "0.2.0" else []  # As its upgrade step says.
    again = run("inject", "--image=readygate:next", *options, stdin=stored).stdout
    [old], [new] = (configurations_in(objects.parse(text)) for text in (stored, again))
    kept = [check for check in checks_in(new) if release != "0.2.0" or not isinstance(check, RouteCheck)]
    assert (new.early_route, kept) == (old.early_route, checks_in(old))
    original = objects.parse((STORED / release / f"{name}.yaml").read_text())
    assert objects.parse(without_gate(stored)) == objects.parse(without_gate(again)) == original
