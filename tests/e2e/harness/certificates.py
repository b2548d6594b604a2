"""Certificate authorities and server certificates, made afresh for each run."""

import datetime
import ipaddress
import ssl
import threading
import uuid

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

SIGNS_CERTIFICATES = x509.KeyUsage(
    digital_signature=True, content_commitment=False, key_encipherment=False, data_encipherment=False,
    key_agreement=False, key_cert_sign=True, crl_sign=True, encipher_only=False, decipher_only=False)


def pem(certificate):
    return certificate.public_bytes(serialization.Encoding.PEM)


def private_pem(key):
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())


def general_name(name):
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


class Authority:
    """A root, or an intermediate under `parent`. `chain_file` has the signer first and the root last."""

    def __init__(self, folder, name, parent=None, days_left=3650):
        self.folder = folder
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
        self.certificate = (parent or self)._sign(self.subject, self.key, days_left, [
            (x509.BasicConstraints(ca=True, path_length=None), True), (SIGNS_CERTIFICATES, True)])
        self.chain = [self.certificate] + (parent.chain if parent else [])
        self.key_file = self._write(private_pem(self.key))
        self.chain_file = self._write(b"".join(map(pem, self.chain)))
        self.root_file = self._write(pem(self.chain[-1]))
        self._leaves = {}
        self._lock = threading.Lock()

    def server_context(self, *names, days_left=30):
        """A new TLS context whose certificate is for `names`. Negative `days_left` makes it expired."""
        with self._lock:
            if (names, days_left) not in self._leaves:
                self._leaves[names, days_left] = self.mint(names, days_left)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self._leaves[names, days_left])
        return context

    def mint(self, names, days_left):
        key = ec.generate_private_key(ec.SECP256R1())
        subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "Test origin")])
        leaf = self._sign(subject, key, days_left, [
            (x509.SubjectAlternativeName(map(general_name, names)), False),
            (x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), False)])
        return self._write(private_pem(key) + b"".join(map(pem, [leaf] + self.chain[:-1])))

    def client(self, name, days_left=30, key=None):
        """A client's certificate, its intermediates and its private key, each as PEM text."""
        key = key or ec.generate_private_key(ec.SECP256R1())
        subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
        usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])
        leaf = self._sign(subject, key, days_left, [(usage, False)])
        return [each.decode() for each in [*map(pem, [leaf] + self.chain[:-1]), private_pem(key)]]

    def _sign(self, subject, key, days_left, extensions):
        now = datetime.datetime.now(datetime.timezone.utc)
        builder = x509.CertificateBuilder(
            issuer_name=self.subject, subject_name=subject, public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
        ).not_valid_before(now - datetime.timedelta(30)).not_valid_after(now + datetime.timedelta(days_left))
        for extension, critical in extensions + [
            (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False),
            (x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key()), False),
        ]:
            builder = builder.add_extension(extension, critical)
        return builder.sign(self.key, hashes.SHA256())

    def _write(self, content):
        path = self.folder / f"{uuid.uuid4().hex}.pem"
        path.touch(mode=0o600)
        path.write_bytes(content)
        return path
