"""What the API server's refusal of a dry run means. The status code does not tell, so the message is read."""

import re
from typing import NamedTuple

from sidecar import Broken, NotReady, Rejected, Response
from sidecar.checks.webhooks.evidence import Meaning


class Refusal(NamedTuple):
    meaning: Meaning
    reason: str
    remedy: str = ""
    message: str = ""
    reached_pod: bool = False  # Whether the message shows that the API server's call got to the webhook's server.

    @property
    def webhook(self) -> str:
        """The name of the admission webhook that the message is about, if there is one."""
        found = re.search(r'webhook "([^"]+)"', self.message)
        return found[1] if found else ""

    @property
    def is_webhook_denial(self) -> bool:
        """Whatever its code is."""
        return bool(re.search(_WEBHOOK_DENIED, self.message))

    @property
    def is_before_admission(self) -> bool:
        return self.meaning is Meaning.NOT_SERVED or bool(re.search(_NOT_DECODED, self.message))

    @property
    def is_about_repeated_entries(self) -> bool:
        return self.is_before_admission and "duplicate entries for key" in self.message

    @property
    def is_conversion(self) -> bool:
        return bool(re.search(_CONVERSION, self.message))

    @property
    def service(self) -> tuple[str, str]:
        """The namespace and name of the Service that was called, if the message has them."""
        found = re.search(r"https://([-a-z0-9]+)\.([-a-z0-9]+)\.svc\b", self.message)
        return (found[2], found[1]) if found else ("", "")

    def error(self) -> NotReady:
        if self.meaning in (Meaning.DENIED, Meaning.INVALID):
            return Rejected(self.reason, self.message, self.remedy)
        if self.meaning in (Meaning.REFUSED, Meaning.NOT_SERVED):
            return NotReady(self.reason, self.message, self.remedy)
        return Broken(self.reason, self.message, self.remedy)


_WEBHOOK_DENIED = r'admission webhook "[^"]*" denied the request'
# A validating policy's name is in single quotes, and a mutating policy's name is in double quotes.
_POLICY_DENIED = r"""[Pp]olicy (['"])[^'"]*\1 (with binding \1[^'"]*\1 )?denied request: """
_MUTATING_POLICY_FAILED = r'policy "[^"]*" (with binding "[^"]*" )?denied request: '
_CONVERSION = r"conversion webhook for \S+ \S+ "
_NOT_DECODED = r"failed to create typed patch object"
_CALL = rf'(failed calling webhook "[^"]*"|{_CONVERSION}failed): (failed to call webhook: )?'
_POST = rf'{_CALL}Post "[^"]*": '
_SEE_PODS, _SEE_LOG = "check the webhook's pods", "read the webhook's log"
_FIX_OBJECT = "change the object so that it matches the schema"
_FIX_POLICY, _FIX_BUNDLE = "check the policy's expressions", "check the webhook's caBundle"
_UNREACHABLE = Meaning.WEBHOOK_UNREACHABLE

# The first pattern that matches wins. Go puts `Post "URL": ` before each error that came in place of an HTTP answer.
# A proxy on the way puts its own words after that, so only an error that follows at once is from the webhook's server.
_REFUSALS = (
    (_WEBHOOK_DENIED, Refusal(Meaning.DENIED, "Denied", reached_pod=True)),
    (rf"{_POLICY_DENIED}failed to configure", Refusal(Meaning.NOT_CONFIGURED, "PolicyNotReady")),
    (
        rf"{_POLICY_DENIED}(.* resulted in error|compilation (error|failed)|validation failed due to)",
        Refusal(Meaning.ADMISSION_ERROR, "PolicyFailed", _FIX_POLICY),
    ),
    (_MUTATING_POLICY_FAILED, Refusal(Meaning.ADMISSION_ERROR, "PolicyFailed", _FIX_POLICY)),  # It gives no verdicts.
    (_POLICY_DENIED, Refusal(Meaning.DENIED, "Denied")),
    (r"status unknown for quota", Refusal(Meaning.NOT_CONFIGURED, "QuotaNotReady")),
    (r"not yet ready to handle request", Refusal(Meaning.NOT_CONFIGURED, "PolicyNotReady")),
    (
        rf"{_POST}.*(no endpoints available|(service|endpoints) .* not found|no service port)",
        Refusal(_UNREACHABLE, "NoEndpoints", _SEE_PODS),
    ),
    (rf"{_POST}.*connection refused", Refusal(_UNREACHABLE, "ConnectionRefused", _SEE_PODS)),
    (
        rf"{_POST}(tls: failed to verify certificate: )?x509: ",
        Refusal(_UNREACHABLE, "UntrustedCertificate", _FIX_BUNDLE, reached_pod=True),
    ),
    (rf"{_CALL}.*unable to load root certificates", Refusal(_UNREACHABLE, "UntrustedCertificate", _FIX_BUNDLE)),
    (
        rf"{_POST}((remote error: )?tls: |http: server gave HTTP response to HTTPS client)",
        Refusal(_UNREACHABLE, "TlsFailed", _SEE_LOG, reached_pod=True),
    ),
    (
        rf"({_POST}|{_CALL})(.*: )?(context deadline exceeded|net/http: (request canceled|.*timeout)|i/o timeout)",
        Refusal(_UNREACHABLE, "Timeout", "read the webhook's log, and check the network policies"),
    ),
    # This is what a handler that panics looks like. But a proxy can hang up too, so it does not show a route.
    (
        rf"{_POST}((unexpected )?EOF$|read tcp \S+ read: connection reset|stream error: |http2: |net/http: HTTP/1)",
        Refusal(Meaning.ADMISSION_ERROR, "WebhookFailed", _SEE_LOG),
    ),
    (
        rf"{_POST}|{_CALL}could not get REST client",
        Refusal(_UNREACHABLE, "ConnectionFailed", f"{_SEE_PODS}, and the network between the API server and them"),
    ),
    (
        rf"{_CALL}the server could not find the requested resource",
        Refusal(_UNREACHABLE, "BadStatus", "check the webhook's path", reached_pod=True),
    ),
    (rf"{_CALL}|{_CONVERSION}", Refusal(Meaning.ADMISSION_ERROR, "WebhookFailed", _SEE_LOG, reached_pod=True)),
    (_NOT_DECODED, Refusal(Meaning.INVALID, "Invalid", _FIX_OBJECT)),
    (r'^namespaces ".*" not found', Refusal(Meaning.REFUSED, "NamespaceNotFound", "create the namespace")),
    # For example, the patch of a mutating webhook does not fit the object.
    (r"^Internal error occurred: ", Refusal(Meaning.ADMISSION_ERROR, "WebhookFailed", _SEE_LOG)),
)
_NOT_AUTHORIZED = r'forbidden: User ".*" cannot |is forbidden: $|^forbidden'  # Older servers give no cause.


def refusal_in(response: Response) -> Refusal | None:
    """None if the error is not about the object: the account is not authorized, or the API server is failing."""
    status, message = response.status, response.message
    refusal = next((found for pattern, found in _REFUSALS if re.search(pattern, message, re.DOTALL)), None)
    if refusal and refusal.meaning is Meaning.DENIED and status >= 500:
        refusal = refusal._replace(meaning=Meaning.ADMISSION_ERROR, reason="WebhookFailed", remedy=_SEE_LOG)
    refusal = refusal or _by_status(status, message)
    return refusal._replace(message=message) if refusal else None


def _by_status(status: int, message: str) -> Refusal | None:
    if status == 404:
        return Refusal(Meaning.NOT_SERVED, "KindNotServed", "install the CRD or APIService for this kind")
    if status in (400, 413, 422):
        own_name = "; if it must have its own name, use `keepName` or --keep-name" if "name" in message else ""
        return Refusal(Meaning.INVALID, "Invalid", _FIX_OBJECT + own_name)
    if status in (403, 405, 409) and not re.search(_NOT_AUTHORIZED, message):
        return Refusal(Meaning.REFUSED, "Refused")
    if status == 504 and message.startswith("Timeout: "):
        return Refusal(Meaning.TIMED_OUT, "Timeout", "check whether a webhook hangs, or the API server cannot reach it")
    return None
