"""Which workloads `inject` gates, and what each of them waits for."""

import json

import pytest
import yaml

from tests.lab import objects
from tests.lab.demo_operator import as_text
from tests.lab.injecting import attempt, configs_in, gate, plain, refusal, serving, without_gate
from tests.lab.sidecar import CASES, run, write_checks

DEFINITION = objects.crd("widgets.example.com")


def names_in(text):
    return {
        workload: [
            f"{kind}/{fields.get('name') or fields.get('resource')}"
            for c in config["checks"]
            for kind, fields in list(c.items())[:1]
        ]
        for workload, config in configs_in(text).items()
    }


def client(service):
    return {"service": {"name": service, "namespace": "ops"}}


def server(name, kind="Deployment"):
    return [objects.workload(kind, name, "ops"), objects.service(name, "ops")]


def with_role(name, rule, kind="ClusterRole"):
    subjects = [{"kind": "ServiceAccount", "name": name, "namespace": "ops"}]
    return [
        objects.workload(name=name, namespace="ops", pod={"serviceAccountName": name}),
        objects.manifest(f"{objects.RBAC}/v1", kind, name, rules=[rule]),
        objects.manifest(
            f"{objects.RBAC}/v1", "RoleBinding", name, roleRef={"kind": kind, "name": name}, subjects=subjects
        ),
    ]


@pytest.fixture
def three():
    """A conversion webhook, a configuration that two workloads share, an aggregated API, and a bystander."""
    definition = objects.converted_crd(client("a"), name="widgets.example.com")
    shared = objects.configuration(*(objects.hook(client(name), definition) for name in "ab"), name="shared")
    api = objects.manifest(
        "apiregistration.k8s.io/v1", "APIService", spec={"group": "x.y", "version": "v1"} | client("c")
    )
    workloads = [*server("a"), *server("b", "DaemonSet"), *server("c", "StatefulSet"), *server("dashboard")]
    return [definition, shared, api, *workloads]


def test_each_server_is_gated_on_what_it_serves_and_on_the_crds(three):
    output = gate(three)
    crd = {"name": "widgets.example.com", "versions": ["v1", "v2"], "dryRun": True}
    crd["fingerprint"] = output.checks[0]["crd"]["fingerprint"]
    plain_crd = {"crd": crd | {"conversion": False}}
    shared = {name: {"admission": {"name": "shared", "port": 9443, "services": [name]}} for name in "ab"}
    route = {name: {"route": {"service": name, "port": 443}} for name in "ab"}
    assert configs_in(output.text) == {
        "a": {
            "deployment": "a",
            "earlyRoute": ["a"],
            "checks": [{"crd": crd | {"port": 9443}}, shared["a"], route["a"]],
        },
        "b": {"earlyRoute": ["b"], "checks": [plain_crd, shared["b"], route["b"]]},
        "c": {
            "earlyRoute": ["c"],
            "checks": [plain_crd, {"api": {"resource": "x.y/v1", "service": "c"}, "maxWait": "60s"}],
        },
    }
    assert ("minReadySeconds" in output.text, "to gate deployment/dashboard too" in output.notes) == (False, True)
    assert gate(output.text).text == output.text


def test_with_no_early_route_no_dry_run_passes_through_another_gated_pod(three):
    configs = configs_in(gate(three, "--no-early-route").text)
    assert {name: config["checks"][0]["crd"].get("dryRun") for name, config in configs.items()} == dict.fromkeys("abc")


def test_a_new_image_reaches_every_gate_and_other_options_only_the_named_ones(three):
    first = gate(three, "--deployment=a", "--deployment=daemonset/b")
    assert list(configs_in(first.text)) == ["a", "b"]
    second = gate(first.text, "--deployment=a", "--image=readygate:2", "--crd=more.example.com")
    assert (second.text.count("image: readygate:2"), "readygate:1" in second.text) == (2, False)
    assert ["crd/more.example.com" in names for names in names_in(second.text).values()] == [True, False]
    assert list(configs_in(gate(first.text).text)) == ["a", "b"]


def test_a_check_that_a_new_run_drops_is_named():
    first = gate(plain(), "--crd=a.b.c,d.e.f")
    assert "warning: deployment/op no longer waits for crd/a.b.c\n" in gate(first.text, "--crd=d.e.f").notes


def test_with_no_webhook_the_accounts_tell_which_workloads_are_the_operator():
    source = [
        DEFINITION,
        *with_role("viewer", objects.rule("*", "*", "list watch")),
        *with_role("bystander", objects.rule("", "pods", "update")),
    ]
    assert list(configs_in(gate(source).text)) == ["viewer"]
    source += with_role("one", objects.rule("example.com", "widgets/status", "patch"), "Role")
    source += with_role("two", objects.rule("example.com", "*", "*"))
    assert list(configs_in(gate(source).text)) == ["one", "two"]


def test_an_aggregated_role_is_followed():
    workload, role, binding = with_role("op", {})
    role |= {"rules": [], "aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"part": "op"}}]}}
    part = objects.manifest(role["apiVersion"], "ClusterRole", labels={"part": "op"})
    part["rules"] = [objects.rule("example.com", "widgets", "update")]
    assert list(configs_in(gate([DEFINITION, workload, role, binding, part, *server("other")]).text)) == ["op"]


def test_a_bystander_is_never_picked_and_a_daemon_set_can_be_named():
    text = (CASES / "daemonset-operator.yaml").read_text()
    choices = "--deployment, from: disks/daemonset/manager, disks/deployment/dashboard"
    assert choices in refusal(text)
    assert choices in refusal(text, "--deployment=manager", "--deployment=typo")
    assert gate(text, "--deployment=manager").workload["kind"] == "DaemonSet"


def test_webhooks_that_appear_only_at_run_time_are_left_to_the_pods_that_serve_them(tmp_path):
    config = write_checks(tmp_path / "c.yaml", {"earlyRoute": ["a", "b"], "checks": [{"admission": "later"}]})
    source = [objects.configuration(name="empty"), *server("a"), *server("b")]
    output = gate(source, "--deployment=a", "--deployment=b", "--config", config, "--crd=a.b.c")
    for name, config in configs_in(output.text).items():
        assert config["checks"].pop(1) == {"route": {"service": name, "port": 443}, "maxWait": "30s"}
        assert [fields["services"] for check in config["checks"] for fields in check.values()] == [[name]] * 3
        assert config["earlyRoute"] == [name]
    assert gate(output.text).text == output.text


@pytest.mark.parametrize(
    "wait_for", [lambda other: {"resource": f"deploy/{other}"}, lambda other: {"admission": other}]
)
def test_checks_that_make_two_workloads_wait_for_each_other_are_refused(tmp_path, wait_for):
    def options(name, other):
        return f"--deployment={name}", "--config", write_checks(tmp_path / "c.yaml", [wait_for(other)])

    first = gate([*serving("a", DEFINITION), *serving("b", DEFINITION)], *options("a", "b"))
    assert "ops/deployment/b waits for ops/deployment/a in " in refusal(first.text, *options("b", "a"))


def test_workloads_of_one_name_get_roles_of_their_own():
    output = gate(
        [DEFINITION, *server("op"), objects.workload("DaemonSet", "op", "ops")],
        "--deployment=deployment/op",
        "--deployment=daemonset/op",
    )
    assert [objects.name_of(role) for role in output.all("Role")] == ["op-readygate", "op-daemonset-readygate"]


def test_the_sidecars_share_what_a_quota_leaves():
    containers = [{"name": "main", "resources": {"requests": {"memory": "10Mi"}, "limits": {"memory": "300Mi"}}}]
    workloads = [objects.workload("StatefulSet", name, "ops", json.loads(json.dumps(containers))) for name in "ab"]
    quota = objects.manifest("v1", "ResourceQuota", "q", "ops", spec={"hard": {"limits.memory": "800Mi"}})
    output = gate([DEFINITION, quota, *workloads], "--deployment=a", "--deployment=b")
    sidecars = [item["spec"]["template"]["spec"]["containers"][1] for item in output.all("StatefulSet")]
    assert [sidecar["resources"]["limits"]["memory"] for sidecar in sidecars] == ["100Mi", "100Mi"]


def test_a_selector_that_matches_nothing_is_refused_with_the_choices(tmp_path):
    source = serving("op", DEFINITION)
    source[-1]["metadata"]["labels"] = {"app": "op"}

    def with_selector(selector):
        return attempt(source, "--config", write_checks(tmp_path / "c.yaml", [{"admission": {"selector": selector}}]))

    for selector in ("app=op", "app in (op, x),!old", "app, app!=x"):
        assert with_selector(selector).returncode == 0
    for selector in ("app=typo", "app notin (op)", "!app", "app,other"):
        result = with_selector(selector)
        assert (result.returncode, "in the input: op has app=op" in result.stderr) == (2, True)


def test_every_generated_object_has_the_label(three):
    before = yaml.safe_load(yaml.safe_dump(three))
    new = [item for item in gate(three).objects if item not in before and "template" not in item.get("spec", {})]
    assert [item["metadata"]["labels"] for item in new] == [{"readygate/generated": "true"}] * 20


def test_an_account_on_every_node_gains_no_right_on_a_kind_that_it_does_not_use():
    own = objects.crd("features.nodes.test")
    worker, *rights = with_role("worker", objects.rule("nodes.test", "features", "get update"))
    master = worker | {"metadata": {"name": "master", "namespace": "ops"}}
    source = [DEFINITION, own, worker | {"kind": "DaemonSet"}, master, *rights]
    source += with_role("op", objects.rule("example.com", "widgets", "update"))
    assert list(configs_in(gate(source).text)) == ["op"]
    for name in ("worker", "master"):
        named = gate(source, "--deployment", name)
        assert [check["crd"].get("dryRun") for check in named.checks] == [None, True]
        assert "- widgets\n" not in yaml.safe_dump(named.all("Role"))


def test_skip_leaves_out_checks_and_their_permissions_and_is_remembered(three):
    output = gate(three, "--skip", "api/*", "--skip=route/b")
    assert gate(output.text).text == gate(output.text, "--skip", "api/*", "--skip=route/b").text == output.text
    assert names_in(output.text)["c"] == ["crd/widgets.example.com"]
    assert [name for name, config in configs_in(output.text).items() if "earlyRoute" in config] == ["a"]
    assert ("apiservices" in output.text, "left out api/x.y/v1, because of --skip" in output.notes) == (False, True)
    assert names_in(gate(output.text, "--skip=").text) == names_in(gate(three).text)
    assert "'apis/*' matches no check; the checks are: crd/widgets" in refusal(three, "--skip=apis/*")


def test_only_a_deployment_can_tell_a_replacement_and_a_stateful_set_gets_a_warning(three):
    output = gate(three)
    assert [config.get("deployment") for config in configs_in(output.text).values()] == ["a", None, None]
    assert objects.rule("apps", "deployments", "get", "a") in output.all("Role")[0]["rules"]
    assert output.notes.count("OrderedReady") == output.notes.count("statefulset/c: warning") == 1
    assert "OrderedReady" not in gate(plain(kind="StatefulSet", podManagementPolicy="Parallel")).notes


def test_remove_says_how_to_clean_up_after_a_gate_that_was_stuck(three):
    notes = run("inject", "--remove", stdin=gate(three).text).stderr
    assert all(f"kubectl patch service {name} -n ops -p" in notes for name in "abc")
    assert "delete the pod of statefulset/c" in notes


def test_skip_says_when_it_deletes_a_check_that_cannot_be_derived_again(tmp_path):
    output = gate(plain(), "--config", write_checks(tmp_path / "c.yaml", [{"tcp": "db:5432"}]))
    assert "warning: --skip has deleted your tcp/db:5432" in gate(output.text, "--skip=tcp/*").notes


def test_a_workload_that_is_listed_twice_gets_its_gate_twice_and_its_other_objects_once():
    once = [DEFINITION, *serving("op", DEFINITION)]
    alone, output = gate(once), gate([*once, *once], "--deployment=op", "--deployment=op")
    assert output.all("Deployment") == [alone.workload] * 2
    assert generated_in(output) == generated_in(alone)
    assert output.objects.index(output.one("Role")) < output.objects.index(output.workload)
    assert gate([*once, *once]).text == gate(output.text).text == output.text
    assert objects.parse(without_gate(output.text)) == [*once, *once]


def test_roles_that_are_there_twice_become_one_and_are_not_called_needless():
    first = gate(plain())
    again = gate([*first.objects, *generated_in(first)])
    assert generated_in(again) == generated_in(first)
    assert "no longer needed" not in again.notes


def test_two_different_workloads_of_one_name_are_refused():
    assert "ops/deployment/op is in the input twice, with different" in refusal([*plain(), *plain(replicas=2)])


def generated_in(output):
    return [item for item in output.objects if "readygate/generated" in item["metadata"].get("labels", {})]


def test_a_copy_with_no_gate_does_not_hide_the_gate_from_remove():
    result = run("inject", "--remove", stdin=as_text([*gate(plain()).objects, *plain()]))
    assert (result.returncode, "twice, with different" in result.stderr) == (2, True)


def test_one_workload_with_and_without_its_namespace_is_refused():
    assert "would both get" in refusal([*serving("op", DEFINITION), objects.workload(name="op")], "-n", "ops")


def test_of_a_crd_that_is_listed_twice_the_last_copy_counts():
    stale = objects.converted_crd(client("gone"), name="widgets.example.com")
    items = [DEFINITION, *serving("op", DEFINITION)]
    assert gate([stale, *items]).workload == gate(items).workload


def test_a_check_may_use_the_short_name_of_a_crd_that_is_only_named(tmp_path):
    config = write_checks(tmp_path / "c.yaml", [{"resource": "gadgets/default"}])
    output = gate(plain(), "--crd=gadgets.example.com", "--config", config)
    assert ("gadgets", "list watch", "default") in output.rules("Role")


def test_with_nothing_to_check_the_message_is_not_about_the_namespace():
    items = [objects.workload(name="op"), objects.manifest("v1", "ServiceAccount", "default", "ops")]
    assert "deployment/op: the input has no CRD or webhook for it" in refusal(items)


def test_the_webhook_of_a_workload_that_gets_no_gate_is_left_to_nobody():
    late, early = serving("late", DEFINITION), serving("early", DEFINITION)
    for item in (*late, early[-1]):
        item["metadata"]["annotations"] = {"argocd.argoproj.io/sync-wave": "1"}
    output = gate([*late, *early], "--no-early-route")
    assert names_in(output.text) == {"late": ["admission/late", "admission/early"]}
    assert gate(output.text).text == output.text
