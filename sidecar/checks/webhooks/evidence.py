"""Which problems keep the gate closed, and which only delay it. The manual has the same table."""

import math
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from sidecar import Context, NotReady, Route
from sidecar.plugin.context import surroundings_of
from sidecar.plugin.shared import RouteState, Shared

# Seconds for a webhook that may be healthy. It is enough for the caches of an operator to fill, or for a route to come.
SHORT = 10.0
# Seconds for a route that only webhooks with `failurePolicy: Ignore` use, or that `inject` has guessed.
OPTIONAL_ROUTE = 30.0
# Seconds for what other programs are still setting up. The API server can take 30 s to find a policy's parameter kind.
LONG = 60.0

HOLDS, WARNS, PASSES = math.inf, 0.0, None


class Source(Enum):
    INSTALL = auto()  # The CRDs, APIs and webhook configurations that belong to the operator.
    DIRECT_CALL = auto()
    ROUTE_TEST = auto()
    MADE_UP_OBJECT = auto()  # In a dry run.
    USERS_CHECK = auto()  # A sample, an aggregated API, or an object that needs conversion.


class Meaning(Enum):
    DENIED = auto()  # A webhook or a policy gave a verdict.
    INVALID = auto()
    REFUSED = auto()  # By something else, such as a quota.
    NOT_SERVED = auto()
    WEBHOOK_UNREACHABLE = auto()  # Every call of the webhook would fail.
    ADMISSION_ERROR = auto()  # A webhook or a policy saw the object, and failed.
    NOT_CONFIGURED = auto()  # A webhook, a policy or a quota is still being set up.
    TIMED_OUT = auto()
    NOT_TESTED = auto()  # The request did not get as far as the webhook.
    OTHER_SCHEMA = auto()
    LARGER_SCHEMA = auto()  # It is probably newer than this release, but a release can also remove fields.
    FORBIDDEN = auto()
    API_ERROR = auto()


VERDICTS = (Meaning.DENIED, Meaning.INVALID, Meaning.REFUSED)


class Evidence(NamedTuple):
    source: Source
    meaning: Meaning
    routes: Sequence[Route] = ()  # Of the Services of this pod that may be the cause.
    is_this_install: bool = False  # Whether a check names the webhook that failed.
    is_optional: bool = False  # Whether the API server does without that webhook.
    is_repeated: bool = False  # Whether a call that went only to this pod has shown the problem before.


def weigh(context: Context, error: NotReady, evidence: Evidence, topic: str = "") -> None:
    """Raises the error if it keeps the gate closed. Otherwise the probe goes on."""
    seconds = longest_delay(evidence, surroundings_of(context).shared)
    if seconds == HOLDS:
        raise error
    if seconds is not PASSES:
        context.delay(error, seconds, topic=topic)


def longest_delay(evidence: Evidence, gate: Shared) -> float | None:
    routes = evidence.routes
    misses_this_pod = not all(route.can_be_proved for route in routes)
    may_be_older_pod = any(route.has_older_revision for route in routes)
    is_only_test = not misses_this_pod and any(not route.tested_ports for route in routes)

    match evidence.source, evidence.meaning:
        case Source.INSTALL, Meaning.NOT_SERVED:
            return LONG if gate.is_replacement else HOLDS
        case Source.INSTALL, _ if gate.is_replacement:
            return PASSES
        case Source.INSTALL, Meaning.LARGER_SCHEMA:
            return PASSES if gate.has_opened else SHORT
        case Source.INSTALL, _:
            return HOLDS

        case Source.DIRECT_CALL, Meaning.NOT_CONFIGURED:  # What was not filled in when the gate opened never will be.
            return WARNS if gate.has_opened else LONG
        case Source.DIRECT_CALL, Meaning.ADMISSION_ERROR:
            return SHORT
        case Source.DIRECT_CALL, _:
            return SHORT if evidence.is_optional else HOLDS

        case Source.ROUTE_TEST, _ if any(route.state is RouteState.UNAVAILABLE for route in routes):
            return WARNS
        case Source.ROUTE_TEST, meaning if meaning is Meaning.NOT_TESTED or may_be_older_pod:
            return SHORT
        case Source.ROUTE_TEST, _:
            return OPTIONAL_ROUTE if evidence.is_optional else HOLDS

        case Source.USERS_CHECK, _ if evidence.is_repeated:
            return HOLDS
        case Source.USERS_CHECK, _ if misses_this_pod:  # An old pod, or no route at all, must not lock this pod out.
            return WARNS
        case Source.USERS_CHECK, _:
            return SHORT if may_be_older_pod else HOLDS

        # The other rows are for a made-up object.
        case _, meaning if meaning in VERDICTS or misses_this_pod:
            return PASSES
        case _, Meaning.NOT_TESTED | Meaning.FORBIDDEN if not gate.is_sidecar:
            return WARNS
        case _, Meaning.NOT_TESTED:
            return SHORT if is_only_test else PASSES
        case _, Meaning.FORBIDDEN:
            return SHORT
        case _, Meaning.ADMISSION_ERROR if evidence.is_this_install:
            return WARNS if evidence.is_repeated else SHORT
        case _, Meaning.WEBHOOK_UNREACHABLE | Meaning.TIMED_OUT if routes:
            return HOLDS if is_only_test and not may_be_older_pod else SHORT
        case _, Meaning.WEBHOOK_UNREACHABLE if evidence.is_this_install and not gate.is_sidecar:
            return HOLDS
        case _:
            return LONG
