"""Every wait has a deadline, and progress is never cut short."""

import select
import time

import pytest

from harness import OPEN, PATIENCE, chunk, head, let_time_pass


@pytest.mark.parametrize("where", ["in a tunnel", "before a login"])
def test_a_head_that_trickles_in_times_out(gate, where):
    agent = gate.launch(header_timeout="2s")
    connection = agent.tunnel(port=80, tls=False) if where == "in a tunnel" else agent.connect()
    connection.send("GET http://api.test/ HTTP/1.1\r\nX-Slow: ")
    deadline = time.monotonic() + PATIENCE
    while not connection.poll(select.POLLIN, 0.3):
        assert time.monotonic() < deadline, "each byte renewed the deadline"
        connection.send("a")
    assert connection.response().refusal == (408, "timeout")
    assert connection.ends()


def test_a_later_head_on_a_kept_connection_times_out_too(gate):
    tunnel = gate.launch(header_timeout="2s").tunnel()
    assert tunnel.get("/").status == 200
    assert tunnel.exchange("GET / HTTP/1.1\r\n").refusal == (408, "timeout")


def test_clients_that_fall_silent_before_a_login_or_in_a_handshake_are_dropped(gate):
    agent = gate.launch(header_timeout="2s")
    mid_handshake = agent.tunnel(tls=False)
    mid_handshake.send(b"\x16\x03\x01")
    for connection in [agent.connect(), mid_handshake]:
        assert connection.poll(select.POLLRDHUP, PATIENCE)


def test_idle_tunnels_are_closed_whether_or_not_they_were_used(gate):
    agent = gate.launch(idle_timeout="2s")
    response = agent.call()
    assert response.status == 200
    for connection in [response.connection, agent.tunnel(), agent.tunnel(tls=False)]:
        assert connection.ends()


def test_an_origin_that_never_finishes_its_handshake_times_out(gate, origin):
    origin.accepting.clear()
    assert gate.launch(connect_timeout="300ms").call().refusal == (504, "upstream_timeout")


def test_a_resolver_that_never_answers_times_out(gate, resolver):
    resolver.answering.clear()
    response = gate.launch("[rule site]\nhost = site.test", connect_timeout="500ms").get("https://site.test/")
    assert response.refusal in [(502, "dns_failed"), (504, "upstream_timeout")]


def test_an_origin_that_never_answers_times_out(gate, origin):
    origin.feed("/", silent=True)
    assert gate.launch(idle_timeout="2s").call().refusal == (504, "upstream_timeout")
    assert gate.audit.response_to(path="/")["end"] == "timeout"


def test_a_stream_that_stalls_is_cut_visibly(gate, origin):
    origin.feed()
    assert gate.launch(idle_timeout="2s").listen().ends_with_error()
    assert gate.audit.response_to(path="/events")["end"] == "timeout"


def test_an_upload_that_stalls_times_out(gate, origin):
    fields = {"Content-Length": 10, "Content-Type": "text/plain"}
    response = gate.launch(idle_timeout="2s").tunnel().request("POST", "/", fields, b"half")
    assert response.refusal in [(408, "timeout"), (504, "upstream_timeout")]
    assert not origin.last.complete


def test_a_client_that_stops_reading_is_dropped(gate, origin):
    def endless(request):
        request.send(head("HTTP/1.1 200 OK"))
        while True:
            request.send(bytes(1 << 16))

    origin.on("/", endless)
    download = gate.launch(idle_timeout="2s").get("https://api.test/", stream=True)
    assert gate.audit.response_to(path="/")["end"] == "timeout"
    assert download.ends_with_error()


def test_a_slow_answer_and_a_pause_between_events_are_bound_only_by_idle_timeout(gate, origin):
    feed, thinking = origin.feed(), origin.feed("/think", silent=True)
    agent = gate.launch(header_timeout="2s", connect_timeout="2s")
    stream, tunnel = agent.listen(), agent.tunnel()
    tunnel.send_request("GET", "/think")
    thinking.wait_until_open(1)
    let_time_pass(3.5)
    thinking.send_raw(head("HTTP/1.1 200 OK", {"Content-Length": 2}) + b"42")
    feed.send(b"more\n")
    assert (tunnel.response().body, stream.read(5)) == (b"42", b"more\n")


def test_streams_that_make_progress_have_no_time_limit(gate, origin):
    feed = origin.feed()
    agent = gate.launch(OPEN, idle_timeout="2s")
    download, upload = agent.get("https://api.test/events", stream=True), agent.tunnel()
    upload.send_request("POST", "/", {"Transfer-Encoding": "chunked"})
    for _ in range(18):
        let_time_pass(0.2)
        feed.send(b".")
        upload.send(chunk(b"."))
    feed.finish()
    assert download.body == feed.FIRST + b"." * 18
    assert upload.exchange(chunk(b"")).status == 200


def test_a_spare_line_end_after_a_body_does_not_start_the_next_head(gate):
    connection = gate.launch(header_timeout="1s").tunnel()
    connection.send(b"POST / HTTP/1.1\r\nHost: api.test\r\nContent-Length: 1\r\n\r\nx\r\n")
    assert connection.response().status == 200
    let_time_pass(1.6)
    assert connection.get("/").status == 200
