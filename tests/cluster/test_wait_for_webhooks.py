"""`wait -f` sends a dry run through each webhook in the files, because it cannot call their pods."""

import pytest
import yaml

from sidecar.checks.dry_run.smallest_object import SMALLEST_BUILT_IN
from tests.lab import objects
from tests.lab.certificates import Certificate
from tests.lab.local import eventually
from tests.lab.objects import configuration, hook, name_of, rule
from tests.lab.sidecar import run

REQUIRED = {"type": "object", "required": ["spec"], "properties": {"spec": {"type": "object"}}}


@pytest.fixture
def webhook(api, pod, make_webhook):
    """Behind a Service that has a ready endpoint."""
    made = make_webhook(f"hooks.{pod.namespace}.svc").start()
    api.apply(objects.manifest("v1", "ServiceAccount", "default", pod.namespace))
    api.apply(objects.service("hooks", pod.namespace))
    api.apply(objects.endpoint_slice("hooks", pod.namespace, made.port, [pod.endpoint(ready=True)]))
    return made


@pytest.fixture
def wait(plane, pod):
    def for_files(*items, kubeconfig=plane.kubeconfig, timeout="30s"):
        options = ["--kubeconfig", kubeconfig, "-n", pod.namespace, "--timeout", timeout]
        return run("wait", "-f", "-", *options, stdin=yaml.safe_dump_all(items))

    return for_files


@pytest.mark.parametrize("shape", ["admission", "the CRD is in another file", "conversion"])
def test_it_waits_while_the_pod_has_the_old_certificate(api, create, webhook, wait, shape):
    new_certificate = webhook.certificate
    webhook.serve(Certificate().issue(*webhook.names))
    if shape == "conversion":
        files = [definition := create(objects.converted_crd(webhook.by_service()))]
    else:
        definition = create(objects.crd(schema=REQUIRED))
        files = [create(configuration(hook(webhook.by_service(), definition))), *[definition] * (shape == "admission")]
    sample = objects.instance(definition, definition["spec"]["versions"][-1]["name"], spec={})
    eventually(lambda: b"x509" in api.dry_run(sample).data)
    result = wait(*files, timeout="4s")
    assert (result.returncode, "x509" in result.stderr, "delays" in result.stderr) == (124, True, False)
    webhook.serve(new_certificate)
    result = wait(*files)
    assert (result.returncode, result.stderr) == (0, "")


def test_each_common_built_in_kind_gets_to_a_validating_webhook(api, pod, create, webhook, wait):
    labels = {"for": pod.namespace}
    everything = {"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": ["CREATE"]}
    fields = {"rules": [everything], "objectSelector": {"matchLabels": labels}}
    hooks = create(configuration(hook(webhook.by_service(), objects.crd(), **fields)))
    eventually(lambda: api.dry_run(objects.manifest("v1", "Secret", labels=labels)) and webhook.calls)
    result = wait(hooks)
    assert (result.returncode, result.stderr) == (0, "")
    seen = {"{resource}.{group}".format_map(review["request"]["resource"]).rstrip(".") for *_, review in webhook.calls}
    assert seen == SMALLEST_BUILT_IN.keys()


@pytest.mark.parametrize("obstacle", ["forbidden", "invalid"])
def test_it_says_what_it_could_not_test(plane, pod, create, webhook, wait, tmp_path, obstacle):
    impossible = {"type": "object", "x-kubernetes-validations": [{"rule": "false"}]}
    definitions = [create(objects.crd(schema=impossible if obstacle == "invalid" else REQUIRED)) for _ in range(2)]
    hooks = create(configuration(*(hook(webhook.by_service(), definition) for definition in definitions)))
    pod.grant(rule("*", "*", "get list watch" if obstacle == "forbidden" else "*"))
    kubeconfig = plane.write_kubeconfig(tmp_path / "kubeconfig", user={"token": pod.token})
    result = wait(hooks, *definitions, kubeconfig=kubeconfig, timeout="8s")
    assert (result.returncode, obstacle in result.stderr) == (0, True)
    assert all(f"the webhooks of {name_of(definition)} were not tested" in result.stderr for definition in definitions)
