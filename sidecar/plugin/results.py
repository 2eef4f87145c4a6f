"""The result of one probe."""

from enum import StrEnum
from typing import NamedTuple

from sidecar.base.not_ready import Broken, Deferred, NotReady, Postponed, Unknown

# Characters of a cause. A cause may quote a server, which can say any amount.
MAX_CAUSE = 1000


class State(StrEnum):
    READY = "ready"
    PENDING = "pending"
    UNKNOWN = "unknown"


class Result(NamedTuple):
    state: State
    reason: str
    cause: str = ""
    remedy: str = ""
    poll: bool = True
    error_type: type[NotReady] = NotReady
    was_ready: bool = False  # For an unknown result: whether the last known result was ready.
    reached_last_step: bool = False
    calls_operator: bool = False

    @property
    def is_warning(self) -> bool:
        """Whether the check is ready although something is wrong."""
        return self.state is State.READY and bool(self.cause)

    @property
    def is_deferred(self) -> bool:
        return issubclass(self.error_type, Deferred)

    @property
    def broken(self) -> bool:
        return issubclass(self.error_type, Broken)

    def fields(self) -> dict[str, str]:
        return {"state": self.state.value, "reason": self.reason, "cause": self.cause, "remedy": self.remedy}


READY = Result(State.READY, "Ready")
NOT_CHECKED = Result(State.PENDING, "NotChecked", "the first probe of this check has not ended yet")


def result_of(error: NotReady | None, *, invert: bool = False) -> Result:
    """The result of a probe that raised this error, or that returned."""
    if error is None:
        if invert:
            return Result(State.PENDING, "Inverted", "the check passes, and `invert` waits for it to fail")
        return READY
    if invert and not isinstance(error, Unknown | Broken | Postponed):
        return READY
    state = State.UNKNOWN if isinstance(error, Unknown) else State.PENDING
    cause = str(error.cause or error)[:MAX_CAUSE]
    return Result(state, str(error.reason), cause, str(error.remedy), bool(error.poll), type(error))
