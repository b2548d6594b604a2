"""WebSocket: judged and swapped at the handshake, then relayed, scrubbed and cut like any stream."""

import random

import pytest

from harness import API, api_with, head, wait_for
from harness.tcp import leftovers, meanwhile
from harness.websocket import (
    BINARY, CLIENT_MASK, CLOSE, CONTINUATION, HANDSHAKE, PING, PONG, TEXT, UPGRADE, End, frame)

# other.test has no credential, so nothing from it is scrubbed.
SOCKETS = api_with(rule="websocket = yes") + """
    [rule other]
    host = other.test, http://other.test
    websocket = yes
"""
KEYED_MESSAGES = api_with(credential="in = message:/auth/token", rule="websocket = yes")
URLS = ["https://api.test/socket", "https://other.test/socket", "http://other.test/socket"]
DEFLATE = {"Sec-WebSocket-Extensions": "permessage-deflate"}
GOING_AWAY = (1001).to_bytes(2, "big")


def talks(client, server):
    client.send("question")
    server.send("answer")
    return (server.receive(), client.receive()) == ((TEXT, b"question"), (TEXT, b"answer"))


def stars(key):
    return b"*" * len(key)


def test_the_key_is_swapped_at_the_handshake_and_not_in_messages(gate, origin, endpoint):
    agent = gate.launch(SOCKETS)
    endpoint.fields = {"Sec-WebSocket-Protocol": "chat"}
    client, server = endpoint.open(agent, {**agent.auth(), "Sec-WebSocket-Protocol": "chat, other"})
    assert origin.last.headers["Authorization"] == f"Bearer {gate.keys['api']}"
    assert {name: origin.last.headers[name] for name in HANDSHAKE} == HANDSHAKE
    assert origin.last.headers["Sec-WebSocket-Protocol"] == "chat, other"
    assert client.handshake.headers["Sec-WebSocket-Protocol"] == "chat"
    client.send(agent.placeholder())
    assert server.receive() == (TEXT, agent.placeholder().encode())


def test_a_key_is_swapped_in_its_place_in_a_message(gate, origin, endpoint):
    agent = gate.launch(KEYED_MESSAGES)
    client, server = endpoint.open(agent, DEFLATE)
    assert gate.audit.last(event="request")["credentials"] == ["api"]
    login = '{"note": "%s", "auth": {"token": "Bearer %s"}}'
    sent = login % (agent.placeholder(), agent.placeholder())
    client.send(sent[:-20], final=False)
    client.send("meanwhile", PING)
    for byte in frame(sent[-20:], CONTINUATION, mask=b"abcd"):
        client.wire.send(bytes([byte]))
    assert server.receive() == (TEXT, (login % (agent.placeholder(), gate.keys["api"])).encode())
    assert server.pings == [b"meanwhile"]
    sounds = [b"\1" + random.Random(size).randbytes(size) for size in [0, 124, 125, 65535, 2 << 20]] + [b""]
    with meanwhile(client.wire.send, b"".join(frame(each, BINARY, mask=CLIENT_MASK) for each in sounds * 2)):
        assert [server.receive() for _ in sounds * 2] == [(BINARY, each) for each in sounds * 2]
    assert gate.json("secret", "revoke", "api")["streams_cut"] == 1


def test_no_key_goes_into_a_control_frame_which_any_server_echoes(gate, endpoint):
    agent = gate.launch(KEYED_MESSAGES)
    client, server = endpoint.open(agent)
    login = ('{"auth":{"token":"%s"}}' % agent.placeholder()).encode()
    client.send(login, PING)
    client.send("after")
    assert server.receive() == (TEXT, b"after")
    assert server.pings == [login]
    farewell = b"\r\n" + login  # which is both the status 3338 and white space
    client.send(farewell, CLOSE)
    assert server.receive() == (CLOSE, farewell)


@pytest.mark.parametrize("sent, code", [
    (frame('{"auth": {"token": "somebody-elses"}}', mask=CLIENT_MASK), "foreign_credential"),
    (frame('{"auth": {"token": "a", "token": "b"}}', BINARY, mask=CLIENT_MASK), "uninspectable_body"),
    (frame("unmasked"), "bad_request"), (frame("stray", CONTINUATION, mask=CLIENT_MASK), "bad_request"),
    (b"\x81\xff" + (1 << 40).to_bytes(8, "big") + CLIENT_MASK, "uninspectable_body"),
], ids=["foreign", "repeated", "unmasked", "stray", "huge"])
def test_a_message_that_may_hold_another_key_ends_the_socket(gate, endpoint, sent, code):
    client, server = endpoint.open(gate.launch(KEYED_MESSAGES))
    assert talks(client, server)
    client.wire.send(sent)
    assert leftovers(server.wire) == b""
    assert gate.audit.response_to(path="/socket")["code"] == code


def test_upgrade_without_its_connection_option_is_an_ordinary_request(gate, origin):
    assert gate.launch(API).get("https://api.test/", {"Upgrade": "websocket"}).status == 200
    assert "Upgrade" not in origin.last.headers


def test_a_socket_is_logged_from_its_handshake_to_its_close(gate, origin, endpoint):
    agent = gate.launch(SOCKETS)
    client, server = endpoint.open(agent, agent.auth())
    line = gate.audit.last(event="request")
    assert (line["decision"], line["effect"], line["credentials"]) == ("allow", "submit", ["api"])
    client.send(GOING_AWAY, CLOSE)
    assert server.receive() == (CLOSE, GOING_AWAY)
    server.send(GOING_AWAY, CLOSE)
    origin.last.hang_up(close_notify=False)
    assert client.receive() == (CLOSE, GOING_AWAY)
    assert client.wire.read_some() == b""
    line = gate.audit.response_to(path="/socket")
    assert (line["status"], line["end"], line["bytes_up"], line["bytes_down"]) == (101, "complete", 8, 4)


@pytest.mark.parametrize("policy", [API, "[profile default]\ndefault = log"], ids=["rule", "default"])
def test_an_upgrade_is_denied_unless_the_rule_says_websocket(gate, origin, policy):
    agent = gate.launch(policy)
    for upgrade in ["websocket", "WebSocket", "h2c, websocket"]:
        response = agent.get("https://api.test/socket", {**HANDSHAKE, "Upgrade": upgrade})
        assert response.refusal == (403, "denied")
        assert "websocket = yes" in response.json()["detail"]
    assert origin.connections == 0


def test_an_upgrade_is_a_get_without_a_body(gate, origin):
    response = gate.launch(SOCKETS).post("https://api.test/socket", HANDSHAKE, b"body")
    assert response.refusal == (400, "bad_request")
    assert origin.connections == 0


def test_an_origin_may_switch_only_to_the_websocket_that_was_asked_for(gate, origin):
    origin.raw("/unasked", head("HTTP/1.1 101 Switching Protocols", UPGRADE))
    origin.raw("/h2c", head("HTTP/1.1 101 Switching Protocols", {**UPGRADE, "Upgrade": "h2c"}))
    agent = gate.launch(SOCKETS)
    assert agent.get("https://api.test/unasked").refusal == (502, "upstream_protocol")
    assert agent.get("https://api.test/h2c", HANDSHAKE).refusal == (502, "upstream_protocol")


def test_a_first_frame_in_the_same_write_as_the_101_arrives(gate, endpoint):
    endpoint.greeting = frame("welcome")
    agent = gate.launch(SOCKETS)
    for url in URLS:
        client, server = endpoint.open(agent, url=url)
        assert client.receive() == (TEXT, b"welcome")
        assert talks(client, server)


def test_a_length_on_the_101_neither_ends_the_socket_nor_stops_the_scrubbing(gate, endpoint):
    agent = gate.launch(SOCKETS)
    key = gate.keys["api"]
    for endpoint.fields in [{"Content-Length": 0}, {"Content-Length": 2}, {"Transfer-Encoding": "chunked"}]:
        client, server = endpoint.open(agent)
        server.send(key)
        assert client.receive() == (TEXT, stars(key))


def test_a_frame_sent_with_the_handshake_arrives_after_the_101(gate, endpoint):
    tunnel = gate.launch(SOCKETS).tunnel()
    tunnel.send(head("GET /socket HTTP/1.1", {"Host": "api.test", **HANDSHAKE})
                + frame("early", mask=CLIENT_MASK))
    assert tunnel.response().status == 101
    assert endpoint.accept().receive() == (TEXT, b"early")


def test_a_connection_that_has_served_requests_can_be_upgraded(gate, endpoint):
    tunnel = gate.launch(SOCKETS).tunnel()
    assert tunnel.get("/").status == 200
    assert tunnel.get("/socket", HANDSHAKE).status == 101
    assert talks(End(tunnel, is_client=True), endpoint.accept())


@pytest.mark.parametrize("early", [
    frame("early", mask=CLIENT_MASK) + b"\r\n\r\n", head("GET /admin HTTP/1.1", {"Host": "api.test"}),
], ids=["a frame", "a denied request"])
def test_bytes_sent_before_a_refused_upgrade_never_reach_the_origin(gate, origin, early):
    heard = []

    def refuse(request):
        request.reply(status=426, headers={"Connection": "close"})
        heard.append(leftovers(request.wire))

    origin.on("/socket", refuse)
    tunnel = gate.launch(SOCKETS + "[rule admin]\nhost = api.test\npath = /admin\naction = deny").tunnel()
    tunnel.send(head("GET /socket HTTP/1.1", {"Host": "api.test", **HANDSHAKE}) + early)
    assert tunnel.response().status == 426
    assert tunnel.response().refusal in [(400, "bad_request"), (403, "denied")]
    wait_for(lambda: heard, "the origin's connection to end")
    assert (heard, origin.targets) == ([b""], ["/socket"])


def test_a_quiet_socket_outlives_header_timeout(gate, endpoint):
    client, server = endpoint.open(gate.launch(SOCKETS, header_timeout="1s", workers=1))
    assert gate.connect().ends(), "a younger connection has run into header_timeout"
    assert talks(client, server)


def test_messages_of_every_size_pass_both_ways(gate, endpoint):
    agent = gate.launch(SOCKETS)
    for url in URLS:
        ends = endpoint.open(agent, url=url)
        for size in [0, 1, 125, 126, 65535, 65536, 6 << 20]:
            message = random.Random(size).randbytes(size)
            for sender, receiver in [ends, reversed(ends)]:
                with meanwhile(sender.send, message, BINARY):
                    intact = receiver.read_frame() == (BINARY, True, message)
                assert intact, f"{size} bytes, {url}"


def test_pings_and_pongs_pass_both_ways(gate, endpoint):
    ends = endpoint.open(gate.launch(SOCKETS))
    for sender, receiver in [ends, reversed(ends)]:
        for opcode, payload in [(PING, b""), (PONG, b"still-here")]:
            sender.send(payload, opcode)
            assert receiver.read_frame() == (opcode, True, payload)


@pytest.mark.parametrize("command, code", [
    ("secret revoke api", "credential_revoked"), ("sandbox revoke agent", "sandbox_revoked"),
    ("pause --credential api", "paused"),
])
def test_an_ending_cuts_an_open_socket(gate, endpoint, command, code):
    agent = gate.launch(SOCKETS)
    client, server = endpoint.open(agent, agent.auth())
    neighbours = endpoint.open(gate.sandbox("neighbour"), url="https://other.test/socket")
    assert gate.json(*command.split())["streams_cut"] == 1
    assert client.wire.ends()
    assert leftovers(server.wire) == b""
    line = gate.audit.response_to(host="api.test")
    assert (line["status"], line["end"], line["code"]) == (101, "cut", code)
    assert talks(*neighbours)


def test_a_reload_cuts_a_socket_only_if_it_forbids_it(gate, endpoint):
    agent = gate.launch(SOCKETS)
    client, server = endpoint.open(agent, agent.auth())
    gate.reload(api_with(rule="websocket = yes"))
    assert talks(client, server)
    gate.reload(API)
    assert client.wire.ends()
    assert gate.audit.response_to(path="/socket")["code"] == "denied"


def test_a_client_that_vanishes_takes_the_origins_connection_with_it(gate, endpoint):
    client, server = endpoint.open(gate.launch(SOCKETS))
    client.wire.reset()
    assert leftovers(server.wire) == b""
    assert gate.audit.response_to(path="/socket")["end"] == "client_closed"


def test_a_key_is_masked_in_the_101_and_in_a_frame(gate, origin, endpoint):
    agent = gate.launch(SOCKETS)
    key = gate.keys["api"]
    endpoint.fields = {"X-Echo": key}
    client, server = endpoint.open(agent, agent.auth())
    assert client.handshake.headers["X-Echo"].encode() == stars(key)
    server.send(f"your key is {key}")
    assert client.read_frame() == (TEXT, True, b"your key is " + stars(key))
    origin.last.hang_up()
    assert gate.audit.response_to(path="/socket")["scrubbed"] == 2
    [alarm] = gate.audit.lines(event="alarm")
    assert (alarm["code"], alarm["credential"], alarm["host"]) == ("key_echoed", "api", "api.test")


def test_a_key_is_masked_across_fragments_with_a_ping_between(gate, endpoint):
    client, server = endpoint.open(gate.launch(SOCKETS))
    key = gate.keys["api"]
    for before in ["", "key: "]:
        for at in range(len(key) + 1):
            server.send(before + key[:at], final=False)
            server.send(f"ping-{at}", PING)
            server.send(key[at:], CONTINUATION)
            assert client.receive() == (TEXT, before.encode() + stars(key))
            assert client.pings.pop() == f"ping-{at}".encode()


def test_a_key_is_masked_when_each_byte_is_a_fragment_or_a_write(gate, endpoint):
    client, server = endpoint.open(gate.launch(SOCKETS))
    key = gate.keys["api"]
    for at, letter in enumerate(key):
        server.send(letter, CONTINUATION if at else BINARY, final=False)
    server.send("", CONTINUATION)
    assert client.receive() == (BINARY, stars(key))
    for byte in frame(key):
        server.wire.send(bytes([byte]))
    assert client.receive() == (TEXT, stars(key))


def test_a_key_is_masked_in_control_frames(gate, endpoint):
    client, server = endpoint.open(gate.launch(SOCKETS))
    key = gate.keys["api"]
    for opcode, before in [(PING, b""), (PONG, b""), (CLOSE, GOING_AWAY + b"bad key ")]:
        server.send(before + key.encode(), opcode)
        assert client.read_frame() == (opcode, True, before + stars(key))


def test_an_open_socket_masks_both_keys_after_a_rotation(gate, endpoint):
    agent = gate.launch(SOCKETS)
    client, server = endpoint.open(agent, agent.auth())
    old = gate.keys["api"]
    gate.rotate_secret()
    server.send(f"{old} {gate.keys['api']}")
    assert client.receive() == (TEXT, stars(old) + b" " + stars(gate.keys["api"]))


def test_frames_that_cannot_be_checked_for_keys_end_the_socket(gate, endpoint):
    agent = gate.launch(SOCKETS)
    key = gate.keys["api"]
    compressed = 0x40
    for unreadable in [frame(key, mask=CLIENT_MASK), frame(key, TEXT | compressed), frame(key, CONTINUATION)]:
        client, server = endpoint.open(agent)
        server.wire.send(unreadable)
        assert client.wire.ends()
        assert gate.audit.response_to(path="/socket")["code"] == "upstream_protocol"


def test_a_message_arrives_though_an_invalid_frame_follows_it_at_once(gate, endpoint):
    client, server = endpoint.open(gate.launch(SOCKETS))
    key = gate.keys["api"]
    server.wire.send(frame(f"last {key}") + frame(key, CONTINUATION))
    assert client.receive() == (TEXT, b"last " + stars(key))
    assert client.wire.ends()


def test_a_credentials_host_is_offered_no_extension_and_may_not_insist(gate, origin, endpoint):
    agent = gate.launch(SOCKETS)
    assert talks(*endpoint.open(agent, DEFLATE))
    assert "Sec-WebSocket-Extensions" not in origin.last.headers
    endpoint.fields = DEFLATE
    assert agent.get(URLS[0], {**HANDSHAKE, **DEFLATE}).refusal == (502, "upstream_protocol")


def test_no_other_host_is_offered_one_either_since_messages_are_searched(gate, origin, endpoint):
    assert talks(*endpoint.open(gate.launch(SOCKETS), DEFLATE, "https://other.test/socket"))
    assert "Sec-WebSocket-Extensions" not in origin.last.headers
