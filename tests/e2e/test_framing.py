"""Messages that two parsers could read in two ways, and messages that are too big, from either side."""

import pytest

from harness import LAST_CHUNK, OPEN, chunk, head, wait_for

# Each is what follows the first line, and is as wrong in a request as in a response.
BAD_HEADS = {
    "two lengths": b"Content-Length: 3\r\nContent-Length: 4\r\n\r\nabcd",
    "a list of lengths": b"Content-Length: 3, 4\r\n\r\nabcd",
    "length and chunked": b"Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "a signed length": b"Content-Length: +3\r\n\r\nabc",
    "a negative length": b"Content-Length: -1\r\n\r\n",
    "an empty length": b"Content-Length:\r\n\r\n",
    "a length that overflows": b"Content-Length: 18446744073709551619\r\n\r\nabc",
    "chunked twice": b"Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "an unknown coding": b"Transfer-Encoding: xchunked\r\n\r\n0\r\n\r\n",
    "a bare LF": b"X-A: 1\nContent-Length: 0\r\n\r\n",
    "a bare CR": b"X-A: 1\rX-B: 2\r\nContent-Length: 0\r\n\r\n",
    "a folded line": b"X-A: 1\r\n 2\r\nContent-Length: 0\r\n\r\n",
    "space before the colon": b"Content-Length : 3\r\n\r\nabc",
    "no colon": b"X-A\r\nContent-Length: 0\r\n\r\n",
    "a NUL in a value": b"X-A: 1\x002\r\nContent-Length: 0\r\n\r\n",
}

BAD_CHUNKS = {
    "junk after a chunk": b"3\r\nabcjunk\r\n0\r\n\r\n",
    "a size that overflows": b"10000000000000003\r\nabc\r\n0\r\n\r\n",
    "a signed size": b"+3\r\nabc\r\n0\r\n\r\n",
    "a size with 0x": b"0x3\r\nabc\r\n0\r\n\r\n",
    "a bare LF after a size": b"3\nabc\r\n0\r\n\r\n",
    "a bare LF in an extension": b"3;a\nb\r\nabc\r\n0\r\n\r\n",
}

BAD_REQUESTS = {
    "two Hosts": b"GET / HTTP/1.1\r\nHost: api.test\r\nHost: api.test\r\n\r\n",
    "no Host": b"GET / HTTP/1.1\r\n\r\n",
    "two spaces": b"GET  / HTTP/1.1\r\nHost: api.test\r\n\r\n",
    "a space in the target": b"GET /a b HTTP/1.1\r\nHost: api.test\r\n\r\n",
    "a fragment": b"GET /a#b HTTP/1.1\r\nHost: api.test\r\n\r\n",
    "a relative target": b"GET a HTTP/1.1\r\nHost: api.test\r\n\r\n",
    "userinfo": b"GET https://me@api.test/ HTTP/1.1\r\nHost: api.test\r\n\r\n",
    "no version": b"GET /\r\nHost: api.test\r\n\r\n",
    "LF alone": b"GET / HTTP/1.1\nHost: api.test\n\n",
    "chunked in 1.0": b"POST / HTTP/1.0\r\nHost: api.test\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "CONNECT in a tunnel": b"CONNECT api.test:443 HTTP/1.1\r\nHost: api.test:443\r\n\r\n",
    **{name: b"POST / HTTP/1.1\r\nHost: api.test\r\n" + rest for name, rest in BAD_HEADS.items()},
}

BAD_RESPONSES = {
    "not HTTP": b"SSH-2.0-OpenSSH_9.2\r\n\r\n",
    "a two-digit status": b"HTTP/1.1 20 OK\r\nContent-Length: 0\r\n\r\n",
    "an unasked 101": head("HTTP/1.1 101 Go", {"Connection": "Upgrade", "Upgrade": "websocket"}),
    "an endless head": b"HTTP/1.1 200 OK\r\nX-A: " + b"a" * 300_000,
    **{name: b"HTTP/1.1 200 OK\r\n" + rest for name, rest in BAD_HEADS.items()},
}


@pytest.fixture
def agent(gate):
    return gate.launch(OPEN)


@pytest.mark.parametrize("fault", BAD_REQUESTS)
def test_a_malformed_request_gets_400_and_a_close(agent, origin, fault):
    tunnel = agent.tunnel()
    assert tunnel.exchange(BAD_REQUESTS[fault]).refusal == (400, "bad_request")
    assert tunnel.ends()
    assert origin.connections == 0


@pytest.mark.parametrize("fault", BAD_CHUNKS)
def test_a_malformed_chunk_from_a_client_gets_400_and_a_close(gate, agent, origin, fault):
    tunnel = agent.tunnel()
    response = tunnel.request("POST", "/", {"Transfer-Encoding": "chunked"}, BAD_CHUNKS[fault])
    assert response.refusal == (400, "bad_request")
    assert tunnel.ends()
    gate.stop()
    assert not any(request.complete for request in origin.requests)


@pytest.mark.parametrize("fault", BAD_RESPONSES)
def test_a_malformed_response_becomes_502_and_its_connection_is_dropped(agent, origin, fault):
    origin.raw("/bad", BAD_RESPONSES[fault])
    assert agent.get("https://api.test/bad").refusal == (502, "upstream_protocol")
    wait_for(lambda: origin.closed_connections, "the origin's connection to end")


@pytest.mark.parametrize("fault", BAD_CHUNKS)
def test_a_malformed_chunk_from_an_origin_is_a_visible_failure(gate, origin, fault):
    feed = origin.feed()
    stream = gate.launch().listen()
    feed.send_raw(BAD_CHUNKS[fault])
    assert stream.ends_with_error()
    assert gate.audit.response_to(path="/events")["end"] == "upstream_failed"


def test_a_request_that_is_not_for_a_proxy_gets_400(agent):
    response = agent.connect().get("/", {"Host": "api.test", **agent.login})
    assert response.refusal == (400, "bad_request")


def test_a_plain_request_whose_host_differs_from_its_url_is_refused(agent, origin):
    assert agent.get("http://api.test/", {"Host": "other.test"}).refusal == (400, "host_mismatch")
    assert origin.requests == []


def test_a_trailer_cannot_bring_in_what_a_header_may_not(gate, origin):
    agent = gate.launch()
    trailers = b"0\r\nAuthorization: Bearer someone-elses\r\nHost: other.test\r\n\r\n"
    response = agent.post("https://api.test/", {"Transfer-Encoding": "chunked"}, chunk(b"body") + trailers)
    assert response.status in (200, 400, 403)
    assert not origin.saw("someone-elses") and not origin.saw("other.test")


# None of these heads ends, so an answer shows that keygate did not wait for the rest.
OVERSIZED = {
    "a target over 16 KiB": (414, b"GET /" + b"a" * 16_500),
    "a head over 64 KiB": (431, b"GET / HTTP/1.1\r\n" + b"X-A: %s\r\n" % (b"a" * 6_600) * 10),
    "over 200 fields": (431, b"GET / HTTP/1.1\r\n" + b"X-A: a\r\n" * 202),
}


@pytest.mark.parametrize("where", ["in a tunnel", "before a login"])
@pytest.mark.parametrize("fault", OVERSIZED)
def test_an_oversized_head_is_refused_at_once(agent, fault, where):
    status, start = OVERSIZED[fault]
    connection = agent.tunnel() if where == "in a tunnel" else agent.connect()
    assert connection.exchange(start).refusal == (status, "too_large")
    assert connection.ends()


def test_a_head_just_within_the_limits_is_forwarded(agent, origin):
    target, fields = "/" + "a" * 16_383, [(f"X-{n}", "v" * 230) for n in range(199)]
    assert agent.tunnel().get(target, fields).status == 200
    assert (origin.last.target, origin.last.headers.items[1:]) == (target, fields)


@pytest.mark.parametrize("endless", [b"1;" + b"e" * 100_000, b"0\r\n" + b"X-A: a\r\n" * 12_000],
                         ids=["extension", "trailers"])
def test_chunk_extensions_and_trailers_have_a_cap(agent, endless):
    response = agent.post("https://api.test/", {"Transfer-Encoding": "chunked"}, endless)
    assert response.refusal in [(400, "bad_request"), (431, "too_large")]


@pytest.mark.parametrize("method", ["GET", "HEAD"])
def test_a_body_on_a_read_is_refused(agent, origin, method):
    for fields, body in [({}, b"data"), ({"Transfer-Encoding": "chunked"}, chunk(b"data") + LAST_CHUNK)]:
        response = agent.request(method, "https://api.test/", fields, body)
        assert (response.status, response.headers["Keygate-Code"]) == (403, "uninspectable_body")
    assert origin.requests == []
    assert agent.request(method, "https://api.test/", {"Content-Length": 0}).status == 200
