"""One call of a probe: what the engine gives it, and what the probe asks of the engine."""

from collections.abc import Awaitable, Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sidecar.base.not_ready import NotReady
from sidecar.plugin.check import ConfiguredCheck
from sidecar.plugin.reads import Reads
from sidecar.plugin.results import Result
from sidecar.plugin.shared import Shared

Enough = Callable[[list[Result]], bool]


@dataclass(eq=False)
class Surroundings:
    """What all the probes of one check have in common."""

    check: ConfiguredCheck
    reads: Reads
    shared: Shared
    others_are_ready: Callable[[], bool]  # Whether every other check is ready, or has reached its last step.
    run_nested: Callable[[Sequence[ConfiguredCheck], Enough], Awaitable[list[Result]]]
    is_nested: bool  # Whether this check is part of another.
    memory: dict[str, tuple[Hashable, Any]] = field(default_factory=dict)  # By topic: a version, and what was found.


class Delay(NamedTuple):
    error: NotReady
    max_wait: float


@dataclass
class Attempt:
    delays: dict[str, Delay] = field(default_factory=dict)
    extra_time: float = 0
    reached_last_step: bool = False
    calls_operator: bool = False
