"""Throwaway P-256 certificates, made by the openssl program."""

from dataclasses import dataclass
from pathlib import Path

from processes import output_of


@dataclass(frozen=True)
class Identity:
    certificate: Path
    key: Path


def make_authority(stem: Path) -> Identity:
    return _make(stem, stem.name, ["basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign"])


def make_leaf(stem: Path, host: str, authority: Identity, *other_hosts: str) -> Identity:
    names = ",".join(f"DNS:{name}" for name in (host, f"*.{host}", *other_hosts))
    extensions = [f"subjectAltName={names}", "extendedKeyUsage=serverAuth"]
    return _make(stem, host, extensions, "-CA", authority.certificate, "-CAkey", authority.key)


def _make(stem: Path, name: str, extensions: list[str], *signer: str | Path) -> Identity:
    # haproxy looks for a certificate's key under this name.
    identity = Identity(stem.with_suffix(".pem"), stem.with_suffix(".pem.key"))
    command: list[str | Path] = ["openssl", "req", "-x509", "-config", "/dev/null", "-subj", f"/CN={name}"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-days", "2"]
    for extension in extensions:
        command += ["-addext", extension]
    output_of(*command, *signer, "-out", identity.certificate, "-keyout", identity.key)
    return identity
