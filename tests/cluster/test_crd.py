import json
import time

import pytest

from tests.lab import objects
from tests.lab.api import unique
from tests.lab.local import consistently, eventually, free_port
from tests.lab.objects import crd, crd_rule, name_of
from tests.lab.proxy import response
from tests.lab.sidecar import write_checks


def test_when_a_held_request_returns_the_kind_is_in_discovery_50_times_of_50(api, create, as_admin):
    sidecar = as_admin([])
    for _ in range(50):
        made = crd()
        write_checks(sidecar.config, [{"crd": name_of(made)}])
        sidecar.logs(check=f"crd/{name_of(made)}", reason="CrdNotFound")
        held = sidecar.hold()
        create(made)
        assert held.result() == 200
        assert api.in_discovery(name_of(made))


@pytest.mark.parametrize("document", ["resources", "root"])
def test_established_is_not_enough(api, definition, name, start, pod, proxy, document):
    """The real lag is too short to catch each time, so here it is made to last."""
    pod.grant_everything()
    api.apply(definition)
    empty = json.dumps({"kind": "APIGroupDiscoveryList", "items": [], "groups": []}).encode()
    path, answer = {
        "resources": (f"/apis/{definition['spec']['group']}/v1", response(404)),
        "root": ("/apis", response(200, empty)),
    }[document]
    proxy.answer = lambda target: answer if target == path else None
    sidecar = start(pod=pod, READYGATE_CRDS=name)
    sidecar.says("NotInDiscovery")
    proxy.heal()
    sidecar.opens()


def test_a_crd_that_is_absent_or_not_established_is_pending(api, create, definition, name, as_admin):
    sidecar = as_admin(READYGATE_CRDS=name)
    assert name in sidecar.says("CrdNotFound")["cause"]
    rival = crd(f"rivals.{definition['spec']['group']}")
    rival["spec"]["names"]["kind"] = "Widget"
    create(rival)
    eventually(lambda: api.in_discovery(name_of(rival)))
    assert api.apply(definition)["status"]["conditions"] is None
    sidecar.says("NotEstablished")
    api.delete(rival)
    sidecar.opens()


def test_last_releases_crd_does_not_pass(api, definition, name, as_admin):
    api.apply(definition)
    sidecar = as_admin([{"crd": {"name": name, "versions": ["v2"], "fields": ["spec.parts.count"]}}])
    assert "v2" in sidecar.says("VersionNotServed")["cause"]
    api.apply(crd(name, ("v1", "v2")))
    assert "spec.parts.count" in sidecar.says("FieldMissing")["cause"]
    parts = {"type": "array", "items": {"type": "object", "properties": {"count": {"type": "integer"}}}}
    schema = {"type": "object", "properties": {"spec": {"type": "object", "properties": {"parts": parts}}}}
    api.apply(crd(name, ("v1", "v2"), schema))
    sidecar.opens()
    assert api.in_discovery(name, "v2")


def test_a_terminating_crd_is_pending_until_the_new_one_is_there(api, definition, name, as_admin):
    api.apply(definition)
    stuck = objects.instance(definition)
    stuck["metadata"]["finalizers"] = ["example.com/stuck"]
    api.apply(stuck)
    api.delete(definition, wait=False)
    sidecar = as_admin(READYGATE_CRDS=name)
    sidecar.says("CrdTerminating")
    api.patch(stuck, {"metadata": {"finalizers": None}})
    sidecar.says("CrdNotFound")
    api.apply(definition)
    sidecar.opens()


def test_a_slip_in_the_name_gets_a_suggestion(api, definition, name, as_admin):
    api.apply(definition)
    eventually(lambda: api.in_discovery(name))
    slips = [name.replace("widgets", "widget"), name.replace("widgets", "widgtes"), name.replace(".test", ".tests")]
    unlike = name.replace("widgets", "sprockets")
    sidecar = as_admin(READYGATE_CRDS=" ".join([*slips, unlike]))
    for slip in slips:
        assert f"did you mean {name}?" in sidecar.logs(check=f"crd/{slip}")["remedy"]
    assert "did you mean" not in sidecar.logs(check=f"crd/{unlike}")["remedy"]
    assert sidecar.status() == 503


@pytest.mark.parametrize("verbs", ["list watch", "get", "list"])
def test_it_works_with_few_permissions(api, definition, name, start, pod, verbs):
    pod.grant(crd_rule(verbs, name))
    sidecar = start(pod=pod, READYGATE_CRDS=name)
    sidecar.says("CrdNotFound")
    api.apply(definition)
    sidecar.opens()
    api.delete(definition)
    sidecar.closes()


def test_with_no_permission_the_log_gives_the_rule_and_adding_it_opens_the_gate(api, definition, name, start, pod):
    api.apply(definition)
    sidecar = start(pod=pod, READYGATE_CRDS=name)
    line = sidecar.says("Forbidden")
    assert line["state"] == "unknown"
    rule = json.loads(line["remedy"][line["remedy"].index("{") :])
    assert rule == crd_rule("get list watch", name)
    pod.grant(rule)
    sidecar.opens()


def test_a_crd_deleted_at_rest_is_pending_at_the_next_request(api, definition, name, start, pod, proxy):
    pod.grant(crd_rule("list watch", name), objects.rule("", "events", "create"))
    api.apply(definition)
    sidecar = start(pod=pod, READYGATE_CRDS=name, READYGATE_REST_AFTER="1s")
    sidecar.opens()
    sidecar.logs(event="resting")
    eventually(lambda: sidecar.connections_to(proxy.port) == 0)
    rested = time.monotonic()
    api.delete(definition)
    consistently(lambda: sidecar.metric("readygate_resting") == 1 and not proxy.targets(rested), 1.5)
    assert sidecar.get("/ready") == (503, f"[pending] crd/{name}\n")


def test_a_flood_of_requests_causes_few_api_requests(api, definition, name, start, pod, proxy):
    pod.grant(crd_rule("list watch", name))
    api.apply(definition)
    sidecar = start(pod=pod, READYGATE_CRDS=name)
    sidecar.opens()
    eventually(lambda: any("events" in target for target in proxy.targets()))
    began = time.monotonic()
    consistently(lambda: sidecar.status() == 200, 2, period=0)
    assert 1 <= len(proxy.targets(began)) <= 50 * (time.monotonic() - began)


@pytest.mark.parametrize("by_name", [False, True])
def test_many_crds_take_few_connections(api, create, start, pod, proxy, by_name):
    group = f"{unique()}.test"
    definitions = [crd(f"kind{n}s.{group}") for n in range(30)]
    names = [name_of(made) for made in definitions]
    pod.grant(crd_rule("get list watch", *(names if by_name else [])))
    sidecar = start(pod=pod, READYGATE_CRDS=",".join(names))
    eventually(lambda: len(sidecar.log(reason="CrdNotFound")) == 30)
    eventually(proxy.watches)
    for made in definitions:
        assert sidecar.status() == 503
        assert sidecar.connections_to(proxy.port) <= 20
        create(made)
    sidecar.opens()
    api.delete(definitions[17])
    sidecar.closes()
    assert sidecar.get("/ready")[1].count("[pending]") == 1


def test_the_api_kind_needs_no_permission(api, definition, name, start, pod):
    sidecar = start([{"api": "pods/v1"}, {"api": "deployments.apps"}, {"api": f"{name}/v2"}], pod=pod)
    sidecar.says("KindNotServed")
    api.apply(definition)
    eventually(lambda: api.in_discovery(name))
    assert sidecar.status(0.6) == 503
    api.apply(crd(name, ("v1", "v2")))
    sidecar.opens()
    api.delete(definition)
    sidecar.closes()


async def test_an_aggregated_api_whose_server_is_down_is_pending(create, checking):
    group = f"{unique()}.test"
    service = {"name": "absent", "namespace": "default"}
    spec = {"group": group, "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1, "service": service}
    create(objects.manifest("apiregistration.k8s.io/v1", "APIService", f"v1.{group}", spec=spec))
    await checking({"api": f"things.{group}"}).becomes("KindNotServed")
    await checking({"resource": f"apiservice/v1.{group}"}).becomes("ConditionNotMet")


def test_events_tell_what_the_gate_waited_for(api, definition, name, start, pod):
    pod.grant(crd_rule("list watch", name), objects.rule("", "events", "create"))
    sidecar = start([{"crd": name}, {"exec": ["sh", "-c", f"echo hunter2; test -f {pod.folder}/go"]}], pod=pod)

    def events():
        path = f"/api/v1/namespaces/{pod.namespace}/events?fieldSelector=involvedObject.uid={pod.uid}"
        return {event["reason"]: event["message"] for event in api.get(path)["items"]}

    assert eventually(events) == {"ReadyGateWaiting": f"Waiting for crd/{name} (CrdNotFound), exec/sh (CommandFailed)"}
    api.apply(definition)
    (pod.folder / "go").touch()
    sidecar.opens()
    eventually(lambda: "ReadyGateOpen" in events())


def test_without_the_permission_events_are_silent(start, pod):
    sidecar = start([{"file": str(pod.folder / "go")}], pod=pod)
    eventually(pod.requests)
    (pod.folder / "go").touch()
    sidecar.opens()
    consistently(lambda: len(pod.requests()) == 1)
    assert {line["level"] for line in sidecar.log()} == {"info"}


def test_a_kind_that_comes_back_must_be_in_legacy_discovery_again(api, definition, name, start, pod, proxy):
    api.apply(definition)
    sidecar = start([{"api": name}], pod=pod)
    sidecar.opens()
    api.delete(definition)
    sidecar.closes()
    proxy.answer = lambda target: response(404) if target.endswith(".test/v1") else None
    api.apply(definition)
    sidecar.says("NotInDiscovery")


def test_any_is_not_kept_open_by_a_check_that_was_never_ready(start, pod, name):
    flag = pod.folder / "flag"
    flag.touch()
    sidecar = start([{"any": [{"crd": name}, {"file": str(flag)}]}], pod=pod)
    sidecar.opens()
    flag.unlink()
    sidecar.closes()


@pytest.mark.parametrize("change", ["terminating", "conversion"])
def test_a_change_to_a_crd_that_has_no_watch_is_seen_before_the_gate_opens(
    api, create, stack, as_admin, tmp_path, change
):
    group = f"{unique()}.test"
    definitions = [create(crd(f"kind{n}s.{group}")) for n in range(20)]
    sidecar = as_admin([*({"crd": name_of(made)} for made in definitions), {"file": str(tmp_path / "flag")}])
    eventually(lambda: len(sidecar.log(reason="Ready")) == 20)
    for made in definitions:
        if change == "terminating":
            api.apply(stuck := objects.instance(made))
            api.patch(stuck, {"metadata": {"finalizers": ["example.com/stuck"]}})
            stack.callback(api.patch, stuck, {"metadata": {"finalizers": None}})
            api.delete(made, wait=False)
        else:
            api.apply(objects.converted_crd({"url": f"https://127.0.0.1:{free_port()}"}, name=name_of(made)))
    changed = {f"crd/{name_of(made)}" for made in definitions}
    time.sleep(0.5)  # For discovery, which follows a moment later.
    sidecar_checks = [{"crd": name_of(made)} for made in definitions]
    (tmp_path / "flag").touch()
    # Only 12 have a watch. The others are looked at again when those no longer hold the gate.
    noticed = eventually(
        lambda: len(pending := {line["check"] for line in sidecar.log(state="pending")}) > 12 and pending
    )
    write_checks(sidecar.config, [check for check in sidecar_checks if f"crd/{check['crd']}" not in noticed])
    eventually(lambda: changed <= {line["check"] for line in sidecar.log(state="pending")})
    assert not sidecar.log(event="gate open")
