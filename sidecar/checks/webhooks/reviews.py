"""The reviews that readygate makes up, and what it makes of the answers. No I/O."""

from typing import Any, NamedTuple
from uuid import uuid4

import msgspec

from sidecar import Broken, Resource
from sidecar.checks.objects import PROBE_NAME, AdmissionWebhook, ConversionWebhook, Object, Rule

_OPTIONS = {"CREATE": "CreateOptions", "UPDATE": "UpdateOptions", "DELETE": "DeleteOptions", "CONNECT": ""}


class ReviewFailed(Broken):
    """The webhook is there, but it answered with an error. A healthy webhook may do that to a made-up review."""


class Subject(NamedTuple):
    """What a made-up admission review is about."""

    rule: Rule
    resource: Resource
    subresource: str
    is_served: bool = True


class _Status(Object):
    status: str | None = None
    message: str | None = None
    code: int | None = None


class _Response(Object):
    uid: str | None = None
    allowed: bool | None = None
    status: _Status | None = None
    result: _Status | None = None


class _Answer(Object):
    response: _Response
    api_version: str | None = None
    kind: str | None = None


def conversion_review(webhook: ConversionWebhook, wanted: Resource) -> dict[str, Any]:
    """It holds no objects, because a converter that works may refuse an object that was made up."""
    request = {"desiredAPIVersion": wanted.api_version, "objects": []}
    return _review("apiextensions.k8s.io", "ConversionReview", webhook.conversion_review_versions, request)


def admission_review(webhook: AdmissionWebhook, subject: Subject, namespace: str) -> dict[str, Any]:
    """It holds no object. Handlers deny such a review, but they may panic on an object that has no defaults."""
    rule, resource, subresource, _ = subject
    operation = next((name for name in _OPTIONS if name in rule.operations), "CREATE")
    place = {"name": PROBE_NAME} | ({"namespace": namespace} if resource.namespaced else {})
    group_version = {"group": resource.group, "version": resource.version}
    kind, plural = group_version | {"kind": resource.kind}, group_version | {"resource": resource.plural}
    options = {"apiVersion": "meta.k8s.io/v1", "kind": _OPTIONS[operation], "dryRun": ["All"]}
    request = {
        "kind": kind,
        "requestKind": kind,
        "resource": plural,
        "requestResource": plural,
        **({"subResource": subresource, "requestSubResource": subresource} if subresource else {}),
        **place,
        "operation": operation,
        "userInfo": {"username": "readygate", "groups": ["system:authenticated"]},
        "object": None,
        "oldObject": None,
        "dryRun": True,
        "options": options if options["kind"] else None,
    }
    return _review("admission.k8s.io", "AdmissionReview", webhook.admission_review_versions, request)


def subject_for(rules: list[Rule], served: list[Resource]) -> Subject | None:
    """Something that the rules would bring to the webhook. If they cover no served resource, one is made up."""
    subjects = [Subject(rule, r, part) for rule in rules for r in served for part in rule.subresources_of(r)]
    subjects = subjects or [_made_up(rule, pattern) for rule in rules for pattern in rule.resources]
    return min(subjects, key=lambda subject: subject.subresource != "", default=None)


def judge_answer(body: bytearray, review: dict[str, Any], peer: str) -> None:
    try:
        answer = msgspec.json.decode(body, type=_Answer)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise ReviewFailed("BadResponse", f"{peer} did not answer with a review: {error}") from None
    response = answer.response
    if not review["apiVersion"].endswith("/v1beta1"):  # For v1beta1, the API server checks neither of these.
        if (answer.api_version, answer.kind) != (review["apiVersion"], review["kind"]):
            raise ReviewFailed("BadResponse", f"{peer} did not answer with a {review['apiVersion']} {review['kind']}")
        if response.uid != review["request"]["uid"]:
            raise ReviewFailed("WrongUid", f"{peer} answered with a different uid than the review had")
    if review["kind"] == "ConversionReview":
        result = response.result or _Status()
        if result.status != "Success":
            raise ReviewFailed("ConversionFailed", f"{peer} answered {result.status or 'no result'}: {result.message}")
    elif not response.allowed and response.status and (response.status.code or 0) >= 500:
        raise ReviewFailed(
            "WebhookFailed", f"{peer} answered with code {response.status.code}: {response.status.message}"
        )


def _review(group: str, kind: str, declared: list[str], request: dict[str, Any]) -> dict[str, Any]:
    # The API server uses the first version that it knows.
    version = next((version for version in declared if version in ("v1", "v1beta1")), None)
    if not version:
        raise Broken("NoReviewVersion", "the webhook supports neither v1 nor v1beta1 reviews", poll=False)
    return {"apiVersion": f"{group}/{version}", "kind": kind, "request": {"uid": str(uuid4()), **request}}


def _made_up(rule: Rule, pattern: str) -> Subject:
    plural, _, subresource = pattern.partition("/")
    plural = plural.strip("*") or "probes"
    group, version = rule.api_groups[0].strip("*"), rule.api_versions[0].strip("*") or "v1"
    resource = Resource(group, version, plural, rule.scope != "Cluster", plural.removesuffix("s").capitalize())
    return Subject(rule, resource, subresource.strip("*"), is_served=False)
