"""The admission policy that confines the gate's writes. RBAC alone cannot limit a write to a dry run, or to one field.

The policy names no account and no namespace, so it still works after Kustomize has renamed them. It asks the authorizer
why a write was allowed, and refuses the write if only a binding of readygate has allowed it.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from sidecar.base.manifests import Manifest, name_of
from sidecar.checks.objects import PROBE_NAME
from sidecar.inject.reads.operator import Operator
from sidecar.inject.writes.new_object import new_object
from sidecar.kube.resources import Permission

API_VERSION, KIND = "admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy"

_IS_REAL_WRITE = "!request.dryRun && request.userInfo.username.startsWith('system:serviceaccount:')"
_VARIABLES = {
    "verb": "request.operation == 'CREATE' ? 'create' : 'patch'",
    # The gate's rules for a write always have a name, and never have the verb `update`.
    "hasWiderRight": (
        "authorizer.requestResource.name('').check(variables.verb).allowed()\n"
        "|| request.operation == 'UPDATE' && authorizer.requestResource.check('update').allowed()"
    ),
    "allowedBy": "authorizer.requestResource.check(variables.verb).reason()",
    "hasOwnBinding": (
        "variables.allowedBy.contains('Binding \"')\n&& !variables.allowedBy.matches('Binding \"[^\"/]*readygate')"
    ),
    "isEarlyRoute": (
        "request.operation == 'UPDATE' && request.resource.group == '' && request.resource.resource == 'services'\n"
        "&& ['metadata', 'spec'].all(part,\n"
        "  [[dyn(object)[part], dyn(oldObject)[part]], [dyn(oldObject)[part], dyn(object)[part]]].all(pair,\n"
        "    pair[0].all(key, key in ['publishNotReadyAddresses', 'managedFields']\n"
        "      || key in pair[1] && pair[0][key] == pair[1][key])))"
    ),
}
_VALIDATION = {
    "expression": "variables.isEarlyRoute || variables.hasWiderRight || variables.hasOwnBinding",
    "message": "readygate's role allows only dry runs, and a change of publishNotReadyAddresses",
    "reason": "Forbidden",
}
# `make generate` copies this into the library chart, the Kustomize component and the example.
COMMON_SPEC: Manifest = {
    "failurePolicy": "Fail",
    "matchConditions": [{"name": "real-writes-of-service-accounts", "expression": _IS_REAL_WRITE}],
    "variables": [{"name": name, "expression": expression} for name, expression in _VARIABLES.items()],
    "validations": [_VALIDATION],
}


def policy_for(operator: Operator, writes: Iterable[Permission]) -> list[Manifest]:
    """The policy and its binding, if there is anything to confine."""
    names: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for write in writes:
        if write.group == API_VERSION.partition("/")[0] and "admissionpolic" in write.plural:
            raise ValueError(f"no policy can confine the right to write {write.plural}; leave it out of the sample")
        resource = ("*", "*") if write.name == PROBE_NAME else (write.group, write.plural)
        names[resource].add(write.name)
    if not names:
        return []
    policy, binding = (new_object(operator, API_VERSION, kind, namespace="") for kind in (KIND, f"{KIND}Binding"))
    policy["spec"] = spec_for(names)
    binding["spec"] = {"policyName": name_of(policy), "validationActions": ["Deny"]}
    return [policy, binding]


def spec_for(names: Mapping[tuple[str, str], set[str]]) -> Manifest:
    """`names` has the names of the confined objects, by their group and plural."""
    rules = [
        {
            "apiGroups": [group],
            "apiVersions": ["*"],
            "resources": [plural],
            "resourceNames": sorted(listed),
            "operations": ["CREATE", "UPDATE"],
        }
        for (group, plural), listed in sorted(names.items())
    ]
    return {"matchConstraints": {"resourceRules": rules}} | COMMON_SPEC
