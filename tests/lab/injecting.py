"""Runs `readygate inject`, and reads its output."""

import itertools
import json

import yaml

from sidecar.base import manifests
from sidecar.inject.add_gates import add_gates
from sidecar.inject.options import Options
from sidecar.inject.remove_gates import remove_gates
from sidecar.inject.writes.manifest_stream import assemble
from tests.lab import objects
from tests.lab.demo_operator import as_text
from tests.lab.sidecar import ROOT, injected_config, run

FIXTURE = (ROOT / "tests/fixtures/operator.yaml").read_text()


class Output:
    def __init__(self, result):
        assert result.returncode == 0, result.stderr
        self.text, self.notes = result.stdout, result.stderr
        self.objects = objects.parse(self.text)
        self.workload = next(item for item in self.objects if "readygate/sources" in str(item.get("spec")))
        self.pod = self.workload["spec"]["template"]["spec"]
        self.sidecar = self.pod["containers"][-1]
        self.env = {
            variable["name"]: variable.get("value", variable.get("valueFrom")) for variable in self.sidecar["env"]
        }
        config = yaml.safe_load(injected_config(self.text))
        self.checks, self.early_route = config["checks"], config.get("earlyRoute", [])
        self.min_ready = self.workload["spec"].get("minReadySeconds")

    def all(self, kind):
        return [item for item in self.objects if item["kind"] == kind]

    def one(self, kind):
        [found] = self.all(kind)
        return found

    def rules(self, kind):
        rules = self.one(kind)["rules"]
        return {(plural, " ".join(r["verbs"]), *r.get("resourceNames", ())) for r in rules for plural in r["resources"]}


def attempt(source, *arguments):
    return run("inject", "--image", "readygate:1", *arguments, stdin=as_text(source))


def gate(source, *arguments):
    return Output(attempt(source, *arguments))


def without_gate(text, *arguments):
    result = run("inject", "--remove", *arguments, stdin=text)
    assert result.returncode == 0, result.stderr
    return result.stdout


def configs_in(text):
    """The configuration of each gated workload, by its name."""
    gated = [item for item in objects.parse(text) if "readygate/sources" in str(item.get("spec"))]
    return {objects.name_of(item): yaml.safe_load(injected_config(json.dumps(item))) for item in gated}


def grants_in(items):
    """A grant for one name is left out if there is the same grant for all names."""
    grants = {
        (role["kind"], group, plural, verb, name)
        for role in items
        for rule in role.get("rules", ())
        for group, plural, verb in itertools.product(rule["apiGroups"], rule["resources"], rule["verbs"])
        for name in rule.get("resourceNames", [""])
    }
    return {grant for grant in grants if not grant[-1] or (*grant[:-1], "") not in grants}


def policy_in(items):
    """What the admission policy says, if there is one. It must be bound."""
    policies = {objects.name_of(item): item["spec"] for item in items if item["kind"] == "ValidatingAdmissionPolicy"}
    bindings = [item["spec"] for item in items if item["kind"] == "ValidatingAdmissionPolicyBinding"]
    assert bindings == [{"policyName": name, "validationActions": ["Deny"]} for name in policies]
    return list(policies.values())


def refusal(source, *arguments):
    result = attempt(source, *arguments)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    return result.stderr


def plain(**options):
    return [objects.crd("widgets.example.com"), objects.workload(name="op", namespace="ops", **options)]


def serving(name, definition, **hook_fields):
    client = {"service": {"name": name, "namespace": "ops"}}
    configuration = objects.configuration(objects.hook(client, definition, **hook_fields), name=name)
    return [objects.workload(name=name, namespace="ops"), objects.service(name, "ops"), configuration]


def many_servers(count, *, one_configuration=False):
    """Workloads that each serve a webhook for the same kind."""
    definition = objects.crd("widgets.example.com")
    items = [item for number in range(count) for item in serving(f"w{number}", definition)]
    if one_configuration:
        hooks = [hook for item in items for hook in item.get("webhooks", ())]
        items = [*(item for item in items if "webhooks" not in item), objects.configuration(*hooks)]
    return [definition, *items]


def many_installs(count):
    """Each workload has all that a chart would give it, and writes its own caBundle. They share a quota."""
    rbac, quota = objects.RBAC, {"hard": {"requests.memory": "1Ti"}}
    definition = objects.crd("widgets.example.com")
    items = [definition, objects.manifest("v1", "ResourceQuota", "all", spec=quota)]
    for name in (f"w{number}" for number in range(count)):
        container = {"name": "main", "image": "example", "resources": {"requests": {"memory": "64Mi"}}}
        rule = objects.rule("admissionregistration.k8s.io", "validatingwebhookconfigurations", "get patch", name)
        binding = {
            "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "ops"}],
        }
        egress = {"podSelector": {"matchLabels": {"app": name}}, "policyTypes": ["Egress"]}
        scaling = {"scaleTargetRef": {"kind": "Deployment", "name": name}}
        items += [
            objects.manifest("v1", "ServiceAccount", name),
            objects.manifest(f"{rbac}/v1", "ClusterRole", name, rules=[rule]),
            objects.manifest(f"{rbac}/v1", "ClusterRoleBinding", name, **binding),
            objects.manifest("networking.k8s.io/v1", "NetworkPolicy", name, spec=egress),
            objects.manifest("autoscaling/v2", "HorizontalPodAutoscaler", name, spec=scaling),
            objects.workload(name=name, containers=[container], pod={"serviceAccountName": name}),
            objects.service(name),
            serving(name, definition)[-1],
        ]
    return items


# The following run in this process, for the tests that need many runs.


def injected(text, image="image:1", **options):
    return changed(text, lambda items: add_gates(items, Options(image, **options)))


def removed(text):
    return changed(text, lambda items: remove_gates(items, []))[0]


def changed(text, make_change):
    documents = manifests.split(text, "test")
    pieces, notes = assemble(documents, make_change(manifests.all_objects(documents)))
    return b"".join(pieces).decode(), notes
