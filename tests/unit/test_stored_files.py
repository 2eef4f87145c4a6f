"""What release 0.2.0 has stored still opens whole. test_inject_migration.py does the same for 0.1.0."""

import pytest
import yaml

from sidecar.checks.route import RouteCheck
from sidecar.config import loading
from tests.lab import objects
from tests.lab.injecting import without_gate
from tests.lab.sidecar import ROOT, run

STORED = ROOT / "tests/fixtures/0.2.0"


def configurations_in(data):
    if isinstance(data, dict) and data.get("name") == loading.INLINE:
        return [loading.parse(data["value"].replace("$$", "$"), "stored")]
    children = data.values() if isinstance(data, dict) else data if isinstance(data, list) else []
    return [found for child in children for found in configurations_in(child)]


def test_its_configuration_file():
    config = loading.parse_file(str(STORED / "config.yaml"))
    assert (config.early_route, len(config.checks)) == (("hooks",), 10)
    written = yaml.safe_load((STORED / "config.yaml").read_text())["checks"]
    assert config.checks[1].to_config()["crd"]["fingerprint"] == written[1]["crd"]["fingerprint"]


@pytest.mark.parametrize("name", ["operator", "bundle"])
def test_its_manifests_keep_their_checks_and_can_lose_the_gate_again(name):
    stored = (STORED / f"{name}.injected.yaml").read_text()
    again = run("inject", "--image=readygate:next", "--early-route", "--dry-run-checks", stdin=stored).stdout
    [old], [new] = (configurations_in(objects.parse(text)) for text in (stored, again))
    # In a bundle, an `admission` check is now the first of two ways to find its configuration.
    kept = [c.check.checks[0].check if c.kind == "any" and name == "bundle" else c.check for c in new.checks]
    assert (new.early_route, [check for check in kept if not isinstance(check, RouteCheck)]) == (
        old.early_route,
        [check.check for check in old.checks],
    )
    original = objects.parse((STORED / f"{name}.yaml").read_text())
    assert objects.parse(without_gate(stored)) == objects.parse(without_gate(again)) == original
