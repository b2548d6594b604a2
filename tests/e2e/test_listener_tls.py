"""`listen_cert`: a sandbox speaks TLS to the proxy itself, and all else goes inside that."""

import contextlib
import os
import ssl
import sys

import pytest
from cryptography import x509

from harness import API, OPEN, Authority, api_with, head
from harness.client import tls_context
from harness.githost import GitHost
from harness.server import Server
from harness.tcp import Listener, passes, read_to_end, wait_until_backed_up
from harness.websocket import TEXT, Endpoint

HALF_A_HELLO = b"\x16\x03\x01\x02\x00\x01"
CURL = 'curl --silent --show-error --fail --proxy-cacert "$SSL_CERT_FILE"'


class Nested:
    """A socket for TLS inside TLS, which Python's own cannot do."""

    def __init__(self, outer, context, name):
        self.outer, self.incoming, self.outgoing = outer, ssl.MemoryBIO(), ssl.MemoryBIO()
        self.inner = context.wrap_bio(self.incoming, self.outgoing, server_hostname=name)
        self.drive(self.inner.do_handshake)

    def drive(self, step, *arguments):
        while True:
            try:
                return step(*arguments)
            except ssl.SSLWantReadError:
                pass
            finally:
                if self.outgoing.pending:
                    self.outer.sendall(self.outgoing.read())
            data = self.outer.recv(1 << 16)
            self.incoming.write(data) if data else self.incoming.write_eof()

    def sendall(self, data):
        self.drive(self.inner.write, data)

    def recv(self, most):
        return self.drive(self.inner.read, most)

    def __getattr__(self, name):
        return getattr(self.outer, name)


@pytest.fixture
def signer(gate):
    """Signs the listener's certificate, and is keygate's CA too, so the bundle trusts both."""
    made = Authority(gate.folder, "Company root")
    pair = made.mint(["127.0.0.1"], 30)
    gate.settings.update(ca_cert=made.chain_file, ca_key=made.key_file, listen_cert=pair, listen_key=pair)
    return made


def launch(gate, policy=API, **settings):
    """An agent whose connections begin with TLS."""
    agent = gate.launch(policy, **settings)

    def connect():
        connection = gate.connect()
        connection.start_tls(agent.tls, "127.0.0.1")
        connection.start_tls = lambda *how: setattr(connection, "sock", Nested(connection.sock, *how))
        return connection

    agent.connect = connect
    return agent


@pytest.mark.parametrize("version", ["1.1", "2"])
def test_curl_sends_and_gets_megabytes(gate, origin, signer, version):
    content = os.urandom(3 << 20)
    (gate.folder / "sent").write_bytes(content)
    origin.on("/echo", lambda request: request.reply(request.body))
    done = gate.launch().run("sh", "-c", f"""{CURL} --http{version} -T ../sent -o ../got \
        --write-out '%{{http_version}}' -H "Authorization: Bearer $API" https://api.test/echo""")
    assert done.stdout == version and (gate.folder / "got").read_bytes() == content
    assert origin.last.headers["Authorization"] == f"Bearer {gate.keys['api']}"


def test_requests_needs_only_the_environment(gate, signer):
    script = "import requests; print(requests.get('https://api.test/').text)"
    assert gate.launch().run(sys.executable, "-c", script).stdout == "ok\n"


def test_git_clones(gate, origin, signer):
    agent = gate.launch()
    GitHost(origin, gate.folder / "hosted", gate.keys["api"]).start_main()
    agent.env.setdefault("GIT_PROXY_SSL_CAINFO", agent.env["SSL_CERT_FILE"])
    agent.run("sh", "-c", 'git clone "https://git:$API@api.test/project.git"')


def test_plain_http_goes_inside(gate, origin, signer):
    assert launch(gate, OPEN).get("http://api.test/plain").body == b"ok"
    assert (origin.last.target, origin.last.tls) == ("/plain", False)


def test_a_tunnel_goes_inside(gate, signer):
    with contextlib.closing(Listener()) as server:
        gate.hosts["ssh.test:22"] = server.address
        agent = launch(gate, "[rule ssh]\nhost = ssh.test:22\naction = tunnel")
        near, far = agent.tunnel("ssh.test", 22, tls=False), server.accept()
        assert passes(near, far)
        far.send(b"bye")
        far.close()
        assert read_to_end(near) == b"bye"


def test_a_websocket_goes_inside(gate, origin, signer):
    with contextlib.closing(Endpoint(origin)) as endpoint:
        client, server = endpoint.open(launch(gate, api_with(rule="websocket = yes")))
        client.send("question")
        server.send("answer")
        assert (server.receive(), client.receive()) == ((TEXT, b"question"), (TEXT, b"answer"))


@pytest.mark.parametrize("is_whole", [True, False])
def test_the_end_of_a_body_is_told_from_a_failure(gate, origin, signer, is_whole):
    def answer(request):
        request.send(b"HTTP/1.1 200 OK\r\n\r\nsome")
        request.hang_up(close_notify=is_whole)

    origin.on("/", answer)
    connection = launch(gate).tunnel()
    connection.send(head("GET / HTTP/1.0", {"Host": "api.test"}))
    assert connection.response(stream=True).ends_with_error() != is_whole


def test_a_plain_client_and_a_doubting_one_are_told_why(gate, authority, signer):
    agent = gate.launch()
    response = agent.send_connect("api.test:443")
    assert response.status == 400 and "https://" in response.reason and response.connection.ends()
    with pytest.raises(ssl.SSLCertVerificationError):
        gate.connect().start_tls(tls_context(authority.root_file), "127.0.0.1")
    gate.audit.wait_for(detail="the TLS handshake with the proxy failed; does the client trust listen_cert?")


def test_a_stalled_handshake_runs_out_of_time(gate, signer):
    gate.launch(header_timeout="1s")
    silent, stalled = gate.connect(), gate.connect()
    stalled.send(HALF_A_HELLO)
    assert silent.ends() and stalled.ends()


def test_stalled_handshakes_make_room_as_strangers_do(gate, signer):
    gate.write_policy(API, workers=1, header_timeout="1h")
    gate.server = Server(["prlimit", "--nofile=256", *gate.command("serve")], gate.env, gate.folder)
    gate.server.wait_until_ready()
    agent = launch(gate)
    member, stalled = agent.tunnel(), []
    for _ in range(100):
        stalled.append(gate.connect())
        stalled[-1].send(HALF_A_HELLO)
    assert stalled[0].ends() and member.get("/").status == agent.call().status == 200


def test_a_reload_takes_up_a_renewed_certificate_and_keeps_connections(gate, signer):
    agent, pair = launch(gate), gate.settings["listen_cert"]
    earlier = agent.tunnel()
    pair.write_bytes(signer.mint(["127.0.0.1", "renewed.test"], 90).read_bytes())
    gate.cli("reload")
    pair.write_text("half written")
    for command in ["check", "reload"]:
        assert "listen_cert" in gate.cli(command, status=2).output
    names = agent.connect().certificate().extensions.get_extension_for_class(x509.SubjectAlternativeName)
    assert x509.DNSName("renewed.test") in names.value and earlier.get("/").status == 200


def test_revoking_discards_what_is_unsent(gate, origin, signer):
    agent = launch(gate)
    origin.on("/big", lambda request: request.reply(b"x" * 1_000_000))
    stream = agent.get("https://api.test/big", agent.auth(), stream=True)
    wait_until_backed_up(stream.connection.sock)
    assert gate.json("secret", "revoke", "api")["streams_cut"] == 1
    assert stream.connection.is_reset() and stream.ends_with_error()


def test_a_jails_own_listener_stays_plain(laptop, authority):
    pair = laptop.write("listener.pem", authority.mint(["127.0.0.1"], 30).read_text())
    laptop.settings.update(listen_cert=pair, listen_key=pair)
    laptop.open()
    assert laptop.run("--", "curl", "--silent", "https://api.test/").stdout == "ok"
