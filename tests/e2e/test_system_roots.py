"""The bundle has the system's roots, wherever the distribution keeps them."""

import subprocess
from pathlib import Path

import pytest

LAYOUTS = {
    "Debian": "ssl/certs/ca-certificates.crt",
    "Fedora 44": "pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "RHEL 9": "pki/tls/certs/ca-bundle.crt",
    "SUSE": "ssl/ca-bundle.pem",
    "Alpine": "ssl/cert.pem",
}


@pytest.mark.namespace
def test_the_roots_are_found_in_each_layout_and_their_absence_is_told(homes, authority):
    roots = Path(authority.root_file).read_text()
    for name, place in [*LAYOUTS.items(), ("none", None)]:
        subprocess.run(["mount", "-t", "tmpfs", "none", "/etc"], check=True)
        Path("/etc/ssl/certs").mkdir(parents=True)
        Path("/etc", LAYOUTS["Debian"]).write_text("# no certificate\n")
        if place:
            Path("/etc", place).parent.mkdir(parents=True, exist_ok=True)
            Path("/etc", place).write_text(roots.rstrip())
        fresh = homes(name)
        said = fresh.cli("init").stderr
        subprocess.run(["umount", "/etc"], check=True)
        own = (fresh.home / "public/ca.pem").read_text()
        assert (fresh.home / "public/bundle.pem").read_text() == (roots if place else "") + own, name
        assert ("CA roots were not found" in said) == (place is None), name


@pytest.mark.namespace
def test_roots_that_cannot_be_read_are_not_passed_over_in_silence(homes, authority):
    roots = Path(authority.root_file).read_text()
    subprocess.run(["mount", "-t", "tmpfs", "none", "/etc"], check=True)
    Path("/etc/ssl/certs").mkdir(parents=True)
    Path("/etc", LAYOUTS["Debian"]).write_text(roots * (5_000_000 // len(roots)))
    Path("/etc", LAYOUTS["Alpine"]).write_text(roots)
    said = homes().cli("init").stderr
    subprocess.run(["umount", "/etc"], check=True)
    assert "ca-certificates.crt is too large, so the bundle may lack" in said
