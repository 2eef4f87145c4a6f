"""Where a webhook's Service is dialled. The e2e tests do this with real pods."""

import socket

import pytest

from tests.lab import objects
from tests.lab.local import consistently, eventually
from tests.lab.objects import configuration, endpoint_slice, hook, name_of


@pytest.fixture
def own(make_webhook, pod):
    return make_webhook(f"hooks.{pod.namespace}.svc")


@pytest.fixture
def other(make_webhook, own):
    """Another pod's webhook, with the same certificate and port."""
    return make_webhook(*own.names, host="127.0.0.2", port=own.port, ca=own.ca).start()


@pytest.fixture
def hooks(create, definition, own):
    return name_of(create(configuration(hook(own.by_service(path="/validate"), definition))))


def others_endpoint(ready=True):
    return {"addresses": ["127.0.0.2"], "conditions": {"ready": ready}, "targetRef": {"kind": "Pod", "name": "old"}}


def test_a_new_pod_dials_itself_and_is_never_ready_on_the_old_pods_webhook(api, start, pod, own, other, hooks):
    pod.grant_everything()
    sidecar = start([{"admission": hooks}], pod=pod)
    sidecar.says("NoService")
    api.apply(endpoint_slice("hooks", pod.namespace, own.port, [others_endpoint()]))
    api.apply(objects.service("hooks", pod.namespace, app="operator", target="webhook"))
    assert "does not list it" in sidecar.says("NoEndpoints")["cause"]
    api.apply(endpoint_slice("hooks", pod.namespace, own.port, [others_endpoint(), pod.endpoint(ready=False)]))
    sidecar.says("ConnectionRefused")
    own.start()
    sidecar.opens()
    assert (own.calls[0][0], other.calls) == ("/validate", [])


def test_a_service_of_other_pods_needs_a_ready_endpoint_that_works(api, start, pod, own, other, hooks):
    pod.grant_everything()
    dead = {"addresses": ["127.0.0.3"]}
    api.apply(objects.service("hooks", pod.namespace, app="another"))
    api.apply(endpoint_slice("hooks", pod.namespace, own.port, [others_endpoint(ready=False)]))
    sidecar = start([{"admission": hooks}], pod=pod)
    sidecar.says("NoEndpoints")
    api.apply(endpoint_slice("hooks", pod.namespace, own.port, [dead, others_endpoint(ready=False)]))
    sidecar.says("ConnectionRefused")
    api.apply(endpoint_slice("hooks", pod.namespace, own.port, [dead, others_endpoint()]))
    sidecar.opens()


def test_without_permission_the_log_gives_the_rule_and_port_needs_none(start, pod, own, hooks):
    pod.grant(objects.rule("admissionregistration.k8s.io", "*", "list watch", hooks))
    own.start()
    remedy = start([{"admission": hooks}], pod=pod).says("Forbidden")["remedy"]
    assert f"Role in namespace {pod.namespace}" in remedy
    assert '"resources": ["services"], "resourceNames": ["hooks"]' in remedy
    assert "set `port`" in remedy
    start([{"admission": {"name": hooks, "port": own.port}}], pod=pod).opens()


@pytest.mark.skipif(not socket.has_dualstack_ipv6(), reason="this machine has no IPv6")
def test_an_ipv6_pod(start, pod, own, hooks, make_webhook):
    pod.grant_everything()
    own.start()
    sidecar = start([{"admission": {"name": hooks, "port": own.port}}], pod=pod, READYGATE_POD_IP="::1")
    assert f"[::1]:{own.port}" in sidecar.says("ConnectionRefused")["cause"]
    make_webhook(*own.names, host="::1", port=own.port, ca=own.ca).start()
    sidecar.opens()


def test_from_outside_a_ca_bundle_and_a_ready_endpoint_must_do(api, as_admin, pod, own, other, hooks):
    api.apply(objects.service("hooks", pod.namespace))
    sidecar = as_admin([{"admission": hooks}])
    sidecar.says("NoEndpoints")
    api.apply(endpoint_slice("hooks", pod.namespace, own.port, [others_endpoint()]))
    sidecar.opens()
    consistently(lambda: not other.calls, 0.2)


def test_an_apply_check_that_waits_for_its_own_pod_says_so(api, start, pod, own, hooks, definition):
    pod.grant_everything()
    api.apply(definition)
    api.apply(objects.service("hooks", pod.namespace, app="operator"))
    api.apply(endpoint_slice("hooks", pod.namespace, own.start().port, [pod.endpoint(ready=False)]))
    sample = objects.instance(definition)
    eventually(lambda: api.dry_run(sample).status == 500)
    checks = [{"apply": {"object": sample}}]
    assert "`earlyRoute`" in start(checks, pod=pod).says("NoEndpoints")["remedy"]
