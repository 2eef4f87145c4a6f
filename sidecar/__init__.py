"""The plugin API of readygate: all that a kind of check needs, built in or not. See docs/plugins.md."""

TYPE_CHECKING = False  # The supervisor imports this package, and `typing` would add a tenth to its memory.
if TYPE_CHECKING:
    from sidecar.base.addresses import Address as Address
    from sidecar.base.addresses import check_host as check_host
    from sidecar.base.addresses import is_dns_label as is_dns_label
    from sidecar.base.addresses import is_dns_name as is_dns_name
    from sidecar.base.duration import Duration as Duration
    from sidecar.base.errors import UsageError as UsageError
    from sidecar.base.files import read_text as read_text
    from sidecar.base.manifests import objects_in as objects_in
    from sidecar.base.manifests import objects_in_file as objects_in_file
    from sidecar.base.manifests import without_nulls as without_nulls
    from sidecar.base.network import USER_AGENT as USER_AGENT
    from sidecar.base.network import dial_failure as dial_failure
    from sidecar.base.network import read_up_to as read_up_to
    from sidecar.base.not_ready import Broken as Broken
    from sidecar.base.not_ready import Failed as Failed
    from sidecar.base.not_ready import Forbidden as Forbidden
    from sidecar.base.not_ready import NotReady as NotReady
    from sidecar.base.not_ready import Rejected as Rejected
    from sidecar.base.not_ready import ServerError as ServerError
    from sidecar.base.not_ready import Unknown as Unknown
    from sidecar.base.not_ready import UntrustedCertificate as UntrustedCertificate
    from sidecar.base.tasks import all_of as all_of
    from sidecar.base.tasks import one_of as one_of
    from sidecar.base.tls import tls_context as tls_context
    from sidecar.base.yamltree import parse_scalar as parse_scalar
    from sidecar.kube.messages import Request as Request
    from sidecar.kube.messages import Response as Response
    from sidecar.kube.pod import Pod as Pod
    from sidecar.kube.resources import LIST_API_SERVERS as LIST_API_SERVERS
    from sidecar.kube.resources import Permission as Permission
    from sidecar.kube.resources import Resource as Resource
    from sidecar.kube.resources import spelling_of as spelling_of
    from sidecar.plugin.check import Check as Check
    from sidecar.plugin.check import ConfiguredCheck as ConfiguredCheck
    from sidecar.plugin.check import Install as Install
    from sidecar.plugin.context import Context as Context
    from sidecar.plugin.fields import Fields as Fields
    from sidecar.plugin.fields import Port as Port
    from sidecar.plugin.results import Result as Result
    from sidecar.plugin.results import State as State
    from sidecar.plugin.shared import Route as Route
    from sidecar.plugin.tls import Tls as Tls
else:
    # A name is imported on first use, so that each command loads only what it needs.
    _NAMES = {
        "base.addresses": ("Address", "check_host", "is_dns_label", "is_dns_name"),
        "base.duration": ("Duration",),
        "base.errors": ("UsageError",),
        "base.files": ("read_text",),
        "base.manifests": ("objects_in", "objects_in_file", "without_nulls"),
        "base.network": ("USER_AGENT", "dial_failure", "read_up_to"),
        "base.not_ready": (
            "Broken",
            "Failed",
            "Forbidden",
            "NotReady",
            "Rejected",
            "ServerError",
            "Unknown",
            "UntrustedCertificate",
        ),
        "base.tasks": ("all_of", "one_of"),
        "base.tls": ("tls_context",),
        "base.yamltree": ("parse_scalar",),
        "kube.messages": ("Request", "Response"),
        "kube.pod": ("Pod",),
        "kube.resources": ("LIST_API_SERVERS", "Permission", "Resource", "spelling_of"),
        "plugin.check": ("Check", "ConfiguredCheck", "Install"),
        "plugin.context": ("Context",),
        "plugin.fields": ("Fields", "Port"),
        "plugin.results": ("Result", "State"),
        "plugin.shared": ("Route",),
        "plugin.tls": ("Tls",),
    }
    __all__ = [name for names in _NAMES.values() for name in names]

    def __getattr__(name: str) -> object:
        from importlib import import_module

        for module, names in _NAMES.items():
            if name in names:
                return getattr(import_module(f"sidecar.{module}"), name)
        raise AttributeError(f"module 'sidecar' has no attribute {name!r}")
