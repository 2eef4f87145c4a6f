"""Reads and merges kubeconfig files, by the rules of client-go. No message quotes a secret."""

import base64
import os
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec

from sidecar.base import yamltree
from sidecar.base.errors import UsageError, choose_from
from sidecar.base.files import read_text
from sidecar.base.manifests import MAX_BYTES, without_nulls

T = TypeVar("T")

PLUGIN_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")


class Extension(msgspec.Struct):
    name: str
    extension: Any = None


class ClusterEntry(msgspec.Struct, rename="kebab"):
    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: list[Extension] = []


class Variable(msgspec.Struct):
    name: str
    value: str = ""


class PluginEntry(msgspec.Struct, rename="camel"):
    command: str
    api_version: str
    args: list[str] = []
    env: list[Variable] = []
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["", "Never", "IfAvailable", "Always"] = ""


class AuthProvider(msgspec.Struct):
    name: str
    config: dict[str, str] = {}


class UserEntry(msgspec.Struct, rename="kebab"):
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    exec: PluginEntry | None = None
    auth_provider: AuthProvider | None = None
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}


class _ContextEntry(msgspec.Struct):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _Named(msgspec.Struct):
    """An item of `clusters`, `users` or `contexts`."""

    name: str = ""
    cluster: ClusterEntry = msgspec.field(default_factory=ClusterEntry)
    user: UserEntry = msgspec.field(default_factory=UserEntry)
    context: _ContextEntry = msgspec.field(default_factory=_ContextEntry)


class _File(msgspec.Struct, rename="kebab"):
    current_context: str = ""
    clusters: list[_Named] = []
    users: list[_Named] = []
    contexts: list[_Named] = []


class Selection(NamedTuple):
    """What one context names."""

    cluster: ClusterEntry
    user: UserEntry
    namespace: str


class NoServer(ValueError):
    """The files are fine, but they name no cluster to use."""


def select(paths: list[str], context_name: str | None) -> Selection:
    """The first file that sets a value, or that has an entry of some name, wins. Raises ValueError."""
    files = [_read(path) for path in paths]
    name = context_name or next((file.current_context for file in files if file.current_context), "")
    if not name:
        raise NoServer(f"{', '.join(paths)} has no current-context")
    contexts = {item.name: item.context for file in files[::-1] for item in file.contexts}
    if name not in contexts:
        raise ValueError(f"there is no context {name!r}" + (f"; {choose_from(name, contexts)}" if contexts else ""))
    context = contexts[name]
    clusters = {item.name: item.cluster for file in files[::-1] for item in file.clusters}
    users = {item.name: item.user for file in files[::-1] for item in file.users}
    cluster, user = clusters.get(context.cluster), users.get(context.user, UserEntry())
    if not cluster or not cluster.server:
        raise NoServer(f"context {name!r} has no cluster with a `server`")
    _check_user(user)
    return Selection(cluster, user, context.namespace or "default")


def decode(text: str | bytes, into: type[T], source: str) -> T:
    return decode_all(text, into, source)[0]


def decode_all(text: str | bytes, into: type[T], source: str) -> list[T]:
    """Reads YAML or JSON, where null means that a field is absent. Raises UsageError."""
    try:
        documents = [document.data() for document in yamltree.parse(text)] or [{}]
        return [msgspec.convert(without_nulls(document), into) for document in documents]
    except yamltree.YamlError as error:
        raise error.located(source) from None
    except msgspec.ValidationError as error:
        raise UsageError(f"{source}: {error}") from None


def pem_in(field: str, path: str, data: str) -> bytes:
    """The contents of a field that has two forms, such as `client-key` and `client-key-data`."""
    if path and data:
        raise ValueError(f"the kubeconfig has both `{field}` and `{field}-data`")
    try:
        return Path(path).read_bytes() if path else base64.b64decode(data)
    except OSError as error:
        raise ValueError(f"`{field}`: {path} cannot be read: {error.strerror}") from None
    except ValueError:
        raise ValueError(f"`{field}-data` is not valid base64") from None


def _read(path: str) -> _File:
    try:
        file = decode(read_text(path, MAX_BYTES), _File, path)
    except UsageError as error:
        raise ValueError(error) from None
    folder = Path(path).absolute().parent
    for items in (file.clusters, file.users, file.contexts):
        names: set[str] = set()
        for item in items:
            if item.name in names:
                raise ValueError(f"{path} uses the name {item.name!r} twice in one list")
            names.add(item.name)
            _resolve_paths(item, folder)
    return file


def _resolve_paths(item: _Named, folder: Path) -> None:
    """A relative path begins at the folder of the file that it is written in."""

    def resolved(path: str) -> str:
        return path and str(folder / path)

    cluster, user = item.cluster, item.user
    cluster.certificate_authority = resolved(cluster.certificate_authority)
    user.client_certificate, user.client_key = resolved(user.client_certificate), resolved(user.client_key)
    user.token_file = resolved(user.token_file)
    if user.exec and os.sep in user.exec.command:  # A bare name is looked for on the PATH.
        user.exec.command = resolved(user.exec.command)


def _check_user(user: UserEntry) -> None:
    if user.token and (user.username or user.password):
        raise ValueError("the user has both a `token` and a `username` or `password`")
    if user.exec and user.auth_provider:
        raise ValueError("the user has both `exec` and `auth-provider`")
    if (user.as_uid or user.as_groups or user.as_user_extra) and not user.as_user:
        raise ValueError("`as-uid`, `as-groups` and `as-user-extra` need `as`")
    if (user.client_certificate or user.client_certificate_data) and not (user.client_key or user.client_key_data):
        raise ValueError("the user has a `client-certificate` but no `client-key`")
    if user.exec and user.exec.api_version not in PLUGIN_VERSIONS:
        raise ValueError(f"`exec` of {user.exec.api_version} is not supported; use {PLUGIN_VERSIONS[0]}")
    if user.exec and user.exec.api_version == PLUGIN_VERSIONS[0] and not user.exec.interactive_mode:
        raise ValueError(f"`exec` of {PLUGIN_VERSIONS[0]} needs `interactiveMode`")
