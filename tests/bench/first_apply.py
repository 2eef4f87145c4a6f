"""From applying an install to the first custom resource that is accepted."""

import os
import subprocess
import sys
import time

from tests.bench.inputs import at_a_random_moment, in_turn, since
from tests.bench.report import Samples, more_by
from tests.lab.demo_operator import ACCEPTED, Demo, as_text

ROUNDS = 11


def rows(node):
    with Demo(node) as demo, node.churning():
        plain = as_text(demo.objects(delay=2))
        inject = [
            sys.executable,
            "-m",
            "sidecar",
            "inject",
            f"--image={os.environ['E2E_0_1_0_IMAGE']}",
            f"--crd={demo.crd}",
        ]
        options = {"cwd": os.environ["E2E_0_1_0_SOURCE"], "check": True, "capture_output": True, "text": True}
        old = subprocess.run(inject, input=plain, **options).stdout

        def trial(text, wait):
            """After the wait, the apply is repeated until it is accepted."""
            at_a_random_moment(after=1)
            started = time.perf_counter()
            demo.install(text)
            wait()
            while demo.apply_widget() != ACCEPTED:
                assert since(started) < 120_000
                time.sleep(0.01)
            took = since(started)
            demo.uninstall()
            return took

        def until_available():
            node.until_available(demo.namespace, demo.name)

        gated = demo.inject(plain)
        ours, floor, before = in_turn(
            ROUNDS,
            lambda: trial(gated, until_available),
            lambda: trial(plain, lambda: None),
            lambda: trial(old, until_available),
        )
        slept = [trial(plain, lambda: (until_available(), time.sleep(20)))]
    row = more_by(
        "Install applied to first custom resource accepted",
        Samples("", ours),
        Samples("no gate, retrying every 10 ms", floor),
        1000,
    )
    yield row._replace(peers=[*row.peers, Samples("0.1.0", before), Samples("`sleep 20`", slept)])
