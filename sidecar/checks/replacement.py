"""Tells whether this pod is part of a rollout, or only replaces a pod that has gone.

Nobody is installing anything when a replacement starts, and the cluster may have changed since the release.
"""

from datetime import datetime, timedelta
from functools import partial

import msgspec

from sidecar import Context, NotReady, Request, Resource, Response
from sidecar.checks.objects import Object
from sidecar.checks.webhooks.evidence import Evidence, Meaning, Source, weigh
from sidecar.plugin.context import surroundings_of

DEPLOYMENTS = Resource("apps", "v1", "deployments")


class _Condition(Object):
    reason: str = ""
    message: str = ""
    last_update_time: datetime | None = None
    last_transition_time: datetime | None = None


class _Status(Object):
    observed_generation: int = 0
    conditions: list[_Condition] = []


class _Metadata(Object):
    generation: int
    creation_timestamp: datetime


class _Deployment(Object):
    metadata: _Metadata
    status: _Status = msgspec.field(default_factory=_Status)


async def read_rollout(context: Context) -> None:
    """Reads the Deployment once. If that is forbidden, or there is none, the pod counts as part of a rollout."""
    gate = surroundings_of(context).shared
    if gate.deployment and context.pod and gate.is_replacement is None:
        async with gate.reading_deployment:
            if gate.is_replacement is None:
                path = DEPLOYMENTS.path(await context.namespace(), gate.deployment)
                request = Request(path, is_answer=lambda response: response.status in (403, 404))
                gate.is_replacement = await context.request(request, partial(_has_rolled_out, context.pod.name))


def report_missing(context: Context, error: NotReady) -> None:
    """For a CRD, version, field, API or webhook configuration. Raises the error, except in a replacement."""
    if context.is_inverted or surroundings_of(context).is_nested:  # Then the user counts on it to fail.
        raise error
    weigh(context, error, Evidence(Source.INSTALL, Meaning.NOT_SERVED), "missing")


def _has_rolled_out(pod_name: str, response: Response) -> bool:
    if response.status >= 300:
        return False
    deployment = response.decode(_Deployment)
    metadata, status = deployment.metadata, deployment.status
    finished = next((c for c in status.conditions if c.reason == "NewReplicaSetAvailable"), None)
    if not finished or status.observed_generation < metadata.generation:
        return False
    # A rollback with the strategy Recreate leaves the condition as it was. It then names another ReplicaSet.
    start_of_name = pod_name[:-5]  # The pod's name is the ReplicaSet's, which may be cut, and five random characters.
    if f'"{start_of_name.removesuffix("-")}' not in finished.message:
        return False
    return metadata.generation == 1 or not _was_finished_at_once(finished, metadata.creation_timestamp)


def _was_finished_at_once(finished: _Condition, created: datetime) -> bool:
    """Then the Deployment was created with no replicas, and no pod has ever run. The times are in whole seconds."""
    updated = finished.last_update_time
    return (
        updated is not None and updated == finished.last_transition_time and updated <= created + timedelta(seconds=1)
    )
