import json

from tests.lab import objects
from tests.lab.api import unique
from tests.lab.certificates import Certificate
from tests.lab.local import eventually
from tests.lab.objects import configuration, hook, instance, manifest
from tests.lab.sidecar import run


async def test_each_refusal_has_its_reason(api, checking, create, definition, name, webhook):
    def declare(client):
        create(configuration(hook(client, definition, name="a.b.c"), name=name))

    api.apply(objects.service(service := unique(), "default"))
    declare({"service": {"name": service, "namespace": "default"}})
    check = checking({"apply": {"object": instance(definition, spec={"size": 1})}})
    await check.becomes("KindNotServed")
    api.apply(definition)
    await check.becomes("NoEndpoints")
    declare(webhook.by_url())
    await check.becomes("ConnectionRefused")
    webhook.serve(Certificate("127.0.0.1"))
    webhook.start().allows = lambda request: False
    await check.becomes("UntrustedCertificate")
    webhook.serve(webhook.ca.issue("127.0.0.1"))
    assert "too big" in (await check.becomes("Denied")).cause
    webhook.allows = lambda request: request["name"] == "readygate-probe" and request["dryRun"]
    await check.becomes("Ready")
    webhook.fault = "html"
    await check.becomes("WebhookFailed")


async def test_an_object_that_does_not_fit_is_invalid_and_is_not_a_denial(api, checking, definition):
    definition["spec"]["versions"][0]["schema"] = {"openAPIV3Schema": objects.SCHEMA | {"required": ["spec"]}}
    api.apply(definition)
    for body in ({}, {"spec": {"size": "big"}}, {"spec": {"colour": "red"}}):
        await checking({"apply": {"object": instance(definition, **body), "expect": "denied"}}).becomes("Invalid")
    await checking({"apply": {"object": instance(definition, namespace="none", spec={})}}).becomes("NamespaceNotFound")


async def test_denied_proves_that_a_webhook_which_fails_open_is_called(
    api, checking, create, definition, name, webhook
):
    api.apply(definition)
    create(configuration(hook(webhook.by_url(), definition, name="a.b.c", failurePolicy="Ignore"), name=name))
    fields = {"object": instance(definition), "expect": "denied"}
    check = checking({"apply": fields | {"message": "too big"}})
    await check.becomes("NotDenied")
    webhook.start().allows = lambda request: False
    await check.becomes("Ready")
    await checking({"apply": fields | {"message": "too small"}}).becomes("WrongDenial")
    create(configuration(hook(webhook.by_url(), definition, name="a.b.c", failurePolicy="Fail"), name=name))
    webhook.stop()
    await check.becomes("ConnectionRefused")


async def test_an_unreachable_conversion_webhook(checking, create, webhook):
    check = checking({"apply": {"object": instance(create(objects.converted_crd(webhook.by_url())), "v2", spec={})}})
    await check.becomes("ConnectionRefused")
    webhook.start()
    await check.becomes("Ready")


async def test_a_file_is_read_afresh_and_all_its_objects_count(checking, tmp_path):
    path = tmp_path / "samples.yaml"
    check = checking({"apply": str(path)})
    await check.becomes("UnreadableFile")
    exported = manifest("v1", "ConfigMap", data={"a": "b"})
    exported["metadata"] |= {"resourceVersion": "1", "uid": "x", "managedFields": [{}]}
    good = f"{json.dumps(exported)}\n---\n{json.dumps(manifest('v1', 'Namespace'))}\n"
    path.write_text(f"{good}---\n{json.dumps(manifest('v1', 'Secret', stringData={'a': 123456789}))}")
    assert "123456789" not in repr(await check.becomes("Invalid"))
    path.write_text(good)
    await check.becomes("Ready")


async def test_keep_name(api, plane, checking, create, definition, webhook):
    api.apply(definition)
    webhook.start().allows = lambda request: request["name"] == "singleton"
    create(configuration(hook(webhook.by_url(), definition)))
    fields = {"object": instance(definition, name="singleton")}
    await checking({"apply": fields}).becomes("Denied")
    await checking({"apply": fields | {"keepName": True}}).becomes("Ready")
    arguments = ["check", "--apply=-", "--kubeconfig", plane.kubeconfig]
    sample = json.dumps(fields["object"])
    assert [run(*arguments, *flag, stdin=sample).returncode for flag in ([], ["--keep-name"])] == [1, 0]


def test_forbidden_is_not_a_denial_and_the_rule_in_the_log_is_enough(api, start, pod, definition, name):
    api.apply(definition)
    eventually(lambda: api.in_discovery(name))
    start([{"apply": {"object": instance(definition), "expect": "denied"}}], pod=pod).says("Forbidden")
    sidecar = start([{"apply": {"object": instance(definition)}}], pod=pod)
    remedy = sidecar.says("Forbidden")["remedy"]
    rule = json.loads(remedy[remedy.index("{") :])
    assert rule["resourceNames"] == ["readygate-probe"]
    pod.grant(rule | {"verbs": ["patch"]})
    start([{"apply": {"object": instance(definition), "expect": "denied"}}], pod=pod).says("Forbidden")
    pod.grant(rule)
    sidecar.opens()


def test_a_webhook_that_hangs_closes_the_gate_and_holds_up_no_other_check(api, as_admin, create, definition, webhook):
    api.apply(definition)
    create(configuration(hook(webhook.start().by_url(), definition)))
    samples = {"apiVersion": "v1", "kind": "List", "items": [instance(definition, spec={"size": n}) for n in range(6)]}
    later = objects.crd()
    sidecar = as_admin([{"name": "dry", "apply": {"object": samples}}, {"crd": objects.name_of(create(later))}])
    sidecar.opens()
    webhook.fault = "hang"
    sidecar.closes()
    assert sidecar.logs(check="dry", reason="Timeout")["state"] == "pending"
    api.delete(later)
    api.apply(later)
    eventually(lambda: "[ready] crd/" in sidecar.get("/ready")[1])
    assert not sidecar.log(state="unknown")


async def test_an_error_inside_admission_is_not_a_denial(api, checking, create, definition, webhook):
    api.apply(definition)
    webhook.start().fault = "denial with 500"
    hooks = create(configuration(hook(webhook.by_url(), definition)))
    check = checking({"apply": {"object": instance(definition), "expect": "denied"}})
    await check.becomes("WebhookFailed")
    api.delete(hooks)
    rules, version = hook({}, definition)["rules"], "admissionregistration.k8s.io/v1"
    binding = {"policyName": (name := unique()), "validationActions": ["Deny"]}
    create(manifest(version, "ValidatingAdmissionPolicyBinding", name, spec=binding))
    for expression, reason in [("object.spec.absent == 1", "PolicyFailed"), ("false", "Ready")]:
        spec = {"matchConstraints": {"resourceRules": rules}, "validations": [{"expression": expression}]}
        create(manifest(version, "ValidatingAdmissionPolicy", name, spec=spec))
        await check.becomes(reason)
