"""What the image costs: its size, and the memory of its container."""

import json
import os
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.bench.report import Samples, at_most
from tests.lab import objects
from tests.lab.demo_operator import ACCEPTED, Demo
from tests.lab.install import Install
from tests.lab.local import eventually
from tests.lab.node import Node


def compressed_size(image):
    """In MB, of the layers as a registry would hold them."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            ["buildah", "push", "--quiet", "--disable-compression=false", image, f"oci:{folder}"], check=True
        )
        return sum(blob.stat().st_size for blob in Path(folder).glob("blobs/*/*")) / 1e6


def memory_of(pod, name):
    [status] = [status for status in pod["status"]["containerStatuses"] if status["name"] == "readygate"]
    [cgroup] = Path("/sys/fs/cgroup/memory").glob(f"**/{status['containerID'].rpartition('/')[2]}")
    return Samples("", [int((cgroup / f"memory.{name}_in_bytes").read_text()) / 2**20], "MiB")


def memory_rows(node):
    with Demo(node) as demo:
        demo.install(demo.inject(demo.objects(delay=0)))
        assert demo.first_apply() == ACCEPTED
        [pod] = demo.pods()
        yield at_most("The sidecar's container in a first install: peak memory", memory_of(pod, "max_usage"), 40)
        assert json.loads(demo.run_in(pod, "readygate", "readygate", "check", "-o", "json"))["ready"]
        yield at_most("The same, with `readygate check` beside the worker", memory_of(pod, "max_usage"), 128)
        eventually(lambda: "resting" in demo.log_of(pod, "readygate"), 60, 1)
        time.sleep(1)
        yield at_most("The same container at rest", memory_of(pod, "usage"), 10)


def many_webhooks_row(node):
    """The shape of Kueue's install."""
    with ExitStack() as stack:
        install = Install(node, stack)
        crds = [objects.crd(f"kind{n}s.{install.group}") for n in range(11)]
        hooks = [objects.hook(install.client("hook", path=f"/{n}"), crds[n % len(crds)]) for n in range(43)]
        configurations = [objects.configuration(*hooks[:22]), objects.configuration(*hooks[22:], kind="Mutating")]
        operator = [install.server("op", "hook", 1), objects.service("hook", install.namespace, "op")]
        install.apply(install.gated([*crds, *operator, *configurations]))
        install.until_ready()
        yield at_most("Its peak with 11 CRDs and 43 webhooks", memory_of(*install.pods(), "max_usage"), 48)


def rows(plane, folder):
    yield at_most("Image, compressed", Samples("", [compressed_size(os.environ["E2E_IMAGE"])], "MB"), 30)
    for what, variable in (("With CEL", "E2E_CEL_IMAGE"), ("With `--target full`", "E2E_FULL_IMAGE")):
        yield at_most(what, Samples("", [compressed_size(os.environ[variable])], "MB"), None)
    with Node() as node:
        yield from memory_rows(node)
        yield from many_webhooks_row(node)
