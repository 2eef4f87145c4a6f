import json

import pytest

from sidecar.base.duration import Duration
from sidecar.base.errors import UsageError
from sidecar.config import loading
from tests.lab.local import free_port
from tests.lab.sidecar import run

CLEAN = """\
checks:
  - crd: {name: widgets.example.com, versions: [v1]}
  - name: "7"
    exec: [sleep, "1.10", "no"]
    timeout: 2s
  - tcp: "127.0.0.1:80"
    timeout: 2s
"""
ANCHORED = """\
x-slow: &slow {timeout: 2s}
checks:
  - crd: {name: widgets.example.com, versions: v1}
  - {name: 7, exec: {command: [sleep, 1.10, no]}, <<: *slow}
  - {timeout: 2, <<: {timeout: 9s}, tcp: 127.0.0.1:80}
"""
AS_JSON = {
    "checks": [
        {"crd": {"name": "widgets.example.com", "versions": ["v1"]}},
        {"name": 7, "exec": ["sleep", "1.10", "no"], "timeout": 2},
        {"tcp": "127.0.0.1:80", "timeout": "2000ms"},
    ]
}


def refusal(text):
    with pytest.raises(UsageError) as caught:
        loading.parse(text, "c.yaml")
    return str(caught.value)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"---\n{CLEAN}---\n".encode(),
        ("# é\n" + CLEAN.replace("\n", "  # why\n\n")).encode(),
        CLEAN.rstrip().encode(),
        ANCHORED.encode(),
        json.dumps(AS_JSON).encode(),
        json.dumps(AS_JSON, indent="\t").encode(),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(saved):
    entries = loading.parse(saved, "c.yaml").checks
    assert entries == loading.parse(CLEAN, "c.yaml").checks
    assert [entry.name for entry in entries] == ["crd/widgets.example.com", "7", "tcp/127.0.0.1:80"]
    assert entries[1].check.command == ("sleep", "1.10", "no")


def test_crd_names_as_people_and_kubectl_write_them():
    written = " A.example.com,,\ncrd/b.example.com\r\n\ta.example.com, "
    written += "customresourcedefinition.apiextensions.k8s.io/c.example.com,"
    names = [entry.name for entry in loading.crd_checks([written], "test")]
    assert names == ["crd/a.example.com", "crd/b.example.com", "crd/c.example.com"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "c.yaml: the configuration is empty; list checks under `checks:`, or write `checks: []` for none"),
        ("checks:\n", "c.yaml:1:8: checks: it is empty; give it a value"),
        ("check: []", "c.yaml:1:1: unknown key 'check'; did you mean 'checks'?"),
        ("{}", "c.yaml:1:1: the key 'checks' is missing; add it"),
        (
            "earlyRoute: ops/hooks\nchecks: []",
            "c.yaml:1:1: earlyRoute: 'ops/hooks' cannot be the name of a Service in this pod's namespace",
        ),
        ("- crd: a.b.c", "c.yaml:1:1: the file must start with `checks:`, and list the checks under it"),
        ("checks: []\nchecks: []", "c.yaml:2:1: the key 'checks' is there twice; remove one"),
        ("checks: []\n---\nchecks: []", "c.yaml:3:1: this is a second document; put all checks in one `checks:` list"),
        ("checks:\n- crds: a.b.c", "c.yaml:2:3: checks[0]: unknown kind 'crds'; did you mean 'crd'?"),
        ("checks:\n- crd: a.b.c\n  timout: 1", "c.yaml:3:3: checks[0]: unknown key 'timout'; did you mean 'timeout'?"),
        (
            "checks:\n- crd: a.b.c\n  port: 1",
            "c.yaml:3:3: checks[0]: 'port' belongs to 'crd'; indent it under that key",
        ),
        (
            "checks:\n- crd: {name: a.b.c, version: v1}",
            "c.yaml:2:22: checks[0].crd: unknown key 'version'; did you mean 'versions'?",
        ),
        (
            "checks:\n- crd: a.b.c\n  file: /x",
            "c.yaml:3:3: checks[0]: 'crd' and 'file' are both kinds; start a new check with '- '",
        ),
        (
            "checks:\n- crd: Widget",
            "c.yaml:2:8: checks[0].crd: 'Widget' cannot be a CRD's name; "
            "write PLURAL.GROUP in lower case, like widgets.example.com",
        ),
        (
            "checks:\n- crd: a.b.c\n- crd: a.b.c",
            "c.yaml:3:3: the check name 'crd/a.b.c' is also in line 2; remove one, or give this one a `name`",
        ),
        (
            "checks:\n- file: /x\n  timeout: soon",
            "c.yaml:3:12: checks[0].timeout: 'soon' is not a duration; write it like 500ms, 1m30s or 2",
        ),
    ],
)
def test_a_mistake_is_named_with_its_place_and_its_fix(text, message):
    assert refusal(text) == message


@pytest.mark.parametrize(
    ("check", "words"),
    [
        ("[unclosed", "not valid YAML"),
        ("a.b.c", "expected a mapping"),
        ("{name: x}", "the check has no kind"),
        ("crd:", "it is empty"),
        ("crd: [a.b.c]", "expected a single value, not a list"),
        ("crd: {name: a.b.c, port: 70000}", "<= 65535"),
        ("crd: {name: a.b.c, conversion: maybe}", "Expected `bool`"),
        ("crd: {name: a.b.c, fields: [spec..x]}", "not a field's path"),
        ("api: Widgets", "not a resource"),
        ("{file: /x, interval: 0}", "1ms or more"),
        ('{file: /x, name: "a\\n[ready] b"}', "one line"),
        ("tcp: localhost", "not an address"),
        ("tcp: 'a b:1'", "not a host name"),
        ("tcp: '[1:]:1'", "not a host name"),
        ("grpc: localhost:0", "not an address"),
        ("grpc: {address: ':1', tls: }", "write {} for the defaults"),
        ("grpc: {address: ':1', metadata: {grpc-timeout: x}}", "cannot be a header's name"),
        ("dns: 'http://x'", "not a host name"),
        ("http: ftp://x", "`url` is not valid"),
        ("http: 'http://u:hunter2@x:port/'", "`url` is not valid"),
        ("http: {url: 'http://x', body: '('}", "not a regular expression"),
        ("http: {url: 'http://x', tls: {}}", "needs an https URL"),
        ("http: {url: 'http://x', status: 99}", ">= 100"),
        ('http: {url: "http://x", headers: {a: "b\\r\\nc: hunter2"}}', "must be one line"),
        ("exec: test -f /x", "there is no shell"),
        ("exec: []", "must be a program"),
        ("any: []", "could never be ready"),
        ("any: [{tcp: nope}]", "checks[0].any.checks[0].tcp.address"),
        ("apply: {}", "either `file` or `object`"),
        ("apply: {object: {a: b}}", "needs an apiVersion and a kind"),
        ("apply: {file: x, expect: deny}", "did you mean 'denied'?"),
        ("resource: deploy", "either a name"),
        ("resource: {ref: pods, selector: 'a b'}", "not a label selector"),
        ("resource: {ref: pod/x, conditions: [Ready=maybe]}", "not a condition"),
        ("resource: {ref: pod/x, match: {'a[': b}}", "not a field's path"),
        ("resource: {ref: pod/x, cel: 'status.'}", "`cel` is not valid"),
        ("resource: {ref: pod/x, cel: '1 + 1'}", "true or false"),
        ("resource: pod/../secrets/x", "not a reference"),
        ("file: *nowhere", "*nowhere needs an anchor"),
    ],
)
def test_a_bad_check_is_refused(check, words):
    message = refusal(f"checks:\n- {check}\n")
    assert words in message
    assert message.startswith(("c.yaml:2:", "c.yaml:3:"))
    assert "hunter2" not in message


def test_input_past_a_limit_is_refused(tmp_path):
    laughs = "x-0: &a0 [a]\n" + "".join(f"x-{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 30))
    assert "aliases expand to more than 200,000 values" in refusal(laughs)
    assert "nested more than 200 levels" in refusal("[" * 300 + "]" * 300)
    assert "nest" in refusal("[" * 500_000)
    assert "nested too deeply" in refusal("checks: [" + "{any: [" * 30 + "{file: /x}" + "]}" * 30 + "]")
    assert "2,001 checks are more than the limit" in refusal("checks:\n" + "- file: /x\n" * 2001)
    assert "save it as UTF-8" in refusal("checks: [] # é".encode("latin-1") + b"\n")
    with pytest.raises(UsageError, match="larger than the limit of 1 MiB"):
        loading.read_file("/dev/zero")


@pytest.mark.parametrize(("text", "seconds"), [("500ms", 0.5), ("1m30s", 90), ("1.5h", 5400), ("2", 2), (".5", 0.5)])
def test_durations(text, seconds):
    assert Duration.parse(text) == seconds


def test_default_names_hold_no_secret():
    checks = "checks:\n- http: https://u:hunter2@x/ready?token=hunter2\n- exec: [psql, hunter2]\n- any: [{dns: x}]"
    assert [entry.name for entry in loading.parse(checks, "c").checks] == [
        "http/https://x/ready",
        "exec/psql",
        "any/dns/x",
    ]


def test_validate_lists_the_environments_checks_before_the_files(tmp_path):
    (tmp_path / "c.yaml").write_text("checks: [{file: /x}]")
    result = run("validate", tmp_path / "c.yaml", READYGATE_CRDS="a.b.c")
    assert (result.returncode, result.stdout) == (0, "valid: 2 checks\n  crd/a.b.c\n  file//x\n")


@pytest.mark.parametrize("command", ["serve", "validate"])
@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({}, "nothing is configured"),
        ({"READYGATE_CRDS": " , "}, "nothing is configured"),
        ({"READYGATE_CRDS": "widgets"}, "READYGATE_CRDS: 'widgets' cannot be a CRD's name"),
        ({"READYGATE_CRDS": "a.b.c", "READYGATE_CONFIG": "/no/such"}, "/no/such: cannot be read"),
        ({"READYGATE_INLINE_CONFIG": "checks: [{fiel: /}]"}, "READYGATE_INLINE_CONFIG:1:11: checks[0]: unknown kind"),
        ({"READYGATE_INLINE_CONFIG": "checks: []", "READYGATE_CONFIG": "/dev/null"}, "there is both"),
        ({"READYGATE_CRDS": "a.b.c", "READYGATE_OPEN_AFTER": "now"}, "READYGATE_OPEN_AFTER: 'now' is not a duration"),
        ({"READYGATE_CONFIG": "/dev/null"}, "/dev/null: the configuration is empty"),
        ({"READYGATE_CRDS": "a.b.c", "READYGATE_LISTEN": "8711"}, "READYGATE_LISTEN: '8711' is not an address"),
        ({"READYGATE_CRDS": "a.b.c", "READYGATE_LOG_LEVEL": "loud"}, "READYGATE_LOG_LEVEL: 'loud' is not known"),
    ],
)
def test_bad_settings_exit_2_with_one_message(command, variables, words):
    result = run(command, **{"READYGATE_LISTEN": f"127.0.0.1:{free_port()}"} | variables)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert words in result.stderr
