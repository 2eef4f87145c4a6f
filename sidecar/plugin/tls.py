"""The `tls` block of a check."""

import ssl
from functools import cache

from sidecar.base.errors import describe
from sidecar.base.not_ready import Broken
from sidecar.base.tls import tls_context
from sidecar.plugin.fields import Fields


class Tls(Fields, frozen=True):
    """The `tls` block: paths of PEM files, and the name that the server's certificate must have."""

    ca: str = ""
    cert: str = ""
    key: str = ""
    server_name: str = ""

    def __post_init__(self) -> None:
        if self.key and not self.cert:
            raise ValueError("`key` needs `cert`; add it")

    def context(self, protocol: str = "") -> ssl.SSLContext:
        """Reads the files each time, because they can be replaced. Do not change the result, which may be shared."""
        return self._load(protocol) if self.ca or self.cert else _system_context(protocol)

    def _load(self, protocol: str) -> ssl.SSLContext:
        try:
            context = tls_context(ca_file=self.ca)
            if self.cert:
                context.load_cert_chain(self.cert, self.key or None, password="")
        except OSError as error:
            files = ", ".join(filter(None, [self.ca, self.cert, self.key]))
            raise Broken("UnreadableFile", f"{files}: {describe(error)}", "mount these PEM files") from None
        context.set_alpn_protocols([protocol] if protocol else [])
        return context


@cache
def _system_context(protocol: str) -> ssl.SSLContext:
    """Loading the system's CAs takes longer than a probe."""
    return Tls()._load(protocol)
