"""The work of `inject` grows with the number of workloads, and no faster. Calls are counted, because time is noisy."""

import cProfile
from functools import partial

import pytest

from sidecar.inject.writes.yaml_text import block_text
from tests.lab.injecting import injected, many_installs, many_servers, removed


def documents(items):
    return "---\n".join(map(block_text, items))


def one_list(items):
    return block_text({"apiVersion": "v1", "kind": "List", "items": items})


INPUTS = {
    "servers": lambda count: documents(many_servers(count)),
    "one configuration": lambda count: documents(many_servers(count, one_configuration=True)),
    "whole installs": lambda count: documents(many_installs(count)),
    "a List": lambda count: one_list(many_servers(count)),
}


def calls_of(function, text):
    with cProfile.Profile() as profile:
        function(text)
    return sum(entry.callcount for entry in profile.getstats())


@pytest.mark.parametrize("name", INPUTS)
@pytest.mark.parametrize("run", ["first", "no early route", "second", "remove"])
def test_each_further_workload_costs_the_same(name, run):
    texts = [INPUTS[name](count) for count in (2, 12, 22, 32)]
    if run in ("second", "remove"):
        texts = [injected(text)[0] for text in texts]
    function = {"remove": removed, "no early route": partial(injected, early_route=False)}.get(run, injected)
    _, few, more, most = (calls_of(function, text) for text in texts)  # The first run fills Python's caches.
    assert most - more == pytest.approx(more - few, rel=0.002)
