"""What may hold the gate, and what may only delay it: each row of that table in docs/sidecar.md.

Each row is set up on the real API server. Then the gate's verdict is compared with what a real apply gets.
"""

import ssl

import pytest

from tests.lab import objects
from tests.lab.certificates import Certificate
from tests.lab.local import eventually, free_port
from tests.lab.objects import configuration, hook, instance, manifest, name_of
from tests.lab.sidecar import LONG, OPTIONAL, SHORT, with_shorter_delays, write_checks

ADMISSION = "admissionregistration.k8s.io/v1"
PASSES, HOLDS = "passes", "holds"
ACCEPTED = "accepted"


class Install:
    """A CRD and a validating webhook that this pod serves through a Service. A row changes something."""

    def __init__(self, api, pod, create, make_webhook):
        self.api, self.pod, self.create, self.make_webhook = api, pod, create, make_webhook
        self.webhook = make_webhook(f"hooks.{pod.namespace}.svc").start()
        self.client = self.webhook.by_service(path="/validate")
        self.definition, self.hook_fields, self.kind = objects.crd(), {}, "Validating"
        self.service = objects.service("hooks", pod.namespace, app="operator", target=self.webhook.port)
        self.endpoint = pod.endpoint(ready=True)
        self.spec, self.more_checks = {"size": 1}, []

    def apply(self):
        self.create(self.definition)
        if self.service:
            self.api.apply(self.service)
            self.api.apply(objects.endpoint_slice("hooks", self.pod.namespace, self.webhook.port, [self.endpoint]))
        self.pod.set_status(operator=True)
        hooks = self.create(configuration(hook(self.client, self.definition, **self.hook_fields), kind=self.kind))
        checks = [
            {"crd": {"name": name_of(self.definition), "dryRun": True, "port": self.webhook.port}},
            {"admission": {"name": name_of(hooks), "port": self.webhook.port}},
        ]
        return {"earlyRoute": ["hooks"], "checks": [*checks, *self.more_checks]}

    def tests_route(self, port=443):
        self.more_checks.append({"route": {"service": "hooks", "port": port}})
        self.create(objects.route_test("hooks", self.pod.namespace))

    def has_older_revision(self):
        """The route leads only to that pod, which does not listen."""
        self.api.patch(self.pod.manifest, {"metadata": {"labels": {"pod-template-hash": "old"}}})
        self.pod.set_status(operator=True)
        self.pod.renew()
        self.endpoint = {"addresses": ["127.0.0.2"]}

    def real_apply(self):
        version = self.definition["spec"]["versions"][-1]["name"]
        response = self.api.dry_run(instance(self.definition, version, namespace=self.pod.namespace, spec=self.spec))
        return ACCEPTED if response.status < 300 else response.json()["message"]

    def fails_on_made_up_objects(self, fault):
        self.webhook.fault_for = lambda request: fault if is_made_up(request) else None

    def converts(self):
        self.definition = objects.converted_crd(self.webhook.by_service(path="/convert"))

    def policy(self, expression, **spec):
        name, rule = objects.unique(), hook({}, self.definition)["rules"]
        spec |= {"matchConstraints": {"resourceRules": rule}, "validations": [{"expression": expression}]}
        self.create(manifest(ADMISSION, "ValidatingAdmissionPolicy", name, spec=spec))
        parameter = {"paramRef": {"name": "x", "parameterNotFoundAction": "Allow"}} if "paramKind" in spec else {}
        binding = {"policyName": name, "validationActions": ["Deny"]} | parameter
        self.create(manifest(ADMISSION, "ValidatingAdmissionPolicyBinding", name, spec=binding))


def is_made_up(request):
    names = [item["metadata"]["name"] for item in request["objects"]] if "objects" in request else [request["name"]]
    return names in ([], ["readygate-probe"])


def is_from_api_server(request):
    return request["userInfo"]["username"] != "readygate"


ROWS = {}


def row(gate, real):
    """`real` is part of what the API server says to an object that a user wrote."""
    return lambda setup: ROWS.update({setup.__name__: (setup, gate, real)})


@row(PASSES, ACCEPTED)
def accepted(install):
    pass


@row(SHORT, ACCEPTED)
def invalid_and_nothing_else_proves_the_route(install):
    name = {"type": "string", "pattern": "^z$"}
    spec = {"type": "object", "required": ["name"], "properties": {"name": name}}
    install.definition = objects.crd(schema={"type": "object", "required": ["spec"], "properties": {"spec": spec}})
    install.spec = {"name": "z"}


@row(PASSES, ACCEPTED)
def invalid_beside_a_route_check(install):
    ROWS["invalid_and_nothing_else_proves_the_route"][0](install)
    install.tests_route()


@row(HOLDS, "no endpoints")
def no_route_to_a_webhook_that_skips_the_probe(install):
    install.tests_route()
    install.hook_fields["matchConditions"] = [{"name": "a", "expression": "request.name != 'readygate-probe'"}]
    install.endpoint = install.pod.endpoint(ready=False)


@row(OPTIONAL, ACCEPTED)
def no_route_to_a_webhook_that_fails_open(install):
    install.tests_route()
    install.hook_fields["failurePolicy"], install.endpoint = "Ignore", install.pod.endpoint(ready=False)


@row(SHORT, ACCEPTED)
def the_test_webhook_is_not_installed(install):
    install.more_checks.append({"route": "hooks"})


@row(SHORT, ACCEPTED)
def a_route_check_for_a_port_that_the_service_lacks(install):
    install.tests_route(8443)


@row(SHORT, ACCEPTED)
def a_made_up_object_hangs_beside_a_route_check(install):
    install.tests_route()
    install.hook_fields["timeoutSeconds"] = 1
    install.webhook.fault_for = lambda request: "hang" if is_made_up(request) and is_from_api_server(request) else None


@row(SHORT, "connection refused")
def the_route_test_gets_to_an_older_revision(install):
    install.tests_route()
    install.has_older_revision()


@row(SHORT, "connection refused")
def the_dry_run_gets_to_an_older_revision(install):
    install.has_older_revision()


@row(SHORT, ACCEPTED)
def a_mutating_policy_that_fails_on_a_made_up_object(install):
    if install.api.minor_version() < 34:
        pytest.skip("this version of Kubernetes has no mutating policies")
    name, version = objects.unique(), "admissionregistration.k8s.io/v1beta1"
    patch = {"patchType": "JSONPatch", "jsonPatch": {"expression": '[JSONPatch{op: "remove", path: "/spec/size"}]'}}
    spec = {"matchConstraints": {"resourceRules": hook({}, install.definition)["rules"]}, "mutations": [patch]}
    install.create(manifest(version, "MutatingAdmissionPolicy", name, spec=spec | {"reinvocationPolicy": "Never"}))
    install.create(manifest(version, "MutatingAdmissionPolicyBinding", name, spec={"policyName": name}))
    install.create(install.definition)
    empty = instance(install.definition, namespace=install.pod.namespace)
    eventually(lambda: "denied request" in install.api.dry_run(empty).json().get("message", ""), 60)


@row(PASSES, ACCEPTED)
def invalid_after_a_mutating_webhook(install):
    ROWS["invalid_and_nothing_else_proves_the_route"][0](install)
    install.kind = "Mutating"


@row(PASSES, ACCEPTED)
def denied_by_the_webhook(install):
    install.webhook.allows = lambda request: not is_made_up(request)


@row(PASSES, "failed expression")
def denied_by_a_policy(install):
    install.kind = "Mutating"
    install.policy("false")


@row(HOLDS, "not found")
def no_service(install):
    install.service = None


@row(HOLDS, "x509")
def no_ca_bundle(install):
    del install.client["caBundle"]


@row(HOLDS, "connection refused")
def refused_connection(install):
    install.webhook.stop()


@row(HOLDS, "no endpoints")
def no_route_although_the_webhook_answers_a_direct_call(install):
    install.endpoint = install.pod.endpoint(ready=False)


@row(HOLDS, "x509")
def untrusted_certificate(install):
    install.webhook.serve(Certificate().issue(*install.webhook.names))


@row(HOLDS, "could not find the requested resource")
def not_found(install):
    install.webhook.fault = "not found"


@row(HOLDS, "deadline exceeded")
def slower_than_its_own_timeout(install):
    install.webhook.pause, install.hook_fields["timeoutSeconds"] = 1.5, 1


@row(PASSES, ACCEPTED)
def slow_but_within_its_own_timeout(install):
    install.webhook.pause = 1


@row(PASSES, "connection refused")
def a_broken_old_pod(install):
    install.pod.sibling().set_status(operator=True, gate=True)
    install.endpoint = {"addresses": ["127.0.0.2"]}


for fault in ("error", "reset", "denial with 500"):
    ROWS[f"{fault} for a made-up review"] = (lambda i, fault=fault: i.fails_on_made_up_objects(fault), SHORT, ACCEPTED)


@row(SHORT, ACCEPTED)
def a_failed_conversion_of_a_made_up_object(install):
    install.converts()
    install.webhook.fault_for = lambda request: "failure" if "objects" in request and is_made_up(request) else None


@row(SHORT, ACCEPTED)
def a_converter_that_drops_a_made_up_object(install):
    install.converts()
    install.fails_on_made_up_objects("nothing converted")


@row(PASSES, ACCEPTED)
def a_selector_that_skips_the_probe(install):
    install.tests_route()
    install.hook_fields["objectSelector"] = {"matchLabels": {"checked": "yes"}}


@row(SHORT, ACCEPTED)
def a_patch_that_does_not_fit_a_made_up_object(install):
    install.kind, install.webhook.patch = "Mutating", [{"op": "replace", "path": "/spec/size", "value": 2}]


@row(SHORT, ACCEPTED)
def a_webhook_that_fails_open_is_down(install):
    install.hook_fields["failurePolicy"] = "Ignore"
    install.webhook.stop()


@row(LONG, ACCEPTED)
def no_rules_yet(install):
    install.hook_fields["rules"] = []
    del install.client["caBundle"]


@row(LONG, "failed to configure")
def a_policy_that_is_not_configured_yet(install):
    install.kind = "Mutating"
    install.policy("true", paramKind={"apiVersion": "absent.test/v1", "kind": "Absent"})


@row(LONG, "status unknown for quota")
def a_quota_with_no_status(install):
    counted = f"count/{name_of(install.definition)}"
    quota = manifest("v1", "ResourceQuota", None, install.pod.namespace, spec={"hard": {counted: "9"}})
    install.api.set_status(install.api.apply(quota), hard={counted: "9"})


@row(LONG, "connection refused")
def someone_elses_webhook_is_down(install):
    install.create(configuration(hook({"url": f"https://127.0.0.1:{free_port()}"}, install.definition)))


@row(PASSES, ACCEPTED)
def a_client_certificate_is_required(install):
    install.webhook.tls.load_verify_locations(cadata=install.pod.plane.ca.pem.decode())
    install.webhook.tls.verify_mode = ssl.CERT_REQUIRED


@row(PASSES, ACCEPTED)
def a_redirect_that_repeats_the_post(install):
    install.webhook.moved = "/validate"


@row(PASSES, ACCEPTED)
def a_v1beta1_answer_with_the_wrong_uid(install):
    install.webhook.fault, install.hook_fields["admissionReviewVersions"] = "wrong uid", ["v1beta1"]


@row(PASSES, ACCEPTED)
def a_conversion_webhook_that_is_never_called(install):
    install.definition = objects.converted_crd({"service": {"name": "absent", "namespace": "default"}})
    del install.definition["spec"]["versions"][1]


@pytest.mark.parametrize("name", ROWS)
def test_the_gate_agrees_with_a_real_apply(api, pod, create, make_webhook, start, name):
    setup, expected, real = ROWS[name]
    pod.grant_everything()
    setup(install := Install(api, pod, create, make_webhook))
    config = install.apply()
    eventually(lambda: real in install.real_apply())

    # On a busy machine, a shortened delay could end before a healthy webhook has answered.
    program = None if expected == PASSES else with_shorter_delays(pod)
    sidecar = start(config, pod=pod, program=program, READYGATE_LOG_LEVEL="debug")
    if expected == HOLDS:
        sidecar.logs(event="still waiting")
        assert sidecar.status(LONG) == 503
        return
    sidecar.opens(40)
    warnings = sidecar.log(event="check ready", level="warning")
    # A problem may turn into a delay and keep its reason. Only the lines of the single probes show that.
    causes = [line.get("cause", "") for line in sidecar.log(event="probe")]
    if expected == PASSES:
        assert warnings == []
    else:
        assert any(f"at most {expected}s" in cause for cause in causes), sidecar.text
        assert sidecar.logs(event="gate open")["waited"] >= expected
        assert warnings
    assert real in install.real_apply()


def test_a_webhook_that_a_reload_has_removed_no_longer_counts_as_this_installs(
    api, start, pod, create, definition, make_webhook
):
    """Its Service has no endpoints. A dry run ignores that only while the webhook is known to be in this pod."""
    pod.grant_everything()
    own = make_webhook(f"hooks.{pod.namespace}.svc").start()
    hooks = name_of(create(configuration(hook(own.by_service(), create(definition)))))
    api.apply(objects.service("hooks", pod.namespace, app="operator"))
    eventually(lambda: api.dry_run(instance(definition)).status == 500)
    dry_run = {"crd": {"name": name_of(definition), "dryRun": True}}
    sidecar = start([{"admission": {"name": hooks, "port": own.port}}, {"file": "/absent"}, dry_run], pod=pod)
    sidecar.logs(check=f"admission/{hooks}", state="ready")
    write_checks(sidecar.config, [dry_run])
    sidecar.says("NoEndpoints")
