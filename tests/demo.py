"""`make demo`: the real sidecar gates the demonstration operator on a real API server, all on loopback."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack

import yaml

from tests.lab import tools
from tests.lab.control_plane import ControlPlane
from tests.lab.local import free_port, kill, spawn
from tests.lab.sidecar import ROOT, Sidecar

CHECKS = [{"crd": {"name": "widgets.example.com", "dryRun": True}}, {"admission": "widget-operator"}]


def show(heading, text=""):
    print(f"\n{heading}", *(f"    {line}" for line in text.strip().splitlines()), sep="\n", flush=True)


def apply_widget(plane, when):
    result = plane.kubectl("apply", "-f", "manifests/widget.yaml", cwd=ROOT)
    show(f"$ kubectl apply -f manifests/widget.yaml    # {when}", result.stdout + result.stderr)
    return result.returncode == 0


def ask(sidecar, path):
    started = time.monotonic()
    status, body = sidecar.get(path)
    show(f"GET {path} -> {status} after {time.monotonic() - started:.2f}s", body)
    return status


def start_operator(plane, folder):
    port = free_port()
    shipped = yaml.safe_load_all((ROOT / "manifests/operator/operator.yaml").read_text())
    configuration = next(item for item in shipped if item["kind"] == "ValidatingWebhookConfiguration")
    configuration["webhooks"][0]["clientConfig"] = {"url": f"https://127.0.0.1:{port}/validate"}
    plane.api.apply(configuration)
    env = os.environ | plane.write_account(f"{folder}/account", plane.token, "default")
    env |= {"WIDGET_ACCOUNT": f"{folder}/account", "WIDGET_PORT": str(port)}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return spawn(
        [sys.executable, ROOT / "manifests/operator/widget_operator.py"], env=env | {"WIDGET_DELAY": "3"}, **quiet
    )


def main():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="readygate-demo-"))
        print("Starting etcd and kube-apiserver...", flush=True)
        plane = stack.enter_context(ControlPlane(folder))
        show("Starting readygate and a slow operator, with these checks:", yaml.safe_dump(CHECKS))
        sidecar = stack.enter_context(Sidecar(folder, CHECKS, KUBECONFIG=plane.kubeconfig))
        operator = start_operator(plane, folder)
        stack.callback(kill, operator)

        operator.send_signal(signal.SIGSTOP)  # On a busy machine, it could install its CRD before kubectl has run.
        closed = ask(sidecar, "/ready") == 503
        too_early = apply_widget(plane, "with no gate, the Deployment would be Available now")
        operator.send_signal(signal.SIGCONT)
        opened = ask(sidecar, "/ready?wait=60&once=true") == 200
        accepted = apply_widget(plane, "at once, with no sleep")
        changes = [line for line in sidecar.log() if "check" in line]
        show("What readygate saw:", "\n".join(f"{c['timestamp'][11:23]}  {c['check']}  {c['reason']}" for c in changes))
    if not (closed and not too_early and opened and accepted):
        sys.exit("\nThe demonstration did not go as it should.")
    print("\nThe gate opened once a Widget could be applied, and not before. All is stopped and removed.")


if __name__ == "__main__":
    try:
        main()
    except tools.Unavailable as error:
        sys.exit(str(error))
