import json
import os
import pty
import subprocess
import time

import pytest
import yaml

from tests.lab import objects
from tests.lab.local import eventually
from tests.lab.objects import configuration, hook, instance, name_of
from tests.lab.sidecar import run, write_checks


def read_until(process, words):
    assert any(words in line for line in process.stdout)


def test_wait_for_a_crd_that_does_not_exist_yet(api, waiting, definition, name):
    process = waiting(f"crd/{name}")
    assert process.stdout.readline() == f"[pending] crd/{name}: CrdNotFound: there is no CRD {name}\n"
    api.apply(definition)
    assert process.wait(30) == 0
    assert api.in_discovery(name)
    assert f"[ready] crd/{name}\nready after" in process.stdout.read()


def test_a_timeout_says_what_is_pending_and_why(plane, name):
    result = run("wait", name, "--timeout", "2s", "--kubeconfig", plane.kubeconfig)
    assert result.returncode == 124
    assert f"crd/{name}  pending  CrdNotFound  there is no CRD" in result.stderr
    assert "\x1b" not in result.stdout


def test_on_a_terminal_progress_is_redrawn_in_place(api, waiting, stack, definition, name):
    screen, terminal = pty.openpty()
    stack.callback(os.close, screen)
    stack.callback(os.close, terminal)
    process, shown = waiting(name, stdout=terminal), b""
    while not (b"CrdNotFound" in shown and b"\x1b[2F" in shown):
        shown += os.read(screen, 4096)
    assert b"0 of 1 checks ready" in shown
    api.apply(definition)
    while b"ready after" not in shown:
        shown += os.read(screen, 4096)
    assert process.wait(30) == 0


def test_wait_for_manifests(api, waiting, definition, pod, tmp_path):
    deployment = objects.workload(replicas=0)
    (tmp_path / "install.yaml").write_text(yaml.safe_dump_all([definition, deployment, objects.service("x")]))
    process = waiting("-f", tmp_path / "install.yaml", "-n", pod.namespace)
    api.apply(definition)
    read_until(process, "[ready] crd/")
    deployment["metadata"]["namespace"] = pod.namespace
    api.apply(deployment)
    read_until(process, "NoStatus")
    api.set_status(deployment, observedGeneration=1, conditions=[{"type": "Available", "status": "True"}])
    assert process.wait(30) == 0


def test_wait_until_objects_would_be_accepted(api, waiting, create, definition, webhook, tmp_path):
    api.apply(definition)
    create(configuration(hook(webhook.by_url(), definition)))
    eventually(lambda: api.dry_run(instance(definition)).status == 500)
    (tmp_path / "widgets.yaml").write_text(yaml.safe_dump_all([instance(definition), instance(definition)]))
    process = waiting("--apply", tmp_path / "widgets.yaml")
    read_until(process, "ConnectionRefused")
    webhook.start()
    assert process.wait(30) == 0


def test_check_prints_one_round_with_causes(api, plane, definition, name, tmp_path):
    config = write_checks(tmp_path / "c.yaml", [{"name": "root", "file": "/"}])
    sidecars_own = {"KUBECONFIG": plane.kubeconfig, "READYGATE_CRDS": name, "READYGATE_CONFIG": config}
    result = run("check", **sidecars_own)
    assert result.returncode == 1
    assert [line.split()[:3] for line in result.stdout.splitlines()] == [
        ["CHECK", "STATE", "REASON"],
        [f"crd/{name}", "pending", "CrdNotFound"],
        ["fix:", "install", "the"],
        ["root", "ready", "Ready"],
    ]
    api.apply(definition)
    eventually(lambda: api.in_discovery(name))
    result = run("check", "-o", "json", **sidecars_own)
    assert (result.returncode, json.loads(result.stdout)["ready"]) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["wait"], "nothing is configured"),
        (["wait", "a.b.c"], "there is no kubeconfig"),
        (["check", "a.b.c", "--kubeconfig", "/dev/null"], "no credentials for a cluster"),
        (["wait", "a.b.c", "--timeout", "soon"], "--timeout: 'soon' is not a duration"),
        (["wait", "-f", "/dev/null"], "no Kubernetes object"),
        (["wait", "--apply", "/no/such"], "cannot be read"),
        (["wait", "deployment", "web"], "like deployment/web"),
        (["wait", "a.b.c", "-n", "a/b"], "cannot be a namespace's name"),
        (["wait", "deployment/"], "like deployment/web"),
    ],
)
def test_bad_usage_exits_2(arguments, words):
    result = run(*arguments)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert words in result.stderr


@pytest.mark.parametrize("metadata", [{}, {"name": "a/b"}])
def test_a_custom_resource_needs_a_name(metadata):
    result = run("wait", "-f-", stdin=json.dumps({"apiVersion": "a.test/v1", "kind": "Widget", "metadata": metadata}))
    assert (result.returncode, "needs a valid metadata.name" in result.stderr) == (2, True)


def job(**spec):
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "example"}]}
    return objects.manifest("batch/v1", "Job", spec={"template": {"spec": pod}} | spec)


def finish(api, item, outcome):
    now = "2025-01-01T00:00:00Z"
    before, times = ("FailureTarget", {}) if outcome == "Failed" else ("SuccessCriteriaMet", {"completionTime": now})
    names = [before, outcome] if api.minor_version() > 30 else [outcome]
    conditions = [{"type": name, "status": "True", "message": "it is over"} for name in names]
    api.set_status(item, startTime=now, conditions=conditions, **times)


def test_objects_stand_beside_crds_and_among_the_options(api, waiting, pod, definition, name):
    settings = objects.manifest("v1", "ConfigMap", namespace=pod.namespace)
    migration = job()
    migration["metadata"]["namespace"] = pod.namespace
    process = waiting(f"cm/{name_of(settings)}", "-n", pod.namespace, f"job.batch/{name_of(migration)}", name)
    for item in (settings, migration, definition):
        api.apply(item)
    read_until(process, "InProgress")
    finish(api, migration, "Complete")
    assert process.wait(30) == 0
    assert "3 of 3 checks" in process.stdout.read()


@pytest.mark.parametrize("how", ["by name", "by a condition", "by a selector"])
def test_a_job_that_has_failed_ends_the_wait(api, waiting, create, name, tmp_path, how):
    jobs = [job(), job()]
    for number, item in enumerate(jobs):
        item["metadata"] |= {"name": f"j{number}-{name_of(item)}", "labels": {"batch": name}}
        create(item)
    fields = {
        "by name": {"ref": f"job/{name_of(jobs[1])}"},
        "by a condition": {"ref": f"job/{name_of(jobs[1])}", "conditions": ["Complete"]},
        "by a selector": {"ref": "jobs", "selector": f"batch={name}"},
    }[how]
    process = waiting(name, "--config", write_checks(tmp_path / "c", [{"resource": fields}]), stderr=subprocess.PIPE)
    read_until(process, "[pending] resource/")
    finish(api, jobs[1], "Failed")
    assert process.wait(30) == 1
    assert "it is over" in process.stderr.read()


@pytest.mark.parametrize(
    ("spec", "invert", "expected"),
    [({"ttlSecondsAfterFinished": 0}, False, 0), ({}, False, 124), ({"ttlSecondsAfterFinished": 0}, True, 0)],
    ids=["TTL", "no TTL", "inverted"],
)
def test_a_job_that_its_ttl_has_removed_stays_complete(api, waiting, tmp_path, spec, invert, expected):
    api.apply(migration := job(**spec))
    later = objects.manifest("v1", "ConfigMap")
    checks = [{"resource": f"job/{name_of(migration)}", "invert": invert}, {"resource": f"cm/{name_of(later)}"}]
    process = waiting("--config", write_checks(tmp_path / "c", checks), f"--timeout={5 if expected else 60}")
    read_until(process, "resource/job/")
    finish(api, migration, "Complete")
    if not invert:
        read_until(process, "resource/job/")
    api.call("DELETE", f"{api.path(migration)}?propagationPolicy=Background")
    api.apply(later)
    assert process.wait(60) == expected


def test_a_job_is_watched_however_many_other_checks_wait(api, waiting, tmp_path):
    """A Job's result can be gone in seconds, so its check must not queue for a watch."""
    api.apply(migration := job())
    others = [{"resource": f"cm/{objects.unique()}"} for _ in range(60)]
    checks = write_checks(tmp_path / "c", [*others, {"resource": f"job/{name_of(migration)}"}])
    process = waiting("--config", checks, "--timeout=30")
    read_until(process, "resource/job/")
    time.sleep(2)
    finish(api, migration, "Failed")
    assert process.wait(60) == 1


def test_a_folder_is_ready_when_its_custom_resources_would_be_accepted(
    api, waiting, create, definition, webhook, tmp_path
):
    api.apply(definition)
    create(configuration(hook(webhook.by_url(), definition)))
    eventually(lambda: api.dry_run(instance(definition)).status == 500)
    for_tools = objects.manifest("kustomize.config.k8s.io/v1beta1", "Kustomization")
    local = objects.manifest("tools.test/v1", "Settings")
    local["metadata"]["annotations"] = {"config.kubernetes.io/local-config": "true"}
    built_in = objects.manifest("networking.k8s.io/v1", "Ingress", spec={"unknown": 1})
    (tmp_path / "install.yaml").write_text(yaml.safe_dump_all([definition, for_tools, local, built_in]))
    (tmp_path / "widgets.yaml").write_text(yaml.safe_dump_all([instance(definition, name=name) for name in "ab"]))
    process, names = waiting("-f", tmp_path), set()
    read_until(process, "ConnectionRefused")
    webhook.allows = lambda request: names.add(request["name"]) or True
    webhook.start()
    assert process.wait(30) == 0
    assert names == {"a", "b"}


@pytest.mark.parametrize(("spec", "reason"), [({"size": "big"}, "Invalid"), ({"size": 11}, "Denied")])
def test_fail_fast(api, plane, waiting, create, definition, webhook, tmp_path, spec, reason):
    api.apply(definition)
    create(configuration(hook(webhook.by_url(), definition)))
    eventually(lambda: api.dry_run(instance(definition)).status == 500)
    webhook.allows = lambda request: False
    samples = [instance(objects.crd()), instance(definition, name="mine", spec=spec)]
    (path := tmp_path / "widgets.yaml").write_text(yaml.safe_dump_all(samples))
    process = waiting("--apply", path, "--fail-fast", stderr=subprocess.PIPE)
    read_until(process, "[pending]")
    webhook.start()
    assert process.wait(30) == 1
    assert f"{reason}  Widget mine: " in process.stderr.read()
    assert run("wait", "--apply", path, "--timeout=1", KUBECONFIG=plane.kubeconfig).returncode == 124
