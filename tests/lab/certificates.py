"""Certificates for servers and clients. By default they have no key identifiers, like older clusters'."""

import base64
import ipaddress
import ssl
import tempfile
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


class Certificate:
    """With no names it is a CA; with no issuer it signs itself."""

    def __init__(self, *names, issuer=None, days=2, subject=None):
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.subject = x509.Name.from_rfc4514_string(subject or f"CN={uuid.uuid4()}")
        signer, now = issuer or self, datetime.now(UTC)
        builder = x509.CertificateBuilder(
            signer.subject,
            self.subject,
            self.key.public_key(),
            x509.random_serial_number(),
            now - timedelta(days=3),
            now + timedelta(days=days),
        ).add_extension(x509.BasicConstraints(ca=not names, path_length=None), critical=True)
        if names:
            builder = builder.add_extension(x509.SubjectAlternativeName(map(_general_name, names)), critical=False)
        self.pem = builder.sign(signer.key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
        self.chain = self.pem + (issuer.chain if issuer and issuer.issuer else b"")
        self.issuer = issuer
        self.key_pem = self.key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
        )

    def issue(self, *names, **options):
        return Certificate(*names, issuer=self, **options)

    @property
    def bundle(self):
        return base64.b64encode(self.pem).decode()

    def write(self, folder, stem):
        certificate, key = Path(folder, f"{stem}.crt"), Path(folder, f"{stem}.key")
        certificate.write_bytes(self.chain)
        key.write_bytes(self.key_pem)
        return str(certificate), str(key)

    def server_context(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.TemporaryDirectory() as folder:
            context.load_cert_chain(*self.write(folder, "server"))
        return context

    def client_context(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(cadata=self.pem.decode())
        return context


def _general_name(name):
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)
