"""What a watch follows, and the requests for it."""

from typing import NamedTuple

from sidecar.kube.messages import JSON, Request
from sidecar.kube.resources import READ, Resource


class Target(NamedTuple):
    """One object by name, or the objects that match a label selector."""

    resource: Resource
    namespace: str = ""
    name: str = ""
    selector: str = ""

    def get_request(self, *, metadata_only: bool) -> Request:
        headers = _accept("PartialObjectMetadata") if metadata_only else None
        return self._request(self.name, {}, headers)

    def list_request(self, query: dict[str, str], *, metadata_only: bool = False) -> Request:
        """RBAC by name allows a list or a watch if a field selector gives that name."""
        chosen = {"fieldSelector": f"metadata.name={self.name}"} if self.name else {}
        chosen |= {"labelSelector": self.selector} if self.selector else {}
        return self._request("", chosen | query, _accept("PartialObjectMetadataList") if metadata_only else None)

    def _request(self, name: str, query: dict[str, str], headers: dict[str, str] | None) -> Request:
        needs = self.resource.permission(READ if self.name else ("list", "watch"), self.name, self.namespace)
        return Request(self.resource.path(self.namespace, name), query, headers, needs=needs)


def _accept(shape: str) -> dict[str, str]:
    return {"Accept": f"{JSON};as={shape};g=meta.k8s.io;v=v1,{JSON}"}
