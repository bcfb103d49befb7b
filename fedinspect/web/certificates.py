"""A service's TLS certificate: from its own CA, or one that the user brings."""

import ipaddress
import json
import ssl
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from fedinspect.errors import UserError
from fedinspect.federation.signing import new_ec_key, private_pem, read_key
from fedinspect.files import write_file

AUTHORITY_LIFE = timedelta(days=30 * 365)
CERTIFICATE_LIFE = timedelta(days=90)
RENEW_WITH = timedelta(days=30)
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def _builder(
    name: str, key: ec.EllipticCurvePrivateKey, life: timedelta, *, signs: bool
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=signs,
        crl_sign=signs,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(_named(name))
        .issuer_name(_named("fedinspect CA"))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=2))
        .not_valid_after(now + life)
        .add_extension(x509.BasicConstraints(ca=signs, path_length=0 if signs else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _named(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])


def alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


class Authority:
    """Plants pin this CA, so the certificates under it can change without them noticing."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        file = folder / "authority.pem"
        if not file.exists():
            key = new_ec_key()
            certificate = _builder("fedinspect CA", key, AUTHORITY_LIFE, signs=True).sign(
                key, hashes.SHA256()
            )
            write_file(folder / "authority.crt", certificate.public_bytes(Encoding.PEM), private=True)
            write_file(file, private_pem(key) + certificate.public_bytes(Encoding.PEM), private=True)
        self._key = read_key(file, ec.EllipticCurvePrivateKey)  # type: ignore[type-abstract]
        self.certificate = x509.load_pem_x509_certificate(file.read_bytes()).public_bytes(Encoding.DER)

    def server_file(self, hosts: Sequence[str]) -> Path:
        """Return a file with key and certificate, renewed if it is running out or the names differ."""
        file = self._folder / "gateway.pem"
        names = x509.SubjectAlternativeName(map(alternative_name, dict.fromkeys([*hosts, *_LOOPBACK])))
        if file.exists():
            current = x509.load_pem_x509_certificate(file.read_bytes())
            fresh = current.not_valid_after_utc - datetime.now(UTC) > RENEW_WITH
            if (
                fresh
                and current.extensions.get_extension_for_class(x509.SubjectAlternativeName).value == names
            ):
                return file
        key = new_ec_key()
        certificate = (
            _builder("fedinspect", key, CERTIFICATE_LIFE, signs=False)
            .add_extension(names, critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(
                x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), critical=False
            )
            .sign(self._key, hashes.SHA256())
        )
        write_file(file, private_pem(key) + certificate.public_bytes(Encoding.PEM), private=True)
        return file


@dataclass(frozen=True)
class OwnCertificate:
    """The operator's files, which the operator renews in place."""

    certificate: Path
    key: Path | None = None
    authority: Path | None = None
    """The company CA that issued it, for invites to pin. A public CA needs none."""

    def to_text(self) -> str:
        return json.dumps(
            [file and str(file.absolute()) for file in (self.certificate, self.key, self.authority)]
        )

    @classmethod
    def from_text(cls, text: str | None) -> Self | None:
        return cls(*(file and Path(file) for file in json.loads(text))) if text else None

    def pinned(self) -> bytes | None:
        try:
            return (
                x509.load_pem_x509_certificate(self.authority.read_bytes()).public_bytes(Encoding.DER)
                if self.authority
                else None
            )
        except ValueError as error:
            raise UserError(f"{self.authority} is not a certificate in PEM format.") from error


class ServerTls:
    """A TLS context that takes up a renewed certificate while it serves."""

    def __init__(self, folder: Path, hosts: Sequence[str], own: OwnCertificate | None) -> None:
        self.context = self._current = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.context.sni_callback = lambda connection, *_: setattr(connection, "context", self._current)
        self._hosts, self._source = hosts, own or Authority(folder)
        self.pinned = (
            self._source.pinned() if isinstance(self._source, OwnCertificate) else self._source.certificate
        )
        self._loaded = b""
        self.pem = b""
        """The chain and its key, for a server that takes no context."""
        self.refresh()

    def refresh(self) -> None:
        source = self._source
        file, key = (
            (source.certificate, source.key)
            if isinstance(source, OwnCertificate)
            else (source.server_file(self._hosts), None)
        )
        if (content := file.read_bytes()) != self._loaded:
            # A new context each time: no handshake may meet a new certificate with the old key.
            renewed = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            try:
                renewed.load_cert_chain(file, key, password="")
            except ssl.SSLError as error:
                raise UserError(
                    f"{file} and its key are not a matching PEM pair without a password."
                ) from error
            self._current = renewed
            self._loaded, self.pem = content, content + (b"\n" + key.read_bytes() if key else b"")
