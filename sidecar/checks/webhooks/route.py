"""Finds where a webhook's Service leads, without depending on this pod being Ready."""

import asyncio
import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from sidecar.checks.objects import Endpoint, EndpointSlice, Labelled, Object, Service, ServiceReference
from sidecar.kube.messages import Request, decode
from sidecar.kube.resources import ENDPOINT_SLICES, PODS, SERVICES, Install, Permission, Resource
from sidecar.plugin.results import NotReady, Unknown

if TYPE_CHECKING:
    from sidecar.kube.access import Pod
    from sidecar.plugin.context import Context

SERVICE_LABEL = "kubernetes.io/service-name"
USE_PORT = "set `port` in this check to the webhook's port in this pod, which needs no permission"


class _SliceList(Object):
    items: tuple[EndpointSlice, ...] = ()


def permissions(install: Install, resource: Resource, name: str) -> Iterator[Permission]:
    """What `destinations` needs for the webhooks of that CRD or configuration, with no `port` given."""
    for namespace, service in install.webhook_services(resource, name):
        yield SERVICES.permission(name=service, namespace=namespace)
        yield ENDPOINT_SLICES.permission(["list", "watch"], namespace=namespace)
        if namespace == install.namespace:
            yield PODS.permission(["get"], namespace=namespace)


async def destinations(context: "Context", service: ServiceReference, port: int | None) -> list[tuple[str, int]]:
    """The addresses of which one must work. There are none outside the cluster, where no pod is in reach."""
    with context.api(polls=False) as cluster:
        pod = cluster.access.pod if cluster.access.in_pod else None
    if port:
        return [(await context.remember("own address", None, _own_address) if pod else "localhost", port)]
    try:
        return await _look_up(context, service, pod)
    except Unknown as error:
        if error.reason == "Forbidden" and pod:
            raise Unknown(error.reason, error.cause, f"{error.remedy}; or {USE_PORT}") from None
        raise


async def _own_address() -> str:
    """Not loopback: a webhook that listens only there is out of the API server's reach."""
    if given := os.environ.get("READYGATE_POD_IP"):
        return given
    # Connecting a UDP socket sends nothing, and tells which address this pod goes out from.
    api_server = (os.environ["KUBERNETES_SERVICE_HOST"], int(os.environ["KUBERNETES_SERVICE_PORT"]))
    loop = asyncio.get_running_loop()
    transport, _ = await loop.create_datagram_endpoint(asyncio.DatagramProtocol, remote_addr=api_server)
    transport.close()
    return str(transport.get_extra_info("sockname")[0])


async def _look_up(context: "Context", reference: ServiceReference, pod: "Pod | None") -> list[tuple[str, int]]:
    namespace, title = reference.namespace, f"Service {reference.namespace}/{reference.name}"
    service = await context.get(SERVICES, reference.name, namespace=namespace, into=Service)
    if not service:
        raise NotReady("NoService", f"{title} does not exist", "create it", poll=False)
    if service.spec.external_name:
        return [(service.spec.external_name, reference.port)] if pod else []
    names = [port.name for port in service.spec.ports if (port.port, port.protocol) == (reference.port, "TCP")]
    if not names:
        raise NotReady("NoService", f"{title} has no port {reference.port}", "add it", poll=False)
    selector = f"{SERVICE_LABEL}={reference.name}"
    slices = await context.select(ENDPOINT_SLICES, selector, namespace=namespace, into=EndpointSlice)
    listed = [
        (endpoint, (endpoint.addresses[0], port.port))
        for found in slices
        for port in found.ports or ()
        if port.name == names[0]
        for endpoint in found.endpoints or ()
    ]
    if pod and pod.namespace == namespace:
        if own := [address for endpoint, address in listed if _is(endpoint, pod)]:
            return own
        # A new pod is listed late. Until then the old pod's webhook must not pass for its own.
        if service.spec.selector and service.spec.selector.items() <= (await _labels(context, pod)).items():
            cause = f"{title} selects this pod but does not list it on port {reference.port} yet"
            raise NotReady("NoEndpoints", cause, "if this lasts, check the Service's targetPort", poll=False)
    if not (ready := [address for endpoint, address in listed if endpoint.ready]):
        raise NotReady("NoEndpoints", f"{title} has no ready endpoint", "look at its pods", poll=False)
    return ready if pod else []


async def _labels(context: "Context", pod: "Pod") -> dict[str, str]:
    async def fetch() -> dict[str, str]:
        needs = PODS.permission(["get"], namespace=pod.namespace)
        request = Request(PODS.path(pod.namespace, pod.name), needs=needs, is_answer=lambda _: False)
        with context.api() as cluster:
            return await cluster.client.fetch(request, lambda r: decode(r.body, Labelled).metadata.labels)

    return await context.remember("own labels", None, fetch)


def _is(endpoint: Endpoint, pod: "Pod") -> bool:
    target = endpoint.target_ref
    return target is not None and target.name == pod.name and pod.uid in ("", target.uid)


async def awaiting_this_pod(context: "Context") -> set[str]:
    """The Services, as `NAME.NAMESPACE`, that list this pod and have no ready endpoint."""
    with context.api() as cluster:
        pod = cluster.access.pod
        request = Request(ENDPOINT_SLICES.path(pod.namespace))
        slices = await cluster.client.fetch(request, lambda response: decode(response.body, _SliceList).items)

    def services(with_endpoint: Callable[[Endpoint], bool]) -> set[str]:
        return {
            f"{found.metadata.labels.get(SERVICE_LABEL)}.{pod.namespace}"
            for found in slices
            if any(map(with_endpoint, found.endpoints or ()))
        }

    return services(lambda endpoint: _is(endpoint, pod)) - services(lambda endpoint: endpoint.ready)
