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

from kubernetes_asyncio.client import ApiClient, Configuration  # noqa: E402 - after prepare()

FIX_KUBECONFIG = "fix the kubeconfig, or choose another with KUBECONFIG, --kubeconfig or --context"


class Connection(NamedTuple):
    api: Any
    namespace: str
    credentials: "Credentials | None"  # From a kubeconfig. In a pod, the library adds the token.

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
        if self.credentials:
            try:
                authorization = await self.credentials.authorization()
            except ValueError as error:
                raise _no_credentials(error, FIX_KUBECONFIG) from None
            headers = headers | ({"Authorization": authorization} if authorization else {})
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
    api: Any = ApiClient(settings)
    api.user_agent = USER_AGENT
    # The library's own session refuses CAs that Go accepts, and takes proxies from the environment.
    unused = api.rest_client.pool_manager
    api.rest_client.pool_manager = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=tls, limit=0), cookie_jar=aiohttp.DummyCookieJar(), headers=headers
    )
    await unused.close()
    return Connection(api, access.namespace or namespace, credentials)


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
