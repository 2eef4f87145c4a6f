"""Each fault, with the gate closed and with it open. Recovery is timed by `make bench`, not here."""

import re
import time

import pytest

from tests.lab import objects
from tests.lab.control_plane import ControlPlane
from tests.lab.faults import FAULTS, LAST_WORDS, Scene
from tests.lab.local import consistently, eventually, free_port, kill
from tests.lab.objects import crd, crd_rule, name_of
from tests.lab.proxy import response


@pytest.fixture
def scene(plane, pod, proxy, name):
    made = Scene(plane, pod, proxy, [crd_rule("list watch", name)])
    made.grant()
    return made


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_never_opens_a_closed_gate(api, start, scene, definition, name, tmp_path, fault):
    """The hard case: the CRD was there when the API server was last seen, and then it goes."""
    begin, end = FAULTS[fault]
    api.apply(definition)
    sidecar = start([{"crd": name}, {"file": str(tmp_path / "flag")}], pod=scene.pod)
    sidecar.logs(check=f"crd/{name}", reason="Ready")
    begin(scene)
    api.delete(definition)
    (tmp_path / "flag").touch()
    sidecar.logs(check=f"crd/{name}", state="unknown")
    assert sidecar.status(1) == 503
    end(scene)
    sidecar.logs(check=f"crd/{name}", reason="CrdNotFound")
    assert not sidecar.log(event="gate open")
    api.apply(definition)
    sidecar.opens()


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_never_closes_an_open_gate_and_the_truth_returns(api, start, scene, definition, name, fault):
    begin, end = FAULTS[fault]
    api.apply(definition)
    sidecar = start(pod=scene.pod, READYGATE_CRDS=name)
    sidecar.opens()
    begin(scene)
    eventually(lambda: sidecar.status() != 200 or sidecar.log(state="unknown"), 70)
    consistently(lambda: sidecar.status() == 200, 1)
    api.delete(definition)
    end(scene)
    sidecar.closes()
    api.apply(definition)
    sidecar.opens()


def test_an_api_server_that_is_down_at_start(api, start, scene, definition, name):
    api.apply(definition)
    scene.proxy.refuse()
    sidecar = start(pod=scene.pod, READYGATE_CRDS=name)
    sidecar.says("ApiUnreachable")
    assert sidecar.get("/healthz")[0] == 200
    scene.proxy.heal()
    sidecar.opens()


def test_after_a_rest_an_unreachable_api_server_does_not_bring_back_old_results(api, start, scene, definition, name):
    api.apply(definition)
    sidecar = start(pod=scene.pod, READYGATE_CRDS=name, READYGATE_REST_AFTER="100ms")
    sidecar.logs(event="resting")
    scene.proxy.refuse()
    assert sidecar.status() == 503
    scene.proxy.heal()
    sidecar.opens()


def test_a_watch_that_dies_in_silence_is_noticed_while_a_check_waits(api, start, scene, definition, name):
    sidecar = start(pod=scene.pod, READYGATE_CRDS=name)
    eventually(scene.proxy.watches)
    scene.proxy.stall()
    api.apply(definition)
    sidecar.opens()


@pytest.mark.parametrize("ending", ["cut", "cut-mid-line", "410-in-stream"])
def test_a_watch_that_ends_badly_does_not_hide_a_change(api, start, scene, definition, name, ending):
    sidecar = start(pod=scene.pod, READYGATE_CRDS=name)
    eventually(scene.proxy.watches)
    scene.proxy.cut(LAST_WORDS[ending])
    assert sidecar.status(0.5) == 503
    api.apply(definition)
    sidecar.opens()


@pytest.mark.parametrize("kind", ["crd", "configmap"])
def test_an_open_gate_never_answers_200_for_a_deleted_object(api, start, scene, definition, kind):
    """Not even if every connection to the API server has just died in silence."""
    item = definition if kind == "crd" else objects.manifest("v1", "ConfigMap", "flags", scene.pod.namespace)
    api.apply(item)
    scene.pod.grant_everything()
    sidecar = start([{"crd": name_of(item)} if kind == "crd" else {"resource": "configmap/flags"}], pod=scene.pod)
    sidecar.opens()
    scene.proxy.stall()
    api.delete(item)
    time.sleep(0.2)  # Requests that arrive together share one probe.
    assert sidecar.status() == 503


def test_a_429_is_followed_by_the_pause_that_it_asks_for(api, start, scene, definition, name):
    proxy = scene.proxy
    proxy.answer = lambda target: response(429, Retry_After=2) if "fieldSelector" in target else None
    sidecar = start(pod=scene.pod, READYGATE_CRDS=name)
    sidecar.says("Throttled")
    proxy.heal()
    api.apply(definition)
    sidecar.opens()
    first, second, *_ = [when for when, target in proxy.requests if "fieldSelector" in target]
    assert second - first >= 2


@pytest.mark.parametrize(
    "answer", [response(500), response(429), response(403), response(401), response(200, b"<html>")]
)
def test_a_failing_api_server_gets_at_most_5_requests_a_second_in_all(start, scene, answer):
    scene.proxy.fail_with(answer)
    checks = [{"crd": f"kind{n}s.example.com"} for n in range(20)] + [
        {"api": f"kind{n}s.example.com"} for n in range(9)
    ]
    checks += [{"resource": "secret/x"}, {"apply": {"object": objects.manifest("v1", "ConfigMap")}}, {"admission": "x"}]
    sidecar = start(checks, pod=scene.pod)
    # The limit is for retries. After a 403, the first request of each other check is still sent at once.
    eventually(lambda: len({line["check"] for line in sidecar.log() if "check" in line}) == len(checks))
    began = time.monotonic()
    assert sidecar.status(4) == 503
    assert 2 <= len(scene.proxy.targets(began)) <= 5 * (time.monotonic() - began)
    assert not sidecar.log(state="ready")


@pytest.mark.parametrize("slow", ["fieldSelector=metadata.name%3D{name}", ".test/v1"])
def test_a_slow_api_server_still_gets_through(api, start, scene, definition, name, slow):
    api.apply(definition)
    scene.proxy.answer = lambda target: time.sleep(3.5) if target.endswith(slow.format(name=name)) else None
    start(pod=scene.pod, READYGATE_CRDS=name).opens(40)


def test_proxy_variables_do_not_capture_calls_from_a_pod(api, start, pod, create, webhook):
    pod.grant_everything()
    name = name_of(create(objects.converted_crd(webhook.start().by_url())))
    dead = f"http://127.0.0.1:{free_port()}"
    start(pod=pod, READYGATE_CRDS=name, HTTPS_PROXY=dead, https_proxy=dead, ALL_PROXY=dead).opens()


def test_a_real_api_server_that_restarts(start, tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("restarted")) as plane:
        plane.api.apply(present := crd())
        absent = crd()
        opened, closed = (start(KUBECONFIG=plane.kubeconfig, READYGATE_CRDS=name_of(c)) for c in (present, absent))
        opened.opens()
        closed.says("CrdNotFound")
        kill(plane.server)
        consistently(lambda: (opened.status(), closed.status()) == (200, 503), 2)
        plane.start_server()
        assert (opened.status(), closed.status()) == (200, 503)
        plane.api.apply(absent)
        plane.api.delete(present)
        closed.opens()
        opened.closes()


@pytest.mark.parametrize("fault", ["down", "black-holed", "500"])
@pytest.mark.parametrize("kind", ["crd", "admission"])
def test_while_the_api_server_is_down_a_closed_webhook_port_still_closes_the_gate(
    start, scene, create, make_webhook, kind, fault
):
    webhook = make_webhook("hooks.ops.svc").start()
    definition = create(objects.converted_crd(webhook.by_service()))
    create(objects.configuration(objects.hook(webhook.by_service(), definition), name=name_of(definition)))
    scene.pod.grant_everything()
    sidecar = start([{kind: {"name": name_of(definition), "port": webhook.port}}], pod=scene.pod)
    sidecar.opens()
    FAULTS[fault][0](scene)
    consistently(lambda: sidecar.status() == 200, 6)  # Longer than discovery is cached.
    webhook.stop()
    time.sleep(0.3)  # A result is fresh for a moment.
    assert sidecar.status() == 503
    assert sidecar.log(reason="ConnectionRefused")


def test_a_server_without_aggregated_discovery_is_named_as_the_cause(api, start, scene, definition, name):
    api.apply(definition)
    scene.proxy.rewrite = lambda data: re.sub(rb"Accept: [^\r]*apidiscovery[^\r]*", b"Accept: application/json", data)
    line = start(pod=scene.pod, READYGATE_CRDS=name).says("NoAggregatedDiscovery")
    assert "does not serve aggregated discovery" in line["cause"]


@pytest.mark.parametrize("kind", ["crd", "resource", "admission"])
def test_no_kind_opens_the_gate_on_what_it_read_earlier(api, start, scene, webhook, definition, tmp_path, kind):
    item = definition if kind == "crd" else objects.configuration(objects.hook(webhook.start().by_url(), definition))
    api.apply(item)
    scene.pod.grant_everything()
    check = f"validatingwebhookconfiguration/{name_of(item)}" if kind == "resource" else name_of(item)
    sidecar = start([{"name": "item", kind: check}, {"file": str(tmp_path / "flag")}], pod=scene.pod)
    sidecar.logs(check="item", reason="Ready")
    scene.proxy.stall()
    api.delete(item)
    (tmp_path / "flag").touch()
    sidecar.logs(check="item", state="pending")
    assert not sidecar.log(event="gate open")
