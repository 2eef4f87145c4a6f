"""`make bench`: each figure beside its peer, in one run. ARGS may name groups, or be --write-docs."""

import compileall
import re
import sys
import tempfile
from pathlib import Path

from tests.bench import costs, delays, image, large_inputs, on_kubelet, report, routes, waiting, whole_install
from tests.lab.control_plane import ControlPlane
from tests.lab.sidecar import ROOT

GROUPS = {
    "kubelet": lambda plane, folder: on_kubelet.rows(),
    "image": image.rows,
    "crd": delays.crd_rows,
    "listening": delays.listening_rows,
    "kinds": delays.other_kind_rows,
    "routes": routes.rows,
    "faults": delays.fault_rows,
    "offline": costs.offline_rows,
    "waiting": waiting.rows,
    "large": large_inputs.rows,
    "install": whole_install.rows,
    "costs": costs.cluster_rows,  # Last: it leaves 500 CRDs behind.
}
# The rows that help a user to decide, in the order of the manual. The other rows only guard against regressions.
IN_MANUAL = (
    "Install applied|CRD created|Webhook listens|laid to|maxWait|with `deployment`",
    "^Image|^With |first install: peak|container at rest|43 webhooks|by name: peak RSS",
    "At rest, with|Gate closed.*requests",
    "`readygate wait",
    "`inject` on [0-9]|--skip",
)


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
        table = report.table([row for words in IN_MANUAL for row in rows if re.search(words, row.what)])
        page.write_text(re.sub(r"\| What \| readygate .*?(?=\n\n)", table, page.read_text(), count=1, flags=re.S))
        delayed = [row for row in rows if re.search("CRD created to Dep|listens", row.what)]
        (ROOT / "docs/delay.svg").write_text(report.chart(delayed))


main(sys.argv[1:])
