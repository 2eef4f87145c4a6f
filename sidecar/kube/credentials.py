"""Turns a kubeconfig's cluster and user into what a connection needs: an address, TLS and headers."""

import base64
import ipaddress
import os
import ssl
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import NamedTuple
from urllib.parse import quote

import msgspec
from yarl import URL

from sidecar.base.errors import UsageError
from sidecar.base.files import read_text
from sidecar.base.manifests import MAX_BYTES
from sidecar.base.tls import tls_context
from sidecar.kube import kubeconfig, kuberc
from sidecar.kube.access import Access
from sidecar.kube.kubeconfig import AuthProvider, ClusterEntry, PluginEntry, UserEntry, pem_in
from sidecar.kube.login import Login, Plugin


class Server(NamedTuple):
    url: str
    proxy: str | None
    tls: ssl.SSLContext
    tls_name: str | None
    headers: list[tuple[str, str]]
    namespace: str


class Credentials:
    """It lasts longer than a connection, so that a new connection needs no new login. It raises ValueError."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._user = UserEntry()
        self._login: Login | None = None
        self._has_plugin_certificate = False

    @property
    def has_expired_certificate(self) -> bool:
        return bool(self._login and self._has_plugin_certificate and self._login.has_expired)

    async def load(self) -> Server:
        """Reads the files again."""
        if not (paths := self._access.kubeconfig_files()):
            raise ValueError(f"there is no kubeconfig at {os.pathsep.join(self._access.kubeconfig_candidates())}")
        cluster, user, namespace = kubeconfig.select(paths, self._access.context)
        server = URL(cluster.server if "://" in cluster.server else f"http://{cluster.server}")
        url = str(server.with_query(None).with_fragment(None)).rstrip("/")
        proxy = _checked_proxy(cluster.proxy_url or _proxy_for(server))
        headers = list(_impersonation(user))
        if server.scheme != "https":  # Like kubectl, send no credentials without TLS.
            cluster, user = ClusterEntry(), UserEntry()
        self._user = user
        ca = pem_in("certificate-authority", cluster.certificate_authority, cluster.certificate_authority_data)
        tls = _tls(cluster, ca)
        certificate = pem_in("client-certificate", user.client_certificate, user.client_certificate_data)
        key = pem_in("client-key", user.client_key, user.client_key_data) if certificate else b""
        needs_plugin = user.exec and not (user.token or user.token_file or user.username or certificate)
        await self._use_plugin(_plugin(user.exec, cluster, ca) if user.exec and needs_plugin else None)
        if self._login:
            credential = await self._login.credential()
            certificate, key = credential.client_certificate_data.encode(), credential.client_key_data.encode()
            self._has_plugin_certificate = bool(certificate)
        if certificate:
            _load_certificate(tls, certificate, key)
        await self.authorization()  # A mistake is reported now, and not as a failure of the first request.
        return Server(url, proxy, tls, cluster.tls_server_name or None, headers, namespace)

    async def authorization(self) -> str:
        """The header for the next request. A token file is read each time, because its token may be replaced."""
        user = self._user
        if user.username or user.password:
            return f"Basic {base64.b64encode(f'{user.username}:{user.password}'.encode()).decode()}"
        token = (await self._login.credential()).token if self._login else _token_of(user)
        return token and f"Bearer {_one_line('the token', token)}"

    def was_refused(self) -> None:
        if self._login:
            self._login.was_refused()

    async def close(self) -> None:
        await self._use_plugin(None)

    async def _use_plugin(self, plugin: Plugin | None) -> None:
        if self._login and self._login.plugin != plugin:
            old, self._login = self._login, None
            await old.close()
        if plugin and not self._login:
            kuberc.require_allowed(plugin.command[0])
            self._login = Login(plugin, self._access.login)


def _token_of(user: UserEntry) -> str:
    if user.token_file:
        try:
            return read_text(user.token_file, MAX_BYTES).strip()
        except UsageError as error:
            if not user.token:
                raise ValueError(f"`tokenFile`: {error}") from None
    return user.token or (_id_token(user.auth_provider) if user.auth_provider else "")


def _id_token(provider: AuthProvider) -> str:
    if provider.name != "oidc":
        raise ValueError(f"the `auth-provider` {provider.name!r} is not supported; use an `exec` plugin")
    token = provider.config.get("id-token", "")
    with suppress(LookupError, TypeError, ValueError, msgspec.MsgspecError):
        if msgspec.json.decode(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"] > time.time():
            return token
    raise ValueError("the oidc `auth-provider` has no valid `id-token`; run kubectl once, which renews that token")


def _plugin(entry: PluginEntry, cluster: ClusterEntry, ca: bytes) -> Plugin:
    config = next((e.extension for e in cluster.extensions if e.name == "client.authentication.k8s.io/exec"), None)
    shown = msgspec.structs.replace(
        cluster, certificate_authority="", certificate_authority_data=base64.b64encode(ca).decode(), extensions=[]
    )
    return Plugin(
        [entry.command, *entry.args],
        {variable.name: variable.value for variable in entry.env},
        entry.api_version,
        entry.interactive_mode,
        entry.install_hint,
        {key: value for key, value in msgspec.to_builtins(shown).items() if value} | {"config": config}
        if entry.provide_cluster_info
        else None,
    )


def _impersonation(user: UserEntry) -> Iterator[tuple[str, str]]:
    values = {"User": [user.as_user], "Uid": [user.as_uid], "Group": user.as_groups}
    values |= {f"Extra-{quote(key, safe='')}": extra for key, extra in user.as_user_extra.items()}
    for name, listed in values.items():
        yield from ((f"Impersonate-{name}", _one_line("a name in `as`", value)) for value in listed if value)


def _one_line(subject: str, value: str) -> str:
    if not value.isprintable():
        raise ValueError(f"{subject} has a line break or another control character in it")
    return value


def _tls(cluster: ClusterEntry, ca: bytes) -> ssl.SSLContext:
    if ca and cluster.insecure_skip_tls_verify:
        raise ValueError("the cluster has both a `certificate-authority` and `insecure-skip-tls-verify`")
    try:
        # Comments between the certificates may be in any encoding, and the library takes only ASCII.
        context = tls_context(ca_data=ca.decode("ascii", "ignore") if ca else None)
    except ssl.SSLError:
        raise ValueError("`certificate-authority` holds no PEM certificate") from None
    if cluster.insecure_skip_tls_verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def _load_certificate(context: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    """The library reads only from paths. It gets pipes, so that the key is never written to a disk."""
    with ExitStack() as stack:
        paths = []
        for data in (certificate, key):
            reader, writer = os.pipe()
            stack.callback(os.close, reader)
            os.set_blocking(writer, False)
            os.write(writer, data)
            os.close(writer)
            paths.append(f"/dev/fd/{reader}")
        try:
            context.load_cert_chain(paths[0], paths[1], password="")
        except ssl.SSLError:
            raise ValueError("the client certificate and its key are not a matching pair in PEM") from None


def _proxy_for(server: URL) -> str:
    """The proxy that kubectl would use."""

    def variable(name: str) -> str:
        return os.environ.get(name.upper()) or os.environ.get(name, "")

    proxy = variable(f"{server.scheme}_proxy")
    exempt = ["localhost", "127.0.0.0/8", "::1", *variable("no_proxy").lower().split(",")]
    if not proxy or any(_is_exempt(server, entry.strip()) for entry in exempt):
        return ""
    return proxy if "://" in proxy else f"http://{proxy}"


def _is_exempt(server: URL, entry: str) -> bool:
    """By Go's rules for an entry of NO_PROXY. A name covers its subdomains; after `.` or `*.` it covers only those."""
    host = server.host or ""
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    name = entry.removesuffix(f":{server.port}").strip("[]")
    subdomains = "." + name.removeprefix("*").removeprefix(".")
    return name in ("*", host) or (bool(name) and host.endswith(subdomains))


def _checked_proxy(url: str) -> str | None:
    if url and (scheme := URL(url).scheme) not in ("http", "https"):
        raise ValueError(f"a proxy with the scheme {scheme!r} is not supported; use http or https")
    return url or None
