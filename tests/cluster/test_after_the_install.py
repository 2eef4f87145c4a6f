"""The gate guards a rollout. It must not cause an outage later, and it must help whoever is on call."""

import copy
import json
import signal
import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.lab import objects
from tests.lab.injecting import gate, plain
from tests.lab.local import consistently, eventually, free_port
from tests.lab.objects import configuration, hook, name_of, rule
from tests.lab.proxy import response
from tests.lab.sidecar import CASES, LONG, run, with_shorter_delays

API_SERVICES = "/apis/apiregistration.k8s.io/v1/apiservices"
MISSING = {
    "CrdNotFound": lambda name: {"crd": "absents.example.test"},
    "VersionNotServed": lambda name: {"crd": {"name": name, "versions": ["v1", "v1beta1"]}},
    "FieldMissing": lambda name: {"crd": {"name": name, "fields": ["spec.retired"]}},
    "KindNotServed": lambda name: {"api": "absent.example.test/v1"},
    "ConfigurationNotFound": lambda name: {"admission": "absent"},
}


@pytest.fixture
def deployment(api, pod):
    """Says, as the controller would, how far the rollout of the Deployment called op is."""

    def set_state(reason="NewReplicaSetAvailable", *, took=5, replicas=(1,), is_observed=True, replica_set="op-1"):
        created = api.apply(workload := objects.workload(name="op", namespace=pod.namespace, replicas=replicas[0]))
        for count in replicas[1:]:
            created = api.patch(workload, {"spec": {"replicas": count}})
        began = datetime.fromisoformat(created["metadata"]["creationTimestamp"]).astimezone(UTC)
        times = {"lastTransitionTime": began, "lastUpdateTime": began + timedelta(seconds=took)}
        condition = {"type": "Progressing", "status": "True", "reason": reason}
        condition["message"] = f'ReplicaSet "{replica_set}" has successfully progressed.'
        condition |= {key: moment.isoformat() for key, moment in times.items()}
        api.set_status(workload, observedGeneration=len(replicas) - (not is_observed), conditions=[condition])

    pod.grant_everything()
    return set_state


@pytest.fixture
def sidecar_of(start, pod):
    return lambda *checks, **variables: start(
        {"deployment": "op", "checks": list(checks)}, pod=pod, program=with_shorter_delays(pod), **variables
    )


@pytest.mark.parametrize("reason", MISSING)
def test_a_replacement_waits_only_for_a_while_for_what_is_missing(create, definition, deployment, sidecar_of, reason):
    deployment(replicas=(1, 2))
    sidecar = sidecar_of(MISSING[reason](name_of(create(definition))))
    sidecar.opens()
    assert sidecar.logs(event="gate open")["waited"] >= LONG
    assert sidecar.logs(state="ready", level="warning")["reason"] == reason


@pytest.mark.parametrize(
    "state",
    [
        {"reason": "ReplicaSetUpdated"},
        {"replicas": (1, 2), "is_observed": False},
        {"replicas": (0, 1), "took": 0},
        {"replica_set": "newer"},
    ],
    ids=["in a rollout", "the template may have changed", "no pod has ever run", "a rollback with Recreate"],
)
def test_any_other_pod_stays_strict(deployment, sidecar_of, state):
    deployment(**state)
    sidecar = sidecar_of(*({"name": reason} | check("absents.example.test") for reason, check in MISSING.items()))
    assert (sidecar.status(LONG + 2), sidecar.log(state="ready")) == (503, [])


def test_a_pod_does_not_become_a_replacement_when_its_rollout_ends(api, create, definition, deployment, sidecar_of):
    deployment("ReplicaSetUpdated")
    sidecar = sidecar_of({"crd": name_of(create(definition))}, READYGATE_REST_AFTER="0s")
    sidecar.rests()
    deployment()
    api.delete(definition)
    assert sidecar.status(LONG + 2) == 503


def test_a_replacement_waits_only_for_a_while_for_a_service_that_has_gone(deployment, start, pod):
    deployment()
    config = {"deployment": "op", "earlyRoute": ["gone"], "checks": [{"route": "gone"}]}
    sidecar = start(config, pod=pod, program=with_shorter_delays(pod))
    sidecar.opens()
    assert sidecar.logs(state="ready", level="warning")["reason"] == "NoEarlyRoute"


def test_a_replacement_ignores_the_fingerprint(create, definition, deployment, sidecar_of):
    deployment()
    sidecar = sidecar_of({"crd": {"name": name_of(create(definition)), "fingerprint": "99-fields-00000000"}})
    sidecar.opens()
    assert sidecar.log(reason="SchemaOutdated") == []


def test_a_replacement_stays_strict_about_its_webhooks_and_the_other_checks(create, deployment, sidecar_of, webhook):
    deployment()
    definition = create(objects.converted_crd(webhook.by_url()))
    hooks = create(configuration(hook(webhook.by_url(), definition)))
    sidecar = sidecar_of(
        {"crd": {"name": name_of(definition), "versions": ["retired"]}},
        {"admission": {"name": name_of(hooks), "require": ["validating", "mutating"]}},
        {"resource": "secret/absent"},
        {"any": [{"admission": name_of(hooks)}, {"admission": "absent"}]},
    )
    assert (sidecar.status(LONG + 2), sidecar.log(state="ready")) == (503, [])
    inverted = sidecar_of({"crd": "absents.example.test", "invert": True})
    inverted.opens()


def test_a_schema_with_more_fields_is_not_taken_for_the_new_one(api, create, as_admin):
    [new] = objects.parse((CASES / "renamed-field.yaml").read_text())
    old = copy.deepcopy(new)
    spec = old["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    spec["properties"] = {name: {"type": "string"} for name in "abcde"}
    create(old)
    sidecar = as_admin(gate([new, *plain()[1:]]).checks)
    line = sidecar.says("SchemaOutdated")
    assert ("it has 6 fields, and not 4" in line["cause"], "apply the CRD of this" in line["remedy"]) == (True, True)
    assert sidecar.status(3) == 503
    api.apply(new)
    sidecar.opens()
    assert sidecar.log(level="warning") == []


def test_an_api_check_quotes_the_condition_of_its_api_service(start, create, pod):
    spec = {"group": f"{pod.namespace}.test", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1}
    spec |= {"service": {"name": "op", "namespace": pod.namespace}, "insecureSkipTLSVerify": True}
    api_service = create(objects.manifest("apiregistration.k8s.io/v1", "APIService", f"v1.{spec['group']}", spec=spec))
    output = gate(
        [api_service, objects.workload(name="op", namespace=pod.namespace), objects.service("op", pod.namespace)]
    )
    assert output.checks[0]["maxWait"] == "60s"
    pod.grant(*output.one("ClusterRole")["rules"])
    sidecar = start(output.checks, pod=pod)
    eventually(lambda: "Available=False: ServiceNotFound" in sidecar.text)
    assert "install" not in sidecar.logs(reason="KindNotServed")["remedy"]


@pytest.mark.parametrize("status", [403, 503])
def test_max_wait_also_ends_the_wait_for_an_api_that_is_listed_but_refuses(api, start, create, pod, proxy, status):
    group = create(objects.crd())["spec"]["group"]
    available = {"status": {"conditions": [{"type": "Available", "status": "True", "reason": "Passed"}]}}
    answers = {
        f"/apis/{group}/v1": response(status),
        f"{API_SERVICES}/v1.{group}": response(200, json.dumps(available).encode()),
    }
    proxy.answer = answers.get
    sidecar = start([{"api": f"{group}/v1", "maxWait": "1s"}], pod=pod)
    sidecar.opens()
    assert f"APIService v1.{group}" in sidecar.logs(state="ready", level="warning")["cause"]


def test_check_agrees_with_a_gate_that_has_opened_in_spite_of_warnings(api, start, create, pod, definition, webhook):
    pod.grant_everything()
    api.apply(objects.service("hooks", pod.namespace, "operator"))
    pod.set_status(operator=True)
    hooks = create(configuration(hook(webhook.by_url(), create(definition), failurePolicy="Ignore")))
    checks = [{"admission": name_of(hooks)}, {"route": "hooks"}, {"file": "/absent", "maxWait": "3s"}]
    config = {"earlyRoute": ["hooks"], "checks": [*checks, {"crd": {"name": name_of(definition), "dryRun": True}}]}
    sidecar = start(config, pod=pod, program=with_shorter_delays(pod))
    variables = {"READYGATE_CONFIG": sidecar.config, "READYGATE_LISTEN": f"127.0.0.1:{sidecar.port}"}
    sidecar.opens()
    eventually(lambda: run("check", pod=pod, **variables).returncode == 0)
    assert "ConnectionRefused" in run("check", pod=pod, **variables).stdout
    assert run("check", pod=pod, **variables | {"READYGATE_LISTEN": f":{free_port()}"}).returncode == 1
    api.delete(definition)
    assert (run("check", pod=pod, **variables).returncode, sidecar.status()) == (1, 503)


@pytest.fixture
def own(create, pod, definition, make_webhook):
    """A webhook of this pod that does not listen yet, its configuration, and its check."""
    pod.grant_everything()
    webhook = make_webhook(f"hooks.{pod.namespace}.svc")
    hooks = create(configuration(hook(webhook.by_service(), definition)))
    return webhook, hooks, {"admission": {"name": name_of(hooks), "port": webhook.port}}


def test_a_healthy_start_has_no_warning_although_its_errors_take_a_while(api, start, pod, own, proxy):
    webhook, _, check = own
    proxy.refuse()
    sidecar = start([check], pod=pod)
    sidecar.says("ApiUnreachable")
    proxy.heal()
    sidecar.says("ConnectionRefused")
    webhook.fault = "plain http"
    webhook.start()
    sidecar.says("TlsFailed")
    webhook.fault = None
    sidecar.opens()
    events = f"/api/v1/namespaces/{pod.namespace}/events"
    eventually(lambda: "ReadyGateOpen" in str(api.get(events)))
    assert (sidecar.log(level="warning"), "Warning" in str(api.get(events))) == ([], False)


def test_recheck_goes_on_waiting_when_the_ca_bundle_is_cleared(api, start, pod, own):
    webhook, hooks, check = own
    sidecar = start([check], pod=pod)
    webhook.start()
    sidecar.opens()
    webhook.stop()
    sidecar.closes()
    held = sidecar.in_thread("/recheck?wait=30")
    consistently(lambda: not held.done())
    cleared = copy.deepcopy(hooks)
    del cleared["webhooks"][0]["clientConfig"]["caBundle"]
    api.apply(cleared)
    sidecar.says("NoCaBundle")
    consistently(lambda: not held.done())
    api.apply(hooks)
    webhook.start()
    assert "[ready] admission/" in held.result(10)[1]


@pytest.mark.parametrize("moment", ["the pod is Ready", "SIGTERM"])
def test_a_field_that_cannot_be_removed_is_logged(api, start, pod, moment):
    pod.grant(rule("", "*", "*"))
    api.apply(objects.service("hooks", pod.namespace, "operator"))
    pod.set_status(operator=True)
    sidecar = start({"earlyRoute": ["hooks"], "checks": []}, pod=pod)
    sidecar.opens()
    pod.grant(rule("", "pods", "*"))
    if moment == "SIGTERM":
        sidecar.process.send_signal(signal.SIGTERM)
    else:
        pod.set_status(operator=True, gate=True)
    assert f"kubectl patch service hooks -n {pod.namespace}" in sidecar.logs(event="early route not closed")["remedy"]
    time.sleep(1)
    assert len(sidecar.log(event="early route not closed", level="warning")) == 1


def test_a_gate_that_is_forced_open_at_once_still_says_which_checks_fail(start, pod, name):
    pod.grant_everything()
    slow = {"name": "slow", "exec": ["sh", "-c", "sleep 2; false"]}
    sidecar = start([{"crd": name}, slow, {"file": "/"}], pod=pod, READYGATE_OPEN_AFTER="0s")
    sidecar.opens()
    sidecar.logs(event="check ignored", check="slow")
    assert [line["reason"] for line in sidecar.log(event="check ignored")] == ["CrdNotFound", "CommandFailed"]
    assert "NotChecked" not in sidecar.text


def test_the_debug_level_shows_each_probe_and_each_request(start, pod, name):
    pod.grant_everything()
    sidecar = start([{"crd": name}, {"file": "/absent"}], pod=pod, READYGATE_LOG_LEVEL="debug")
    assert sidecar.status(1) == 503
    assert len(sidecar.log(event="probe", check="file//absent", reason="FileNotFound", level="debug")) > 2
    assert sidecar.logs(event="request")["path"] == "/ready?wait=1"
    assert any(name in line["url"] for line in sidecar.log(event="API request", method="GET"))
    assert pod.token not in sidecar.text
