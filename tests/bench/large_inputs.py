"""Peak memory on selections and objects that are far larger than usual."""

import base64
import json
import os

from tests.bench.inputs import generated_crd, install
from tests.bench.report import Samples, at_most
from tests.lab import objects
from tests.lab.control_plane import ControlPlane
from tests.lab.pod import Pod
from tests.lab.sidecar import Sidecar


def many_objects(api, namespace):
    data = {f"key{n}": "x" * 60 for n in range(100)}
    for number in range(5000):
        item = objects.manifest("v1", "ConfigMap", f"c{number}", namespace, {"a": "b"}, data=data)
        api.call("POST", f"/api/v1/namespaces/{namespace}/configmaps", item)
    return [{"resource": {"ref": "configmaps", "selector": "a=b"}}]


def large_secrets(api, namespace):
    for number in range(40):
        data = {"key": base64.b64encode(os.urandom(700_000)).decode()}
        api.apply(objects.manifest("v1", "Secret", f"s{number}", namespace, {"a": "b"}, data=data))
    return [{"resource": {"ref": "secrets", "selector": "a=b"}}]


def large_crds(api, namespace):
    definitions = [generated_crd(f"large{n}s.memory.test", 1_620_000) for n in range(100)]
    assert len(json.dumps(definitions[0], separators=",:")) >= 1_000_000
    return [{"crd": {"name": name, "fields": ["spec.section1.field1"]}} for name in install(api, definitions)]


def rows(_, folder):
    """On an API server of its own, which these inputs would slow down for the other rows."""
    (folder := folder / "large").mkdir()
    with ControlPlane(folder) as plane:
        pod = Pod(plane, folder / "account")
        pod.grant_everything()
        for what, create in {
            "a selector over 5,000 objects of 7 kB": many_objects,
            "40 Secrets of 700 kB": large_secrets,
            "100 CRDs of 1 MB with `fields`": large_crds,
        }.items():
            checks, peaks = create(plane.api, pod.namespace), []
            for _round in range(3):
                with Sidecar(folder, checks, pod=pod) as sidecar:
                    sidecar.opens(60)
                    peaks.append(sidecar.memory("VmHWM"))
            yield at_most(f"Peak RSS, {what}", Samples("", peaks, "MiB"), 80)
