"""What the gate's permissions let the operator's account do. The tests act as that account."""

import time

import pytest

from tests.lab import kustomize, objects
from tests.lab.demo_operator import as_text
from tests.lab.helm import Helm, gated_chart, post_renderer, write_chart
from tests.lab.injecting import gate, grants_in, policy_in, without_gate
from tests.lab.local import eventually
from tests.lab.objects import RBAC, instance, manifest, name_of, rule
from tests.lab.pod import Pod
from tests.lab.sidecar import write_checks

ALLOWED, CONFINED, FORBIDDEN = "allowed", "refused by the policy", "refused by RBAC"
OTHER_CHANGES = [
    {"spec": {"externalIPs": ["192.0.2.1"]}},
    {"spec": {"selector": {"app": "other"}}},
    {"spec": {"selector": None}},
    {"spec": {"type": "NodePort"}},
    {"spec": {"ports": [{"port": 444}]}},
    {"spec": {"publishNotReadyAddresses": True, "sessionAffinity": "ClientIP"}},
    {"metadata": {"annotations": {"a": "b"}}},
    {"metadata": {"labels": {"a": "b"}}},
    {"metadata": {"finalizers": ["example.com/stay"]}},
]


class Install:
    def __init__(self, plane, folder, stack):
        self.plane, self.folder, self._stack = plane, folder, stack
        self.pod = Pod(plane, folder / objects.unique())
        self.namespace, self.api = self.pod.namespace, plane.client(plane.url, self.pod.token)
        self.definition, self.cluster_definition = objects.crd(), objects.crd(scope="Cluster")
        self.service = objects.service("hooks", self.namespace, "op")
        client = {"service": {"name": "hooks", "namespace": self.namespace}, "caBundle": plane.ca.bundle}
        workload = objects.workload(name="op", namespace=self.namespace, pod={"serviceAccountName": self.pod.account})
        hooks = objects.configuration(objects.hook(client, objects.crd()), name=self.namespace)
        self.items = [self.definition, self.cluster_definition, self.service, workload, hooks]

    def own_role(self, *rules, kind="Role"):
        name, where = objects.unique("own"), self.namespace if kind == "Role" else None
        subject = {"kind": "ServiceAccount", "name": self.pod.account, "namespace": self.namespace}
        binding = {"roleRef": {"apiGroup": RBAC, "kind": kind, "name": name}, "subjects": [subject]}
        role = manifest(f"{RBAC}/v1", kind, name, where, rules=list(rules))
        return [role, manifest(f"{RBAC}/v1", f"{kind}Binding", name, where, **binding)]

    def apply(self, items):
        self._stack.callback(self.plane.kubectl, "delete", "--wait=false", "-f-", input=as_text(items))
        result = self.plane.kubectl("apply", "--server-side", "-f-", input=as_text(items))
        assert (result.returncode, result.stderr) == (0, "")

    def install(self, *arguments):
        self.output = gate(self.items, *arguments)
        self.apply(self.output.text)
        self.wait_for_policy()
        return self

    def wait_for_policy(self):
        """The API server loads policies once a second. Until then, a real write gets through."""
        probe = instance(self.definition, name="readygate-probe", namespace=self.namespace)
        eventually(lambda: self.write(probe) == CONFINED)
        time.sleep(2)  # That refusal may have come from the policy of an earlier test.
        self.plane.api.delete(probe)

    def patch_service(self, patch, query=""):
        path = self.plane.api.path(self.service) + query
        return outcome_of(self.api.request("PATCH", path, patch, "merge-patch+json"))

    def write(self, item, query=""):
        return outcome_of(self.api.try_apply(self.plane.api.path(item), item, query))


def outcome_of(response):
    if response.status < 300:
        return ALLOWED
    message = response.json()["message"]
    return CONFINED if "readygate's role allows only" in message else FORBIDDEN if "cannot" in message else message


@pytest.fixture
def new_install(plane, tmp_path, stack):
    return lambda: Install(plane, tmp_path, stack)


@pytest.fixture
def install(new_install):
    return new_install()


def test_in_the_service_only_one_field_can_be_changed(install):
    install.install()
    assert [install.patch_service(change) for change in OTHER_CHANGES] == [CONFINED] * len(OTHER_CHANGES)
    assert [install.patch_service({"spec": {"publishNotReadyAddresses": on}}) for on in (True, None)] == [ALLOWED] * 2
    assert install.patch_service(OTHER_CHANGES[0], "?dryRun=All") == ALLOWED
    assert install.write(objects.service("other", install.namespace)) == FORBIDDEN


def test_each_object_of_a_check_can_be_written_only_as_a_dry_run(api, install, tmp_path):
    knative = objects.crd(f"services.{install.namespace}.test")
    kept = [
        manifest("v1", "ConfigMap", "settings", "default"),
        instance(knative, name="one", namespace=install.namespace),
    ]
    install.items.append(knative)
    config = write_checks(tmp_path / "c.yaml", [{"apply": {"object": item, "keepName": True}} for item in kept])
    sample = manifest("v1", "ServiceAccount", "readygate-probe", install.namespace)
    install.install("--config", config, "--sample", write_checks(tmp_path / "s.yaml", sample))
    made_up = [instance(install.definition, name="readygate-probe", namespace=install.namespace)]
    made_up.append(instance(install.cluster_definition, name="readygate-probe"))
    for item in [*made_up, *kept, sample]:
        eventually(lambda item=item: install.write(item, "&dryRun=All") == ALLOWED)
        assert install.write(item) == CONFINED, item
        api.apply(item)  # Now it would be an update.
        assert install.write(item | {"metadata": item["metadata"] | {"labels": {"a": "b"}}}) == CONFINED
        api.delete(item)

    writes = {grant[2:] for grant in grants_in(install.output.objects) if grant[3] not in ("get", "list", "watch")}
    assert {name for *_, name in writes} == {"readygate-probe", "settings", "one", "hooks", ""}
    assert [write for write in writes if not write[2]] == [("events", "create", "")]


@pytest.mark.parametrize("kind", ["Role", "ClusterRole"])
@pytest.mark.parametrize("own", [("patch", "hooks"), ("patch",), ("update", "hooks"), ("*",)], ids="-".join)
def test_a_right_that_the_input_shows_still_works(api, install, kind, own):
    install.items += install.own_role(rule("", "services", *own), kind=kind)
    install.install()
    for number in range(10):  # The API server looks at the bindings in a random order.
        service = api.get(api.path(install.service))
        service["metadata"]["labels"] = {"number": str(number)}
        method = ("PUT", "json") if own[0] == "update" else ("PATCH", "merge-patch+json")
        assert outcome_of(install.api.request(method[0], api.path(service), service, method[1])) == ALLOWED
    generated = [item for item in install.output.objects if "readygate" in name_of(item)]
    is_granted = ("Role", "", "services", "patch", "hooks") in grants_in(generated)
    assert is_granted == ("hooks" in str(policy_in(generated))) == (own[0] == "update")


@pytest.mark.parametrize(("kind", "names"), [("Role", []), ("ClusterRole", []), ("ClusterRole", ["hooks"])])
def test_a_right_that_is_granted_after_the_install_works(install, kind, names):
    install.install()
    group = install.definition["spec"]["group"]
    install.apply(install.own_role(rule("", "services", "patch", *names), rule(group, "*", "create"), kind=kind))
    eventually(lambda: install.patch_service({"metadata": {"labels": {"a": "b"}}}) == ALLOWED)
    assert {install.patch_service({"metadata": {"labels": {"a": str(number)}}}) for number in range(10)} == {ALLOWED}
    assert install.write(instance(install.definition, name="readygate-probe", namespace=install.namespace)) == ALLOWED


def test_two_installs_and_other_accounts_are_not_disturbed(plane, new_install):
    first, second, other = new_install().install(), new_install().install(), new_install()
    other.apply([other.service, *other.own_role(rule("", "services", "patch", "hooks"))])
    eventually(lambda: other.patch_service(OTHER_CHANGES[0]) == ALLOWED)
    plane.kubectl("delete", "-f-", input=first.output.text)
    assert second.patch_service(OTHER_CHANGES[0]) == CONFINED
    assert second.patch_service({"spec": {"publishNotReadyAddresses": True}}) == ALLOWED


def test_the_policy_still_works_after_kustomize_has_renamed_the_account(install, tmp_path):
    account, install.pod.account = install.pod.account, install.pod.account[1:]
    install.items[3]["spec"]["template"]["spec"]["serviceAccountName"] = account[1:]
    install.items.append(manifest("v1", "ServiceAccount", account[1:], install.namespace))
    (tmp_path / "gated.yaml").write_text(gate(install.items).text)
    install.apply(kustomize.build(tmp_path, resources=["gated.yaml"], namePrefix=account[0]))
    install.wait_for_policy()
    assert install.write(instance(install.cluster_definition, name="readygate-probe")) == CONFINED


def test_a_second_run_and_remove_handle_the_policy(install):
    first = gate(install.items)
    assert gate(first.text).text == first.text
    assert objects.parse(without_gate(first.text)) == install.items
    declined = gate(first.text, "--no-early-route", "--no-dry-run-checks")
    assert [item["kind"] for item in declined.objects if "Admission" in item["kind"]] == []
    assert f"ValidatingAdmissionPolicy readygate.{install.namespace}.op is no longer needed" in declined.notes


@pytest.mark.parametrize("way", ["post-renderer", "library chart"])
@pytest.mark.parametrize("version", ["helm3", "helm4"])
def test_helm_installs_the_policy_and_removes_it(api, plane, install, tmp_path, version, way):
    helm, items = Helm(version, "test", install.namespace, tmp_path), install.items[:1] + install.items[2:]
    helm.env["KUBECONFIG"] = plane.kubeconfig
    if way == "post-renderer":
        helm("install", "op", write_chart(tmp_path / "chart", items), *post_renderer("--image=readygate:1"))
    else:
        items[2]["spec"]["template"]["spec"]["volumes"] = [{"name": "own", "emptyDir": {}}]
        chart = gated_chart(tmp_path / "chart", items, install.pod.account)
        checks = [{"crd": {"name": name_of(install.definition), "dryRun": True}}]
        write_checks(chart / "values.yaml", {"readygate": {"image": "x", "earlyRoute": ["hooks"], "checks": checks}})
        helm("install", "op", chart)
    install.wait_for_policy()
    assert install.patch_service(OTHER_CHANGES[0]) == CONFINED

    def left():
        kinds = "validatingadmissionpolicies,validatingadmissionpolicybindings,validatingwebhookconfigurations"
        return plane.kubectl("get", kinds, "-o", "name").stdout.count(install.namespace)

    assert left() == 4
    helm("uninstall", "op")
    eventually(lambda: left() == 0)
