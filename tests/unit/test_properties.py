"""Seeded, so that a failure names the seed that brings it back."""

import copy
import json
import random

import pytest
import yaml

from sidecar import Broken, NotReady, Unknown, UsageError
from sidecar.base import manifests, yamltree
from sidecar.config import loading
from sidecar.inject.writes.yaml_text import block_text
from sidecar.plugin.results import result_of
from tests.lab import objects
from tests.lab.injecting import injected, removed

SEEDS = range(20)
AWKWARD = ["on", "no", "y", "1e3", "0755", "0o7", "=", "<<", "~", "", " a", "a: b", "#", "1_0", "a\nb", "a\n\n", "---"]
AWKWARD += ["é😀", "\x85", "\u2028", "\x00", "2001-01-01", "1:20", "{{ x }}", "*a", "a\r\n", ".inf", "\n...\n"]


def test_invert_swaps_ready_and_pending_only():
    outcomes = [None, NotReady("R", ""), Broken("R", ""), Unknown("R", "")]
    assert [result_of(o, invert=False).state for o in outcomes] == ["ready", "pending", "pending", "unknown"]
    assert [result_of(o, invert=True).state for o in outcomes] == ["pending", "ready", "pending", "unknown"]


@pytest.mark.parametrize("text", AWKWARD)
def test_text_stays_text_in_whatever_is_written(text):
    data = {"key": text, "list": [text], text or "empty": 1}
    for written in (block_text(data), manifests.json_bytes(data)):
        assert [node.data() for node in yamltree.parse(written)] == [data]


def random_operator(rng):
    containers = [
        {"name": f"c{n}", "image": "x", "args": rng.sample(AWKWARD, 3), "ports": [{"containerPort": 8711 + n}]}
        for n in range(rng.randint(1, 3))
    ]
    if rng.random() < 0.3:
        containers[0]["startupProbe"] = {"tcpSocket": {"port": 1}}
    for container in containers:
        container |= rng.choice([{}, {"lifecycle": None}, {"lifecycle": {}}, {"lifecycle": {"preStop": None}}])
    pod = rng.choice([{}, {"volumes": None}, {"volumes": []}, {"automountServiceAccountToken": False}])
    pod |= rng.choice([{}, {"terminationGracePeriodSeconds": 30}, {"terminationGracePeriodSeconds": None}])
    strategy = rng.choice([{}, {"strategy": {"type": "Recreate"}}, {"replicas": 2, "minReadySeconds": 1}])
    namespace = rng.choice([None, "ops"])
    workload = objects.workload(
        rng.choice(["Deployment", "StatefulSet", "DaemonSet"]), "op", namespace, containers, pod, **strategy
    )
    workload["spec"]["template"]["metadata"]["annotations"] = rng.choice([None, {}, {"a": rng.choice(AWKWARD)}])
    client = {"service": {"name": "op", "namespace": "ops"}}
    definition = objects.converted_crd(client, name="widgets.example.com")
    configuration = objects.configuration(objects.hook(client, definition, name="a.b.c"), name="op")
    return rng.sample([workload, objects.service("op", namespace), definition, configuration], 4)


def random_text(rng, items):
    style = rng.choice(["block", "block", "mixed", "json", "list"])
    if style == "json":
        return "\n".join(json.dumps(item, indent=rng.choice([None, 2])) for item in items)
    if style == "list":
        return block_text({"apiVersion": "v1", "kind": "List", "items": items})
    if style == "mixed":
        return yaml.safe_dump_all(items, default_flow_style=None, default_style=None, indent=4)
    return objects.documents(items).replace("\n", rng.choice(["\n", "\r\n"]))


@pytest.mark.parametrize("seed", range(150))
def test_inject_is_idempotent_and_keeps_what_was_there(seed):
    rng = random.Random(seed)
    text = random_text(rng, random_operator(rng))
    once, notes = injected(text)
    assert injected(once)[0] == once
    assert objects.parse(injected(once, "image:2")[0]) == objects.parse(injected(text, "image:2")[0])
    assert objects.parse(removed(once)) == objects.parse(text)
    assert not [note for note in notes if "lost its comments" in note]

    def containers(source):
        workload = next(item for item in objects.parse(source) if "template" in item.get("spec", {}))
        return [(c["name"], c.get("args")) for c in workload["spec"]["template"]["spec"]["containers"]]

    assert containers(once) == [*containers(text), ("readygate", None)]


JUNK = [None, True, 0, -1, 1.5, "", "x", "*", [], [None], ["x"], [[]], {}, {"a": None}, [{}]]
EVERY_KIND = [
    {"crd": {"name": "a.b.c", "versions": ["v1"], "fields": ["a"], "port": 1}, "timeout": "1s", "invert": True},
    {"api": "a.b/v1", "name": "x"},
    {"admission": {"name": "a"}},
    {"apply": {"object": {"apiVersion": "v1", "kind": "List", "items": [objects.service("a")]}, "expect": "denied"}},
    {"resource": {"ref": "pods", "selector": "a in (b)", "conditions": ["A"], "match": {"a": "b"}, "cel": "true"}},
    {"grpc": {"address": "a:1", "tls": {"ca": "x"}, "metadata": {"a": {"file": "x"}}}},
    {"http": {"url": "https://a", "status": [200], "headers": {"a": "b"}, "body": "x"}},
    {"any": [{"tcp": "a:1"}, {"dns": "a"}, {"file": "a"}, {"exec": ["a"]}]},
]


def mangled(rng, data):
    """The data with one or two values replaced or removed."""
    data = copy.deepcopy(data)
    for _ in range(rng.randint(1, 2)):
        places, pending = [], [data]
        while pending:
            parent = pending.pop()
            keys = list(parent) if isinstance(parent, dict) else range(len(parent))
            places += [(parent, key) for key in keys]
            pending += [parent[key] for key in keys if isinstance(parent[key], dict | list)]
        if not places:
            break
        parent, key = rng.choice(places)
        parent[key] = copy.deepcopy(rng.choice(JUNK + AWKWARD))
        if rng.random() < 0.2:
            del parent[key]
    return data


def scrambled(rng, text):
    for _ in range(rng.randint(0, 2)):
        at = rng.randrange(len(text))
        text = text[:at] + rng.choice([*":-[]{}&*!|>'\"%@# \t\n", "", "<<: ", "&a ", "*a", "? "]) + text[at + 1 :]
    return text


@pytest.mark.parametrize("seed", SEEDS)
def test_a_mangled_configuration_is_read_or_refused_and_never_crashes(seed):
    rng, refused = random.Random(seed), 0
    for _ in range(100):
        try:
            entries = loading.parse(
                scrambled(rng, block_text(mangled(rng, {"checks": rng.sample(EVERY_KIND, 2)}))), "c.yaml"
            )
        except UsageError as error:
            refused += 1
            assert str(error).startswith("c.yaml")
        else:
            assert (
                loading.parse(block_text({"checks": [entry.to_config() for entry in entries.checks]}), "c") == entries
            )
    assert 0 < refused < 100


@pytest.mark.parametrize("seed", SEEDS)
def test_mangled_manifests_are_gated_or_refused_and_never_crash(seed):
    rng, refused = random.Random(seed), 0
    for _ in range(40):
        items = random_operator(rng)
        items = objects.parse(injected(random_text(rng, items))[0]) if rng.random() < 0.4 else items
        try:
            once = injected(scrambled(rng, objects.documents(mangled(rng, items))))[0]
        except (UsageError, ValueError):
            refused += 1
        else:
            assert injected(once)[0] == once
            assert "READYGATE_INLINE_CONFIG" not in removed(once)
    assert 0 < refused < 40
