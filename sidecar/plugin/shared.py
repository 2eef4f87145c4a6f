"""What the checks of one gate know about that gate, and about each other."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from sidecar.base.addresses import Address
from sidecar.base.not_ready import NotReady
from sidecar.kube.resources import Resource


class RouteState(Enum):
    """Where the API server's calls to a Service of this pod go."""

    WAITING = auto()  # Nowhere yet. The early route will be opened when the pods are ready for it.
    EARLY = auto()  # To this pod, although it is not Ready.
    READY_PODS = auto()  # To the pods that are Ready, as usual.
    UNAVAILABLE = auto()  # Nowhere. The early route could not be opened, or the gate has opened already.


@dataclass
class Route:
    """The way from the API server to the pods of a Service."""

    state: RouteState = RouteState.UNAVAILABLE
    # Why the early route is not open.
    obstacle: NotReady = field(default_factory=lambda: NotReady("RouteWaiting", "the Service has not been read yet"))
    service_ports: set[int] = field(default_factory=set)
    checked_ports: set[int] = field(default_factory=set)  # The ports that have a `route` check.
    other_pods: list[Address] = field(default_factory=list)  # Where else the early route leads.
    has_other_revision: bool = False  # Whether one of those pods comes from another pod template.
    has_older_revision: bool = False  # Whether such a pod is older than this pod.

    @property
    def can_be_proved(self) -> bool:
        """Whether a call through the Service tests this pod, now or soon."""
        return self.state in (RouteState.WAITING, RouteState.EARLY)

    @property
    def leads_only_to_this_revision(self) -> bool:
        return self.state in (RouteState.EARLY, RouteState.READY_PODS) and not self.has_other_revision

    @property
    def tested_ports(self) -> set[int]:
        return self.checked_ports & self.service_ports


class KnownWebhook(NamedTuple):
    """A webhook of this install: one that a `crd` or `admission` check has called."""

    name: str  # For a conversion webhook, the CRD's name.
    own_service: str  # The Service through which this pod serves the webhook. It is empty if this pod does not.
    is_called_for: Callable[[Resource], bool]  # Whether the API server calls it when such an object is created.
    has_delayed: bool  # Whether its answer to a direct call has delayed the gate already.
    is_mutating: bool = False
    fails_open: bool = False


@dataclass
class Shared:
    is_sidecar: bool = False  # False for `wait` and `check`, which keep no pod unready.
    has_opened: bool = False  # Whether the gate has ever opened in this pod.
    has_waited: bool = False  # For `check` beside a gate that has opened: every delay has passed already.
    deployment: str = ""  # This pod's own.
    is_replacement: bool | None = None  # Whether that had finished its rollout at the start. None until it is read.
    reading_deployment: asyncio.Lock = field(default_factory=asyncio.Lock)
    routes: dict[str, Route] = field(default_factory=dict)  # For each Service in `earlyRoute`.
    webhooks: dict[Hashable, list[KnownWebhook]] = field(default_factory=dict)  # By check, for as long as it runs.
    expired_delays: dict[str, list[str]] = field(default_factory=dict)  # By check, the topics that are warnings now.
    topics: defaultdict[str, dict[str, Any]] = field(default_factory=lambda: defaultdict(dict))  # For plugins.
