import difflib
import json
import re
import shlex

import pytest
import yaml

from tests.lab import objects
from tests.lab.injecting import FIXTURE, attempt, gate, plain, refusal, serving
from tests.lab.sidecar import injected_config, write_checks

DERIVED = {"fingerprint": "2-fields-dca4a3d3", "dryRun": True}
SAMPLE = {"apiVersion": "fixture.test/v2", "kind": "Gizmo", "metadata": {"name": "x"}, "match": "1e3"}


def with_spec(line):
    return FIXTURE.replace("spec:\n  selector:\n    matchLabels", f"spec:\n  {line}\n  selector:\n    matchLabels")


@pytest.fixture
def sample(tmp_path):
    (tmp_path / "sample.json").write_text(json.dumps(SAMPLE))
    return tmp_path / "sample.json"


def test_it_only_adds_lines():
    output = gate(FIXTURE)
    before = FIXTURE.replace("GracePeriodSeconds: 1e3", "GracePeriodSeconds: 1005").splitlines()
    changes = difflib.SequenceMatcher(None, before, output.text.splitlines(), False).get_opcodes()
    assert {change[0] for change in changes} == {"equal", "insert"}
    assert gate(output.text).text == output.text


def test_what_it_adds():
    output = gate(FIXTURE)
    assert output.checks == [
        {"crd": {"name": "gizmos.fixture.test", "versions": ["v1", "v2"], "port": 9443} | DERIVED},
        {"admission": {"name": "gizmo", "port": 9443}},
        {"route": {"service": "gizmo-webhook", "port": 443}},
    ]
    proxy, controller, sidecar = output.pod["containers"]
    assert "startupProbe" not in proxy
    endless = {"periodSeconds": 1, "failureThreshold": 1000000}
    gate_request, recheck = (
        {"path": "/ready?wait=9&once=true", "port": 8712},
        {"path": "/recheck?wait=30", "port": 8712},
    )
    assert sidecar["startupProbe"] == {"httpGet": gate_request, "timeoutSeconds": 10} | endless
    assert controller["startupProbe"] == {"httpGet": recheck, "timeoutSeconds": 35} | endless
    assert controller["lifecycle"] == {"preStop": {"sleep": {"seconds": 5}}}
    assert (list(output.env), output.env["READYGATE_LISTEN"]) == (
        ["READYGATE_LISTEN", "READYGATE_POD_IP", "READYGATE_INLINE_CONFIG"],
        ":8712",
    )
    assert (output.early_route, output.min_ready) == (["gizmo-webhook"], None)
    assert "publishNotReadyAddresses" not in output.one("Service")["spec"]
    assert output.rules("Role") == {
        ("events", "create"),
        ("deployments", "get", "gizmo"),
        ("services", "patch", "gizmo-webhook"),
        ("pods", "list watch"),
        ("gizmos", "create patch", "readygate-probe"),
    }
    assert output.rules("ClusterRole") == {
        ("customresourcedefinitions", "list watch", "gizmos.fixture.test"),
        ("validatingwebhookconfigurations", "list watch", "gizmo"),
        ("mutatingwebhookconfigurations", "list watch", "gizmo"),
        ("endpointslices", "get", "kubernetes"),
    }
    assert "gated deployment/gizmo on 3 checks" in output.notes


def kind_and_name(item):
    return item["kind"], objects.name_of(item)


def test_files_folders_json_lists_crlf_and_byte_order_marks_all_mean_the_same(tmp_path):
    expected = gate(FIXTURE).objects
    items = objects.parse(FIXTURE)
    (tmp_path / "folder/inner").mkdir(parents=True)
    (tmp_path / "folder/kustomization.yaml").write_text("resources: []")
    (tmp_path / "folder/1.json").write_text(json.dumps(items[0], indent="\t"), "utf-8-sig")
    (tmp_path / "folder/inner/2.yml").write_text(FIXTURE.split("---\n", 1)[1].rstrip(), "utf-8-sig", newline="\r\n")
    as_list = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
    for output in (
        gate("", tmp_path / "folder"),
        gate("", tmp_path / "folder/1.json", tmp_path / "folder/inner/2.yml"),
        gate("\n".join(map(json.dumps, items))),
        gate(as_list),
    ):
        assert sorted(output.objects, key=kind_and_name) == sorted(expected, key=kind_and_name)
        assert not output.text.startswith("{")


def test_an_edit_does_not_leak_through_an_anchor():
    text = FIXTURE.replace(
        "    metadata:\n      labels: *labels\n",
        "    metadata:\n      annotations: &notes\n        a: b\n      labels: *labels\n",
    )
    output = gate(
        text.replace("--- # The workload", "---").replace(
            "defaultMode: 0755}\n", "defaultMode: 0755}\nstatus: *notes\n"
        )
    )
    assert output.workload["status"] == {"a": "b"}
    assert output.pod["volumes"][0]["configMap"]["defaultMode"] == 0o755
    assert "lost its comments" in output.notes


def test_a_later_run_updates_in_place_and_keeps_what_it_was_given(tmp_path):
    first = gate(FIXTURE, "--crd", "a.b.c", "--config", write_checks(tmp_path / "c.yaml", [{"resource": "secret/old"}]))
    tuned = first.text.replace("readOnlyRootFilesystem: true", "readOnlyRootFilesystem: false # Ours.")
    assert gate(tuned, "--image", "readygate:2").text == tuned.replace("readygate:1", "readygate:2")

    config = write_checks(tmp_path / "c.yaml", [{"resource": {"ref": "deploy/db", "namespace": "data"}}])
    changed = gate(first.text, "--config", config)
    assert [next(iter(check)) for check in changed.checks] == ["crd", "admission", "route", "crd", "resource"]
    assert "secret" not in changed.text
    assert changed.workload["spec"]["template"] != first.workload["spec"]["template"]
    assert [item["metadata"]["namespace"] for item in changed.objects if item["kind"] == "Role"] == ["gizmos", "data"]
    assert gate(changed.text, "--config", write_checks(config, [{"resource": "secret/old"}])).objects == first.objects


def test_a_check_edited_by_hand_survives_a_later_run():
    edited = gate(FIXTURE).text.replace("      - v2\n", "      - v2\n" + " " * 18 + "fields: [match]\n")
    again = gate(edited)
    assert again.checks[0]["crd"]["fields"] == ["match"]
    assert gate(again.text).text == again.text


def test_rbac_follows_from_the_checks(tmp_path):
    checks = [
        {"resource": "gz/a"},
        {"any": [{"resource": {"ref": "po", "selector": "a=b"}}, {"resource": "nodes/n"}]},
        {"resource": "Certificate.v1.cert-manager.io/c"},
        {"apply": {"object": objects.manifest("v1", "ConfigMap")}},
    ]
    output = gate(FIXTURE, "--config", write_checks(tmp_path / "c.yaml", checks), "--crd", "own.b.c")
    assert ("nodes", "list watch", "n") in output.rules("ClusterRole")
    assert ("own", "create patch", "readygate-probe") in output.rules("ClusterRole")
    assert output.rules("Role") == {
        ("gizmos", "list watch", "a"),
        ("pods", "list watch"),
        ("certificates", "list watch", "c"),
        ("configmaps", "create patch", "readygate-probe"),
        ("events", "create"),
        ("deployments", "get", "gizmo"),
        ("services", "patch", "gizmo-webhook"),
        ("gizmos", "create patch", "readygate-probe"),
        # For the conversion webhook that own.b.c may turn out to have.
        ("services", "list watch", "gizmo-webhook"),
        ("endpointslices", "list watch"),
        ("pods", "get"),
    }


def test_the_early_route_and_the_dry_run_can_be_declined():
    no_route, no_dry_run = gate(FIXTURE, "--no-early-route"), gate(FIXTURE, "--no-dry-run-checks")
    assert (no_route.early_route, no_route.min_ready, "route:" in no_route.text) == ([], 5, False)
    assert {("services", "patch", "gizmo-webhook"), ("pods", "list watch")}.isdisjoint(no_route.rules("Role"))
    assert (no_dry_run.early_route, no_dry_run.min_ready) == (["gizmo-webhook"], None)
    assert "readygate-probe" not in no_dry_run.text
    for output, flag in ((no_route, "--early-route"), (no_dry_run, "--dry-run-checks")):
        assert gate(output.text).text == output.text
        assert gate(output.text, flag).checks == gate(FIXTURE).checks
    assert gate(with_spec("minReadySeconds: 9"), "--no-early-route").min_ready == 9


def test_a_sample_needs_the_early_route(sample):
    assert "apply/gizmo would wait forever" in refusal(FIXTURE, "--sample", sample, "--no-early-route")
    output = gate(FIXTURE, "--sample", sample, "--no-dry-run-checks")
    assert (output.checks[-1], output.early_route) == (
        {"apply": {"object": SAMPLE}, "name": "apply/gizmo"},
        ["gizmo-webhook"],
    )
    assert gate(output.text).text == output.text


def test_an_operator_with_no_webhook_is_left_as_it_is():
    output = gate(plain())
    assert (output.min_ready, output.early_route) == (None, [])
    assert output.pod["containers"][0] == {"name": "main", "image": "example"}


def test_there_is_no_sleep_where_pods_never_overlap_or_the_operator_has_a_hook():
    hook = "          lifecycle: {preStop: {exec: {command: [x]}}}\n"
    for text in (with_spec("strategy: {type: Recreate}"), FIXTURE.replace("          stdin: on\n", hook)):
        output = gate(text)
        assert ("sleep" not in output.text, output.pod["terminationGracePeriodSeconds"]) == (True, 1000)


def test_one_replica_with_max_unavailable_1_is_pointed_out():
    assert "Available with no pod," in gate(plain(strategy={"rollingUpdate": {"maxUnavailable": 1}})).notes
    assert "Available with no pod," in gate(plain(strategy={"rollingUpdate": {"maxSurge": 0}})).notes
    assert "Available with no pod," not in gate(plain()).notes


def test_the_token_is_mounted_for_the_sidecar_alone_where_automount_is_off():
    assert "volumeMounts" not in gate(FIXTURE).sidecar
    account_off = FIXTURE.replace(
        "kind: ServiceAccount\n", "kind: ServiceAccount\nautomountServiceAccountToken: false\n"
    )
    for output in (gate(account_off), gate(plain(pod={"automountServiceAccountToken": False}))):
        assert output.sidecar["volumeMounts"][0]["mountPath"] == "/var/run/secrets/kubernetes.io/serviceaccount"
        assert "volumeMounts" not in output.pod["containers"][0]


def test_an_operators_own_startup_probe_stays():
    own = {"tcpSocket": {"port": 8711}}
    output = gate(plain(kind="StatefulSet", containers=[{"name": "main", "image": "x", "startupProbe": own}]))
    assert output.pod["containers"][0]["startupProbe"] == own
    assert output.sidecar["startupProbe"]["httpGet"]["port"] == 8712


def test_of_several_workloads_it_gates_the_one_with_the_webhooks_or_asks():
    other = objects.workload(name="other", namespace="ops")
    assert gate(f"{yaml.safe_dump(other)}---\n{FIXTURE}").workload["metadata"]["name"] == "gizmo"
    assert "--deployment, from: ops/deployment/op, ops/deployment/other" in refusal([*plain(), other])
    assert gate([*plain(), other], "--deployment", "other").workload["metadata"]["name"] == "other"
    assert "'nope' does not name one workload" in refusal(plain(), "--deployment", "nope")


def test_the_namespace_is_found_or_asked_for():
    bare = [objects.crd(), objects.workload(name="op")]
    assert "give it with -n" in refusal(bare)
    subjects = [{"kind": "ServiceAccount", "name": "default", "namespace": "bound"}]
    binding = objects.manifest(f"{objects.RBAC}/v1", "RoleBinding", subjects=subjects)
    by_webhook = FIXTURE.replace("  namespace: gizmos\n", "").replace("namespace: gizmos}\nspec", "}\nspec")
    by_webhook = by_webhook.replace("{name: gizmo, namespace: gizmos}", "{name: gizmo}")
    for namespace, output in {
        "given": gate(bare, "-n", "given"),
        "bound": gate([*bare, binding]),
        "gizmos": gate(by_webhook),
    }.items():
        assert output.one("ClusterRoleBinding")["subjects"][0]["namespace"] == namespace
        assert "namespace" not in output.one("Role")["metadata"]
    assert "is in namespace ops, not other" in refusal(plain(), "-n", "other")


def test_an_image_stays_one_value():
    assert gate(FIXTURE, "--image", "a:'#{b}").sidecar["image"] == "a:'#{b}"
    assert "is not an image's name" in refusal(FIXTURE, "--image", "a\nprivileged: true")


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("", "no Deployment, StatefulSet, DaemonSet or"),
        ([objects.crd()], "no Deployment, StatefulSet, DaemonSet or"),
        (plain()[1:], "nothing to check"),
        ("{{- if .Values.on }}\n" + FIXTURE, "this is a Helm template"),
        (FIXTURE.replace("image: gizmo", "image: {{ .Values.image }}"), "this is a Helm template"),
        (FIXTURE.replace("image: gizmo", 'image: "{{ .Values.image }}"'), "this is a Helm template"),
        (FIXTURE + "---\nreplicas: 3\n", "standard input:87:1: this is not a Kubernetes object"),
        (FIXTURE.replace("targetPort: webhook", "targetPort: other"), "a port 'other' that the pod does not have"),
        (FIXTURE.replace("targetPort: webhook", "targetPort: -1"), "crd.port: Expected `int` >= 1"),
        (plain(containers="none"), "Deployment op: Expected `array`, got `str`"),
        (plain(containers=[{"name": "readygate"}]), "called readygate already"),
        ('{"kind": ', "not valid JSON"),
        ("a: " + "[" * 900 + "]" * 900, "nested more than 200 levels"),
        ('{"a": ' + "[" * 90000, "nested more than 200 levels"),
    ],
    ids=lambda value: str(value)[:20] if isinstance(value, str) else "objects",
)
def test_input_that_cannot_be_gated_is_refused(source, words):
    assert words in refusal(source)


def test_a_secret_is_not_copied_into_the_checks(tmp_path):
    (tmp_path / "s.json").write_text(json.dumps(objects.manifest("v1", "Secret", stringData={"a": "b"})))
    assert "a Secret would be copied" in refusal(FIXTURE, "--sample", tmp_path / "s.json")


def test_input_past_the_size_limit_is_refused():
    assert "larger than the limit of 64 MiB" in refusal("", "/dev/zero")


def test_an_empty_webhook_configuration_is_waited_for():
    output = gate([*plain(), objects.configuration(name="later")])
    assert {"admission": {"name": "later"}} in output.checks


def test_a_post_install_hook_is_not_waited_for():
    late = objects.configuration(name="late")
    late["metadata"]["annotations"] = {"helm.sh/hook": "post-install"}
    output = gate([*plain(), late])
    assert (len(output.checks), "left out admission/late" in output.notes) == (1, True)


def test_two_gated_workloads_do_not_wait_for_each_other():
    definition = objects.crd()
    first = gate([*serving("a", definition), *serving("b", definition)], "--deployment=a")
    second = attempt(first.text, "--deployment=b")
    assert "warning: deployment/a no longer waits for admission/b" in second.stderr
    both = second.stdout
    configs = [injected_config(json.dumps(item)) for item in yaml.safe_load_all(both) if item["kind"] == "Deployment"]
    assert [yaml.safe_load(config)["checks"] for config in configs] == [
        [{"admission": {"name": name, "port": 9443}}, {"route": {"service": name, "port": 443}}] for name in "ab"
    ]
    assert attempt(both, "--deployment=a").stdout == attempt(both, "--deployment=b").stdout == both


def test_two_configurations_with_one_name_are_both_required():
    definition = objects.crd()
    source = serving("op", definition)
    output = gate([*source, source[-1] | {"kind": "MutatingWebhookConfiguration"}])
    assert output.checks[0] == {"admission": {"name": "op", "port": 9443, "require": ["validating", "mutating"]}}


def test_an_api_service_becomes_a_check():
    spec = {"group": "metrics.test", "version": "v1", "service": {"name": "op", "namespace": "ops"}}
    source = [
        *plain(),
        objects.service("op", "ops"),
        objects.manifest("apiregistration.k8s.io/v1", "APIService", spec=spec),
    ]
    output = gate(source)
    assert (output.checks[-1], output.early_route) == (
        {"api": {"resource": "metrics.test/v1", "service": "op"}, "maxWait": "60s"},
        ["op"],
    )
    assert "left out APIService" in gate(source, "--no-early-route").notes


def test_a_check_on_the_gated_workload_is_refused(tmp_path):
    config = write_checks(tmp_path / "c.yaml", [{"resource": "deploy/gizmo"}])
    assert "would wait forever" in refusal(FIXTURE, "--config", config)


def test_a_later_run_follows_a_rename_and_restores_the_probe():
    items = gate(plain(), "--crd=a.b.c").objects
    items[-1]["metadata"]["name"] = "renamed"
    del items[-1]["spec"]["template"]["spec"]["containers"][1]["startupProbe"]
    output = gate(items)
    assert output.one("Role")["metadata"]["name"] == "renamed-readygate"
    assert (len(output.checks), len(output.objects)) == (2, len(items))
    assert "startupProbe" in output.sidecar


def test_a_check_added_by_hand_does_not_freeze_the_derived_ones():
    edited = gate(FIXTURE).text.replace("    checks:\n", "    checks:\n" + " " * 14 + "- tcp: db:1  # Ours.\n")
    assert "# Ours." in gate(edited).text
    output = gate(edited.replace("{name: v2,", "{name: v3,"))
    assert output.checks[0]["crd"]["versions"] == ["v1", "v3"]
    assert output.checks[-1] == {"tcp": {"address": "db:1"}}


def test_a_dollar_sign_stays_text_unless_the_user_wrote_it_for_the_kubelet(tmp_path):
    output = gate(plain(), "--config", write_checks(tmp_path / "c.yaml", [{"file": "/$(A)/$$"}, {"dns": "host"}]))
    assert "/$$(A)/$$$$" in output.env["READYGATE_INLINE_CONFIG"]
    edited = output.text.replace("/$$$$", "/$(B)")
    assert "/$$(A)/$(B)\n" in gate(edited, "--crd=a.b.c").env["READYGATE_INLINE_CONFIG"]


def test_for_checks_that_are_too_large_for_a_variable_the_message_names_a_way_out(tmp_path):
    config = write_checks(tmp_path / "c.yaml", [{"exec": ["echo", "$" * 62_000]}])
    message = refusal(plain(), "--config", config)
    assert "a variable can hold 120 KiB" in message
    assert len(gate(plain(), "--config", config, *shlex.split(re.search("--skip '.*?'", message)[0])).checks) == 1

    many = [objects.crd(f"kind{n}s.{group}.test") for group, count in (("a", 200), ("b", 1200)) for n in range(count)]
    message = refusal([*many, *plain()])
    assert len(gate([*many, *plain()], *shlex.split(re.search("--skip '.*?'", message)[0])).checks) == 201


def test_what_kubectl_accepts_is_accepted():
    text = FIXTURE.replace("--- # The", "---# The").replace("clientConfig: {", 'clientConfig: {caBundle: "${CA}", ')
    assert gate(text).checks == gate(FIXTURE).checks


def test_a_second_configuration_is_not_dropped_in_silence():
    assert "--config may be given only once" in attempt(FIXTURE, "--config=a", "--config=b").stderr
