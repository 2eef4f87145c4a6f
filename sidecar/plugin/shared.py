"""What the checks of one gate know about that gate, and about each other."""

from collections import defaultdict
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any


class Route(Enum):
    """Where the API server's calls to a Service of this pod go."""

    WAITING = auto()  # Nowhere yet. The early route will be opened when the pods are ready for it.
    EARLY = auto()  # To this pod, although it is not Ready.
    READY_PODS = auto()  # To the pods that are Ready, as usual.
    UNAVAILABLE = auto()  # Nowhere. The early route could not be opened, or the gate has opened already.

    @property
    def can_be_proved(self) -> bool:
        """Whether a call through the Service tests this pod, now or soon."""
        return self in (Route.WAITING, Route.EARLY)


@dataclass
class Shared:
    has_opened: bool = False  # Whether the gate has ever opened in this pod.
    routes: dict[str, Route] = field(default_factory=dict)  # For each Service in `earlyRoute`.
    expired_delays: dict[str, list[str]] = field(default_factory=dict)  # By check, the topics that are warnings now.
    topics: defaultdict[str, dict[str, Any]] = field(default_factory=lambda: defaultdict(dict))
