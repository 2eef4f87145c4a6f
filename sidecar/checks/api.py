"""`api`: discovery lists this resource."""

from collections.abc import Iterator

from sidecar import LIST_API_SERVERS, Check, Context, Install, NotReady, Permission, is_dns_name


class ApiCheck(Check, frozen=True):
    resource: str

    def __post_init__(self) -> None:
        if not all(is_dns_name(part) for part in self.resource.split("/", 1)):
            raise ValueError(
                f"{self.resource!r} is not a resource; write PLURAL.GROUP or PLURAL.GROUP/VERSION in lower case"
            )

    def permissions(self, install: Install) -> Iterator[Permission]:
        yield LIST_API_SERVERS

    async def probe(self, context: Context) -> None:
        name, _, version = self.resource.partition("/")
        plural, _, group = name.partition(".")
        found = await context.find_resource(group, plural, version)
        if not found:
            similar = await context.similar_resource(name)
            remedy = f"did you mean {similar}?" if similar else "install what provides it"
            raise NotReady("KindNotServed", f"{self.resource} is not in discovery", remedy)
        await context.require_discovery([found])
