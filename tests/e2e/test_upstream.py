"""Connections to origins: reuse, and each way in which an origin can fail."""

import threading

import pytest

from harness import API, OPEN, PATIENCE, chunk, head, wait_for
from harness.ports import closed_port


@pytest.fixture
def agent(gate):
    """With one worker, and so one pool."""
    return gate.launch(API + OPEN + "host = other.test", workers=1)


def test_an_origin_connection_outlives_the_clients(agent, origin):
    for _ in range(3):
        response = agent.call()
        assert response.status == 200
        response.connection.close()
    assert origin.connections == 1


def test_names_and_schemes_on_one_address_do_not_share_a_connection(agent, origin):
    for url in ["https://api.test/", "https://other.test/", "http://api.test/"]:
        assert agent.get(url).status == 200
    assert [(request.connection, request.sni) for request in origin.requests] == [
        (1, "api.test"), (2, "other.test"), (3, None)]


def test_an_origin_that_says_close_does_not_cost_the_client_its_tunnel(agent, origin):
    origin.on("/", lambda request: request.reply(headers={"Connection": "close"}))
    tunnel = agent.tunnel()
    assert [tunnel.get("/").status for _ in range(2)] == [200, 200]
    assert origin.connections == 2


def test_an_idle_connection_that_the_origin_closed_is_dialled_again(agent, origin):
    origin.raw("/", head("HTTP/1.1 200 OK", {"Content-Length": 0}), then_close=True)
    tunnel = agent.tunnel()
    assert tunnel.get("/").status == 200
    wait_for(lambda: origin.closed_connections, "the origin to close")
    assert tunnel.request("POST", "/", body=b"once").status == 200
    assert [request.method for request in origin.requests] == ["GET", "POST"]


def test_a_post_that_may_have_been_sent_is_never_repeated(agent, origin):
    origin.on("/pay", lambda request: request.hang_up())
    tunnel = agent.tunnel()
    assert tunnel.get("/warm").status == 200
    assert tunnel.request("POST", "/pay", body=b"once").refusal[0] == 502
    assert origin.targets == ["/warm", "/pay"]


def test_a_get_that_crosses_the_origins_close_is_sent_again_with_its_key(gate, agent, origin):
    origin.on("/race", lambda request: request.hang_up() if request.connection == 1 else request.reply())
    tunnel = agent.tunnel()
    assert tunnel.get("/warm").status == 200
    assert tunnel.get("/race", agent.auth()).status == 200
    assert origin.last.connection == 2 and origin.last.holds(gate.keys["api"])


def test_the_log_shows_that_the_key_was_used_when_the_origin_reads_and_resets(gate, agent, origin):
    origin.on("/", lambda request: request.reset())
    assert agent.call().refusal[0] == 502
    assert origin.saw(gate.keys["api"])
    assert gate.audit.last(event="request", decision="allow")["credentials"] == ["api"]
    assert gate.audit.response_to(decision="allow")["end"] == "upstream_failed"


def test_a_closed_port_is_unreachable(gate):
    with closed_port() as closed:
        gate.hosts["api.test"] = "%s:%d" % closed.getsockname()
        response = gate.launch().call()
    assert response.refusal == (502, "upstream_unreachable")
    assert response.headers["X-Should-Retry"] == "true"


@pytest.mark.parametrize("start", [
    head("HTTP/1.1 200 OK", {"Content-Length": 100}) + b"half\n",
    head("HTTP/1.1 200 OK", {"Transfer-Encoding": "chunked"}) + chunk(b"half\n"),
    head("HTTP/1.1 200 OK") + b"half\n",
], ids=["length", "chunked", "no close_notify"])
def test_a_truncated_response_never_looks_whole(gate, agent, origin, start):
    client_has_it = threading.Event()

    def truncate(request):
        request.send(start)
        client_has_it.wait(PATIENCE)
        request.hang_up(close_notify=False)

    origin.on("/", truncate)
    response = agent.get("https://api.test/", stream=True)
    assert response.read(5) == b"half\n"
    client_has_it.set()
    assert response.ends_with_error()
    assert gate.audit.response_to(path="/")["end"] == "upstream_failed"


def test_bytes_after_a_response_are_never_taken_for_the_next(agent, origin):
    whole = head("HTTP/1.1 200 OK", {"Content-Length": 5})
    origin.raw("/double", whole + b"first" + whole + b"stale")
    tunnel = agent.tunnel()
    assert tunnel.get("/double").body == b"first"
    assert tunnel.get("/next").body == b"ok"


def test_a_connection_answered_before_its_request_ended_is_not_reused(agent, origin):
    def refuse_early(request):
        request.reply(b"too big", 413)
        list(request.pieces())

    origin.on("/upload", refuse_early, read_body=False)
    headers = {"Content-Length": 1000, "Content-Type": "text/plain"}
    response = agent.tunnel().request("POST", "/upload", headers, b"the start")
    assert (response.status, response.body) == (413, b"too big")
    assert agent.call().status == 200
    assert origin.last.connection == 2


def test_an_origins_error_is_passed_on_as_its_own(agent, origin):
    origin.on("/", lambda request: request.reply(b"down for lunch", 503, {"Retry-After": 60}))
    response = agent.call()
    assert (response.status, response.refusal, response.body) == (503, None, b"down for lunch")
    assert len(origin.requests) == 1
