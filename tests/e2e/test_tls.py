"""The certificates that keygate mints, and its handshakes on both sides."""

import datetime
import glob
import ipaddress
import ssl

import pytest
from cryptography import x509

from harness import API, OPEN, Authority, head
from harness.client import tls_context

DAY = datetime.timedelta(days=1)


def now():
    return datetime.datetime.now(datetime.timezone.utc).replace(tzinfo=None)


def names_in(leaf):
    return list(leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value)


def test_a_leaf_has_what_strict_clients_demand(gate):
    leaf = gate.launch().tunnel().certificate()
    ca = x509.load_pem_x509_certificate((gate.home / "public/ca.pem").read_bytes())
    assert names_in(leaf) == [x509.DNSName("api.test")]
    assert leaf.serial_number > 0 and len(leaf.subject) > 0
    assert x509.OID_SERVER_AUTH in leaf.extensions.get_extension_for_class(x509.ExtendedKeyUsage).value
    assert (leaf.extensions.get_extension_for_class(x509.AuthorityKeyIdentifier).value.key_identifier
            == ca.extensions.get_extension_for_class(x509.SubjectKeyIdentifier).value.digest)
    assert ca.extensions.get_extension_for_class(x509.BasicConstraints).critical
    assert ca.extensions.get_extension_for_class(x509.KeyUsage).value.key_cert_sign


def test_a_client_whose_clock_is_a_day_behind_accepts_leaf_and_ca(gate):
    leaf = gate.launch().tunnel().certificate()
    ca = x509.load_pem_x509_certificate((gate.home / "public/ca.pem").read_bytes())
    assert max(leaf.not_valid_before, ca.not_valid_before) < now() - DAY


def test_a_cached_leaf_is_minted_again_when_the_clock_passes_its_end(release_gate, tmp_path):
    libraries = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
    if not libraries:
        pytest.skip("needs the faketime package")
    gate, clock = release_gate, tmp_path / "clock"
    clock.write_text("+0\n")
    gate.write_policy(API, workers=1)
    gate.serve(env={"LD_PRELOAD": libraries[0], "FAKETIME_TIMESTAMP_FILE": str(clock),
                    "FAKETIME_NO_CACHE": "1", "FAKETIME_DONT_FAKE_MONOTONIC": "1"})
    agent = gate.sandbox("agent", "--ttl", "1000d")
    later = agent.tunnel().certificate().not_valid_after + DAY
    (tmp_path / "next").write_text(f"+{int((later - now()).total_seconds())}\n")
    (tmp_path / "next").replace(clock)
    tunnel = agent.tunnel(tls=False)
    tunnel.start_tls(tls_context(), "api.test")
    assert tunnel.certificate().not_valid_before < later < tunnel.certificate().not_valid_after


def test_an_address_gets_a_leaf_for_that_address(gate, origin):
    agent = gate.launch(f"[rule ip]\nhost = {origin.address}\nnetwork = 127.0.0.1/32")
    tunnel = agent.tunnel(origin.host, origin.port)
    assert names_in(tunnel.certificate()) == [x509.IPAddress(ipaddress.ip_address(origin.host))]
    assert tunnel.get("/").status == 200
    assert origin.last.sni is None


def test_a_name_too_long_for_a_common_name_gets_a_leaf(gate, origin):
    name = f"{'a' * 60}.{'b' * 60}.api.test"
    gate.hosts[name] = origin.address
    assert gate.launch("[rule deep]\nhost = *.api.test").get(f"https://{name}/").status == 200
    assert origin.last.sni == name


def test_a_company_intermediate_signs_and_is_sent_with_the_leaf(gate, tmp_path):
    root = Authority(tmp_path, "Company root")
    signer = Authority(tmp_path, "Company proxy", parent=root)
    tunnel = gate.launch(ca_cert=signer.chain_file, ca_key=signer.key_file).tunnel(tls=False)
    tunnel.start_tls(tls_context(root.root_file), "api.test")
    assert tunnel.certificate().issuer == signer.subject
    assert tunnel.get("/").status == 200
    for published in ["ca.pem", "bundle.pem"]:
        assert root.root_file.read_text() in (gate.home / "public" / published).read_text()


def test_a_ca_key_that_does_not_fit_its_certificate_stops_the_start(gate, tmp_path):
    one, another = Authority(tmp_path, "One"), Authority(tmp_path, "Another")
    gate.write_policy(API, ca_cert=one.chain_file, ca_key=another.key_file)
    done = gate.cli("serve", status=None)
    assert done.returncode in (1, 2) and "listening" not in done.stderr


class PacedTls:
    """A TLS client whose records wait in `outgoing`, so that a test decides what shares a write."""

    def __init__(self, agent, connection):
        self.connection = connection
        self.incoming, self.outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.tls = agent.tls.wrap_bio(self.incoming, self.outgoing, server_hostname="api.test")

    def drive(self, step):
        while True:
            try:
                return step()
            except ssl.SSLWantReadError:
                self.connection.send(self.outgoing.read())
                data = self.connection.read_some()
                assert data, "keygate hung up"
                self.incoming.write(data)

    def finish_and_get(self):
        self.drive(self.tls.do_handshake)
        self.tls.write(head("GET / HTTP/1.1", {"Host": "api.test"}))
        return self.drive(self.tls.read)


def test_finished_and_the_first_request_in_one_write(gate):
    agent = gate.launch()
    assert PacedTls(agent, agent.tunnel(tls=False)).finish_and_get().startswith(b"HTTP/1.1 200")


def test_connect_and_the_client_hello_in_one_write(gate):
    agent = gate.launch()
    connection = agent.connect()
    client = PacedTls(agent, connection)
    with pytest.raises(ssl.SSLWantReadError):
        client.tls.do_handshake()
    connect = head("CONNECT api.test:443 HTTP/1.1", {"Host": "api.test:443", **agent.login})
    connection.send(connect + client.outgoing.read())
    assert connection.response("CONNECT").status == 200
    assert client.finish_and_get().startswith(b"HTTP/1.1 200")


def test_a_client_limited_to_tls_1_2_is_served(gate):
    agent = gate.launch()
    agent.tls.maximum_version = ssl.TLSVersion.TLSv1_2
    tunnel = agent.tunnel()
    assert (tunnel.sock.version(), tunnel.get("/").status) == ("TLSv1.2", 200)


def test_a_client_that_sends_no_sni_gets_the_connect_targets_leaf(gate, origin):
    tunnel = gate.launch().tunnel(tls=False)
    tunnel.start_tls(tls_context(), None)
    assert names_in(tunnel.certificate()) == [x509.DNSName("api.test")]
    assert tunnel.get("/").status == 200
    assert origin.last.sni == "api.test"


def test_a_client_that_rejects_the_leaf_does_no_harm(gate, authority):
    agent = gate.launch()
    with pytest.raises(ssl.SSLCertVerificationError):
        agent.tunnel(tls=False).start_tls(tls_context(authority.root_file), "api.test")
    assert agent.call().status == 200


def test_an_origin_is_not_trusted_without_upstream_ca(gate, origin):
    del gate.settings["upstream_ca"]
    assert gate.launch().call().refusal == (502, "upstream_tls")
    assert origin.requests == []


def test_a_session_with_one_name_does_not_vouch_for_another_on_the_same_address(gate, origins, authority):
    shared = origins(context=authority.server_context("api.test"))
    gate.hosts.update({"api.test": shared.address, "other.test": shared.address})
    agent = gate.launch(OPEN + "host = other.test", workers=1)
    assert agent.get("https://api.test/").status == 200
    assert agent.get("https://other.test/").refusal == (502, "upstream_tls")
    assert len(shared.requests) == 1
