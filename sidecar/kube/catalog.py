"""The documents of discovery, and what they say. No I/O."""

from collections.abc import Iterator

import msgspec

from sidecar.base.not_ready import Unknown
from sidecar.kube.messages import Response
from sidecar.kube.resources import Resource, spelled


class _Named(msgspec.Struct):
    name: str = ""


class _Kind(msgspec.Struct):
    kind: str = ""


class _Subresource(msgspec.Struct):
    subresource: str


class _Listed(msgspec.Struct, rename="camel"):
    resource: str
    scope: str = ""
    response_kind: _Kind | None = None
    singular_resource: str = ""
    short_names: tuple[str, ...] = ()
    subresources: tuple[_Subresource, ...] = ()


class _Version(msgspec.Struct):
    version: str
    resources: tuple[_Listed, ...] = ()
    freshness: str = "Current"


class _Group(msgspec.Struct):
    metadata: _Named = msgspec.field(default_factory=_Named)
    name: str = ""
    versions: tuple[_Version, ...] = ()


class _Aggregated(msgspec.Struct):
    kind: str
    items: list[_Group] | None = None


class _LegacyGroups(msgspec.Struct):
    groups: list[_Group]


class _LegacyResources(msgspec.Struct):
    resources: list[_Named] | None


class Catalog:
    """One document of aggregated discovery. The most preferred resources come first."""

    def __init__(self, response: Response) -> None:
        document = response.decode(_Aggregated)
        if document.kind != "APIGroupDiscoveryList":
            raise Unknown(
                "NoAggregatedDiscovery",
                f"the API server does not serve aggregated discovery; it answered with the kind {document.kind}",
                "use Kubernetes 1.30 or newer, and make sure that no proxy removes the Accept header",
            )
        self.resources: list[Resource] = []
        self.stale_groups: set[str] = set()  # Groups whose own server is not answering.
        for group in document.items or ():
            for version in group.versions:
                if version.freshness != "Current":
                    self.stale_groups.add(group.metadata.name)
                    continue
                self.resources += (_resource(group, version, listed) for listed in version.resources)
        self.served = {resource[:3] for resource in self.resources}

    def similar(self, name: str) -> Iterator[str]:
        """The served `PLURAL.GROUP` names that this name may be a misspelling of."""
        from difflib import get_close_matches

        plural, _, group = name.partition(".")
        if any(resource.full_name == name for resource in self.resources):
            return
        yield from (resource.full_name for resource in spelled(name, self.resources))
        plurals = {resource.plural for resource in self.resources if resource.group == group}
        yield from (f"{close}.{group}" for close in get_close_matches(plural, plurals, 1, 0.8))
        groups = {resource.group: resource.full_name for resource in spelled(plural, self.resources)}
        yield from (groups[close] for close in get_close_matches(group, groups, 1))


def _resource(group: _Group, version: _Version, listed: _Listed) -> Resource:
    return Resource(
        group.metadata.name,
        version.version,
        listed.resource,
        listed.scope == "Namespaced",
        listed.response_kind.kind if listed.response_kind else "",
        (listed.singular_resource, *listed.short_names),
        any(sub.subresource == "status" for sub in listed.subresources),
    )


def legacy_plurals(response: Response) -> set[str]:
    listed = None if response.status == 404 else response.decode(_LegacyResources).resources
    return {resource.name for resource in listed or ()}


def legacy_group_versions(response: Response) -> set[tuple[str, str]]:
    return {(group.name, v.version) for group in response.decode(_LegacyGroups).groups for v in group.versions}
