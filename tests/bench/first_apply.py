"""From applying an install to the first custom resource that is accepted."""

import time

from tests.bench.inputs import at_a_random_moment, in_turn, since
from tests.bench.report import Samples, more_by
from tests.lab.demo_operator import ACCEPTED, Demo, as_text

ROUNDS = 11


def rows(node):
    with Demo(node) as demo, node.churning():
        plain = as_text(demo.objects(delay=2))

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
        ours, floor = in_turn(
            ROUNDS,
            lambda: trial(gated, until_available),
            lambda: trial(plain, lambda: None),
        )
        slept = [trial(plain, lambda: (until_available(), time.sleep(20)))]
    row = more_by(
        "Install applied to first custom resource accepted",
        Samples("", ours),
        Samples("no gate, retrying every 10 ms", floor),
        1000,
    )
    yield row._replace(peers=[*row.peers, Samples("`sleep 20`", slept)])
