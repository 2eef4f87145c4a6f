"""Reads a Service, and sets or gives up its `publishNotReadyAddresses`. All of this needs only `patch`."""

from typing import Any

from sidecar.base.not_ready import Broken, NotReady
from sidecar.checks.objects import SERVICES, Metadata, Object, ServiceSpec
from sidecar.kube.client import Client
from sidecar.kube.messages import Request, Response

# All pods use the same field manager, so that any pod can clean up after a pod that was killed.
FIELD_MANAGER = "readygate"
_FIELD = "publishNotReadyAddresses"


class NoService(NotReady):
    pass


class _ManagedFields(Object):
    manager: str = ""
    fields_v1: dict[str, dict[str, Any]] = {}


class _Metadata(Metadata):
    managed_fields: list[_ManagedFields] = []


class LiveService(Object):
    metadata: _Metadata
    spec: ServiceSpec

    @property
    def field_is_ours(self) -> bool:
        return FIELD_MANAGER in self._managers

    @property
    def field_is_users(self) -> bool:
        return self.spec.publish_not_ready_addresses and self._managers != {FIELD_MANAGER}

    @property
    def _managers(self) -> set[str]:
        entries = self.metadata.managed_fields
        return {entry.manager for entry in entries if f"f:{_FIELD}" in entry.fields_v1.get("f:spec", ())}


class ServiceEditor:
    def __init__(self, client: Client, namespace: str, name: str) -> None:
        self._client, self._namespace, self._name = client, namespace, name

    async def read(self) -> LiveService:
        """The answer to a dry run of a patch that changes nothing is the Service itself."""
        return await self._patch("merge-patch+json", {"metadata": {}}, {"dryRun": "All"})

    async def set_field(self, service: LiveService) -> LiveService:
        """It is forced, because a chart may own the field with the value false."""
        return await self._apply(service, {"spec": {_FIELD: True}}, {"force": "true"})

    async def give_up_field(self, service: LiveService) -> LiveService:
        """The API server removes the field, unless another manager has set it too."""
        return await self._apply(service, {}, {})

    async def _apply(self, service: LiveService, fields: dict[str, Any], query: dict[str, str]) -> LiveService:
        metadata = {"name": self._name, "uid": service.metadata.uid}  # With the UID, this never creates a Service.
        body = {"apiVersion": "v1", "kind": "Service", "metadata": metadata} | fields
        return await self._patch("apply-patch+yaml", body, query | {"fieldManager": FIELD_MANAGER})

    async def _patch(self, content_type: str, body: dict[str, Any], query: dict[str, str]) -> LiveService:
        request = Request(
            SERVICES.path(self._namespace, self._name),
            query,
            {"Content-Type": f"application/{content_type}"},
            method="PATCH",
            body=body,
            is_urgent=True,
            needs=SERVICES.permission(["patch"], self._name, self._namespace),
            # A policy's refusal is not a failure of the API server, and must not slow the checks down.
            is_answer=lambda response: response.status in (400, 404, 409, 422) or "webhook" in response.message,
        )
        return await self._client.fetch(request, self._parse)

    def _parse(self, response: Response) -> LiveService:
        if response.status == 404:
            cause = f"Service {self._namespace}/{self._name} does not exist"
            raise NoService("NoService", cause, "create the Service, or check the name in `earlyRoute`")
        if response.status >= 300:
            raise Broken("Refused", response.message)
        return response.decode(LiveService)
