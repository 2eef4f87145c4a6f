"""A pod's connection to its cluster. kubernetes_asyncio finds the server, renews the token and sends the requests."""

import os
from typing import Any

import aiohttp

from sidecar.kube import light_import, pod
from sidecar.kube.access import Access
from sidecar.kube.connection import no_credentials
from sidecar.kube.messages import Request

light_import.prepare()

from kubernetes_asyncio.client import Configuration  # noqa: E402 - after prepare()
from kubernetes_asyncio.client.rest import RESTClientObject  # noqa: E402
from kubernetes_asyncio.config.config_exception import ConfigException  # noqa: E402
from kubernetes_asyncio.config.incluster_config import InClusterConfigLoader  # noqa: E402


class AccountConnection:
    def __init__(self, access: Access) -> None:
        settings: Any = Configuration()
        try:
            InClusterConfigLoader(f"{pod.ACCOUNT}/token", f"{pod.ACCOUNT}/ca.crt").load_and_set(settings)
            # Each API server's certificate names the Service, though it may not name its own address.
            settings.tls_server_name = os.environ["KUBERNETES_SERVICE_HOST"]
            settings.disable_strict_ssl_verification = True  # Go accepts the CAs of older clusters, so we must too.
            settings.trust_env, settings.proxy = False, None
            self.namespace = access.pod.namespace
            self._rest: Any = RESTClientObject(settings, maxsize=0)
        except (ConfigException, OSError, ValueError) as error:
            remedy = "mount the service account's token in this container, as `readygate inject` does"
            raise no_credentials(error, remedy) from None
        self._settings = settings

    async def send(
        self, request: Request, headers: dict[str, str], timeout: aiohttp.ClientTimeout
    ) -> aiohttp.ClientResponse:
        response: aiohttp.ClientResponse = await self._rest.request(
            request.method,
            (request.server or self._settings.host) + request.path,
            request.query,
            headers | {"Authorization": await self._settings.get_api_key_with_prefix("BearerToken")},
            request.body,
            _preload_content=False,
            _request_timeout=timeout,
        )
        return response

    async def close(self) -> None:
        await self._rest.close()
