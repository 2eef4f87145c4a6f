"""The errors that say why something is not ready.

Code tells them apart by their class. The `reason` is only for people who read the log.
"""

from typing import Self


class NotReady(Exception):
    """A definite no. `invert` turns it into ready.

    `reason` is a stable CamelCase word; `cause` and `remedy` are for the log. `poll=False` says that the answer
    can change only when an object that was read through the context changes.
    """

    # A subclass that does not call `__init__` gets these values.
    reason = "NotReady"
    cause = ""
    remedy = ""
    poll = True

    def __init__(self, reason: str, cause: str, remedy: str = "", *, poll: bool = True) -> None:
        super().__init__(cause)
        self.reason, self.cause, self.remedy, self.poll = reason, cause, remedy, poll

    def copy(self) -> Self:
        """A copy to keep or to raise again. The traceback of a shared error would grow with every raise."""
        return type(self)(self.reason, self.cause, self.remedy, poll=self.poll)


class Failed(NotReady):
    """Waiting will not help, as with a Job that has failed. `wait` ends at once, and the sidecar keeps checking."""


class Rejected(NotReady):
    """The API server has judged an object invalid, or has denied it. This ends `wait --fail-fast`."""


class NotListening(NotReady):
    """This pod's own webhook does not listen."""

    ADVICE = (
        "if this lasts, the operator may start its webhook only as the leader, which needs the strategy Recreate; "
        "or it may first call another Service of its own, which must then be in `earlyRoute`; "
        "or it may listen only on loopback, or on another port"
    )


class Postponed(NotReady):
    """The check cannot begin yet. This time does not count towards `maxWait`."""


class Deferred(Postponed):
    """The check's last step must wait until the other checks are ready."""


class Broken(NotReady):
    """An error kept the check from getting an answer. The check is pending, with or without `invert`."""


class UntrustedCertificate(Broken):
    """No trusted CA has signed the server's certificate."""


class Unknown(NotReady):
    """The API server cannot be asked. This neither opens a closed gate nor closes an open gate."""


class Forbidden(Unknown):
    """The account may not make this request."""


class ServerError(Unknown):
    """The API server answered, with an error that is not about credentials or load."""


class NoCredentials(Unknown):
    """There is no token or kubeconfig to reach a cluster with."""
