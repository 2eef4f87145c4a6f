"""Large objects and selections. `make bench` has the figures for the full sizes."""

import base64
import os

from tests.lab import objects
from tests.lab.local import consistently, eventually
from tests.lab.proxy import response

MEMORY_LIMIT = 80  # MiB


def test_a_selection_larger_than_any_answer_is_judged_in_pages(api, start, pod):
    data = {"key": base64.b64encode(os.urandom(700_000)).decode()}
    secrets = [objects.manifest("v1", "Secret", f"s{n:02}", pod.namespace, {"a": "b"}, data=data) for n in range(40)]
    for secret in secrets:
        api.apply(secret)
    api.patch(secrets[-1], {"metadata": {"finalizers": ["example.com/stuck"]}})
    api.delete(secrets[-1], wait=False)
    pod.grant(objects.rule("", "secrets", "list watch"))
    sidecar = start([{"resource": {"ref": "secrets", "selector": "a=b"}}], pod=pod)
    assert "s39" in sidecar.says("Terminating")["cause"]
    api.patch(secrets[-1], {"metadata": {"finalizers": None}})
    sidecar.opens()
    assert sidecar.memory("VmHWM") < MEMORY_LIMIT
    api.call("DELETE", f"/api/v1/namespaces/{pod.namespace}/secrets")


def test_a_list_past_the_limit_names_the_limit_and_is_not_fetched_again(start, pod, proxy):
    """As from an aggregated API that cannot give pages."""
    huge = response(200, b'{"metadata": {}, "items": [' + b" " * (33 << 20) + b"]}")
    proxy.answer = lambda target: huge if "/configmaps" in target else None
    sidecar = start([{"resource": {"ref": "cm", "selector": "a=b"}}], pod=pod)
    assert "limit of 32 MiB" in sidecar.says("TooLarge")["cause"]
    lists = sum("/configmaps" in target for target in proxy.targets())
    assert sidecar.status(4) == 503
    assert sum("/configmaps" in target for target in proxy.targets()) == lists


def test_checks_that_are_ready_cost_no_requests_while_another_waits(create, start, pod, proxy, name):
    group = f"{objects.unique()}.test"
    names = [objects.name_of(create(objects.crd(f"kind{n}s.{group}"))) for n in range(30)]
    pod.grant(objects.crd_rule("list watch", name, *names))
    sidecar = start(pod=pod, READYGATE_CRDS=",".join([*names, name]))
    eventually(lambda: len(sidecar.log(reason="Ready")) == 30)
    asked = len(proxy.targets())
    assert sidecar.status(4) == 503
    assert [target for target in proxy.targets()[asked:] if group in target] == []
    assert proxy.watches() < 5


def test_many_waiting_checks_share_a_few_watches_and_none_is_forgotten(create, start, pod, proxy):
    names = [f"m{n}" for n in range(30)]
    pod.grant_everything()
    sidecar = start([{"resource": f"configmap/{name}"} for name in names], pod=pod)
    eventually(lambda: len(sidecar.log(reason="NotFound")) == len(names))
    consistently(lambda: proxy.watches() < len(names) / 2, 2)
    for name in reversed(names):
        create(objects.manifest("v1", "ConfigMap", name, pod.namespace))
    sidecar.opens()
