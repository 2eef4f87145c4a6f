"""The real `readygate` command, as a process."""

import contextlib
import http.client
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml

from tests.lab import objects
from tests.lab.local import eventually, free_port, is_listening, is_running, kill, spawn

ROOT = Path(__file__).parents[2]
# Other projects' manifests, which are used where they are at hand but are not part of this one.
REAL_OPERATORS = Path(os.environ.get("REAL_OPERATORS", ROOT.parent / "shared/operators"))
CASES = ROOT / "tests/fixtures/cases"
QUIET = ("Ready", "WaitingForOtherChecks")  # Reasons that say nothing about a problem.
READYGATE = str(Path(sys.executable).with_name("readygate"))
# Only root could put files where the kubelet does. The account's folder also stands in for the pod's /dev/shm.
AS_POD = (
    "import sys, sidecar.cli.main, sidecar.kube.pod, sidecar.serve.opened;"
    "sidecar.kube.pod.ACCOUNT = sidecar.serve.opened.FOLDER = sys.argv.pop(1); sidecar.cli.main.main()"
)


SHORT, OPTIONAL, LONG = 1.5, 2, 2.5  # In place of the delays of 10, 30 and 60 seconds.


def with_shorter_delays(pod):
    """The command for a sidecar in that pod."""
    delays = f"evidence.SHORT, evidence.OPTIONAL_ROUTE, evidence.LONG = {SHORT}, {OPTIONAL}, {LONG}"
    return [sys.executable, "-c", f"from sidecar.checks.webhooks import evidence; {delays}; {AS_POD}", pod.folder]


def command(pod=None):
    return [sys.executable, "-c", AS_POD, str(pod.folder)] if pod else [READYGATE]


def environment(pod=None, **variables):
    """Never the developer's own cluster or settings."""
    inherited = {k: v for k, v in os.environ.items() if not re.match(r"READYGATE_|KUBE|.*_proxy$", k, re.I)}
    chosen = inherited | {"HOME": "/nonexistent"} | (pod.env if pod else {}) | variables
    return {name: str(value) for name, value in chosen.items() if value is not None}


def run(*arguments, pod=None, stdin="", **variables):
    full = [*command(pod), *map(str, arguments)]
    options = {"capture_output": True, "encoding": "utf-8", "timeout": 120}
    return subprocess.run(full, input=stdin, env=environment(pod, **variables), **options)


def write_checks(path, checks):
    """Takes the file's text, the whole configuration, or only the list of checks."""
    whole = checks if isinstance(checks, str | dict) else {"checks": list(checks)}
    Path(path).write_text(whole if isinstance(whole, str) else yaml.safe_dump(whole))
    return str(path)


def injected_config(text):
    """The first configuration in the output of `inject`, as the kubelet passes it to the sidecar."""
    pods = [item["spec"]["template"]["spec"] for item in objects.parse(text) if "template" in item.get("spec", {})]
    variables = [variable for pod in pods for container in pod["containers"] for variable in container.get("env", [])]
    return next(v["value"] for v in variables if v["name"] == "READYGATE_INLINE_CONFIG").replace("$$", "$")


class Sidecar:
    def __init__(self, folder, checks=None, *, pod=None, program=None, port=None, **variables):
        self.port = port or free_port()
        self.config, self._log = Path(folder, f"{self.port}.yaml"), Path(folder, f"{self.port}.log")
        variables.setdefault("READYGATE_LISTEN", f"127.0.0.1:{self.port}")
        variables["READYGATE_LISTEN"] = variables["READYGATE_LISTEN"].format(port=self.port)
        if checks is not None:
            variables["READYGATE_CONFIG"] = write_checks(self.config, checks)
        with self._log.open("wb") as log:
            full = [*(program or command(pod)), "serve"]
            self.process = spawn(full, env=environment(pod, **variables), stderr=log, cwd=folder)
        self._threads = ThreadPoolExecutor()

    def __enter__(self):
        eventually(lambda: self.process.poll() is not None or is_listening(self.port), period=0.005)
        assert self.process.poll() is None, self.text
        return self

    def __exit__(self, *_):
        worker = self.worker()
        kill(self.process)
        eventually(lambda: not is_running(worker))
        self._threads.shutdown()

    def get(self, path, host="127.0.0.1", method="GET"):
        connection = http.client.HTTPConnection(host, self.port, timeout=90)
        try:
            connection.request(method, path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def status(self, wait=0):
        return self.get(f"/ready?wait={wait}" if wait else "/ready")[0]

    def hold(self, wait=30):
        return self._threads.submit(self.status, wait)

    def in_thread(self, path):
        return self._threads.submit(self.get, path)

    def opens(self, within=20):
        assert self.status(within) == 200, self.text

    def closes(self, within=20):
        eventually(lambda: self.status() == 503, within)

    @property
    def text(self):
        return self._log.read_text()

    def log(self, **fields):
        lines = [json.loads(line) for line in self.text.split("\n")[:-1]]
        return [line for line in lines if fields.items() <= line.items()]

    def logs(self, **fields):
        """Waits for a line with these fields, and returns the last such."""
        try:
            return eventually(lambda: self.log(**fields))[-1]
        except AssertionError:
            raise AssertionError(f"no line with {fields} in:\n{self.text}") from None

    def says(self, reason):
        """Waits until this is the latest reason, and makes sure that the gate is closed."""

        def latest():
            changes = [line for line in self.log() if "check" in line and line["reason"] not in QUIET]
            return changes and changes[-1]["reason"] == reason and changes[-1]

        try:
            line = eventually(latest)
        except AssertionError:
            raise AssertionError(f"the reason is not {reason} in:\n{self.text}") from None
        assert self.status() == 503
        return line

    def metric(self, series):
        return float(re.search(rf"^{re.escape(series)} (\S+)$", self.get("/metrics")[1], re.M)[1])

    def worker(self):
        """The worker's process id, or None while there is no worker."""
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            children = Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text().split()
            return int(children[0]) if children else None
        return None

    def rests(self, within=20):
        eventually(lambda: self.log(event="resting") and not self.worker(), within)

    def memory(self, field="VmRSS"):
        """In MiB: of the worker or, at rest, of the supervisor."""
        return memory_of(self.worker() or self.process.pid, field)

    def cpu(self):
        """In seconds, of the supervisor and the present worker."""
        processes = filter(None, [self.process.pid, self.worker()])
        threads = [thread for pid in processes for thread in Path(f"/proc/{pid}/task").glob("*/schedstat")]
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    def descriptors(self):
        """What each of them leads to, in both processes."""
        found = []
        for pid in filter(None, [self.process.pid, self.worker()]):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # The worker has exited meanwhile.
                for descriptor in Path(f"/proc/{pid}/fd").iterdir():
                    with contextlib.suppress(FileNotFoundError):  # Closed meanwhile.
                        found.append(str(descriptor.readlink()))
        return found

    def connections_to(self, port):
        sockets = set(re.findall(r"socket:\[(\d+)", " ".join(self.descriptors())))
        rows = [row.split() for row in Path("/proc/net/tcp").read_text().splitlines()[1:]]
        return len({row[9] for row in rows if row[9] in sockets and int(row[2].split(":")[1], 16) == port})


def memory_of(pid, field):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024
