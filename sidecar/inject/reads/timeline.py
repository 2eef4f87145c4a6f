"""What the input shows to happen only after the operator's pod is Ready, or never. The gate must not wait for that."""

import base64
import itertools
import re
from functools import cache, cached_property
from typing import Any

from msgspec.structs import replace

from sidecar.base.manifests import Manifest, annotation, name_of
from sidecar.checks.objects import CRDS, WEBHOOK_CONFIGURATIONS, AdmissionWebhook
from sidecar.config.derived_checks import is_a, view
from sidecar.inject.reads.accounts import READ, WRITE
from sidecar.inject.reads.fields import ARGO_HOOK, HELM_HOOK, SYNC_WAVE, Workload
from sidecar.inject.reads.inventory import Inventory, grouped
from sidecar.inject.reads.webhooks import Webhook, Webhooks, services_of

# Annotations that ask a controller of the cluster to fill in the caBundle.
_CA_INJECTION = re.compile(r"inject-(ca-from|apiserver-ca|cabundle)")
PRE_SYNC, SYNC, POST_SYNC = range(3)


class Timeline:
    """The install as it looks to a workload with this Helm hook, and in this phase and wave of Argo CD."""

    def __init__(self, inventory: Inventory, webhooks: Webhooks, helm_hook: str, phase: tuple[int, int]) -> None:
        self._inventory, self._helm_hook, self._phase = inventory, helm_hook, phase
        present = (webhook for webhook in webhooks.all if not self.why_absent(webhook.manifest))
        by_manifest = grouped(present, lambda webhook: id(webhook.manifest))
        self._problems = {key: self._problem_of(listed) for key, listed in by_manifest.items()}
        # These would refuse every request that they cover, until the pod is Ready.
        self.blocking_webhooks: list[AdmissionWebhook] = [
            webhook.admission
            for webhook in webhooks.all
            if webhook.admission and webhook.is_required and self.why_webhooks_cannot_work(webhook.manifest)
        ]

    def why_absent(self, manifest: Manifest) -> str:
        """Why the object is not there while the pod starts, if it is not."""
        is_deleted = "succeeded" in annotation(manifest, "helm.sh/hook-delete-policy")
        if annotation(manifest, HELM_HOOK) and is_deleted:
            return "it is a Helm hook, which does not exist while the pod starts"
        return self._why_later(manifest)

    def why_webhooks_cannot_work(self, manifest: Manifest) -> str:
        """For a CRD or a webhook configuration."""
        return self._problems.get(id(manifest), "")

    def _problem_of(self, webhooks: list[Webhook]) -> str:
        manifest, references = webhooks[0].manifest, list(services_of(webhooks))
        for reference in references:
            for service in self._inventory.named("v1", "Service", reference.name, reference.namespace):
                if why := self._why_later(service):
                    return f"its Service {reference.name} is created too late: {why}"
        servers = [server for reference in references for server in self._inventory.servers_of(reference)]
        for server in servers:
            if why := self._why_later(server.manifest):
                return f"{server.title}, which serves it, is created too late: {why}"
        return self._why_no_ca_bundle(manifest, servers) if references and _lacks_ca_bundle(manifest) else ""

    def _why_later(self, manifest: Manifest) -> str:
        hook = annotation(manifest, HELM_HOOK)
        if hook and "pre-install" not in hook and hook != self._helm_hook:
            return f"it is a Helm {hook} hook"
        if _phase_of(manifest) > self._phase:
            return "Argo CD applies it only after the workload is healthy"
        return ""

    def _why_no_ca_bundle(self, manifest: Manifest, servers: list[Workload]) -> str:
        annotations = (manifest.get("metadata") or {}).get("annotations")
        if isinstance(annotations, dict) and any(map(_CA_INJECTION.search, annotations)):
            return ""
        resource = next(r for r in (CRDS, *WEBHOOK_CONFIGURATIONS.values()) if is_a(manifest, r))

        def may(workload: Workload, verbs: set[str]) -> bool:
            return self._inventory.accounts.may(workload.account, verbs, resource, name_of(manifest))

        writing_jobs = [job for job in self._jobs_with_roles if may(job, WRITE)]
        if late := next((job for job in writing_jobs if self._why_later(job.manifest)), None):
            return f"{late.title} writes its caBundle only after the pod is Ready"
        # A program that keeps a caBundle current reads it too. An account that only writes is that of a hook,
        # which Helm 3 does not show to a post-renderer.
        workloads = itertools.chain(servers, self._workloads_with_roles)  # It is most often the server itself.
        if writing_jobs or any(may(workload, WRITE) and may(workload, READ) for workload in workloads):
            return ""
        shows_permissions = self._workloads_with_roles or self._jobs_with_roles or _is_from_helm(manifest)
        return "it has no caBundle, and nothing in the input can fill that in" if shows_permissions else ""

    @cached_property
    def _workloads_with_roles(self) -> list[Workload]:
        return [w for w in self._inventory.workloads if self._inventory.accounts.has_bindings(w.account)]

    @cached_property
    def _jobs_with_roles(self) -> list[Workload]:
        jobs = (replace(view(m, Workload), manifest=m) for m in self._inventory.of("batch/v1", "Job"))
        return [job for job in jobs if self._inventory.accounts.has_bindings(job.account)]


_shared_timeline = cache(Timeline)


def timeline_for(inventory: Inventory, webhooks: Webhooks, workload: Workload) -> Timeline:
    """Workloads that are installed together share one."""
    return _shared_timeline(inventory, webhooks, annotation(workload.manifest, HELM_HOOK), _phase_of(workload.manifest))


def _phase_of(manifest: Manifest) -> tuple[int, int]:
    """The phase and the wave in which Argo CD applies the object."""
    hook, wave = annotation(manifest, ARGO_HOOK), annotation(manifest, SYNC_WAVE).strip()
    number = int(wave) if re.fullmatch(r"[-+]?[0-9]{1,9}", wave) else 0
    if "PreSync" in hook or "pre-install" in annotation(manifest, HELM_HOOK):
        return PRE_SYNC, number
    return SYNC if hook in ("", "Sync") else POST_SYNC, number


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
