"""`api`: discovery lists this resource, or this API group."""

from collections.abc import Iterator

from sidecar import LIST_API_SERVERS, Check, Context, Install, NotReady, Permission, Resource, is_dns_label, is_dns_name
from sidecar.base.not_ready import Postponed
from sidecar.checks.webhooks.evidence import Evidence, Meaning, Source, weigh
from sidecar.plugin.shared import RouteState


class ApiCheck(Check, frozen=True):
    resource: str
    service: str = ""

    def __post_init__(self) -> None:
        if not all(is_dns_name(part) for part in self.resource.split("/", 1)):
            raise ValueError(
                f"{self.resource!r} is not a resource; "
                "write PLURAL.GROUP, PLURAL.GROUP/VERSION or GROUP/VERSION in lower case"
            )
        if self.service and not is_dns_label(self.service):
            raise ValueError(f"{self.service!r} cannot be a Service's name")

    def permissions(self, install: Install) -> Iterator[Permission]:
        yield LIST_API_SERVERS

    async def probe(self, context: Context) -> None:
        name, _, version = self.resource.partition("/")
        plural, _, group = name.partition(".")
        found = await context.find_resource(group, plural, version)
        if not found and version and group:
            found = await context.find_resource(name, "*", version)
        try:
            await self._require(context, found)
        except NotReady as error:
            routes = [context.routes[self.service]] if self.service in context.routes else []
            if routes and routes[0].state is RouteState.WAITING:
                raise Postponed(error.reason, error.cause, error.remedy) from None
            weigh(context, error, Evidence(Source.USERS_CHECK, Meaning.NOT_SERVED, routes))

    async def _require(self, context: Context, found: Resource | None) -> None:
        if not found:
            similar = await context.similar_resource(self.resource.partition("/")[0])
            remedy = f"did you mean {similar}?" if similar else "install the CRD or APIService for this kind"
            raise NotReady("KindNotServed", f"{self.resource} is not in discovery", remedy)
        await context.require_discovery([found])
