"""The `route` kind and its test webhook, on a real API server. tests/e2e has a real kubelet and kube-proxy."""

import json

import pytest
import yaml

from tests.lab import objects
from tests.lab.injecting import gate
from tests.lab.local import consistently, eventually
from tests.lab.objects import configuration, hook, instance, name_of
from tests.lab.pod import Pod
from tests.lab.proxy import response
from tests.lab.sidecar import CASES, run, write_checks

CONFIG = {"earlyRoute": ["hooks"], "checks": [{"route": "hooks"}]}
CALL = 'failed calling webhook "{}": failed to call webhook: Post "https://hooks.{}.svc:443/v?timeout=10s": '
TUNNEL_ERRORS = [line.partition('10s": ')[2] for line in (CASES / "route-errors.txt").read_text().splitlines()]
TUNNEL_ERRORS += [
    'dialing proxy "10.0.0.1:8131" failed: tls: failed to verify certificate: x509: certificate has expired',
    "reading HTTP response from CONNECT to 10.42.0.7:9443 via proxy 10.0.0.1:8131 failed: unexpected EOF",
]


class Served:
    """This pod has a webhook behind the Service called hooks, with the test webhook that `inject` writes."""

    def __init__(self, api, pod, create, make_webhook):
        self.api, self.pod = api, pod
        self.webhook = make_webhook(f"hooks.{pod.namespace}.svc").start()
        self.service = objects.service("hooks", pod.namespace, "operator", self.webhook.port)
        self.definition = create(objects.crd())
        self.hooks = create(configuration(hook(self.webhook.by_service(), self.definition)))
        workload = objects.workload(name="operator", namespace=pod.namespace)
        self.items = gate([self.definition, self.service, self.hooks, workload]).objects
        self.test = create(next(item for item in self.items if "route.readygate.local" in str(item.get("webhooks"))))
        api.apply(self.service)
        pod.grant_everything()
        pod.set_status(operator=True)

    def route_to(self, *addresses):
        endpoints = [{"addresses": [address]} for address in addresses]
        self.api.apply(objects.endpoint_slice("hooks", self.pod.namespace, self.webhook.port, endpoints))

    def patch_service(self, labels, query):
        body, path = {"metadata": {"labels": labels}}, self.api.path(self.service) + query
        return self.api.request("PATCH", path, body, "merge-patch+json").status

    def admission(self):
        return {"admission": {"name": name_of(self.hooks), "port": self.webhook.port}}


@pytest.fixture
def served(api, pod, create, make_webhook):
    return Served(api, pod, create, make_webhook)


@pytest.mark.parametrize("fault", [None, "plain http"])
def test_it_is_pending_until_the_api_server_reaches_the_pod(start, pod, served, fault):
    served.webhook.fault = fault
    sidecar = start(CONFIG, pod=pod)
    assert "endpoints" in sidecar.says("NoRoute")["cause"]
    served.route_to("127.0.0.2")
    assert sidecar.status(1) == 503
    served.route_to("127.0.0.1")
    sidecar.opens()
    assert (sidecar.log(level="warning"), served.webhook.calls) == ([], [])


def test_with_a_ready_pod_it_passes_at_once(start, pod, served):
    pod.sibling().set_status(operator=True, gate=True)
    start(CONFIG, pod=pod).opens(5)


def test_max_wait_begins_when_the_early_route_opens(start, pod, served):
    pod.set_status(operator=False)
    sidecar = start(CONFIG | {"checks": [{"route": "hooks", "maxWait": "1s"}]}, pod=pod)
    assert sidecar.status(3) == 503
    pod.set_status(operator=True)
    sidecar.opens()
    assert sidecar.log(check="route/hooks", state="pending", reason="NoRoute")
    assert sidecar.logs(check="route/hooks", state="ready")["level"] == "warning"


def test_only_this_installs_dry_run_matches_the_test_webhook(api, plane, served, tmp_path):
    labels = served.test["webhooks"][0]["objectSelector"]["matchLabels"]
    eventually(lambda: served.patch_service(labels, "?dryRun=All") == 500)
    assert served.patch_service({"other": "label"}, "?dryRun=All") == 200
    assert served.patch_service(labels, "") == 200

    other = Pod(plane, tmp_path / "other")
    api.apply(objects.service("hooks", other.namespace))
    options = ["--kubeconfig", plane.kubeconfig, "-n", other.namespace]
    result = run("check", "--config", write_checks(tmp_path / "c.yaml", CONFIG), *options)
    assert "did not run, and its request was accepted" in result.stdout


@pytest.mark.parametrize("tester", ["route", "dry run"])
def test_an_error_from_a_tunnel_means_that_there_is_no_route(start, pod, served, proxy, tester):
    checks = [{"crd": {"name": name_of(served.definition), "dryRun": True}}, served.admission()]
    webhook, target = (served.test, "timeout=") if tester == "route" else (served.hooks, "readygate-probe")
    served.route_to("127.0.0.1")
    for error in TUNNEL_ERRORS:
        message = "Internal error occurred: " + CALL.format(webhook["webhooks"][0]["name"], pod.namespace) + error
        answer = response(500, json.dumps({"kind": "Status", "code": 500, "message": message}).encode())
        proxy.answer = lambda path, answer=answer: answer if target in path and "dryRun" in path else None
        with start(CONFIG if tester == "route" else CONFIG | {"checks": checks}, pod=pod) as sidecar:
            eventually(lambda sidecar=sidecar, error=error: error in str(sidecar.log(state="pending")))
            assert (sidecar.status(), "delays the gate" in sidecar.text) == (503, False)


def test_a_selector_does_not_take_a_test_webhook_for_one_of_the_operators(api, start, pod, served):
    labels = {"metadata": {"labels": {"install": pod.namespace}}}
    api.patch(served.test, labels)
    sidecar = start([{"admission": {"selector": f"install={pod.namespace}", "port": served.webhook.port}}], pod=pod)
    sidecar.says("ConfigurationNotFound")
    api.patch(served.hooks, labels)
    sidecar.opens()


def test_wait_does_not_take_a_test_webhook_for_one_of_the_operators(plane, served):
    served.route_to("127.0.0.1")
    result = run("wait", "-f", "-", "--kubeconfig", plane.kubeconfig, stdin=yaml.dump_all([served.hooks, served.test]))
    assert (result.returncode, "1 of 1 checks" in result.stdout, result.stderr) == (0, True, "")


@pytest.mark.parametrize("then", ["the route closes", "a newer revision answers", "a newer revision is Ready"])
def test_a_sample_that_this_pod_has_denied_stays_denied(api, start, pod, served, then):
    served.route_to("127.0.0.1")
    served.webhook.allows = lambda request: False
    checks = [served.admission(), {"route": "hooks"}, {"apply": {"object": instance(served.definition)}}]
    sidecar = start(CONFIG | {"checks": checks}, pod=pod)
    sidecar.says("Denied")
    newer = pod.sibling()
    api.patch(newer.manifest, {"metadata": {"labels": {"pod-template-hash": "newer"}}})
    newer.set_status(operator=then != "the route closes", gate=then.endswith("Ready"))
    if then == "the route closes":
        served.route_to()
        sidecar.logs(event="early route closed")
        assert sidecar.status(12) == 503  # The sidecar gives the route up after 10 s.
    else:
        assert sidecar.status(1) == 503
        served.webhook.allows = lambda request: True
    consistently(lambda: sidecar.status() == 503, 2)
    api.delete(newer.manifest)
    served.route_to("127.0.0.1")
    served.webhook.allows = lambda request: True
    sidecar.opens()
