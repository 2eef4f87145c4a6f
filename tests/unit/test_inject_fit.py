"""The sidecar fits the pod that it joins."""

import random

import pytest
import yaml

from sidecar.inject.reads.quantities import parse
from tests.lab import objects
from tests.lab.injecting import gate, injected, plain, refusal
from tests.lab.objects import manifest
from tests.lab.sidecar import CASES, write_checks

DEFAULT = {"requests": {"cpu": "10m", "memory": "48Mi"}, "limits": {"memory": "128Mi"}}


def operator(pod=None, **fields):
    return plain(containers=[{"name": "main", "image": "x"} | fields], pod=pod)


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ({}, None),
        ({"requests": {"cpu": "1"}}, DEFAULT),
        ({"requests": {"cpu": "10m"}, "limits": {"cpu": 1}}, DEFAULT | {"limits": {"cpu": "500m", "memory": "128Mi"}}),
        (
            {"requests": {"cpu": "1000m"}, "limits": {"cpu": 1, "memory": "1Gi"}},
            dict.fromkeys(["requests", "limits"], {"cpu": "200m", "memory": "128Mi"}),  # noqa: RUF024 - only compared.
        ),
    ],
    ids=["BestEffort", "Burstable", "with a CPU limit", "Guaranteed"],
)
def test_the_pod_keeps_its_qos_class(own, expected):
    assert gate(operator(resources=own)).sidecar.get("resources") == expected


def test_resources_on_the_pod_cover_the_sidecar():
    assert "resources" not in gate(operator({"resources": {"limits": {"cpu": 1}}}, resources=DEFAULT)).sidecar


@pytest.mark.parametrize("seed", range(60))
def test_it_satisfies_quotas_and_limit_ranges_or_says_that_there_is_no_room(seed):
    rng = random.Random(seed)
    limit, replicas = rng.choice([100, 400]), rng.randint(1, 3)
    request = rng.choice([limit, limit // 2])
    own = {"requests": {"cpu": f"{request}m", "memory": "200Mi"}, "limits": {"cpu": f"{limit}m", "memory": "200Mi"}}
    ranges = {"min": {"cpu": "30m"}, "max": {"cpu": f"{limit}m"}, "maxLimitRequestRatio": {"cpu": 2, "memory": "1.5"}}
    ranges = {key: value for key, value in ranges.items() if rng.random() < 0.6}
    hard = {
        "limits.cpu": f"{replicas * limit + rng.randrange(900)}m",
        "memory": f"{replicas * 200 + rng.randrange(900)}Mi",
    }
    items = operator(resources=own)
    items[1]["spec"]["replicas"] = replicas
    items.append(manifest("v1", "LimitRange", "range", "ops", spec={"limits": [{"type": "Container"} | ranges]}))
    items.append(manifest("v1", "ResourceQuota", "quota", "ops", spec={"hard": hard}))
    try:
        text = injected(yaml.safe_dump_all(items))[0]
    except ValueError as error:
        assert "ResourceQuota quota leaves no room" in str(error)
        return
    sidecar = next(i for i in objects.parse(text) if i["kind"] == "Deployment")["spec"]["template"]["spec"][
        "containers"
    ][1]
    requests, limits = (
        {name: parse(v) for name, v in sidecar["resources"][kind].items()} for kind in ("requests", "limits")
    )
    assert replicas * (limits["cpu"] + parse(f"{limit}m")) <= parse(hard["limits.cpu"])
    assert replicas * (requests["memory"] + parse("200Mi")) <= parse(hard["memory"])
    assert (
        parse(ranges.get("min", {"cpu": 0})["cpu"])
        <= requests["cpu"]
        <= limits["cpu"]
        <= parse(ranges.get("max", {"cpu": 9})["cpu"])
    )
    assert all(
        limits[name] <= parse(most) * requests[name] for name, most in ranges.get("maxLimitRequestRatio", {}).items()
    )
    assert (requests == limits) or request != limit


def test_the_defaults_of_a_limit_range_do_not_starve_the_sidecar():
    limits = [{"type": "Container", "default": {"memory": "32Mi"}}]
    assert gate([*operator(), manifest("v1", "LimitRange", spec={"limits": limits})]).sidecar["resources"] == DEFAULT


def test_on_the_hosts_network_it_takes_no_port():
    output = gate((CASES / "host-network.yaml").read_text())
    assert ("ports" in output.sidecar, output.env["READYGATE_LISTEN"][:5]) == (False, "unix:")
    assert output.sidecar["startupProbe"]["exec"]["command"] == ["readygate", "probe", "/ready?wait=9&once=true"]


def test_it_reaches_the_api_server_as_the_operator_does():
    env = gate((CASES / "api-address.yaml").read_text()).env
    assert (env["KUBERNETES_SERVICE_HOST"], env["KUBERNETES_SERVICE_PORT"]) == ("10.99.0.1", "6443")
    env = gate(operator(args=["--master", "https://[fd00::1]:6443"])).env
    assert (env["KUBERNETES_SERVICE_HOST"], env["KUBERNETES_SERVICE_PORT"]) == ("fd00::1", "6443")

    sources = [{"configMapRef": {"name": name}} for name in ("elsewhere", "address", "other")] + [
        {"secretRef": {"name": "s"}}
    ]
    maps = [
        manifest("v1", "ConfigMap", "address", data={"KUBERNETES_SERVICE_HOST": "a"}),
        manifest("v1", "ConfigMap", "other"),
    ]
    assert gate([*operator(envFrom=sources), *maps]).sidecar["envFrom"] == sources[:2]

    mounts = [{"name": "config", "mountPath": "/etc/kube"}, {"name": "other", "mountPath": "/etc/kub"}]
    pod = {"volumes": [{"name": "config"}, {"name": "other"}], "automountServiceAccountToken": True}
    output = gate(
        operator(pod, args=["--kubeconfig=/etc/kube/config"], volumeMounts=mounts, env=[{"name": "PASSWORD"}])
    )
    assert (output.env["KUBECONFIG"], "PASSWORD" in output.env) == ("/etc/kube/config", False)
    assert output.sidecar["volumeMounts"] == [mounts[0] | {"readOnly": True}]


def test_a_patch_is_merged_into_the_sidecar_and_stays(tmp_path):
    mount = {"name": "data", "mountPath": "/data"}
    patch = {"env": [{"name": "A", "value": "b"}], "volumeMounts": [mount], "securityContext": {"seccompProfile": None}}
    source = operator({"volumes": [{"name": "data"}], "automountServiceAccountToken": True})
    output = gate(source, "--sidecar-patch", write_checks(tmp_path / "p.yaml", patch))
    assert (output.env["A"], output.env["READYGATE_LISTEN"], output.sidecar["volumeMounts"]) == ("b", ":8711", [mount])
    assert output.sidecar["securityContext"].keys() & {"runAsNonRoot", "seccompProfile"} == {"runAsNonRoot"}
    assert gate(output.text).text == gate(output.text, "--sidecar-patch", tmp_path / "p.yaml").text == output.text


@pytest.mark.parametrize(
    ("patch", "words"),
    [
        ("resource: {}", "did you mean 'resources'?"),
        ("- a", "must be a mapping"),
        ("", "must be a mapping"),
        ("env: {A: b}", "must be a list of mappings"),
        ("resources: 3", "Expected `object`"),
        ("volumeMounts: [{name: absent, mountPath: /a}]", "'absent', which is not one of the pod's"),
        ("env: [{name: READYGATE_CONFIG, value: /a}]", "pass the checks with --config"),
    ],
)
def test_a_bad_patch_is_refused(tmp_path, patch, words):
    assert words in refusal(operator(), "--sidecar-patch", write_checks(tmp_path / "p.yaml", patch))


@pytest.mark.parametrize(
    ("spec", "needs_policy"),
    [
        ({"policyTypes": ["Egress"]}, True),
        ({"egress": [{"to": [{"podSelector": {}}]}, {"ports": [{"port": 53}]}]}, True),
        ({"egress": [{"to": [{"ipBlock": {"cidr": "192.0.2.1/32"}}], "ports": [{"port": 6443}]}]}, False),
        ({"policyTypes": ["Ingress"]}, False),
        ({"policyTypes": ["Egress"], "podSelector": {"matchLabels": {"app": "other"}}}, False),
    ],
)
def test_a_network_policy_does_not_cut_the_sidecar_off(spec, needs_policy):
    output = gate([*plain(), manifest("networking.k8s.io/v1", "NetworkPolicy", "own", "ops", spec=spec)])
    assert (len(output.all("NetworkPolicy")), "NetworkPolicy own" in output.notes) == (1 + needs_policy, needs_policy)
    assert gate(output.text).text == output.text


@pytest.mark.parametrize(("metric", "is_affected"), [("Resource", True), ("ContainerResource", False)])
def test_an_autoscaler_that_reads_the_whole_pod_is_pointed_out(metric, is_affected):
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": "op"}, "metrics": [{"type": metric}]}
    notes = gate([*plain(), manifest("autoscaling/v2", "HorizontalPodAutoscaler", spec=spec)]).notes
    assert ("use metrics of type ContainerResource" in notes) == is_affected


def test_a_windows_pod_is_refused():
    assert "runs on Windows" in refusal(operator({"nodeSelector": {"kubernetes.io/os": "windows"}}))


def operator_with(pod=None, **fields):
    return plain(containers=[{"name": "main", "image": "x"} | fields], pod=pod)


@pytest.mark.parametrize("host_network", [False, True])
def test_the_probes_that_keep_running_never_give_up(host_network):
    output = gate(operator_with({"hostNetwork": host_network}, livenessProbe={"tcpSocket": {"port": 1}}))
    ready, alive = output.sidecar["readinessProbe"], output.sidecar["livenessProbe"]
    assert ("/ready?once=true" in str(ready), "/healthz" in str(alive)) == (True, True)
    assert (ready["periodSeconds"], "exec" in ready) == (5 if host_network else 1, host_network)
    assert ready["failureThreshold"] == alive["failureThreshold"] == 1_000_000
    assert "livenessProbe" not in gate(plain()).sidecar


def test_a_probe_that_a_patch_has_removed_stays_away(tmp_path):
    output = gate(plain(), "--sidecar-patch", write_checks(tmp_path / "p.yaml", {"startupProbe": None}))
    assert ("startupProbe" in output.sidecar, gate(output.text).text) == (False, output.text)
    second = write_checks(tmp_path / "p.yaml", {"readinessProbe": None})
    assert "there is no gate" in refusal(output.text, "--sidecar-patch", second)


def test_it_has_a_seccomp_profile_only_where_the_pod_has_one():
    context = {"securityContext": {"seccompProfile": {"type": "RuntimeDefault"}}}
    sources = [operator_with(), operator_with(context), operator_with(**context)]
    assert ["seccompProfile" in gate(source).sidecar["securityContext"] for source in sources] == [False, True, True]
