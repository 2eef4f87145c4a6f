"""Credentials and transport, from kubernetes_asyncio. The only module that uses that library."""

import ipaddress
import logging
import os
import ssl
import sys
from contextlib import suppress
from typing import Any, NamedTuple

import aiohttp
from yarl import URL

from sidecar.base.errors import describe
from sidecar.base.network import USER_AGENT
from sidecar.base.not_ready import NoCredentials
from sidecar.base.tls import tls_context
from sidecar.kube import light_import, pod
from sidecar.kube.access import Access

light_import.prepare()
logging.getLogger("kubernetes_asyncio.config").setLevel(logging.CRITICAL)  # It raises what it logs.

from kubernetes_asyncio.client import ApiClient, Configuration  # noqa: E402 - after prepare()


class Connection(NamedTuple):
    api: Any
    namespace: str

    async def send(
        self,
        method: str,
        path: str,
        *,
        query: dict[str, str],
        headers: dict[str, str],
        body: object,
        server: str | None,
        timeout: aiohttp.ClientTimeout,
    ) -> aiohttp.ClientResponse:
        response: aiohttp.ClientResponse = await self.api.call_api(
            path,
            method,
            query_params=list(query.items()),
            header_params=dict(headers),
            body=body,
            auth_settings=["BearerToken"],
            _preload_content=False,
            _request_timeout=timeout,
            _host=server,
        )
        return response

    async def close(self) -> None:
        await self.api.close()


async def connect(access: Access) -> Connection:
    """Reads the credentials and the CA afresh."""
    settings: Any = Configuration()
    try:
        namespace = _from_pod(access, settings) if access.in_pod else await _from_kubeconfig(access, settings)
        tls = _tls(settings)
        api: Any = ApiClient(settings)
    except Exception as error:  # The library lets through whatever a bad kubeconfig causes.
        remedy = (
            "mount the service account's token in this container, as `readygate inject` does"
            if access.in_pod
            else "set KUBECONFIG, or pass --kubeconfig and --context"
        )
        raise NoCredentials("NoCluster", f"no credentials for a cluster: {describe(error)}", remedy) from None
    finally:
        # It writes a kubeconfig's keys to temporary files, which would outlive us if we were killed.
        if kube_config := sys.modules.get("kubernetes_asyncio.config.kube_config"):
            kube_config._cleanup_temp_files()
    api.user_agent = USER_AGENT
    # The library's own session refuses CAs that Go accepts, and takes proxies from the environment.
    unused = api.rest_client.pool_manager
    api.rest_client.pool_manager = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=tls, limit=0), cookie_jar=aiohttp.DummyCookieJar()
    )
    await unused.close()
    return Connection(api, access.namespace or namespace)


def _from_pod(access: Access, settings: Any) -> str:
    from kubernetes_asyncio.config.incluster_config import InClusterConfigLoader

    InClusterConfigLoader(f"{pod.ACCOUNT}/token", f"{pod.ACCOUNT}/ca.crt").load_and_set(settings)
    # Each API server's certificate names the Service, though it may not name its own address.
    settings.tls_server_name = os.environ["KUBERNETES_SERVICE_HOST"]
    return access.pod.namespace


async def _from_kubeconfig(access: Access, settings: Any) -> str:
    from kubernetes_asyncio.config.kube_config import KubeConfigLoader, KubeConfigMerger

    paths = access.kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
    try:
        files = KubeConfigMerger(paths)
    except Exception:  # A parser's message would quote the file, tokens and all.
        raise ValueError(f"{paths} cannot be read as a kubeconfig") from None
    if not files.config:
        raise FileNotFoundError(f"there is no kubeconfig at {paths}")
    # Of several files kubectl takes the first one's context, and the library the last one's.
    contexts = [access.context, *(file.get("current-context") for file in files.config_files.values())]
    loader: Any = KubeConfigLoader(files.config, next(filter(None, contexts), None), config_base_path=None)
    await loader.load_and_set(settings)
    settings.host = settings.host.rstrip("/")
    settings.proxy = settings.proxy or _proxy_for(URL(settings.host))
    return str(loader.current_context["context"].get("namespace") or "default")


def _proxy_for(server: URL) -> str | None:
    """The proxy that kubectl would use: it also exempts loopback, and networks in NO_PROXY."""
    import urllib.request

    proxies, host = urllib.request.getproxies(), server.host or ""
    if server.scheme not in proxies or host == "localhost" or urllib.request.proxy_bypass(server.authority):
        return None
    for network in ["127.0.0.0/8", "::1", *proxies.get("no", "").split(",")]:
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(network.strip(), strict=False):
                return None
    proxy = proxies[server.scheme]
    return proxy if "://" in proxy else f"http://{proxy}"


def _tls(settings: Any) -> ssl.SSLContext:
    context = tls_context(ca_file=settings.ssl_ca_cert)
    if settings.cert_file:
        context.load_cert_chain(settings.cert_file, settings.key_file)
    if not settings.verify_ssl:  # The kubeconfig's own insecure-skip-tls-verify.
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context
