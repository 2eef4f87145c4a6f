"""`make bench`: each figure beside its peer, in one run. ARGS may name groups, or be --write-docs."""

import compileall
import re
import sys
import tempfile
from pathlib import Path

from tests.bench import costs, delays, image, large_inputs, on_kubelet, report, waiting, whole_install
from tests.lab.control_plane import ControlPlane
from tests.lab.sidecar import ROOT

GROUPS = {
    "kubelet": lambda plane, folder: on_kubelet.rows(),
    "image": image.rows,
    "crd": delays.crd_rows,
    "listening": delays.listening_rows,
    "kinds": delays.other_kind_rows,
    "faults": delays.fault_rows,
    "offline": costs.offline_rows,
    "waiting": waiting.rows,
    "large": large_inputs.rows,
    "install": whole_install.rows,
    "costs": costs.cluster_rows,  # Last: it leaves 500 CRDs behind.
}


def main(arguments):
    compileall.compile_dir(ROOT / "sidecar", quiet=1)
    rows = []
    with tempfile.TemporaryDirectory() as folder, ControlPlane(folder) as plane:
        for name in [name for name in GROUPS if name in arguments] or GROUPS:
            for row in GROUPS[name](plane, Path(folder)):
                print(f"{row.what}: {row.ours} {row.result}", file=sys.stderr, flush=True)
                rows.append(row)
    print(report.table(rows))
    if "--write-docs" in arguments:
        page = ROOT / "docs/performance.md"
        page.write_text(
            re.sub(
                r"\| What \| readygate .*?\n(?=\n)", report.table(rows) + "\n", page.read_text(), count=1, flags=re.S
            )
        )
        delayed = [row for row in rows if re.search("CRD created to Dep|listens", row.what)]
        (ROOT / "docs/delay.svg").write_text(report.chart(delayed))


main(sys.argv[1:])
