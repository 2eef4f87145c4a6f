"""What a probe can say, and the result that is made of it."""

from enum import StrEnum
from typing import NamedTuple, Self

MAX_CAUSE = 1000  # Causes quote peers, which can say any amount.


class State(StrEnum):
    READY = "ready"
    PENDING = "pending"
    UNKNOWN = "unknown"


class NotReady(Exception):
    """A definite no. `invert` turns it into ready.

    `reason` is a stable CamelCase word; `cause` and `remedy` are for the log. `poll=False` says that only
    a change to an object read through the context can change the answer.
    """

    def __init__(self, reason: str, cause: str, remedy: str = "", *, poll: bool = True) -> None:
        super().__init__(cause)
        self.reason, self.cause, self.remedy, self.poll = reason, cause, remedy, poll

    def copy(self) -> Self:
        """For keeping, or raising again: the traceback of one that is shared would grow with every raise."""
        return type(self)(self.reason, self.cause, self.remedy, poll=self.poll)


class Broken(NotReady):
    """The question could not be put. The check is pending, with or without `invert`."""


class Unknown(NotReady):
    """The API server cannot be asked. It neither opens a closed gate nor closes an open one."""


class Result(NamedTuple):
    state: State
    reason: str
    cause: str = ""
    remedy: str = ""
    broken: bool = False
    poll: bool = True

    def fields(self) -> dict[str, str]:
        return {"state": self.state.value, "reason": self.reason, "cause": self.cause, "remedy": self.remedy}


READY = Result(State.READY, "Ready")
NOT_CHECKED = Result(State.PENDING, "NotChecked", "it has not answered yet")


def result_of(refusal: NotReady | None, *, invert: bool) -> Result:
    if refusal is None:
        if invert:
            return Result(State.PENDING, "Inverted", "it passes, and `invert` waits until it does not")
        return READY
    unknown, broken = isinstance(refusal, Unknown), isinstance(refusal, Broken)
    if invert and not unknown and not broken:
        return READY
    state = State.UNKNOWN if unknown else State.PENDING
    return Result(state, str(refusal.reason), str(refusal.cause)[:MAX_CAUSE], str(refusal.remedy), broken, refusal.poll)


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")
