"""`inject` waits only for what can happen before the pod is Ready."""

import pytest

from tests.lab import objects
from tests.lab.certificates import Certificate
from tests.lab.injecting import gate, refusal, serving
from tests.lab.objects import RBAC, manifest, rule
from tests.lab.sidecar import write_checks

WAVE = "argocd.argoproj.io/sync-wave"
POST_INSTALL = {"helm.sh/hook": "post-install,post-upgrade"}


class Install:
    def __init__(self):
        self.definition = objects.crd()
        self.workload, self.service, self.configuration = serving("op", self.definition)
        self.items = [self.definition, self.workload, self.service, self.configuration]

    def annotate(self, item, annotations):
        item["metadata"]["annotations"] = annotations

    def grant(self, verbs, account="default", resource="validatingwebhookconfigurations"):
        name = objects.unique()
        self.items.append(manifest(f"{RBAC}/v1", "ClusterRole", name, rules=[rule("*", resource, verbs)]))
        self.bind(name, account)

    def bind(self, role, account="default"):
        subjects = [{"kind": "ServiceAccount", "name": account, "namespace": "ops"}]
        self.items.append(manifest(f"{RBAC}/v1", "ClusterRoleBinding", roleRef={"name": role}, subjects=subjects))

    def job(self, annotations):
        job = objects.workload("Job", "patcher", "ops", pod={"serviceAccountName": "job"}) | {"apiVersion": "batch/v1"}
        self.annotate(job, annotations)
        self.items.append(job)
        self.grant("get update", "job")

    def bundle(self, text):
        self.configuration["webhooks"][0]["clientConfig"]["caBundle"] = text
        self.grant("get", resource="pods")


CASES = {
    "no permissions are shown": (lambda i: None, ""),
    "the operator writes the caBundle": (lambda i: i.grant("get patch"), ""),
    "a role that is not in the input": (lambda i: i.bind("cluster-admin"), ""),
    "cert-manager": (
        lambda i: (i.bundle(""), i.annotate(i.configuration, {"cert-manager.io/inject-ca-from": "a"})),
        "",
    ),
    "a caBundle is shipped": (lambda i: i.bundle(Certificate().bundle), ""),
    "a variable stands for the caBundle": (lambda i: i.bundle("${CA}"), ""),
    "a plain Job": (lambda i: i.job({}), ""),
    "a pre-install Job": (lambda i: i.job({"helm.sh/hook": "pre-install"}), ""),
    "an earlier wave": (lambda i: i.annotate(i.workload, {WAVE: "2"}), ""),
    "a post-install Job": (lambda i: i.job(POST_INSTALL), "job/patcher writes its caBundle only after"),
    "a PostSync Job": (lambda i: i.job({"argocd.argoproj.io/hook": "PostSync"}), "job/patcher writes"),
    "a Job in a later wave": (lambda i: i.job({WAVE: "1"}), "job/patcher writes"),
    "a hook that Helm 3 hides": (lambda i: i.grant("patch"), "nothing in the input can fill that in"),
    "a placeholder that nobody replaces": (lambda i: i.bundle("Cg=="), "nothing in the input can fill that in"),
    "a chart with no RBAC": (lambda i: i.configuration["metadata"].update(labels={"helm.sh/chart": "a"}), "nothing in"),
    "the configuration is a hook": (lambda i: i.annotate(i.configuration, POST_INSTALL), "Helm post-install"),
    "the configuration is in a later wave": (
        lambda i: i.annotate(i.workload, {WAVE: "-1"}) or i.annotate(i.definition, {WAVE: "-2"}),
        "Argo CD",
    ),
    "the Service is in a later wave": (
        lambda i: i.annotate(i.service, {WAVE: "1"}),
        "its Service op is created too late",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_webhook_is_waited_for_only_if_it_can_work_before_ready(case):
    setup, why = CASES[case]
    setup(install := Install())
    output = gate(install.items)
    has_service = not ("in a later wave" in case and "Job" not in case)
    assert [next(iter(check)) for check in output.checks] == [
        "crd",
        *["admission"] * (not why),
        *["route"] * has_service,
    ]
    assert (output.early_route, output.min_ready) == ((["op"], None) if has_service else ([], 5))
    if has_service:  # The install works with no route while its webhook cannot work.
        assert output.checks[-1].get("maxWait") == ("30s" if why else None)
    assert why in output.notes
    # A dry run would be refused by a webhook that is registered and cannot work.
    assert output.checks[0]["crd"].get("dryRun", False) == (not why or case.startswith("the configuration"))
    assert gate(output.text).text == output.text


def test_a_conversion_webhook_with_a_late_ca_bundle_is_left_out():
    install = Install()
    install.items[0] = objects.converted_crd({"service": {"name": "op", "namespace": "ops"}})
    install.grant("get patch")
    assert gate(install.items).checks[0]["crd"]["conversion"] is False


def test_a_sample_that_needs_a_late_webhook_is_refused(tmp_path):
    install = Install()
    install.job(POST_INSTALL)
    sample = write_checks(tmp_path / "s.yaml", objects.instance(install.definition))
    assert "cannot work until the pod is Ready" in refusal(install.items, "--sample", sample)


def test_generated_objects_are_in_the_workloads_wave():
    install = Install()
    for item in install.items:
        install.annotate(item, {WAVE: "-3"})
    assert {item["metadata"]["annotations"][WAVE] for item in gate(install.items).objects} == {"-3"}
