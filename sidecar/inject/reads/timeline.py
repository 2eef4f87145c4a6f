"""What the input shows to happen only after the operator's pod is Ready, or never. The gate must not wait for that."""

import base64
import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from sidecar.base.manifests import Manifest, annotation, name_of
from sidecar.checks.objects import CRDS, WEBHOOK_CONFIGURATIONS, ServiceReference
from sidecar.config.derived_checks import is_a, view
from sidecar.inject.reads.accounts import READ, WRITE
from sidecar.inject.reads.fields import ARGO_HOOK, HELM_HOOK, Workload
from sidecar.inject.reads.operator import SYNC_WAVE, Operator

# Annotations that ask a controller of the cluster to fill in the caBundle.
_CA_INJECTION = re.compile(r"inject-(ca-from|apiserver-ca|cabundle)")


class Timeline:
    def __init__(self, operator: Operator) -> None:
        self._operator, self._inventory = operator, operator.inventory
        self._accounts = operator.inventory.accounts

    def why_absent(self, manifest: Manifest) -> str:
        """Why the object is not there while the pod starts, if it is not."""
        hook = annotation(manifest, HELM_HOOK)
        is_deleted = "succeeded" in annotation(manifest, "helm.sh/hook-delete-policy")
        if hook and is_deleted:
            return "it is a Helm hook, which does not exist while the pod starts"
        return self._why_later(manifest)

    def why_webhooks_cannot_work(self, manifest: Manifest, references: list[ServiceReference]) -> str:
        """For a CRD or a webhook configuration, and the Services that it calls."""
        for shipped in self._inventory.services_called_by(references):
            if why := self._why_later(shipped):
                return f"its Service {name_of(shipped)} is created too late: {why}"
        for workload in self._inventory.workloads:
            is_other_server = workload is not self._operator.workload and self._inventory.served_by(
                workload, references
            )
            if is_other_server and (why := self._why_later(workload.manifest)):
                return f"{workload.title}, which serves it, is created too late: {why}"
        return self._why_no_ca_bundle(manifest) if references and _lacks_ca_bundle(manifest) else ""

    def _why_later(self, manifest: Manifest) -> str:
        own = self._operator.workload.manifest
        hook = annotation(manifest, HELM_HOOK)
        if hook and "pre-install" not in hook and hook != annotation(own, HELM_HOOK):
            return f"it is a Helm {hook} hook"
        if _phase(manifest) > _phase(own):
            return "Argo CD applies it only after the workload is healthy"
        return ""

    def _why_no_ca_bundle(self, manifest: Manifest) -> str:
        annotations = (manifest.get("metadata") or {}).get("annotations")
        if isinstance(annotations, dict) and any(map(_CA_INJECTION.search, annotations)):
            return ""
        resource = next(r for r in (CRDS, *WEBHOOK_CONFIGURATIONS.values()) if is_a(manifest, r))
        name, pods = name_of(manifest), list(self._pod_owners())
        writers = [pod for pod in pods if self._accounts.may(pod.account, WRITE, resource, name)]
        if late := next((w for w in writers if w.kind == "Job" and self._why_later(w.manifest)), None):
            return f"{late.title} writes its caBundle only after the pod is Ready"
        # A program that keeps a caBundle current reads it too. An account that only writes is that of a hook,
        # which Helm 3 does not show to a post-renderer.
        if any(w.kind == "Job" or self._accounts.may(w.account, READ, resource, name) for w in writers):
            return ""
        shows_permissions = any(self._accounts.has_bindings(pod.account) for pod in pods) or _is_from_helm(manifest)
        return "it has no caBundle, and nothing in the input can fill that in" if shows_permissions else ""

    def _pod_owners(self) -> Iterator[Workload]:
        yield from self._inventory.workloads
        for manifest in self._inventory.of("batch/v1", "Job"):
            yield replace(view(manifest, Workload), manifest=manifest)


def _phase(manifest: Manifest) -> tuple[int, int]:
    hook, wave = annotation(manifest, ARGO_HOOK), annotation(manifest, SYNC_WAVE).strip()
    phase = (
        -1 if "PreSync" in hook or "pre-install" in annotation(manifest, HELM_HOOK) else int(hook not in ("", "Sync"))
    )
    return phase, int(wave) if re.fullmatch(r"[-+]?[0-9]{1,9}", wave) else 0


def _is_from_helm(manifest: Manifest) -> bool:
    """The output of a chart is a whole install, so what it does not show is not there."""
    labels = (manifest.get("metadata") or {}).get("labels")
    return isinstance(labels, dict) and (
        "helm.sh/chart" in labels or labels.get("app.kubernetes.io/managed-by") == "Helm"
    )


def _lacks_ca_bundle(manifest: Manifest) -> bool:
    webhooks = [manifest["spec"]["conversion"]["webhook"]] if is_a(manifest, CRDS) else manifest["webhooks"]
    clients = [webhook["clientConfig"] for webhook in webhooks]
    return any(client.get("service") and not _may_be_certificate(client.get("caBundle")) for client in clients)


def _may_be_certificate(bundle: Any) -> bool:
    try:
        return b"BEGIN CERTIFICATE" in base64.b64decode("".join(str(bundle or "").split()), validate=True)
    except ValueError:
        return True  # A placeholder such as ${CA_BUNDLE}, which something replaces before the apply.
