"""The early route against a real API server. The tests play the kubelet; tests/e2e has a real one."""

import os
import signal
import time

import pytest

from tests.lab import objects
from tests.lab.local import consistently, eventually, free_port
from tests.lab.objects import configuration, hook, instance, name_of, rule
from tests.lab.proxy import response

CONFIG = {"earlyRoute": ["hooks"], "checks": []}
FIELD = "publishNotReadyAddresses"
PODS = rule("", "pods", "list watch")


class Service:
    def __init__(self, api, pod, **spec):
        self.api, self.manifest = api, objects.service("hooks", pod.namespace, app="operator", **spec)
        self.shipped = api.apply(self.manifest)

    def read(self):
        return self.api.get(self.api.path(self.manifest))

    def is_open(self):
        return self.read()["spec"].get(FIELD, False)

    def is_as_shipped(self):
        now = self.read()
        managers = {entry["manager"] for entry in now["metadata"]["managedFields"]}
        return now["spec"] == self.shipped["spec"] and "readygate" not in managers


@pytest.fixture
def pod(pod):
    pod.grant(PODS, rule("", "services", "patch", "hooks"), rule("", "events", "create"))
    return pod


@pytest.fixture
def service(api, pod):
    return Service(api, pod)


@pytest.mark.parametrize("shipped", [{}, {FIELD: False}])
def test_it_opens_when_the_operator_is_ready_and_closes_when_the_pod_is(api, start, pod, shipped):
    sidecar = start(CONFIG, pod=pod, READYGATE_REST_AFTER="0s")
    sidecar.says("NoService")
    service = Service(api, pod, **shipped)
    pod.set_status(operator=False)
    sidecar.says("RouteWaiting")
    consistently(lambda: not service.is_open())
    pod.set_status(operator=True)
    sidecar.opens()
    consistently(lambda: service.is_open() and not sidecar.log(event="resting"), 1.2)
    pod.set_status(operator=True, gate=True)
    sidecar.rests()
    assert service.is_as_shipped()
    assert [request for request in pod.requests() if request["responseStatus"]["code"] == 403] == []


def test_with_a_ready_pod_it_changes_nothing(start, pod, service):
    pod.sibling().set_status(operator=True, gate=True)
    pod.set_status(operator=True)
    start(CONFIG, pod=pod).opens()
    assert service.read() == service.shipped


def test_a_value_that_the_user_set_stays(api, start, pod):
    service = Service(api, pod, **{FIELD: True})
    pod.set_status(operator=True)
    sidecar = start(CONFIG, pod=pod, READYGATE_REST_AFTER="0s")
    sidecar.opens()
    pod.set_status(operator=True, gate=True)
    sidecar.rests()
    assert service.read() == service.shipped


def test_it_waits_for_every_pod_and_closes_again_for_a_pod_that_is_not_ready(api, start, pod, service):
    config = CONFIG | {"checks": [{"file": "/no/such"}]}
    second = pod.sibling()
    second.set_status(operator=False)
    pod.set_status(operator=True)
    sidecars = [start(config, pod=each) for each in (pod, second)]
    eventually(lambda: second.name in sidecars[0].logs(event="still waiting")["checks"][-1]["cause"])
    assert not service.is_open()
    second.set_status(operator=True)
    eventually(service.is_open)
    third = pod.sibling()
    consistently(service.is_open)  # It has no address yet.
    third.set_status(operator=False)
    eventually(service.is_as_shipped)
    third.set_status(operator=True)
    eventually(service.is_open)
    sidecars[0].process.send_signal(signal.SIGTERM)  # It gives the field up, and the other pod sets it again.
    sidecars[0].process.wait(10)
    eventually(service.is_open)


def test_it_waits_until_a_terminating_pod_has_gone(api, start, pod, service):
    (old := pod.sibling()).set_status(operator=True, gate=True)
    api.patch(old.manifest, {"metadata": {"finalizers": ["example.com/slow"]}})
    api.delete(old.manifest, wait=False)
    pod.set_status(operator=True)
    sidecar = start(CONFIG, pod=pod)
    eventually(lambda: "is still terminating" in sidecar.text)
    assert (sidecar.status(), service.is_open()) == (503, False)
    api.set_status(old.manifest, phase="Succeeded")
    sidecar.opens()
    assert (service.is_open(), sidecar.log(reason="NoEarlyRoute")) == (True, [])


def test_sigterm_gives_up_the_field(start, pod, service):
    pod.set_status(operator=True)
    sidecar = start(CONFIG, pod=pod)
    sidecar.opens()
    assert service.is_open()
    sidecar.process.send_signal(signal.SIGTERM)
    assert sidecar.process.wait(10) == 0
    assert service.is_as_shipped()


@pytest.mark.parametrize("successor", ["worker", "pod"])
def test_the_next_worker_or_pod_cleans_up_after_one_that_was_killed(api, start, pod, service, successor):
    pod.set_status(operator=True)
    sidecar = start(CONFIG, pod=pod)
    sidecar.opens()
    if successor == "pod":
        sidecar.process.send_signal(signal.SIGSTOP)
    os.kill(sidecar.worker(), signal.SIGKILL)
    if successor == "pod":
        api.delete(pod.manifest)
        start(CONFIG, pod=pod.sibling())
    else:
        sidecar.logs(event="waking")
        consistently(service.is_open)
        pod.set_status(operator=True, gate=True)
    eventually(service.is_as_shipped)


@pytest.mark.parametrize("obstacle", ["RBAC", "a webhook that is down", "a stuck pod"])
def test_a_route_that_cannot_be_opened_delays_the_gate_and_is_reported(api, start, create, pod, service, obstacle):
    if obstacle == "RBAC":
        pod.grant(PODS, rule("", "events", "create"))
    elif obstacle == "a stuck pod":
        pod.sibling().set_status(operator=False)
    else:
        services = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["services"], "operations": ["UPDATE"]}
        here = {"matchLabels": {"kubernetes.io/metadata.name": pod.namespace}}
        client = {"service": {"name": "hooks", "namespace": pod.namespace}}
        create(configuration(hook(client, objects.crd(), rules=[services], namespaceSelector=here)))
        eventually(lambda: api.dry_run(service.manifest).status == 500)
    pod.set_status(operator=True)
    sidecar = start(CONFIG, pod=pod)
    sidecar.opens(40)
    assert sidecar.logs(event="gate open")["waited"] >= 10
    assert sidecar.logs(reason="NoEarlyRoute")["level"] == "warning"
    events = f"/api/v1/namespaces/{pod.namespace}/events?fieldSelector=reason=ReadyGateWarning"
    assert "NoEarlyRoute" in eventually(lambda: api.get(events)["items"])[0]["message"]
    assert service.is_as_shipped()


class Served:
    """This pod serves a CRD's conversion and validating webhooks, and the API server has no route to them."""

    def __init__(self, api, pod, create, make_webhook):
        self.api, self.pod = api, pod
        self.webhook = make_webhook(f"hooks.{pod.namespace}.svc").start()
        self.definition = create(objects.converted_crd(self.webhook.by_service()))
        self.hooks = create(configuration(hook(self.webhook.by_service(), self.definition)))
        pod.grant_everything()
        pod.set_status(operator=True)

    def route(self, ready):
        endpoints = [self.pod.endpoint(ready=ready)]
        self.api.apply(objects.endpoint_slice("hooks", self.pod.namespace, self.webhook.port, endpoints))

    def config(self, *checks, dry_run=False):
        own = [
            {"crd": {"name": name_of(self.definition), "port": self.webhook.port, "dryRun": dry_run}},
            {"admission": {"name": name_of(self.hooks), "port": self.webhook.port}},
        ]
        return CONFIG | {"checks": [*own, *checks]}


@pytest.fixture
def served(api, pod, service, create, make_webhook):
    return Served(api, pod, create, make_webhook)


def test_an_object_that_is_invalid_for_one_kind_leaves_the_proof_to_another(start, create, pod, served):
    impossible = {"type": "object", "x-kubernetes-validations": [{"rule": "false"}]}
    other = create(objects.crd(schema=impossible))
    sidecar = start(served.config({"crd": {"name": name_of(other), "dryRun": True}}, dry_run=True), pod=pod)
    sidecar.logs(check=f"crd/{name_of(other)}", reason="Ready")
    sidecar.logs(reason="NoEndpoints")
    assert sidecar.status(1) == 503
    served.route(ready=True)
    sidecar.opens()
    assert not sidecar.log(event="check ready", level="warning")
    assert any(
        review["kind"] == "ConversionReview" and review["request"]["objects"] for *_, review in served.webhook.calls
    )


def test_the_dry_run_waits_for_rules_that_are_filled_in_at_run_time(api, start, create, pod, service, make_webhook):
    webhook, definition = make_webhook(f"hooks.{pod.namespace}.svc").start(), create(objects.crd())
    hooks = create(configuration(hook(webhook.by_service(), definition, name="a.b.c", rules=[])))
    pod.grant_everything()
    pod.set_status(operator=True)
    checks = [{"crd": {"name": name_of(definition), "dryRun": True}}]
    sidecar = start(
        CONFIG | {"checks": [*checks, {"admission": {"name": name_of(hooks), "port": webhook.port}}]}, pod=pod
    )
    sidecar.logs(reason="NoRules")
    assert sidecar.status(1) == 503
    assert not [request for request in pod.requests() if "readygate-probe" in request["requestURI"]]
    api.apply(configuration(hook(webhook.by_service(), definition, name="a.b.c"), name=name_of(hooks)))
    sidecar.logs(reason="NoEndpoints")


@pytest.mark.parametrize("reason", ["NoEndpoints", "Denied"])
def test_an_old_pod_does_not_hold_a_sample_but_someone_elses_denial_does(start, create, pod, served, webhook, reason):
    pod.sibling().set_status(operator=True, gate=True)
    served.webhook.allows = lambda request: False
    served.route(ready=reason == "Denied")
    sidecar = start(served.config({"apply": {"object": instance(served.definition)}}), pod=pod)
    sidecar.opens()
    sidecar.logs(check="apply/widget", level="warning", state="ready", reason=reason)
    webhook.start().allows = lambda request: False
    create(configuration(hook(webhook.by_url(), served.definition), kind="Mutating"))
    sidecar.closes()


def test_many_dry_runs_that_hang_on_an_old_pod_do_not_keep_the_gate_closed(
    api, start, create, pod, service, make_webhook
):
    own = make_webhook(f"hooks.{pod.namespace}.svc").start()
    make_webhook(*own.names, host="127.0.0.2", port=own.port, ca=own.ca).start().fault = "hang"
    api.apply(objects.endpoint_slice("hooks", pod.namespace, own.port, [{"addresses": ["127.0.0.2"]}]))
    definitions = [create(objects.crd(f"kind{n}s.{pod.namespace}.test")) for n in range(16)]
    hooks = create(configuration(*(hook(own.by_service(), definition) for definition in definitions)))
    pod.grant_everything()
    pod.sibling().set_status(operator=True, gate=True)
    checks = [{"crd": {"name": name_of(definition), "dryRun": True}} for definition in definitions]
    start(CONFIG | {"checks": [*checks, {"admission": {"name": name_of(hooks), "port": own.port}}]}, pod=pod).opens(60)


@pytest.mark.parametrize(("container", "probe"), [(0, "startupProbe"), (0, "readinessProbe"), (1, "readinessProbe")])
def test_a_container_that_asks_the_gate_does_not_wait_for_the_route(api, start, pod, service, container, probe):
    port = free_port()
    api.delete(pod.manifest)
    pod.manifest["spec"]["containers"][container][probe] = {"httpGet": {"path": "/ready", "port": port}}
    api.apply(pod.manifest)
    pod.bind_token()
    pod.set_status(operator=container == 1)
    start(CONFIG, pod=pod, port=port).opens()
    assert service.is_open()


def test_a_worker_that_cannot_read_the_service_at_first_still_cleans_up(start, pod, service, proxy):
    pod.set_status(operator=True)
    sidecar = start(CONFIG, pod=pod, READYGATE_REST_AFTER="0s")
    sidecar.opens()
    proxy.refuse()
    os.kill(sidecar.worker(), signal.SIGKILL)
    sidecar.logs(event="waking")
    pod.set_status(operator=True, gate=True)
    consistently(service.is_open, 1.5)
    proxy.heal()
    eventually(service.is_as_shipped)


def test_an_aggregated_api_is_excused_only_while_its_calls_cannot_reach_this_pod(start, pod, service, proxy):
    config = CONFIG | {"checks": [{"api": {"resource": "absent.test/v1", "service": "hooks"}}]}
    pod.set_status(operator=True)
    with start(config, pod=pod) as first_install:
        eventually(service.is_open)
        assert first_install.status(1) == 503
    pod.sibling().set_status(operator=True, gate=True)
    proxy.answer = lambda target: response(500) if target == "/apis" else None
    rolling_update = start(config, pod=pod)
    assert rolling_update.status(2) == 503
    proxy.heal()
    rolling_update.opens()


def test_a_resource_that_needs_this_pods_conversion_webhook_does_not_lock_the_pod_out(api, start, pod, served):
    api.delete(served.hooks)
    eventually(lambda: api.dry_run(instance(served.definition)).status < 300)
    api.apply(widget := instance(served.definition, namespace=pod.namespace))
    crd_check = served.config()["checks"][0]
    checks = [crd_check, {"resource": f"widgets.v2.{served.definition['spec']['group']}/{name_of(widget)}"}]
    start({"checks": checks}, pod=pod).opens(40)  # With no early route, nothing could ever be read.

    pod.renew()
    pod.set_status(operator=True)
    sidecar = start(CONFIG | {"checks": checks}, pod=pod)
    assert sidecar.status(2) == 503
    served.route(ready=True)
    sidecar.logs(check=f"resource/{checks[1]['resource']}", reason="Ready")
    api.delete(widget)


def test_recheck_holds_for_the_webhook_and_not_for_the_route(start, pod, served):
    served.route(ready=True)
    sidecar = start(served.config({"apply": {"object": instance(served.definition)}}, dry_run=True), pod=pod)
    sidecar.opens()
    pod.set_status(operator=False, gate=True)  # The operator restarts, and so the pod leaves its Service.
    served.route(ready=False)
    served.webhook.stop()
    sidecar.closes()
    held = sidecar.in_thread("/recheck?wait=30")
    consistently(lambda: not held.done())
    served.webhook.start()
    assert "[ready] admission/" in held.result(10)[1]


def test_recheck_does_not_wait_for_a_one_time_check_that_has_become_false(start, pod, served, tmp_path):
    (flag := tmp_path / "flag").touch()
    served.route(ready=True)
    sidecar = start(served.config({"name": "flag", "file": str(flag)}, dry_run=True), pod=pod)
    sidecar.opens()
    flag.unlink()
    sidecar.closes()
    assert "[pending] flag" in sidecar.in_thread("/recheck?wait=60").result(10)[1]
    served.webhook.stop()
    time.sleep(0.2)  # The webhook's last result is no longer fresh.
    held = sidecar.in_thread("/recheck?wait=60")
    consistently(lambda: not held.done())
    served.webhook.start()
    assert "[ready] admission/" in held.result(10)[1]
