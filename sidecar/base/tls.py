"""TLS that verifies as Go does, because the certificates in a cluster are made for Go programs."""

import ssl


def tls_context(*, ca_file: str | None = None, ca_data: str | None = None) -> ssl.SSLContext:
    """A client's context that trusts the given certificates. If none are given, it trusts the system's."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Go trusts any certificate in the bundle, even a leaf. It never takes the common name for a host name.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.hostname_checks_common_name = False
    if ca_file or ca_data is not None:
        context.load_verify_locations(ca_file or None, cadata=ca_data)
    else:
        context.load_default_certs()
    return context
