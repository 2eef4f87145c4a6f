"""`api`: discovery lists this resource, or this API group."""

from collections.abc import Iterator

import msgspec

from sidecar import (
    LIST_API_SERVERS,
    Check,
    Context,
    Forbidden,
    Install,
    NotReady,
    Permission,
    Request,
    Resource,
    Response,
    ServerError,
    Unknown,
    is_dns_label,
    is_dns_name,
)
from sidecar.base.not_ready import Postponed
from sidecar.checks.objects import Condition, Object
from sidecar.checks.replacement import read_rollout, report_missing
from sidecar.checks.webhooks.evidence import Evidence, Meaning, Source, weigh
from sidecar.plugin.shared import RouteState

API_SERVICES = Resource("apiregistration.k8s.io", "v1", "apiservices", False)
_CHECK_SERVER = "check the server behind that APIService"


class _Status(Object):
    conditions: list[Condition] = []


class _ApiService(Object):
    status: _Status = msgspec.field(default_factory=_Status)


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
        yield from (API_SERVICES.permission(["get"], name) for name in self._api_services())

    async def probe(self, context: Context) -> None:
        await read_rollout(context)
        name, _, version = self.resource.partition("/")
        plural, _, group = name.partition(".")
        found = await context.find_resource(group, plural, version)
        if not found and version and group:
            found = await context.find_resource(name, "*", version)
        try:
            if not found:
                raise await self._why_missing(context)
            await self._require(context, found)
        except NotReady as error:
            self._report(context, error)

    async def _require(self, context: Context, resource: Resource) -> None:
        try:
            await context.require_discovery([resource])
        except (Forbidden, ServerError) as error:
            # If the API server can show the APIService, the error came from the server behind it.
            name = f"{resource.version}.{resource.group}"
            if not await _available_condition(context, name):
                raise
            raise NotReady("KindNotServed", f"APIService {name} does not work: {error.cause}", _CHECK_SERVER) from None

    def _report(self, context: Context, error: NotReady) -> None:
        route = context.routes.get(self.service)
        if route and route.state is RouteState.WAITING:
            raise Postponed(error.reason, error.cause, error.remedy) from None
        if route and (route.has_older_revision or not route.can_be_proved):
            weigh(context, error, Evidence(Source.USERS_CHECK, Meaning.NOT_SERVED, [route]))
        elif isinstance(error, Unknown):
            raise error
        else:
            report_missing(context, error)

    async def _why_missing(self, context: Context) -> NotReady:
        cause = f"{self.resource} is not in discovery"
        for name in self._api_services():
            if condition := await _available_condition(context, name):
                cause += f", and APIService {name} has Available={condition.status}"
                cause += f": {condition.reason}: {condition.message}"
                return NotReady("KindNotServed", cause, _CHECK_SERVER)
        similar = await context.similar_resource(self.resource.partition("/")[0])
        remedy = f"did you mean {similar}?" if similar else "install the CRD for this kind, or check its APIService"
        return NotReady("KindNotServed", cause, remedy)

    def _api_services(self) -> list[str]:
        """The names that its APIService may have. The text before the version is a group, or a plural and a group."""
        name, _, version = self.resource.partition("/")
        return [f"{version}.{group}" for group in (name, name.partition(".")[2]) if version and "." in group]


async def _available_condition(context: Context, name: str) -> Condition | None:
    """None for an APIService that is missing or hidden, or that the API server serves itself."""
    request = Request(API_SERVICES.path(name=name), is_answer=lambda response: response.status in (403, 404))
    conditions = await context.request(request, _conditions_in)
    return next((c for c in conditions if c.type == "Available" and c.reason != "Local"), None)


def _conditions_in(response: Response) -> list[Condition]:
    return response.decode(_ApiService).status.conditions if response.status < 300 else []
