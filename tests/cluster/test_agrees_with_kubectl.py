"""Real kubectl and readygate, side by side. They agree, except where docs/wait.md lists a difference."""

import json
import subprocess
from types import SimpleNamespace

import pytest

from tests.lab import kubeconfigs, objects, tools
from tests.lab.certificates import Certificate
from tests.lab.kubeconfigs import Refused
from tests.lab.local import eventually, kill, spawn
from tests.lab.objects import configuration, hook, instance, manifest, name_of
from tests.lab.sidecar import environment, run
from tests.lab.states import FAILED, READY, STATES, WAITING
from tests.lab.webhook import Webhook

FORMS = list(kubeconfigs.all_forms(SimpleNamespace(url="", token="", ca=Certificate())))


@pytest.fixture(scope="module")
def witness(plane):
    """A custom resource, and the users whom its webhook has seen."""
    definition, webhook, users = objects.crd(), Webhook().start(), []
    webhook.allows = lambda request: users.append(request["userInfo"]) or True
    hooks = configuration(hook(webhook.by_url(), definition))
    plane.api.apply(definition)
    plane.api.apply(hooks)
    eventually(
        lambda: plane.api.dry_run(instance(definition)) and users and plane.api.in_discovery(name_of(definition))
    )
    yield json.dumps(instance(definition)), users
    plane.api.delete(hooks)
    plane.api.delete(definition)
    webhook.stop()


@pytest.mark.parametrize("name", FORMS)
def test_each_form_of_kubeconfig(plane, witness, tmp_path, name):
    sample, users = witness
    form = kubeconfigs.all_forms(plane)[name]
    variables = form.write(plane, tmp_path / "kube")
    users.clear()
    command = [tools.kubernetes("kubectl"), f"--cache-dir={tmp_path}", "create", "--dry-run=server", "--validate=false"]
    options = {"input": sample, "env": environment(**variables), "capture_output": True, "text": True}
    theirs = subprocess.run([*command, "-f-", *form.arguments], **options)
    their_users = users.copy()
    users.clear()
    ours = run("check", "--apply=-", *form.arguments, stdin=sample, **variables)
    assert plane.token not in ours.stdout + ours.stderr
    if isinstance(form.expected, Refused):
        assert theirs.returncode and ours.returncode and not users
        assert form.expected.words in ours.stdout + ours.stderr
    else:
        assert (theirs.returncode, ours.returncode) == (0, 0), theirs.stderr + ours.stdout + ours.stderr
        assert users[0] == their_users[0]
        assert users[0]["username"] == form.expected


def rollout_status(plane, reference):
    """kubectl says what it is waiting for as soon as it has seen the object."""
    command = [tools.kubernetes("kubectl"), f"--cache-dir={plane.folder}/cache", "rollout", "status", reference]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with spawn(command, env=environment(KUBECONFIG=plane.kubeconfig), **options) as process:
        if process.stdout.readline().lower().startswith("waiting"):
            kill(process)
            return WAITING
        return {0: READY, 1: FAILED}[process.wait(30)]


@pytest.mark.parametrize("name", STATES)
def test_each_state_of_a_workload(api, plane, create, name):
    state = STATES[name]
    workload = create(objects.workload(state.kind, **state.spec))
    api.set_status(workload, **state.status)
    reference = f"{state.kind.lower()}/{name_of(workload)}"
    assert rollout_status(plane, reference) == (state.kubectl or state.expected)
    ours = run("wait", reference, "--timeout=0", KUBECONFIG=plane.kubeconfig)
    assert {0: READY, 1: FAILED, 124: WAITING}[ours.returncode] == state.expected, ours.stdout


def with_metadata(item, **fields):
    return item | {"metadata": item["metadata"] | fields}


def with_variables(*names):
    variables = [{"name": name, "value": "x"} for name in names]
    return objects.workload(containers=[{"name": "main", "image": "example", "env": variables}])


OWNER = {"apiVersion": "v1", "kind": "ConfigMap", "name": "a"}
SAMPLES = {
    "null field": (True, lambda crd: instance(crd, spec={"size": None})),
    "null mapping": (True, lambda crd: instance(crd, spec=None)),
    "null field that is unknown": (True, lambda crd: instance(crd, spec={"colour": None})),
    "null label": (True, lambda crd: with_metadata(instance(crd), labels={"a": None}, creationTimestamp=None)),
    "unknown field": (False, lambda crd: instance(crd, spec={"colour": "red"})),
    "unknown metadata": (False, lambda crd: with_metadata(instance(crd), lables={"a": "b"})),
    "wrong type": (False, lambda crd: instance(crd, spec={"size": "1"})),
    "bad name": (False, lambda crd: instance(crd, name="Not_A_Name")),
    "owner with no uid": (False, lambda crd: with_metadata(instance(crd), ownerReferences=[OWNER])),
    "a variable twice": (True, lambda crd: with_variables("A", "A")),
    "a variable twice, and one with no name": (False, lambda crd: with_variables("A", "A", "")),
    "null in a built-in kind": (True, lambda crd: manifest("v1", "ConfigMap", data={"a": None}, immutable=None)),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_each_object_is_judged_as_by_kubectl_apply(api, plane, create, name):
    is_accepted, make = SAMPLES[name]
    if name == "null field that is unknown" and api.minor_version() == 30:
        pytest.skip("kubectl 1.30 sends nulls, and newer releases leave them out")
    definition = create(objects.crd())
    eventually(lambda: api.in_discovery(name_of(definition)))
    sample = json.dumps(make(definition))
    theirs = plane.kubectl("apply", "--dry-run=server", "-f-", input=sample)
    ours = run("check", "--apply=-", "--keep-name", stdin=sample, KUBECONFIG=plane.kubeconfig)
    assert (theirs.returncode, ours.returncode) == ((0, 0) if is_accepted else (1, 1)), theirs.stderr + ours.stdout


@pytest.mark.parametrize("how", ["--server-side=false", "--server-side=true"])
def test_an_object_that_exists_loses_the_fields_that_its_file_has_lost(api, plane, create, how):
    fields = {"size": {"type": "integer"}, "a": {"type": "string"}, "b": {"type": "string"}}
    rule = {"rule": "!(has(self.a) && has(self.b))"}
    spec = {"type": "object", "properties": fields, "required": ["size"], "x-kubernetes-validations": [rule]}
    definition = create(objects.crd(schema={"type": "object", "properties": {"spec": spec}}))
    eventually(lambda: api.in_discovery(name_of(definition)))
    widget = instance(definition, spec={"size": 1, "a": "x"})
    assert plane.kubectl("apply", how, "-f-", input=json.dumps(widget)).returncode == 0
    for new, code in [({"a": "x"}, 1), ({"size": None, "a": "x"}, 1), ({"size": 1, "b": "x"}, 0)]:
        sample = json.dumps(widget | {"spec": new})
        theirs = plane.kubectl("apply", how, "--dry-run=server", "-f-", input=sample)
        ours = run("check", "-f-", stdin=sample, KUBECONFIG=plane.kubeconfig)
        assert (theirs.returncode, ours.returncode) == (code, code), new
