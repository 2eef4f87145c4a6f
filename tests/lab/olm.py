"""ClusterServiceVersions, and the objects that OLM makes of one. It shares no code with the product."""

import copy

from tests.lab import objects


def csv(deployments, definitions, hooks=(), apis=(), name="op.v1.0.0", **spec):
    entries = [{"name": objects.name_of(deployment), "spec": deployment["spec"]} for deployment in deployments]
    owned = [{"name": objects.name_of(d), "kind": d["spec"]["names"]["kind"], "version": "v1"} for d in definitions]
    spec |= {
        "install": {"strategy": "deployment", "spec": {"deployments": entries}},
        "customresourcedefinitions": {"owned": owned},
        "webhookdefinitions": list(hooks),
        "apiservicedefinitions": {"owned": list(apis)},
    }
    return objects.manifest("operators.coreos.com/v1alpha1", "ClusterServiceVersion", name, "placeholder", spec=spec)


def hook(deployment, definition, sort="ValidatingAdmission"):
    fields = {"type": f"{sort}Webhook", "generateName": f"{sort.lower()}.{deployment}.test", "targetPort": 9443}
    fields |= {"deploymentName": deployment, "admissionReviewVersions": ["v1"], "sideEffects": "None"}
    if sort == "Conversion":
        return fields | {"conversionCRDs": [objects.name_of(definition)]}
    return fields | {"rules": objects.hook({}, definition)["rules"]}


def install_spec(items):
    return next(item for item in items if item["kind"] == "ClusterServiceVersion")["spec"]["install"]["spec"]


def installed(bundle, namespace, ca_bundle, olm_version=0):
    """In the order in which OLM creates them: the webhook configurations come after the Deployments."""
    bundle = copy.deepcopy(bundle)
    [version] = [item for item in bundle if item["kind"] == "ClusterServiceVersion"]
    made, install = [item for item in bundle if item is not version], install_spec(bundle)
    for kind, key, where in (("Role", "permissions", namespace), ("ClusterRole", "clusterPermissions", None)):
        for grant in install.get(key, []):
            role = objects.manifest(f"{objects.RBAC}/v1", kind, None, where, rules=grant["rules"])
            subject = {"kind": "ServiceAccount", "name": grant["serviceAccountName"], "namespace": namespace}
            reference = {"apiGroup": objects.RBAC, "kind": kind, "name": objects.name_of(role)}
            binding = objects.manifest(role["apiVersion"], f"{kind}Binding", None, where, roleRef=reference)
            made += [role, binding | {"subjects": [subject]}]
    hooks = version["spec"]["webhookdefinitions"]
    for entry in install["deployments"]:
        if any(hook["deploymentName"] == entry["name"] for hook in hooks):
            made.append(objects.service(f"{entry['name']}-service", namespace, entry["name"]))
        made.append(objects.manifest("apps/v1", "Deployment", entry["name"], namespace, spec=entry["spec"]))
    for hook in hooks:
        client = {
            "service": {"name": f"{hook['deploymentName']}-service", "namespace": namespace},
            "caBundle": ca_bundle,
        }
        for definition in (item for item in made if objects.name_of(item) in hook.get("conversionCRDs", ())):
            definition["spec"]["conversion"] = objects.converted_crd(client)["spec"]["conversion"]
        if "rules" in hook:
            webhook = {key: hook[key] for key in ("admissionReviewVersions", "sideEffects", "rules")}
            webhook |= {"name": hook["generateName"], "clientConfig": client}
            name, kind = f"{hook['generateName']}-{objects.unique()}", hook["type"].removesuffix("AdmissionWebhook")
            made.append(objects.configuration(webhook, name=hook["generateName"] if olm_version else name, kind=kind))
            if olm_version:
                continue
            made[-1]["metadata"]["labels"] = {
                "olm.webhook-description-generate-name": hook["generateName"],
                "olm.owner": objects.name_of(version),
                "olm.owner.namespace": namespace,
            }
    return made
