"""Which credential plugins the user's kuberc file allows. A kubeconfig can name any program, and may not be trusted."""

import os
import shutil
from typing import Literal

import msgspec

from sidecar.base.errors import UsageError
from sidecar.base.files import read_text
from sidecar.base.manifests import MAX_BYTES
from sidecar.kube.kubeconfig import decode_all


class _Allowed(msgspec.Struct):
    command: str = ""
    name: str = ""  # What kubectl 1.35 calls the command.


class _Preference(msgspec.Struct, rename="camel"):
    credential_plugin_policy: Literal["", "AllowAll", "DenyAll", "Allowlist"] = ""
    credential_plugin_allowlist: list[_Allowed] | None = None


def require_allowed(command: str) -> None:
    """Raises ValueError unless the plugin may run. If the file cannot be understood, no plugin may run."""
    given = os.environ.get("KUBERC", "")
    path = given or os.path.expanduser("~/.kube/kuberc")
    if given == "off" or os.environ.get("KUBECTL_KUBERC", "").lower() == "false" or not (given or os.path.exists(path)):
        return
    try:
        # A file may hold the same settings in several versions.
        preferences = decode_all(read_text(path, MAX_BYTES), _Preference, path)
    except UsageError as error:
        raise ValueError(error) from None
    if not all(_allows(preference, command) for preference in preferences):
        raise ValueError(f"the `credentialPluginPolicy` in {path} does not allow the credential plugin {command}")


def _allows(preference: _Preference, command: str) -> bool:
    policy, allowlist = preference.credential_plugin_policy, preference.credential_plugin_allowlist
    if policy != "Allowlist":
        return policy != "DenyAll" and allowlist is None
    return _location(command) in {_location(entry.command or entry.name) for entry in allowlist or ()}


def _location(command: str) -> str:
    """As in kubectl, a bare name is looked for on the PATH, and links are not followed."""
    return os.path.normpath(shutil.which(command) or command)
