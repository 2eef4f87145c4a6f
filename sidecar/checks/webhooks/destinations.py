"""Finds where a webhook's Service leads, without depending on this pod being Ready."""

import asyncio
import os
from collections.abc import Iterator
from typing import NamedTuple

from sidecar import Address, Context, Forbidden, Install, NotReady, Permission, Pod, Request, Resource, is_dns_label
from sidecar.checks.objects import (
    ENDPOINT_SLICES,
    PODS,
    SERVICES,
    WATCH,
    Endpoint,
    EndpointSlice,
    Service,
    ServiceReference,
    WithMetadata,
)

SERVICE_LABEL = "kubernetes.io/service-name"
USE_PORT = "set `port` in this check to the webhook's port in this pod, which needs no permission"


class Destinations(NamedTuple):
    addresses: list[Address]  # One of them must work. There are none outside the cluster, where no pod is in reach.
    is_this_pod: bool = False


def check_services(names: tuple[str, ...]) -> None:
    for name in names:
        if not is_dns_label(name):
            raise ValueError(f"{name!r} cannot be a Service's name")


def permissions(install: Install, resource: Resource, name: str) -> Iterator[Permission]:
    """What `destinations` needs for the webhooks of that CRD or configuration, with no `port` given."""
    for namespace, service in install.webhook_services(resource, name):
        yield SERVICES.permission(WATCH, service, namespace)
        yield ENDPOINT_SLICES.permission(WATCH, namespace=namespace)
        if namespace == install.namespace:
            yield PODS.permission(["get"], namespace=namespace)


async def destinations(context: Context, service: ServiceReference, port: int | None) -> Destinations:
    pod = context.pod
    if port:
        host = await context.remember("own address", None, _own_address) if pod else "localhost"
        return Destinations([Address.of(host, port)], bool(pod))
    try:
        return await _look_up(context, service, pod)
    except Forbidden as error:
        if pod:
            error.remedy += f"; or {USE_PORT}"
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


async def _look_up(context: Context, reference: ServiceReference, pod: Pod | None) -> Destinations:
    namespace, title = reference.namespace, f"Service {reference.namespace}/{reference.name}"
    service = await context.get(SERVICES, reference.name, namespace=namespace, into=Service)
    if not service:
        raise NotReady("NoService", f"{title} does not exist", "create the Service", poll=False)
    if service.spec.external_name:
        return Destinations([Address.of(service.spec.external_name, reference.port)] if pod else [])
    if not (service_port := service.spec.tcp_port(reference.port)):
        raise NotReady("NoService", f"{title} has no port {reference.port}", "add that port to the Service", poll=False)
    selector = f"{SERVICE_LABEL}={reference.name}"
    slices = await context.select(ENDPOINT_SLICES, selector, namespace=namespace, into=EndpointSlice)
    listed = [
        (endpoint, Address.of(endpoint.addresses[0], port.port))
        for found in slices
        for port in found.ports or ()
        if port.name == service_port.name
        for endpoint in found.endpoints or ()
    ]
    if pod and pod.namespace == namespace:
        if own := [address for endpoint, address in listed if _is(endpoint, pod)]:
            return Destinations(own, is_this_pod=True)
        # A new pod is listed late. Until then the old pod's webhook must not pass for its own.
        if service.spec.selector and service.spec.selects(await _labels(context, pod)):
            cause = f"{title} selects this pod but does not list it on port {reference.port} yet"
            raise NotReady("NoEndpoints", cause, "if this lasts, check the Service's targetPort", poll=False)
    if not (ready := [address for endpoint, address in listed if endpoint.ready]):
        raise NotReady("NoEndpoints", f"{title} has no ready endpoint", "check the Service's pods", poll=False)
    return Destinations(ready if pod else [])


async def _labels(context: Context, pod: Pod) -> dict[str, str]:
    async def fetch() -> dict[str, str]:
        needs = PODS.permission(["get"], namespace=pod.namespace)
        request = Request(PODS.path(pod.namespace, pod.name), needs=needs, is_answer=lambda _: False)
        return await context.request(request, lambda response: response.decode(WithMetadata).metadata.labels)

    return await context.remember("own labels", None, fetch)


def _is(endpoint: Endpoint, pod: Pod) -> bool:
    target = endpoint.target_ref
    return target is not None and target.name == pod.name and pod.uid in ("", target.uid)
