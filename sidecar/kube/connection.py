"""How a request gets to the API server: from a pod with its service account, or from anywhere with a kubeconfig."""

from typing import TYPE_CHECKING, Protocol

import aiohttp

from sidecar.base.not_ready import NoCredentials
from sidecar.kube.access import Access
from sidecar.kube.messages import Request

if TYPE_CHECKING:
    from sidecar.kube.credentials import Credentials


class Connection(Protocol):
    namespace: str  # For objects that name none.

    async def send(
        self, request: Request, headers: dict[str, str], timeout: aiohttp.ClientTimeout
    ) -> aiohttp.ClientResponse: ...

    async def close(self) -> None: ...


async def connect(access: Access, credentials: "Credentials | None") -> Connection:
    """Reads the credentials and the CA again."""
    if credentials:
        from sidecar.kube.with_kubeconfig import KubeconfigConnection

        return await KubeconfigConnection.open(credentials)
    from sidecar.kube.with_account import AccountConnection

    return AccountConnection(access)


def no_credentials(error: Exception, remedy: str) -> NoCredentials:
    return NoCredentials("NoCluster", f"no credentials for a cluster: {error}", remedy)
