"""SOCKS5 on the proxy's port: another way in to the same login, interception and tunnels."""

import contextlib
import select
import time
from ipaddress import ip_address

import pytest

from harness import API, OPEN, PATIENCE, head, let_time_pass, socks
from harness.ports import closed_port, needs_ipv6
from harness.tcp import Listener, leftovers, passes, read_exactly

SSH = """
    [rule ssh]
    host = ssh.test:22
    action = tunnel
"""


@pytest.fixture
def server(gate):
    """What ssh.test:22 leads to."""
    with contextlib.closing(Listener()) as listener:
        gate.hosts["ssh.test:22"] = listener.address
        yield listener


def opening(agent, host, port):
    """All that a client says up to its first byte of payload."""
    return socks.greeting(socks.LOGIN) + socks.login(agent.name, agent.token) + socks.request(host, port)


def is_granted(connection):
    return (socks.read_method(connection) == socks.LOGIN and socks.read_login_accepted(connection)
            and socks.read_reply(connection) == socks.SUCCEEDED)


def test_a_login_leads_into_interception_and_the_swap(gate, origin):
    agent = gate.launch()
    connection = socks.connect(agent)
    assert connection.get("/v1", agent.auth()).body == b"ok"
    assert origin.last.headers["Authorization"] == f"Bearer {gate.keys['api']}"
    line = gate.audit.last(event="request")
    assert (line["sandbox"], line["host"], line["path"]) == ("agent", "api.test", "/v1")
    assert connection.get("/", {"Host": "other.test"}).refusal == (400, "host_mismatch")


def test_a_refusal_answers_the_inner_request(gate, origin, resolver):
    agent = gate.launch()
    assert socks.connect(agent, "unknown.test").get("/").refusal == (403, "no_rule")
    gate.cli("sandbox", "revoke", "agent")
    assert socks.connect(agent).get("/", agent.auth()).refusal == (403, "sandbox_revoked")
    assert (origin.connections, resolver.queries) == (0, [])


def test_a_wrong_login_is_refused_and_what_follows_it_is_ignored(gate, server):
    agent, neighbour = gate.launch(SSH), gate.sandbox("neighbour")
    logins = [("agent", "wrong"), ("agent", ""), ("", ""), ("agent", agent.token[:-1]),
              ("agent", agent.token + "\0"), ("agent", neighbour.token), ("u" * 255, "p" * 255)]
    for user, password in logins:
        connection = agent.connect()
        connection.send(socks.greeting(socks.LOGIN) + socks.login(user, password)
                        + socks.request("ssh.test", 22))
        assert socks.read_method(connection) == socks.LOGIN
        assert not socks.read_login_accepted(connection)
        assert connection.ends()
    assert not server.has_caller
    gate.stop()
    assert len(gate.audit.lines(decision="deny", code="proxy_auth_required")) == len(logins)


def test_a_client_that_offers_no_login_is_turned_away(gate):
    agent = gate.launch()
    for methods in [[socks.NO_LOGIN], [socks.GSSAPI], []]:
        connection = agent.connect()
        connection.send(socks.greeting(*methods) + socks.request("api.test", 443))
        assert socks.read_method(connection) == socks.NO_METHOD
        assert connection.ends()


@pytest.mark.namespace
def test_a_sandbox_that_is_known_by_its_address_needs_no_login(gate):
    gate.launch(OPEN)
    gate.sandbox("known", "--from", "10.77.0.5/32", "--ttl", "1h")
    connection = gate.connect("10.77.0.5")
    connection.send(socks.greeting(socks.NO_LOGIN) + socks.request("api.test", 80))
    assert (socks.read_method(connection), socks.read_reply(connection)) == (socks.NO_LOGIN, socks.SUCCEEDED)
    assert connection.get("/", {"Host": "api.test"}).status == 200
    assert gate.audit.last(event="request")["sandbox"] == "known"


@pytest.mark.parametrize("host, written", [
    ("127.0.0.1", "127.0.0.1"), pytest.param("::1", "[::1]", marks=needs_ipv6),
])
def test_an_address_is_judged_alike_in_binary_and_as_a_name(gate, origins, host, written):
    origin = origins(host=host)
    site = f"[rule site]\nhost = {written}:{origin.port}\n"
    agent = gate.launch(site)
    for form in [ip_address(host), host]:
        assert socks.connect(agent, form, origin.port).get("/").refusal == (403, "private_address")
    assert origin.connections == 0
    gate.reload(site + "network = 127.0.0.1/32, ::1/128")
    for form in [ip_address(host), host]:
        assert socks.connect(agent, form, origin.port).get("/").status == 200


def test_a_client_that_resolves_names_itself_gets_no_key(gate, origin):
    agent = gate.launch()
    reply, connection = socks.ask(agent, ip_address(origin.host), origin.port)
    assert reply == socks.SUCCEEDED
    connection.start_tls(agent.tls, "api.test")
    assert connection.get("/", {"Host": "api.test", **agent.auth()}).refusal == (400, "host_mismatch")
    assert origin.connections == 0


def test_a_tunnel_rule_applies_and_a_revocation_cuts_it(gate, server):
    agent = gate.launch(SSH)
    near, far = socks.connect(agent, "SSH.test", 22, tls=False), server.accept()
    far.send(b"banner")
    assert read_exactly(near, 6) == b"banner"
    assert passes(near, far)
    line = gate.audit.last(event="request")
    assert (line["decision"], line["method"], line["host"]) == ("tunnel", "CONNECT", "ssh.test")
    assert gate.json("sandbox", "revoke", "agent")["streams_cut"] == 1
    assert near.is_reset()


def test_a_refused_tunnel_gets_a_reply_code_and_nothing_more(gate, server):
    def answer(host, port):
        reply, connection = socks.ask(agent, host, port)
        assert connection.ends()
        return reply

    with closed_port() as closed:
        gate.hosts["closed.test:22"] = "%s:%d" % closed.getsockname()
        agent = gate.launch(SSH + f"host = closed.test:22, missing.test:22, {server.address}")
        assert answer("closed.test", 22) == socks.UNREACHABLE
    assert answer("missing.test", 22) == socks.UNREACHABLE
    assert answer(ip_address("127.0.0.1"), server.port) == socks.NOT_ALLOWED
    gate.cli("pause", "agent")
    assert answer("ssh.test", 22) == socks.NOT_ALLOWED
    assert gate.audit.last(event="request")["code"] == "paused"
    assert not server.has_caller


def test_other_commands_and_invalid_targets_are_refused(gate, server, resolver):
    agent = gate.launch(SSH)
    cases = [(("ssh.test", 22, command), socks.UNKNOWN_COMMAND)
             for command in [socks.BIND, socks.UDP_ASSOCIATE, 0, 255]]
    cases += [((host, 22), socks.FAILED)
              for host in ["", "ssh.test\0.other.test", "ssh.test\r\nX: y", b"\xff.test", "a" * 255]]
    cases += [(("ssh.test", 0), socks.FAILED)]
    for request, expected in cases:
        reply, connection = socks.ask(agent, *request)
        assert reply == expected, request
        assert connection.ends()
    assert not server.has_caller and resolver.queries == []
    gate.stop()
    assert len(gate.audit.lines(sandbox="agent", decision="deny", code="bad_request")) == len(cases)


def test_a_malformed_message_ends_the_connection(gate):
    agent = gate.launch()
    connection = agent.connect()
    connection.send(socks.greeting(socks.LOGIN) + socks.request("api.test", 443))
    assert leftovers(connection) == bytes([5, socks.LOGIN])
    wrong_version, unknown_address_type = b"\x04" + socks.request("api.test", 443)[1:], b"\x05\x01\x00\x09"
    for request in [wrong_version, unknown_address_type]:
        connection = socks.logged_in(agent)
        connection.send(request)
        assert connection.ends()


def test_messages_may_come_byte_by_byte(gate):
    agent = gate.launch()
    connection = agent.connect()
    for byte in opening(agent, "api.test", 443):
        connection.send(bytes([byte]))
        let_time_pass(0.002)  # so that most bytes are read alone
    assert is_granted(connection)
    connection.start_tls(agent.tls, "api.test")
    assert connection.get("/", {"Host": "api.test"}).status == 200


def test_messages_and_payload_may_come_in_one_write(gate, server):
    agent = gate.launch(OPEN + SSH)
    intercepted, tunnelled = agent.connect(), agent.connect()
    intercepted.send(opening(agent, "api.test", 80) + head("GET / HTTP/1.1", {"Host": "api.test"}))
    tunnelled.send(opening(agent, "ssh.test", 22) + b"banner")
    assert is_granted(intercepted) and is_granted(tunnelled)
    assert intercepted.response().body == b"ok"
    assert read_exactly(server.accept(), 6) == b"banner"


def test_a_client_that_stalls_or_trickles_before_its_request_is_dropped(gate):
    agent = gate.launch(API, header_timeout="1s")
    whole = opening(agent, "api.test", 443)
    stalled = [agent.connect() for _ in range(4)]
    for connection, sent in zip(stalled, [1, 3, 6, len(whole) - 1]):
        connection.send(whole[:sent])
    trickling, deadline = agent.connect(), time.monotonic() + PATIENCE
    trickling.send(b"\x05\xff")
    with contextlib.suppress(ConnectionError):
        while not trickling.poll(select.POLLRDHUP, 0.2):
            assert time.monotonic() < deadline, "each byte renewed the deadline"
            trickling.send(b"\x02")
    for connection in stalled:
        assert connection.poll(select.POLLRDHUP, PATIENCE)
