"""The transport and a pod's own credentials, from kubernetes_asyncio. The only module that uses that library."""

import os
import ssl
from typing import TYPE_CHECKING, Any, NamedTuple

import aiohttp

from sidecar.base.network import USER_AGENT
from sidecar.base.not_ready import NoCredentials
from sidecar.base.tls import tls_context
from sidecar.kube import light_import, pod
from sidecar.kube.access import Access

if TYPE_CHECKING:
    from sidecar.kube.credentials import Credentials

light_import.prepare()

from kubernetes_asyncio.client import Configuration  # noqa: E402 - after prepare()
from kubernetes_asyncio.client.rest import RESTClientObject  # noqa: E402

FIX_KUBECONFIG = "fix the kubeconfig, or choose another with KUBECONFIG, --kubeconfig or --context"


class _Transport(RESTClientObject):
    """The library's own session refuses CAs that Go accepts, and loads the system's CAs even if they are not needed."""

    def __init__(self, settings: Any, session: aiohttp.ClientSession) -> None:
        self.server_hostname, self.proxy, self.proxy_headers = settings.tls_server_name, settings.proxy, {}
        self.pool_manager = session


class Connection(NamedTuple):
    transport: Any
    settings: Any
    namespace: str
    credentials: "Credentials | None"  # From a kubeconfig. In a pod, the library reads the token.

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
        authorization = await self._authorization()
        response: aiohttp.ClientResponse = await self.transport.request(
            method,
            (server or self.settings.host) + path,
            query,
            headers | ({"Authorization": authorization} if authorization else {}),
            body,
            _preload_content=False,
            _request_timeout=timeout,
        )
        return response

    async def close(self) -> None:
        await self.transport.close()

    async def _authorization(self) -> str:
        if not self.credentials:
            return str(await self.settings.get_api_key_with_prefix("BearerToken"))
        try:
            return await self.credentials.authorization()
        except ValueError as error:
            raise _no_credentials(error, FIX_KUBECONFIG) from None


async def connect(access: Access, credentials: "Credentials | None") -> Connection:
    """Reads the credentials and the CA again."""
    settings: Any = Configuration()
    if credentials:
        try:
            namespace, tls, headers = await credentials.load(settings)
        except ValueError as error:
            raise _no_credentials(error, FIX_KUBECONFIG) from None
    else:
        namespace, tls, headers = *_from_pod(access, settings), []
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=tls, limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers=[("User-Agent", USER_AGENT), *headers],
    )
    return Connection(_Transport(settings, session), settings, access.namespace or namespace, credentials)


def _from_pod(access: Access, settings: Any) -> tuple[str, ssl.SSLContext]:
    from kubernetes_asyncio.config.config_exception import ConfigException
    from kubernetes_asyncio.config.incluster_config import InClusterConfigLoader

    try:
        InClusterConfigLoader(f"{pod.ACCOUNT}/token", f"{pod.ACCOUNT}/ca.crt").load_and_set(settings)
        # Each API server's certificate names the Service, though it may not name its own address.
        settings.tls_server_name = os.environ["KUBERNETES_SERVICE_HOST"]
        return access.pod.namespace, tls_context(ca_file=settings.ssl_ca_cert)
    except (ConfigException, OSError, ValueError) as error:
        remedy = "mount the service account's token in this container, as `readygate inject` does"
        raise _no_credentials(error, remedy) from None


def _no_credentials(error: Exception, remedy: str) -> NoCredentials:
    return NoCredentials("NoCluster", f"no credentials for a cluster: {error}", remedy)
