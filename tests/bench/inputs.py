"""What the benchmarks run on."""

import random
import subprocess
import sys
import time
from pathlib import Path

from sidecar.base import manifests
from tests.lab import objects
from tests.lab.local import eventually
from tests.lab.pod import Pod
from tests.lab.sidecar import REAL_OPERATORS

REAL = REAL_OPERATORS / "prometheus-operator/crds"


def large_crds():
    """prometheus-operator's ten where they are at hand, or else ten of like size."""
    if REAL.is_dir():
        return manifests.read_objects([str(REAL)])
    return [generated_crd(f"large{n}s.bench.test", 450_000) for n in range(10)]


def generated_crd(name, size):
    rng = random.Random(name)
    words = ["".join(rng.choices("abcdefghij", k=rng.randint(2, 9))) for _ in range(500)]

    def field():
        return {"type": "string", "description": " ".join(rng.choices(words, k=rng.randint(3, 24)))}

    def section():
        return {"type": "object", "properties": {f"field{n}": field() for n in range(20)}}

    spec = {"type": "object", "properties": {f"section{n}": section() for n in range(size // 4000)}}
    return objects.crd(name, schema={"type": "object", "properties": {"spec": spec}})


def small_crds(count, stem):
    return [objects.crd(f"kind{n}s.group{n // 10}.{stem}.test") for n in range(count)]


def install(api, definitions):
    for definition in definitions:
        api.apply(definition)
    last = definitions[-1]
    eventually(lambda: api.in_discovery(objects.name_of(last), last["spec"]["versions"][0]["name"]), 120, 0.2)
    return [objects.name_of(definition) for definition in definitions]


def pod_for(plane, folder, *names):
    """A pod that may read these CRDs or, with none named, all CRDs."""
    pod = Pod(plane, folder / objects.unique())
    pod.grant(objects.crd_rule("get list watch", *names))
    return pod


def settle(process):
    """Waits for the API server to finish what new CRDs set off, so that it is not in the measurement."""

    def ticks():
        return sum(map(int, Path(f"/proc/{process.pid}/stat").read_text().split()[13:15]))

    def is_quiet():
        before = ticks()
        time.sleep(1)
        return ticks() - before < 15

    eventually(is_quiet, 300)


def since(started):
    return (time.perf_counter() - started) * 1000


def timed(command, **options):
    started = time.perf_counter()
    subprocess.run([str(word) for word in command], check=True, capture_output=True, **options)
    return since(started)


def peak_memory(command):
    """In MiB. A small process starts the command, because a child's figure begins at the size of its parent."""
    script = "import resource, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=s.DEVNULL);"
    script += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    return int(subprocess.run([sys.executable, "-c", script, *command], check=True, capture_output=True).stdout) / 1024


def in_turn(rounds, *measures):
    """Takes one sample of each in every round, so that drift hits all alike."""
    return map(list, zip(*([measure() for measure in measures] for _ in range(rounds)), strict=True))


def at_a_random_moment(after=0.0):
    """So that no poller's phase is favoured."""
    time.sleep(after + random.random())
