"""The work of `inject` grows with the number of workloads, and no faster. Calls are counted, because time is noisy."""

import cProfile
import gc
from functools import partial

import pytest

from sidecar.inject.writes.yaml_text import block_text
from tests.lab.injecting import injected, many_installs, many_servers, removed
from tests.lab.objects import documents


def one_list(items):
    return block_text({"apiVersion": "v1", "kind": "List", "items": items})


INPUTS = {
    "servers": lambda count: documents(many_servers(count)),
    "one configuration": lambda count: documents(many_servers(count, one_configuration=True)),
    "whole installs": lambda count: documents(many_installs(count)),
    "a List": lambda count: one_list(many_servers(count)),
}


def calls_of(function, text):
    """The smaller of two counts. One run may also fill a cache of Python's, or clean up after another test."""
    counts = []
    for _ in range(2):
        gc.collect()
        with cProfile.Profile() as profile:
            function(text)
        counts.append(sum(entry.callcount for entry in profile.getstats()))
    return min(counts)


@pytest.mark.parametrize("name", INPUTS)
@pytest.mark.parametrize("run", ["first", "no early route", "second", "remove"])
def test_each_further_workload_costs_the_same(name, run):
    texts = [INPUTS[name](count) for count in (12, 22, 32)]
    if run in ("second", "remove"):
        texts = [injected(text)[0] for text in texts]
    function = {"remove": removed, "no early route": partial(injected, early_route=False)}.get(run, injected)
    few, more, most = (calls_of(function, text) for text in texts)
    assert most - more == pytest.approx(more - few, rel=0.002)
