"""Conversion and admission webhooks: what is sent, and what is made of the answer."""

import base64
import threading

import pytest

from tests.lab import objects
from tests.lab.certificates import Certificate
from tests.lab.local import eventually
from tests.lab.objects import configuration, converted_crd, hook, name_of


@pytest.fixture(params=["conversion", "admission"])
def declare(request, create, api, definition, name):
    """Declares a webhook of either sort, and returns the check for it."""

    def conversion(client, reviews=("v1",)):
        create(converted_crd(client, reviews, name))
        return {"crd": name}

    def admission(client, reviews=("v1",)):
        create(configuration(hook(client, definition, reviews, name="a.b.c"), name=name))
        return {"admission": name}

    return {"conversion": conversion, "admission": admission}[request.param]


async def test_it_is_pending_until_the_webhook_answers_and_when_it_stops(checking, declare, webhook):
    check = checking(declare(webhook.by_url()))
    await check.becomes("ConnectionRefused")
    webhook.start()
    await check.becomes("Ready")
    webhook.stop()
    await check.becomes("ConnectionRefused")


async def test_each_way_of_misbehaving_has_its_reason(checking, declare, webhook):
    check = checking(declare(webhook.start().by_url()) | {"timeout": "2s"})
    for fault, reason in {
        "hang": "Timeout",
        "reset": "ConnectionFailed",
        "plain http": "TlsFailed",
        "html": "BadResponse",
        "wrong uid": "WrongUid",
        "redirect": "Redirected",
        "no uid": "WrongUid",
        "endless": "ResponseTooLarge",
        "error": "BadStatus",
        None: "Ready",
    }.items():
        webhook.fault = fault
        await check.becomes(reason)
    assert {path for path, _, _ in webhook.calls} == {"/review", "/elsewhere"}


async def test_certificates_are_reloaded_and_judged_as_the_api_server_would(checking, declare, webhook):
    check = checking(declare(webhook.start().by_url()))
    for certificate, reason in [
        (webhook.ca.issue("127.0.0.1", days=-1), "CertificateExpired"),
        (webhook.ca.issue("other.test"), "WrongCertificateName"),
        (Certificate().issue("127.0.0.1"), "UntrustedCertificate"),
        (webhook.ca.issue().issue("127.0.0.1"), "Ready"),
    ]:
        webhook.serve(certificate)
        await check.becomes(reason)


async def test_a_ca_bundle_that_is_late_stale_a_chain_or_the_leaf(checking, declare, make_webhook):
    webhook = make_webhook("hooks.ops.svc").start()
    client = {"service": webhook.by_service()["service"]}
    [(kind, name)] = declare(client).items()
    check = checking({kind: {"name": name, "port": webhook.port}})
    await check.becomes("NoCaBundle")
    middle = webhook.ca.issue()
    webhook.serve(middle.issue("hooks.ops.svc"))
    stale = Certificate().pem
    for bundle in (
        webhook.ca.pem,
        b"# \xc3\xa9\n" + stale + middle.pem + webhook.ca.pem,
        middle.pem,
        webhook.certificate.pem,
    ):
        declare(client | {"caBundle": base64.b64encode(stale).decode()})
        await check.becomes("UntrustedCertificate")
        declare(client | {"caBundle": base64.b64encode(bundle).decode()})
        await check.becomes("Ready")
    webhook.serve(webhook.ca.issue("localhost", subject="CN=hooks.ops.svc"))
    declare(client | {"caBundle": webhook.ca.bundle})
    await check.becomes("WrongCertificateName")
    assert webhook.calls[0][0] == "/"


@pytest.mark.parametrize(
    ("declared", "chosen"),
    [(["v1beta1", "v1beta2"], "v1beta1"), (["v9", "v1", "v1beta1"], "v1"), (["v1beta1", "v1"], "v1beta1")],
)
async def test_the_review_version_is_the_first_that_the_api_server_knows(checking, declare, webhook, declared, chosen):
    webhook.fault = "no uid" if chosen == "v1beta1" else None
    await checking(declare(webhook.start().by_url(), declared)).becomes("Ready")
    assert {review["apiVersion"].partition("/")[2] for _, _, review in webhook.calls} == {chosen}


async def test_a_failed_conversion_is_pending_unless_conversion_is_off(checking, create, webhook):
    webhook.start().fault = "failure"
    name = name_of(create(converted_crd(webhook.by_url())))
    assert "no can do" in (await checking({"crd": name}).becomes("ConversionFailed")).cause
    await checking({"crd": {"name": name, "conversion": False}}).becomes("Ready")


async def test_the_review_is_shaped_like_the_api_servers_own(api, checking, create, definition, webhook):
    webhook.start().allows = lambda request: False
    api.apply(definition)
    sample = objects.instance(definition, name="readygate-probe")
    name = name_of(create(configuration(hook(webhook.by_url(), definition))))
    eventually(lambda: api.dry_run(sample).status == 400)
    await checking({"admission": name}).becomes("Ready")
    (_, _, real), (_, headers, ours) = webhook.calls[0], webhook.calls[-1]
    assert ours["request"].keys() == real["request"].keys()
    differing = {key for key, value in ours["request"].items() if value != real["request"][key]}
    assert differing == {"uid", "userInfo", "object", "options"}
    assert (ours["request"]["userInfo"]["username"], ours["request"]["object"]) == ("readygate", None)
    assert headers["User-Agent"].startswith("readygate/")


async def test_many_webhooks_of_both_kinds_behind_one_endpoint(checking, create, definition, name, make_webhook):
    first, second = make_webhook().start(), make_webhook()
    check = checking({"admission": name})
    await check.becomes("ConfigurationNotFound")
    create(configuration(name=name))
    await check.becomes("NoWebhooks")
    never = {"objectSelector": {"matchLabels": {"never": "matches"}}}
    scale = {"apiGroups": ["apps"], "apiVersions": ["*"], "resources": ["deployments/scale"], "operations": ["UPDATE"]}
    anything = {"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": ["*"], "scope": "Cluster"}
    hooks = [
        hook(first.by_url("/delete"), definition, operations=["DELETE"]),
        hook(first.by_url("/scale"), definition, rules=[scale], **never),
        hook(first.by_url("/anything"), definition, rules=[anything], **never),
        *(hook(first.by_url(f"/{n}"), objects.crd()) for n in range(20)),
    ]
    create(configuration(hook(second.by_url(), definition, name="late.example.com"), name=name, kind="Mutating"))
    create(configuration(*hooks, name=name))
    assert "late.example.com" in (await check.becomes("ConnectionRefused")).cause
    second.start()
    await check.becomes("Ready")
    eventually(lambda: len({path for path, _, _ in first.calls}) == len(hooks))
    requests = {path: review["request"] for path, _, review in first.calls}
    assert all(request["dryRun"] for request in requests.values())
    assert (requests["/delete"]["operation"], requests["/delete"]["kind"]["kind"]) == ("DELETE", "Widget")
    assert (requests["/scale"]["subResource"], requests["/scale"]["operation"]) == ("scale", "UPDATE")
    assert "namespace" not in requests["/anything"]


def test_checking_creates_nothing_and_the_token_goes_only_to_the_api_server(api, create, start, pod, webhook):
    pod.grant_everything()
    definition = create(converted_crd(webhook.start().by_url()))
    name = name_of(create(configuration(hook(webhook.by_url(), definition))))
    sample = objects.instance(definition, "v2")
    sidecar = start([{"crd": name_of(definition)}, {"admission": name}, {"apply": {"object": sample}}], pod=pod)
    sidecar.opens()
    assert api.get(f"/apis/{definition['spec']['group']}/v1/widgets")["items"] == []
    writes = [r["requestURI"] for r in pod.requests() if r["verb"] not in ("get", "list", "watch")]
    assert writes
    assert all("dryRun=All" in uri or uri.endswith("/events") for uri in writes)
    assert pod.token not in repr(webhook.calls) + sidecar.text
    assert not any("Authorization" in headers for _, headers, _ in webhook.calls)


def test_an_endless_answer_does_not_fill_memory(as_admin, declare, webhook):
    webhook.start().fault = "endless"
    sidecar = as_admin([declare(webhook.by_url())])
    sidecar.says("ResponseTooLarge")
    before = sidecar.memory()
    eventually(lambda: len(webhook.calls) > 30, 60)
    assert sidecar.memory() < before + 10


@pytest.mark.parametrize("namesake", ["the leaf", "another CA"])
async def test_certificates_that_share_a_subject_are_told_apart_as_go_does(
    api, checking, create, definition, make_webhook, namesake
):
    ca, impostor = Certificate(subject="CN=same"), Certificate(subject="CN=same")
    subject = "CN=same" if namesake == "the leaf" else None
    bundle = ca.pem if namesake == "the leaf" else Certificate(subject="CN=same").pem + ca.pem
    webhook = make_webhook().start()
    webhook.serve(ca.issue("127.0.0.1", subject=subject))
    api.apply(definition)
    client = webhook.by_url(caBundle=base64.b64encode(bundle).decode())
    check = checking({"admission": name_of(create(configuration(hook(client, definition))))})
    await check.becomes("Ready")
    eventually(lambda: api.dry_run(objects.instance(definition)).status == 201 and "kube" in str(webhook.calls[-1][1]))
    for certificate, reason in [
        (impostor.issue("127.0.0.1", subject=subject), "UntrustedCertificate"),
        (ca.issue("other.test", subject=subject), "WrongCertificateName"),
        (ca.issue("127.0.0.1", subject=subject, days=-1), "CertificateExpired"),
        (ca.issue("127.0.0.1", subject=subject), "Ready"),
    ]:
        webhook.serve(certificate)
        await check.becomes(reason)


async def test_the_path_and_host_are_the_api_servers(checking, create, definition, make_webhook):
    webhook = make_webhook("hooks.ops.svc").start()
    name = name_of(create(configuration(hook(webhook.by_service(path="/validate/"), definition))))
    await checking({"admission": {"name": name, "port": webhook.port}}).becomes("Ready")
    path, headers, _ = webhook.calls[0]
    assert (path, headers["Host"]) == ("/validate", "hooks.ops.svc:443")


async def test_both_configurations_can_be_required(checking, create, definition, name, webhook):
    create(configuration(hook(webhook.start().by_url(), definition), name=name))
    check = checking({"admission": {"name": name, "require": ["validating", "mutating"]}})
    assert "no mutating webhook configuration" in (await check.becomes("ConfigurationNotFound")).cause
    create(configuration(hook(webhook.by_url(), definition), name=name, kind="Mutating"))
    await check.becomes("Ready")


async def test_the_webhooks_of_a_configuration_are_called_together(checking, create, definition, webhook):
    together = threading.Barrier(8)
    webhook.start().allows = lambda request: together.wait(8) is not None
    hooks = [hook(webhook.by_url(f"/{number}"), definition) for number in range(8)]
    await checking({"admission": name_of(create(configuration(*hooks)))}).becomes("Ready")


async def test_a_webhook_gets_its_own_timeout_and_not_the_default_of_a_check(checking, create, definition, webhook):
    webhook.start().pause = 5.5
    check = checking({"admission": name_of(create(configuration(hook(webhook.by_url(), definition))))})
    assert await check.engine.ask(30)


async def test_a_selector_finds_the_configurations_of_this_install(checking, create, definition, webhook, make_webhook):
    label, stopped = objects.unique(), make_webhook()

    def labelled(client):
        made = configuration(hook(client, definition))
        made["metadata"]["labels"] = {"owner": label}
        return create(made)

    check = checking({"admission": {"selector": f"owner={label}", "services": ["hooks"]}})
    labelled({"service": {"name": "hooks", "namespace": "elsewhere"}})
    assert f"that matches owner={label}" in (await check.becomes("ConfigurationNotFound")).cause
    labelled(webhook.start().by_url())
    await check.becomes("Ready")
    labelled(stopped.by_url())
    await check.becomes("ConnectionRefused")


async def test_services_leaves_out_the_webhooks_of_other_workloads(checking, declare):
    [(kind, name)] = declare({"service": {"name": "theirs", "namespace": "default"}}).items()
    await checking({kind: {"name": name, "services": ["ours"]}}).becomes("Ready")
    await checking({kind: {"name": name, "services": ["ours", "theirs"]}}).becomes("NoCaBundle")
