"""Ordinary HTTP/1.1 passes through unharmed."""

import hashlib
import os
import socket

import pytest

from harness import LAST_CHUNK, OPEN, api_with, chunk, head, wait_for

CHUNKED = {"Transfer-Encoding": "chunked"}


@pytest.fixture
def agent(gate):
    return gate.launch(OPEN)


@pytest.mark.parametrize("scheme", ["https", "http"])
def test_a_request_and_its_response_pass_as_written(agent, origin, scheme):
    cookies = [("Set-Cookie", "a=1"), ("Set-Cookie", "b=2")]
    origin.on("/things", lambda request: request.reply(b"made", 201, cookies))
    fields = [("X-Mixed-Case", "Value  With Spaces"), ("Accept", "a/b"), ("Accept", "c/d"), ("X-Empty", "")]
    response = agent.request("PUT", f"{scheme}://api.test/things?a=1&b=%2F+", fields, b"\0\xff body")
    assert (response.status, response.body) == (201, b"made")
    assert response.headers.all("Set-Cookie") == ["a=1", "b=2"]
    seen = origin.last
    assert (seen.method, seen.target, seen.body) == ("PUT", "/things?a=1&b=%2F+", b"\0\xff body")
    assert seen.tls == (scheme == "https")
    assert [field for field in seen.headers.items if field in fields] == fields


def test_target_and_host_go_out_as_written_and_nothing_is_added(agent, origin):
    for target, host in [
        ("/@scope%2fname", "api.test"), ("/a%20b/%7Euser/c+d", "api.test:443"), ("/empty?", "api.test"),
        ("/object?X-Amz-Signature=a%2Fb%3D&X-Amz-Date=20300101T000000Z&flag", "api.test"),
    ]:
        assert agent.tunnel().get(target, {"Host": host}).status == 200
        assert (origin.last.target, origin.last.headers.items) == (target, [("Host", host)])


def test_connect_to_port_80_then_plain_http_follows_the_same_rules(gate, origin):
    agent = gate.launch("[rule plain]\nhost = http://api.test\npath = /allowed")
    tunnel = agent.tunnel(port=80, tls=False)
    assert tunnel.get("/allowed").status == 200
    assert tunnel.get("/forbidden").refusal == (403, "no_rule")
    assert (origin.targets, origin.last.tls) == (["/allowed"], False)


def test_connect_then_an_ssh_banner_is_refused_and_logged(gate, agent, origin):
    tunnel = agent.tunnel(tls=False)
    assert tunnel.exchange(b"SSH-2.0-OpenSSH_9.2\r\n").refusal == (400, "bad_request")
    assert tunnel.ends()
    assert gate.audit.last(event="request", sandbox="agent", host="api.test")["decision"] == "deny"
    assert origin.connections == 0


def test_an_absolute_url_with_no_path_asks_for_the_root(agent, origin):
    assert agent.get("http://api.test").status == 200
    assert origin.targets == ["/"]


def test_hop_by_hop_fields_stop_here(agent, origin):
    hop = {"Connection": "X-Hop", "X-Hop": "1", "Keep-Alive": "timeout=5"}
    origin.on("/", lambda request: request.reply(headers=hop))
    response = agent.get("https://api.test/", {**hop, "Proxy-Connection": "keep-alive"})
    assert response.status == 200
    assert not {"x-hop", "keep-alive", "proxy-connection"} & origin.last.headers.names()
    assert "X-Hop" not in response.headers


def test_connection_cannot_strip_the_framing_or_the_host(agent, origin):
    hidden = head("GET /hidden HTTP/1.1", {"Host": "api.test"})
    response = agent.post("https://api.test/", {"Connection": "Content-Length, Host"}, hidden)
    if response.refusal is None:
        assert (origin.last.body, origin.last.headers["Host"]) == (hidden, "api.test")
    assert "/hidden" not in origin.targets


@pytest.mark.parametrize("size", [0, 5, 300_000])
def test_a_fixed_length_body_keeps_its_length_both_ways(agent, origin, size):
    origin.on("/echo", lambda request: request.reply(request.body))
    body = os.urandom(size)
    response = agent.post("https://api.test/echo", body=body)
    assert origin.last.headers["Content-Length"] == response.headers["Content-Length"] == str(size)
    assert response.body == body


def test_chunked_bodies_and_their_trailers_pass_both_ways(agent, origin):
    origin.raw("/", head("HTTP/1.1 200 OK", CHUNKED) + chunk(b"do") + chunk(b"wn") + b"0\r\nX-Sum: 2\r\n\r\n")
    response = agent.post("https://api.test/", CHUNKED, chunk(b"u") + chunk(b"p") + b"0\r\nX-Sum: 1\r\n\r\n")
    assert (origin.last.body, origin.last.trailers["X-Sum"]) == (b"up", "1")
    assert (response.body, response.connection.trailers["X-Sum"]) == (b"down", "2")


def test_messages_that_arrive_a_byte_at_a_time(agent, origin):
    def dribble(send, data):
        for at in range(len(data)):
            send(data[at:at + 1])

    answer = head("HTTP/1.1 200 OK", CHUNKED) + chunk(b"down") + LAST_CHUNK
    origin.on("/", lambda request: dribble(request.send, answer))
    tunnel = agent.tunnel()
    dribble(tunnel.send, head("POST / HTTP/1.1", {"Host": "api.test", **CHUNKED}) + chunk(b"up") + LAST_CHUNK)
    assert (tunnel.response().body, origin.last.body) == (b"down", b"up")


@pytest.mark.parametrize("chunked", [False, True], ids=["length", "chunked"])
def test_a_64_mib_upload_arrives_whole(gate, origin, chunked):
    def digest(request):
        total = hashlib.sha256()
        for piece in request.pieces():
            total.update(piece)
        request.reply(total.digest())

    origin.on("/upload", digest, read_body=False)
    agent, block = gate.launch(), os.urandom(1 << 20)
    tunnel = agent.tunnel()
    framing = CHUNKED if chunked else {"Content-Length": 64 << 20}
    tunnel.send_request("PUT", "/upload", {**agent.auth(), **framing})
    for _ in range(64):
        tunnel.send(chunk(block) if chunked else block)
    if chunked:
        tunnel.send(LAST_CHUNK)
    assert tunnel.response().body == hashlib.sha256(block * 64).digest()


def test_each_server_sent_event_is_delivered_at_once(gate, origin):
    feed = origin.feed()
    stream = gate.launch().listen()
    for event in [b"data: second\n\n", b"data: third\n\n"]:
        feed.send(event)
        assert stream.read(len(event)) == event
    feed.finish()
    assert stream.body == b""


def test_request_and_response_can_stream_at_the_same_time(agent, origin):
    def echo(request):
        request.send(head("HTTP/1.1 200 OK", CHUNKED))
        for piece in request.pieces():
            request.send(chunk(piece))
        request.send(LAST_CHUNK)

    origin.on("/echo", echo, read_body=False)
    tunnel = agent.tunnel()
    response = tunnel.request("POST", "/echo", CHUNKED, chunk(b"one"), stream=True)
    assert response.read(3) == b"one"
    tunnel.send(chunk(b"two") + LAST_CHUNK)
    assert response.body == b"two"


@pytest.mark.parametrize("framing", [{"Content-Length": 5}, CHUNKED], ids=["length", "chunked"])
@pytest.mark.parametrize("method, status", [("HEAD", 200), ("GET", 204), ("GET", 304)])
def test_a_bodiless_response_ends_at_its_head(agent, origin, method, status, framing):
    origin.raw("/bodiless", head(f"HTTP/1.1 {status} Bodiless", framing))
    tunnel = agent.tunnel()
    response = tunnel.request(method, "/bodiless")
    assert response.status == status
    if method == "HEAD" and framing != CHUNKED:
        assert response.headers["Content-Length"] == "5"
    assert tunnel.get("/next").body == b"ok"


def test_a_refused_head_request_gets_no_body(gate):
    tunnel = gate.launch(api_with(rule="method = GET")).tunnel()
    response = tunnel.request("HEAD", "/", {"Connection": "close"})
    assert (response.status, response.headers["Keygate-Code"]) == (403, "no_rule")
    assert tunnel.ends()


def test_a_client_that_waits_for_100_continue_gets_it(agent, origin):
    tunnel = agent.tunnel()
    assert tunnel.request("POST", "/", {"Expect": "100-continue", "Content-Length": 4}).status == 100
    assert tunnel.exchange(b"body").status == 200
    assert origin.last.body == b"body"


def test_a_client_that_waits_for_100_continue_gets_its_refusal_instead(agent):
    tunnel = agent.tunnel("denied.test")
    response = tunnel.request("POST", "/", {"Expect": "100-continue", "Content-Length": 4})
    assert response.refusal == (403, "no_rule")


def test_an_interim_response_does_not_replace_the_final_one(agent, origin):
    origin.raw("/", head("HTTP/1.1 103 Early Hints", {"Link": "</a>"})
               + head("HTTP/1.1 200 OK", {"Content-Length": 5}) + b"final")
    response = agent.get("https://api.test/")
    if response.status == 103:
        response = response.connection.response()
    assert (response.status, response.body) == (200, b"final")


def test_pipelined_requests_are_answered_in_order(agent, origin):
    origin.on("/n", lambda request: request.reply(request.query["n"][0]))
    tunnel = agent.tunnel()
    tunnel.send(b"".join(head(f"GET /n?n={n} HTTP/1.1", {"Host": "api.test"}) for n in range(200)))
    assert [int(tunnel.response().body) for _ in range(200)] == list(range(200))


def test_the_body_of_a_refused_request_is_never_read_as_a_request(gate, origin):
    tunnel = gate.launch(api_with(rule="method = GET")).tunnel()
    hidden = head("GET /hidden HTTP/1.1", {"Host": "api.test"})
    refused = tunnel.request("POST", "/", body=hidden)
    assert refused.refusal == (403, "no_rule")
    if refused.headers.get("Connection") == "close":
        assert tunnel.ends()
    else:
        assert tunnel.get("/next").status == 200
    assert "/hidden" not in origin.targets


def test_connection_close_is_honoured(agent):
    response = agent.get("https://api.test/", {"Connection": "close"})
    assert response.body == b"ok" and response.connection.ends()


def test_an_http_1_0_client_is_never_sent_chunks(agent, origin):
    origin.raw("/", head("HTTP/1.1 200 OK", CHUNKED) + chunk(b"old") + LAST_CHUNK)
    response = agent.tunnel().exchange(head("GET / HTTP/1.0", {"Host": "api.test"}))
    assert response.body == b"old" and "Transfer-Encoding" not in response.headers


@pytest.mark.parametrize("scheme", ["https", "http"])
def test_a_response_that_ends_by_closing_arrives_whole(agent, origin, scheme):
    origin.raw("/", b"HTTP/1.0 200 OK\r\n\r\nuntil the end", then_close=True)
    assert agent.get(f"{scheme}://api.test/").body == b"until the end"


def test_a_websocket_upgrade_is_denied_unless_a_rule_allows_it(agent, origin):
    response = agent.get("https://api.test/", {
        "Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": 13,
        "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA=="})
    assert response.refusal == (403, "denied")
    assert origin.requests == []


def test_an_offer_to_upgrade_to_another_protocol_never_reaches_the_origin(agent, origin):
    response = agent.get("http://api.test/", {
        "Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""})
    assert response.status in (200, 403)
    assert not origin.saw("h2c")


@pytest.mark.parametrize("how", ["close", "reset", "half-close"])
def test_a_client_that_hangs_up_frees_the_origin(gate, origin, how):
    feed = origin.feed()
    connection = gate.launch().listen().connection
    if how == "half-close":
        connection.sock.shutdown(socket.SHUT_WR)
    else:
        getattr(connection, how)()
    feed.wait_until_open(0)
    assert gate.audit.response_to(path="/events")["end"] == "client_closed"


def test_an_abandoned_upload_never_looks_complete_to_the_origin(gate, agent, origin):
    tunnel = agent.tunnel()
    tunnel.send_request("POST", "/upload", CHUNKED, chunk(b"half"))
    wait_for(lambda: origin.requests and origin.last.body, "the upload to start")
    tunnel.close()
    wait_for(lambda: origin.closed_connections, "the origin's connection to end")
    assert not origin.last.complete
