"""The manual says what the code does."""

import json
import re

import jsonschema
import pytest
import yaml

import sidecar
from sidecar.config import kinds, loading
from tests.lab.docs import blocks
from tests.lab.sidecar import ROOT, run

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [block for page in ("checks", "configuration") for block in blocks(page, "yaml")]


def text_of(folder):
    return "\n".join(path.read_text() for path in ROOT.glob(f"{folder}/**/*.py"))


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(run("schema").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


def test_the_examples_cover_every_kind_and_fit_the_schema(validator):
    assert {entry.kind for example in EXAMPLES for entry in loading.parse(example, "docs").checks} == set(
        kinds.BUILT_IN
    )
    for example in EXAMPLES:
        validator.validate(yaml.safe_load(example))


@pytest.mark.parametrize(
    "check",
    [
        {},
        {"crds": "a"},
        {"crd": {"nmae": "a"}},
        {"crd": "a", "file": "b"},
        {"file": "a", "timeout": "soon"},
        {"any": [{}]},
    ],
)
def test_the_schema_refuses_mistakes(validator, check):
    assert not validator.is_valid({"checks": [check]})


def test_every_reason_is_explained():
    reasons = re.findall(
        r'(?:\(|yield )\s*"([A-Z][a-z]+(?:[A-Z][a-z]+)*)",\s+(?:[_a-z(]|"[^A-Z])', text_of("sidecar/*")
    )
    explained = re.findall(r"`(\w+)`", (ROOT / "docs/troubleshooting.md").read_text())
    assert len(set(reasons)) > 50
    assert (
        set(reasons)
        - {
            *explained,
            "ReadyGateOpen",
            "ReadyGateWaiting",
            "ServiceAccount",
            "ConfigMap",
            "Secret",
            "Role",
            "ClusterRole",
        }
        == set()
    )


def test_every_name_of_the_plugin_api_exists_and_is_explained():
    page = (ROOT / "docs/plugins.md").read_text()
    assert "Check" in sidecar.__all__
    methods = [f"Context.{name}" for name in vars(sidecar.Context) if not name.startswith("_")]
    assert [name for name in [*sidecar.__all__, *methods] if not re.search(rf"`{name}\b", page)] == []


def test_the_tests_that_the_manual_names_exist():
    named = set(re.findall(r"`(test_\w+)`", (ROOT / "docs/faults.md").read_text()))
    assert len(named) > 20
    assert named - set(re.findall(r"def (test_\w+)", text_of("tests"))) == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            assert re.search(rf"^#+ {anchor.replace('-', ',?.')}$", target.read_text(), re.M | re.I), anchor
