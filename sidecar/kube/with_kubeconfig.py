"""A connection from a kubeconfig. kubernetes_asyncio takes TLS settings only as files, so this uses aiohttp itself."""

from typing import Self

import aiohttp

from sidecar.kube.connection import no_credentials
from sidecar.kube.credentials import Credentials, Server
from sidecar.kube.messages import Request

FIX_KUBECONFIG = "fix the kubeconfig, or choose another with KUBECONFIG, --kubeconfig or --context"


class KubeconfigConnection:
    def __init__(self, credentials: Credentials, server: Server) -> None:
        self.namespace = server.namespace
        self._credentials, self._server = credentials, server
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=server.tls, limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers=server.headers,
            proxy=server.proxy,
        )

    @classmethod
    async def open(cls, credentials: Credentials) -> Self:
        try:
            return cls(credentials, await credentials.load())
        except ValueError as error:
            raise no_credentials(error, FIX_KUBECONFIG) from None

    async def send(
        self, request: Request, headers: dict[str, str], timeout: aiohttp.ClientTimeout
    ) -> aiohttp.ClientResponse:
        try:
            authorization = await self._credentials.authorization()
        except ValueError as error:
            raise no_credentials(error, FIX_KUBECONFIG) from None
        return await self._session.request(
            request.method,
            self._server.url + request.path,
            params=request.query,
            json=request.body,
            headers=headers | ({"Authorization": authorization} if authorization else {}),
            server_hostname=self._server.tls_name,
            timeout=timeout,
        )

    async def close(self) -> None:
        await self._session.close()
