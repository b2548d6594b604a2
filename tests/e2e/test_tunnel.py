"""`action = tunnel`: bytes that keygate does not read, under the same checks, audit and cutting."""

import contextlib
import random
import socket
import ssl
import struct

import pytest

from harness import API, head, let_time_pass
from harness.client import tls_context
from harness.ports import closed_port
from harness.rules import rule
from harness.tcp import Listener, leftovers, meanwhile, passes, read_exactly, read_to_end

BANNER = b"SSH-2.0-Scripted\r\n"


def tunnel_to(host, *lines):
    return rule("through", "action = tunnel", *lines, host=host)


SSH = tunnel_to("ssh.test:22")


@pytest.fixture
def server(gate):
    """What ssh.test:22 leads to."""
    with contextlib.closing(Listener()) as listener:
        gate.hosts["ssh.test:22"] = listener.address
        yield listener


def open_tunnel(agent, server):
    return agent.tunnel("ssh.test", 22, tls=False), server.accept()


def client_hello(name):
    """A real client's first record."""
    outgoing = ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        tls_context().wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name).do_handshake()
    return outgoing.read()


def in_records(hello, size):
    pieces = [hello[at:at + size] for at in range(5, len(hello), size)]
    return b"".join(hello[:3] + struct.pack("!H", len(piece)) + piece for piece in pieces)


def send_whole(connection, data):
    connection.send(data)


def send_bytewise(connection, data):
    for byte in data:
        connection.send(bytes([byte]))
        let_time_pass(0.0003)  # so that most bytes are read alone


SPLITS = [(1 << 14, send_whole), (50, send_whole), (1, send_whole), (200, send_bytewise)]


def test_a_pinned_client_sees_the_origins_own_certificate(gate, origin, authority):
    agent = gate.launch(API + tunnel_to("other.test"))
    tunnel = agent.tunnel("other.test", tls=False)
    tunnel.start_tls(tls_context(authority.root_file), "other.test")
    assert tunnel.certificate().issuer == authority.subject
    assert tunnel.get("/", agent.auth()).body == b"ok"
    assert origin.last.headers["Authorization"] == f"Bearer {agent.placeholder()}"
    assert agent.tunnel("api.test").certificate().issuer != authority.subject


def test_a_server_may_speak_first_and_the_log_has_both_ends_of_it(gate, server):
    near, far = open_tunnel(gate.launch(SSH), server)
    line = gate.audit.last(event="request")
    assert line.items() >= {
        "sandbox": "agent", "method": "CONNECT", "host": "ssh.test", "port": 22, "decision": "tunnel",
        "rule": "through", "effect": "submit"}.items()
    assert not line.keys() & {"path", "credentials", "code"}
    far.send(BANNER)
    assert read_exactly(near, len(BANNER)) == BANNER
    near.send(b"hello")
    assert read_exactly(far, 5) == b"hello"
    near.sock.shutdown(socket.SHUT_WR)
    far.close()
    assert read_to_end(near) == b""
    line = gate.audit.response_to(host="ssh.test")
    assert (line["end"], line["bytes_up"], line["bytes_down"]) == ("complete", 5, len(BANNER))
    assert line["address"].startswith("127.0.0.1")


def test_bytes_and_a_half_close_may_come_before_the_connect_is_answered(gate, server):
    agent = gate.launch(SSH)
    near = agent.connect()
    near.send(head("CONNECT ssh.test:22 HTTP/1.1", {"Host": "ssh.test:22", **agent.login}) + BANNER)
    near.sock.shutdown(socket.SHUT_WR)
    assert near.response("CONNECT").status == 200
    far = server.accept()
    assert read_to_end(far) == BANNER
    far.send(b"answer")
    far.close()
    assert read_to_end(near) == b"answer"


@pytest.mark.parametrize("closer", ["client", "origin"])
def test_a_half_close_passes_and_the_other_direction_goes_on(gate, server, closer):
    ends = open_tunnel(gate.launch(SSH), server)
    first, second = ends if closer == "client" else reversed(ends)
    first.send(b"that is all")
    first.sock.shutdown(socket.SHUT_WR)
    assert read_to_end(second) == b"that is all"
    second.send(b"a late answer")
    second.close()
    assert read_to_end(first) == b"a late answer"
    assert gate.audit.response_to(host="ssh.test")["end"] == "complete"


@pytest.mark.parametrize("breaker, end", [("client", "client_closed"), ("origin", "upstream_failed")])
def test_a_reset_is_not_passed_off_as_an_orderly_end(gate, server, breaker, end):
    ends = open_tunnel(gate.launch(SSH), server)
    assert passes(*ends)
    first, second = ends if breaker == "client" else reversed(ends)
    first.reset()
    with pytest.raises(ConnectionResetError):
        second.read_some()
    assert gate.audit.response_to(host="ssh.test")["end"] == end


def test_many_megabytes_pass_both_ways_at_once(gate, server):
    near, far = open_tunnel(gate.launch(SSH), server)
    up, down = BANNER + random.Random(1).randbytes(24 << 20), random.Random(2).randbytes(24 << 20)

    def upload():
        near.send(up)
        near.sock.shutdown(socket.SHUT_WR)

    # The upload is not read until the download is over, so it backs up all the way.
    with meanwhile(upload), meanwhile(far.send, down):
        intact = [read_exactly(near, len(down)) == down, read_to_end(far) == up]
    assert intact == [True, True]
    far.close()
    line = gate.audit.response_to(host="ssh.test")
    assert (line["bytes_up"], line["bytes_down"]) == (len(up), len(down))


def test_a_quiet_tunnel_outlives_header_timeout_but_not_idle_timeout(gate, server):
    near, far = open_tunnel(gate.launch(SSH, header_timeout="1s", workers=1), server)
    assert gate.connect().ends(), "a younger connection has run into header_timeout"
    assert passes(near, far)
    gate.reload(SSH, idle_timeout="1s")
    assert near.ends()
    assert gate.audit.response_to(host="ssh.test")["end"] == "timeout"


def test_a_hello_for_another_host_is_reset_before_it_reaches_the_origin(gate, server):
    agent = gate.launch(SSH)
    for size, send in SPLITS:
        near, far = open_tunnel(agent, server)
        send(near, in_records(client_hello("denied.test"), size))
        assert near.is_reset()
        assert leftovers(far) == b""
        line = gate.audit.response_to(host="ssh.test")
        assert (line["code"], line["end"], line["bytes_up"]) == ("host_mismatch", "cut", 0)


def test_a_hello_for_the_target_or_for_no_name_arrives_as_it_was_sent(gate, server):
    agent = gate.launch(SSH)
    cases = [("ssh.test", *split) for split in SPLITS] + [(name, *SPLITS[0]) for name in ["SSH.Test", None]]
    for name, size, send in cases:
        near, far = open_tunnel(agent, server)
        hello = in_records(client_hello(name), size)
        send(near, hello)
        assert read_exactly(far, len(hello)) == hello
        assert passes(near, far)


def test_tls_that_does_not_start_with_a_readable_hello_is_reset(gate, server):
    agent = gate.launch(SSH)
    warning_alert = b"\x15\x03\x01\x00\x02\x01\x5a"
    for first in [warning_alert + client_hello("denied.test"), b"\x16\x03\x01\x00\x05\x01\x00\x00\x01\x00"]:
        near, far = open_tunnel(agent, server)
        near.send(first)
        assert near.is_reset()
        assert leftovers(far) == b""
        assert gate.audit.response_to(host="ssh.test")["code"] == "bad_request"


def test_a_private_address_needs_a_network_that_covers_it(gate, server, resolver):
    resolver.add("site.test", "127.0.0.1")
    targets = [f"site.test:{server.port}", server.address]
    agent = gate.launch(tunnel_to(", ".join(targets)))
    for target in targets:
        assert agent.send_connect(target).refusal == (403, "private_address")
        assert gate.audit.last(event="request").items() >= {"decision": "deny", "method": "CONNECT"}.items()
    assert not server.has_caller
    gate.reload(tunnel_to(", ".join(targets), "network = 127.0.0.1/32"))
    for target in targets:
        assert passes(agent.send_connect(target).connection, server.accept())


def test_a_tunnel_never_leads_back_to_keygate(gate):
    agent = gate.launch(SSH)
    itself = "%s:%d" % gate.address
    gate.reload(tunnel_to(itself, "network = 127.0.0.1/32"))
    assert agent.send_connect(itself).refusal == (403, "private_address")


def test_a_failure_to_connect_answers_the_connect(gate):
    with closed_port() as closed:
        gate.hosts["ssh.test:22"] = "%s:%d" % closed.getsockname()
        agent = gate.launch(tunnel_to("ssh.test:22, missing.test:22"))
        assert agent.send_connect("ssh.test:22").refusal == (502, "upstream_unreachable")
        assert agent.send_connect("missing.test:22").refusal == (502, "dns_failed")


def test_a_deny_rule_wins_and_other_ports_and_plain_requests_are_not_tunnelled(gate, origin, server):
    agent = gate.launch(tunnel_to("*.test:22, other.test:80") + rule("no", "action = deny", host="ssh.test"))
    assert agent.get("https://ssh.test:22/").refusal == (403, "denied")
    assert agent.get("https://other.test/").refusal == (403, "no_rule")
    assert agent.get("http://other.test/").refusal == (403, "no_rule")
    assert not server.has_caller and origin.connections == 0


@pytest.mark.parametrize("command, code", [
    ("sandbox revoke agent", "sandbox_revoked"), ("pause agent", "paused"),
])
def test_an_ending_cuts_the_sandboxs_tunnel_and_refuses_the_next(gate, server, command, code):
    agent = gate.launch(SSH)
    near, far = open_tunnel(agent, server)
    neighbours = open_tunnel(gate.sandbox("neighbour"), server)
    assert passes(near, far)
    assert gate.json(*command.split())["streams_cut"] == 1
    assert near.is_reset()
    assert leftovers(far) == b""
    line = gate.audit.response_to(sandbox="agent")
    assert (line["end"], line["code"]) == ("cut", code)
    assert agent.send_connect("ssh.test:22").refusal == (403, code)
    assert not server.has_caller
    assert passes(*neighbours)


def test_a_reload_cuts_a_tunnel_only_if_it_forbids_it(gate, server):
    agent = gate.launch(SSH)
    for policy, code in [
        (API, "no_rule"),
        (rule("intercepted", host="ssh.test:22"), "no_rule"),
        (SSH + rule("no", "action = deny", host="127.0.0.0/8"), "denied"),
    ]:
        gate.reload(SSH)
        near, far = open_tunnel(agent, server)
        gate.reload(SSH + API)
        assert passes(near, far)
        gate.reload(policy)
        assert near.is_reset()
        assert leftovers(far) == b""
        line = gate.audit.response_to(host="ssh.test")
        assert (line["end"], line["code"]) == ("cut", code)


def test_a_tunnel_counts_against_max_connections(gate, server):
    agent = gate.launch(SSH + "[profile default]\nrules = through\nmax_connections = 1")
    ends = open_tunnel(agent, server)
    assert agent.send_connect("ssh.test:22").refusal == (503, "overloaded")
    assert passes(*ends)


def test_a_tunnel_that_would_bypass_the_policy_is_an_error(gate):
    reads = rule("reads", "method = GET", host="site.test")
    for policy, words in [
        *[(tunnel_to("site.test", line), "a tunnel is not read")
          for line in ["method = GET", "path = /a", "query = a=b", "websocket = yes"]],
        (API + tunnel_to("site.test", "credential = api"), "a tunnel is not read"),
        *[(API + tunnel_to(host), "credential 'api'") for host in ["API.test:443", "*.test", "*"]],
        (tunnel_to("api.test") + "[credential api]\nhost = *.test", "credential 'api'"),
        (tunnel_to("site.test") + rule("login", "path = /a", "capture = /t", "capture_host = site.test"),
         "credential 'login.token'"),
        (reads + tunnel_to("site.test"), "rule 'reads'"),
        (tunnel_to("*.test") + reads, "rule 'reads'"),
        (rule("reads", "query_only = page", host="site.test") + tunnel_to("site.test"), "rule 'reads'"),
        (rule("reads", "path = /a", host="http://site.test") + tunnel_to("site.test:80"), "rule 'reads'"),
        (rule("no", "path = /a", "action = deny", host="site.test") + tunnel_to("site.test:22"), "rule 'no'"),
    ]:
        gate.write_policy(policy)
        output = gate.cli("check", status=2).output
        assert words in output and "keygate.ini:" in output, policy


def test_a_tunnel_may_share_a_host_on_another_port_or_in_another_profile(gate):
    reads = rule("reads", "method = GET", host="site.test")
    apart = "[profile default]\nrules = reads\n[profile pinned]\nrules = through"
    for policy in [
        API + tunnel_to("api.test:22"),
        reads + tunnel_to("site.test:22"),
        reads + tunnel_to("site.test") + apart,
        rule("no", "path = /a", "action = deny", host="site.test:443") + tunnel_to("site.test:22"),
    ]:
        gate.write_policy(policy)
        assert "error" not in gate.cli("check").stderr


def test_explain_judges_a_connect_without_the_network(gate, server, resolver):
    gate.write_policy(tunnel_to("ssh.test:22, site.test:22"))
    verdict = gate.explain("CONNECT", "ssh.test:22")
    assert (verdict["decision"], verdict["rule"], verdict["effect"]) == ("tunnel", "through", "submit")
    assert gate.explain("CONNECT", "ssh.test:23")["code"] == "no_rule"
    assert gate.explain("--address", "127.0.0.1", "CONNECT", "site.test:22")["code"] == "private_address"
    assert "through" in gate.cli("explain", "CONNECT", "ssh.test:22", status=1).stdout
    assert not server.has_caller and resolver.queries == []


def test_a_conditional_deny_on_an_address_range_stops_a_tunnel_into_it(gate, server):
    agent = gate.launch(API + SSH + rule("no", "method = DELETE", "action = deny", host="127.0.0.0/8"))
    assert agent.send_connect("ssh.test:22").refusal == (403, "denied")
    assert not server.has_caller
    assert agent.call().status == 200
