"""Keeps one Service's early route open exactly while it is needed and safe.

Every pod of the Service runs this loop. Each acts only on what it sees now, so pods that start together
agree without talking to each other, and any pod can finish what a killed pod began.
"""

import asyncio
from functools import partial

from sidecar.base.addresses import Address
from sidecar.base.clock import LONG_AGO, NEVER, Clock, Signal
from sidecar.base.not_ready import Broken, Forbidden, NoCredentials, NotReady, Unknown
from sidecar.checks.objects import PODS, removal_command
from sidecar.checks.webhooks import evidence
from sidecar.kube.cluster import Cluster
from sidecar.kube.messages import Throttled, Unreachable
from sidecar.kube.reader import Shape, Target
from sidecar.plugin.reads import Reads
from sidecar.plugin.shared import Route, RouteState, Shared
from sidecar.serve import listen
from sidecar.serve.early_route.pods import PodObject, PodState, pod_state
from sidecar.serve.early_route.service import LiveService, NoService, ServiceEditor
from sidecar.serve.logs import log

# Seconds between a pod becoming Ready and giving up the field. If the EndpointSlice controller saw the Service
# change before it saw the pod change, it would take the pod out of the route for a moment.
HANDOVER = 2.0
# Seconds between two reads of the Service, in case somebody else has changed it.
READ_PERIOD = 2.0
# Seconds between two steps when no pod changes. After a failure it is READ_PERIOD.
STEP_PERIOD = 0.25
# Seconds for one step. A patch passes through admission, where a webhook can hang.
STEP_TIMEOUT = 5.0
# Seconds to remove the field, so that SIGTERM still ends the sidecar within a second.
GIVE_UP_TIMEOUT = 0.5
# How often the field is set again after somebody else has removed it.
MAX_OPENINGS = 4


class EarlyRoute:
    def __init__(self, name: str, cluster: Cluster, shared: Shared, clock: Clock) -> None:
        self.name = name
        self._cluster, self._shared, self._clock = cluster, shared, clock
        self._service: LiveService | None = None
        self._read_at = LONG_AGO
        self._reads = Reads(cluster)
        self._reads.may_queue = False
        self._last_pods: list[PodState] | None = None
        self._pods_changed = Signal()
        self._waiting_since = self._ready_pod_since = NEVER
        self._openings = 0
        self._is_closing = self._has_reported = False
        self._may_hold_field = shared.has_opened  # A worker that was killed may have left it set.
        address = listen.address()
        self._shape = Shape(PodObject, partial(pod_state, address.port if isinstance(address, Address) else None))
        self._route = shared.routes[name] = Route(RouteState.UNAVAILABLE if shared.has_opened else RouteState.WAITING)

    async def run(self) -> None:
        """Returns when the gate has opened and the Service is as it was."""
        try:
            while True:
                pods_changed, period = self._pods_changed.next(), READ_PERIOD
                try:
                    async with asyncio.timeout(STEP_TIMEOUT):
                        await self._step()
                    period = STEP_PERIOD
                except TimeoutError:
                    self._fail(Unknown("Timeout", f"the API server did not answer within {STEP_TIMEOUT:g}s"))
                except NotReady as error:
                    self._fail(error)
                if self._shared.has_opened and not self._may_hold_field:
                    self._route.state = RouteState.UNAVAILABLE
                    return
                await self._clock.wait(pods_changed, until=self._clock.now() + period)
        finally:
            self._reads.forget()

    async def give_up(self) -> None:
        """For SIGTERM, and for a Service that a reload has removed from `earlyRoute`."""
        if self._service and self._may_hold_field:
            try:
                await asyncio.wait_for(self._close(self._service), GIVE_UP_TIMEOUT)
            except (NotReady, TimeoutError) as error:
                self._report_field_stays(error)

    @property
    def _editor(self) -> ServiceEditor:
        return ServiceEditor(self._cluster.client, self._cluster.access.pod.namespace, self.name)

    async def _step(self) -> None:
        await self._cluster.client.namespace()  # Says what is wrong if there are no credentials.
        if not self._service or self._clock.now() - self._read_at > READ_PERIOD:
            self._take(await self._editor.read())
        assert self._service
        service = self._service
        if self._shared.has_opened and not self._may_hold_field:
            return
        selected = await self._pods(service)
        own = next((pod for pod in selected if pod.name == self._cluster.access.pod.name), None)
        called = self._pods_that_get_calls(service, selected, own)
        # With the field set, a terminating pod gets calls too, and it could answer the test in place of this pod.
        terminating = [pod.name for pod in called if pod.is_terminating]
        unready = [pod.name for pod in called if not pod.may_get_calls]
        has_ready_pod = any(pod.is_ready and not pod.is_terminating for pod in called)
        now = self._clock.now()
        self._ready_pod_since = min(self._ready_pod_since, now) if has_ready_pod else NEVER

        has_handed_over = now - self._ready_pod_since > HANDOVER
        if self._may_hold_field and (terminating or unready or own not in called or has_handed_over):
            await self._close(service)
        if has_ready_pod:
            self._enter(RouteState.READY_PODS)
        elif not own or (own.ip and own not in called):
            cause = f"Service {self.name} does not lead to this pod"
            raise Broken("RouteWaiting", cause, "check the Service's selector and targetPort")
        elif service.field_is_users and not terminating:
            self._enter(RouteState.EARLY)
        elif not own.waits_only_for_gate:
            self._route.obstacle = NotReady("RouteWaiting", "the other containers of this pod are not ready yet")
            self._enter(RouteState.UNAVAILABLE if self._shared.has_opened else RouteState.WAITING)
        elif terminating:
            raise NotReady("RouteWaiting", f"pod {terminating[0]} of the same Service is still terminating")
        elif unready:
            raise NotReady("RouteWaiting", f"pod {unready[0]} of the same Service is not ready for calls")
        elif not self._shared.has_opened:
            if not self._may_hold_field or not service.spec.publish_not_ready_addresses:
                await self._open(service)
            self._enter(RouteState.EARLY)

    def _pods_that_get_calls(self, service: LiveService, pods: list[PodState], own: PodState | None) -> list[PodState]:
        """Also tells the checks about those pods. A pod with no address, or without the webhook's port, gets none."""
        route, ports = self._route, [port for port in service.spec.ports if port.protocol == "TCP"]
        route.service_ports = {port.port for port in ports}
        ports = [port for port in ports if port.port in route.tested_ports] or ports
        called = [pod for pod in pods if pod.addresses(ports)]
        route.other_pods = [address for pod in called if pod is not own for address in pod.addresses(ports)]
        others = [pod for pod in called if own and pod.revision != own.revision]
        route.has_other_revision = bool(others)
        route.has_older_revision = any(own and pod.created <= own.created for pod in others)
        return called

    async def _pods(self, service: LiveService) -> list[PodState]:
        if not service.spec.selector:
            raise Broken("RouteWaiting", f"Service {self.name} has no selector", "remove the Service from `earlyRoute`")
        selector = ",".join(f"{key}={value}" for key, value in sorted(service.spec.selector.items()))
        self._reads.begin()
        pods = await self._reads.objects(Target(PODS, service.metadata.namespace, selector=selector), self._shape)
        if self._reads.stale:
            raise self._reads.stale.copy()
        self._reads.watch(self._pods_changed.send, lambda: STEP_PERIOD, at_once=pods != self._last_pods)
        self._last_pods = pods
        return pods

    async def _open(self, service: LiveService) -> None:
        if self._openings >= MAX_OPENINGS:
            raise Broken("Refused", "something keeps removing publishNotReadyAddresses from the Service")
        self._may_hold_field = True  # The patch may work even if its answer is lost.
        self._take(await self._editor.set_field(service))
        self._openings += 1
        if not self._may_hold_field:
            raise Broken("Refused", "a policy removed publishNotReadyAddresses from the patch")
        log.info("early route open", service=self.name)

    async def _close(self, service: LiveService) -> None:
        self._is_closing = True
        self._take(await self._editor.give_up_field(service))
        self._openings, self._is_closing, self._has_reported = 0, False, False
        log.info("early route closed", service=self.name)

    def _report_field_stays(self, error: Exception) -> None:
        if self._service and self._service.field_is_ours and not (self._has_reported or isinstance(error, NoService)):
            self._has_reported = True
            log.warning(
                "early route not closed",
                service=self.name,
                cause=f"publishNotReadyAddresses could not be removed: {str(error) or 'the API server did not answer'}",
                remedy=f"if it stays, run: {removal_command(self._service.metadata.namespace, self.name)}",
            )

    def _take(self, service: LiveService) -> None:
        self._service, self._read_at, self._may_hold_field = service, self._clock.now(), service.field_is_ours

    def _enter(self, state: RouteState) -> None:
        self._route.state, self._waiting_since = state, NEVER

    def _fail(self, error: NotReady) -> None:
        self._route.obstacle, now = error.copy(), self._clock.now()
        if self._shared.has_opened or self._is_closing:
            self._report_field_stays(error)
        if isinstance(error, NoService):
            self._service = None
        if not self._service and isinstance(error, NoService | Forbidden | NoCredentials):
            self._may_hold_field = False
        if isinstance(error, NoService) and not (self._shared.has_opened or self._shared.is_replacement):
            self._enter(RouteState.WAITING)
            return
        # While the API server is down, no check can pass. That time must not use up the wait for the route.
        is_api_down = isinstance(error, Unreachable | Throttled | NoCredentials)
        self._waiting_since = NEVER if is_api_down else min(self._waiting_since, now)
        has_given_up = self._shared.has_opened or now - self._waiting_since >= evidence.SHORT
        self._route.state = RouteState.UNAVAILABLE if has_given_up else RouteState.WAITING
