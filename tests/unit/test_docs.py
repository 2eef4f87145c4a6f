"""The manual says what the code does."""

import json
import re
from functools import partial

import jsonschema
import pytest
import yaml

import sidecar
from sidecar.checks.webhooks.evidence import HOLDS, PASSES, WARNS, Evidence, Meaning, Source, longest_delay
from sidecar.config import kinds, loading
from sidecar.inject.decides.routes import MIN_READY_SECONDS
from sidecar.inject.writes.probes import PRE_STOP_SLEEP
from sidecar.plugin.shared import Route, RouteState, Shared
from tests.lab.docs import blocks, section
from tests.lab.sidecar import ROOT, run

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = blocks("configuration", "yaml")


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


def test_every_variable_option_and_metric_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES if page.name != "CHANGELOG.md")
    variables = set(re.findall(r'"(READYGATE_\w+)"', text_of("sidecar"))) - {"READYGATE_POD_UID"}
    options = set(re.findall(r'"(--[a-z-]+)"', text_of("sidecar/cli"))) - {"--version", "--filename", "--output"}
    metrics = set(re.findall(r'"(readygate_\w+)"', text_of("sidecar/serve")))
    assert min(map(len, (variables, options, metrics))) > 5
    assert [name for name in {*variables, *options, *metrics} if name not in manual] == []


TESTED, UNTESTED = (Route(RouteState.EARLY, service_ports={443}, checked_ports=ports) for ports in ({443}, set()))
ELSEWHERE, WITH_OLD_POD = Route(RouteState.READY_PODS), Route(RouteState.EARLY, has_older_revision=True)
INSTALL, DIRECT, ROUTE, MADE_UP, USERS = (partial(Evidence, source) for source in Source)
UNREACHABLE = Meaning.WEBHOOK_UNREACHABLE
# For each row of the manual's table: some of its words, and the evidence that it describes.
ROWS = [
    ("is missing", [INSTALL(Meaning.NOT_SERVED)]),
    ("fewer or other fields", [INSTALL(Meaning.OTHER_SCHEMA)]),
    ("more fields", [INSTALL(Meaning.LARGER_SCHEMA)]),
    ("a bad certificate", [DIRECT(UNREACHABLE)]),
    ("fails open", [DIRECT(UNREACHABLE, is_optional=True)]),
    ("a 500", [DIRECT(Meaning.ADMISSION_ERROR)]),
    ("no rules", [DIRECT(Meaning.NOT_CONFIGURED)]),
    ("cannot reach", [ROUTE(UNREACHABLE, [TESTED])]),
    ("fail open", [ROUTE(UNREACHABLE, [TESTED], is_optional=True)]),
    ("did not run", [ROUTE(Meaning.NOT_TESTED)]),
    ("invalid or denied", [MADE_UP(Meaning.INVALID), MADE_UP(Meaning.DENIED), MADE_UP(UNREACHABLE, [ELSEWHERE])]),
    ("cannot be reached", [MADE_UP(UNREACHABLE, [UNTESTED])]),
    (
        "is forbidden",
        [
            MADE_UP(UNREACHABLE, [TESTED]),
            MADE_UP(Meaning.ADMISSION_ERROR, is_this_install=True),
            MADE_UP(Meaning.FORBIDDEN),
        ],
    ),
    ("before any webhook", [MADE_UP(Meaning.NOT_TESTED, [UNTESTED])]),
    ("somebody else's", [MADE_UP(Meaning.NOT_CONFIGURED), MADE_UP(UNREACHABLE)]),
    ("wrong verdict", [USERS(Meaning.DENIED, [TESTED])]),
    ("rolling update", [USERS(Meaning.DENIED, [ELSEWHERE])]),
    ("older release", [source(UNREACHABLE, [WITH_OLD_POD]) for source in (ROUTE, MADE_UP, USERS)]),
]


def test_the_delays_are_those_in_the_manual():
    def in_words(evidence, **gate):
        seconds = longest_delay(evidence, Shared(is_sidecar=True, **gate))
        return {HOLDS: "Closed", WARNS: "Warns", PASSES: "Passes"}.get(seconds) or f"{seconds:g} s"

    text = section("sidecar", "What keeps the gate closed")
    table = re.findall(r"^\| .* \| (.*) \| (.*) \|$", text.partition("\n## ")[0], re.M)[1:]
    for (meaning, result), (words, cases) in zip(table, ROWS, strict=True):
        assert words in meaning
        assert {in_words(evidence) for evidence in cases} == {result}, meaning
    assert f"waits at most {in_words(INSTALL(Meaning.NOT_SERVED), is_replacement=True)} for a" in " ".join(text.split())
    assert f"sleeps {PRE_STOP_SLEEP} s" in text
    assert f"`minReadySeconds: {MIN_READY_SECONDS}`" in section("sidecar")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            assert re.search(rf"^#+ {anchor.replace('-', '[,:]?.')}$", target.read_text(), re.M | re.I), anchor
