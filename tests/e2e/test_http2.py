"""What only HTTP/2 has: shared connections, resets, HPACK and GOAWAY."""

import signal
import socket
import threading

import pytest
from hpack import NeverIndexedHeaderTuple
from hyperframe.frame import DataFrame, GoAwayFrame, HeadersFrame
from h2.errors import ErrorCodes

from harness import API, api_with, wait_for
from harness.h2_client import H2Client
from harness.h2_origin import H2Origin
from harness.h2_pairings import Events, H1Client, H1Origin
from harness.h2_wire import PlainEncoder
from harness.tcp import wait_until_backed_up

TWO_KEYS_ON_ONE_HOST = """
    [credential api]
    host = api.test
    [credential other]
    host = api.test
    [rule api]
    host = api.test
    credential = api, other
"""


@pytest.fixture
def origin(authority):
    started = H2Origin(authority)
    yield started
    started.close()


def finish(source, response):
    source.write(b"last")
    source.finish()
    assert response.body == b"last"


def test_a_sandboxs_requests_share_one_connection_and_no_other_sandboxs_do(gate, origin):
    events = Events(origin)
    first, second = gate.launch(workers=1), gate.sandbox("second")
    client = H2Client(first)
    calls = [client.open("GET", "/events", end=True) for _ in range(50)]
    assert [call.response().status for call in calls] == [200] * 50
    assert H1Client(first).get("/").status == 200
    assert {request.connection for request in origin.requests} == {1}
    assert H2Client(second).get("/").status == 200
    assert (origin.last.connection, events.cut) == (2, [])


def test_an_origins_limit_on_streams_leads_to_more_connections(gate, authority):
    narrow = H2Origin(authority, max_streams=2)
    gate.hosts["api.test"] = narrow.address
    Events(narrow)
    client = H2Client(gate.launch())
    calls = [client.open("POST", "/events") for _ in range(9)]
    for call in calls:
        call.write(b"body")
        call.finish()
    assert [call.response().status for call in calls] == [200] * 9
    assert len({request.connection for request in narrow.requests}) == 5
    narrow.close()


def test_streams_beyond_max_connections_wait_for_an_http1_origin(gate, authority):
    old = H1Origin(authority)
    gate.hosts["api.test"] = old.address
    client = H2Client(gate.launch(API + "[profile default]\nrules = api\nmax_connections = 2"))
    calls = [client.open("GET", "/", end=True) for _ in range(40)]
    assert [call.response().body for call in calls] == [b"ok"] * 40
    assert old.connections <= 2
    old.close()


def test_revocation_resets_just_the_streams_that_used_the_key(gate, origin):
    events = Events(origin)
    agent = gate.launch(TWO_KEYS_ON_ONE_HOST)
    client = H2Client(agent)
    doomed = [events.listen(client, agent.auth()) for _ in range(3)]
    spared = [events.listen(client, agent.auth("other")), events.listen(client)]

    assert gate.json("secret", "revoke", "api")["streams_cut"] == 3
    for response, source in doomed:
        assert response.stream.wait_for_reset() != ErrorCodes.NO_ERROR
        wait_for(lambda: source.stream.reset_code == ErrorCodes.CANCEL, "the origin's stream to be reset")
    for response, source in spared:
        finish(source, response)
    assert client.get("/", agent.auth()).refusal == (403, "credential_revoked")
    assert client.get("/", agent.auth("other")).status == 200
    assert origin.connections == 1


@pytest.mark.parametrize("queued", ["head", "head that the client cancelled", "end of the body"])
def test_a_keyed_request_queued_behind_an_upload_does_not_arrive_after_revocation(gate, origin, queued):
    origin.on("/upload", lambda request: None, read_body=False)
    agent = gate.launch()
    client = H2Client(agent)
    upload = client.open("POST", "/upload")
    sink = wait_for(lambda: origin.requests, "the upload to start")[0].stream
    if queued == "end of the body":
        keyed = client.open("POST", "/keyed", agent.auth())
        wait_for(lambda: origin.last.path == "/keyed", "the head to arrive")
    sink.peer.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16 * 1024)
    with sink.peer.sending() as h2:
        h2.increment_flow_control_window(1 << 24, sink.id)

    with sink.peer.sending():  # The origin reads nothing meanwhile.
        upload.write(bytes(300_000))
        wait_until_backed_up(sink.peer.sock)
        if queued == "end of the body":
            keyed.finish()
        else:
            keyed = client.open("DELETE", "/keyed", agent.auth(), end=True)
        gate.audit.wait_for(event="request", path="/keyed")
        wait_until_backed_up(sink.peer.sock)
        if "cancelled" in queued:
            keyed.reset(ErrorCodes.CANCEL)
            gate.audit.response_to(path="/keyed")
        gate.cli("secret", "revoke", "api")

    assert client.get("/after").status == 200
    wait_for(lambda: origin.last.connection == 1 or origin.closed_connections, "the origin to catch up")
    assert not any(request.stream.ended for request in origin.requests if request.path == "/keyed")


def test_a_clients_reset_reaches_the_origin_and_spares_its_other_streams(gate, origin):
    events = Events(origin)
    client = H2Client(gate.launch())
    (spared, source), (cancelled, cancelled_source) = events.listen(client), events.listen(client)
    cancelled.stream.reset(ErrorCodes.CANCEL)
    wait_for(lambda: events.cut == [cancelled_source], "the origin's stream to be reset")
    assert gate.audit.response_to(path="/events")["end"] == "client_closed"
    finish(source, spared)


def test_a_field_that_holds_a_key_is_never_indexed(gate, origin):
    agent = gate.launch(api_with(credential="in = header:X-Api-Key, query:key, path:/bot{}/**"))
    client, placeholder = H2Client(agent), agent.placeholder()
    for path, fields, keyed in [("/", {"X-Api-Key": placeholder}, "x-api-key"),
                                (f"/?key={placeholder}", {}, ":path"), (f"/bot{placeholder}/a", {}, ":path")]:
        assert client.get(path, {**fields, "X-Plain": "plain"}).status == 200
        assert gate.keys["api"] in origin.last.headers[keyed]
        assert keyed in origin.last.headers.never_indexed
        assert "x-plain" not in origin.last.headers.never_indexed


def test_a_get_may_end_with_an_empty_frame(gate, origin):
    client = H2Client(gate.launch())
    call = client.open("GET", "/late")
    assert client.get("/").status == 200
    call.finish()
    assert call.response().status == 200
    assert (origin.last.target, origin.last.body) == ("/late", b"")


def test_trailers_that_arrive_with_the_head_pass(gate, origin):
    client = H2Client(gate.launch())
    with client.sending() as h2:
        h2.send_headers(1, [(":method", "POST"), (":scheme", "https"), (":authority", "api.test"),
                            (":path", "/")])
        h2.send_headers(1, [("x-sum", "0")], end_stream=True)
    wait_for(lambda: origin.requests and origin.last.complete, "the request to arrive")
    assert origin.last.trailers.get("X-Sum") == "0"


def test_after_an_origins_goaway_open_streams_finish_and_new_ones_go_elsewhere(gate, origin):
    events = Events(origin)
    client = H2Client(gate.launch())
    response, source = events.listen(client)
    source.go_away(source.stream.id)
    source.write(b"after\n")
    assert response.read(6) == b"after\n"
    assert client.request("POST", "/", body="new").status == 200
    assert origin.last.connection == 2
    finish(source, response)
    wait_for(lambda: origin.closed_connections == {1}, "the old connection to be closed")


@pytest.mark.parametrize("how", ["GOAWAY", "REFUSED_STREAM"])
def test_an_unprocessed_request_is_retried_only_without_a_body_and_not_for_ever(gate, origin, how):
    def turn_away(request):
        if origin.targets.count(request.target) > int(request.query["times"][0]):
            request.reply()
        elif how == "GOAWAY":
            request.go_away(max(request.stream.id - 2, 0))
        else:
            request.fail(ErrorCodes.REFUSED_STREAM)

    origin.on("/", turn_away)
    agent = gate.launch()
    client = H2Client(agent)
    assert client.request("DELETE", "/?times=1", agent.auth()).body == b"ok"
    assert origin.last.headers["Authorization"] == f"Bearer {gate.keys['api']}"
    assert client.request("POST", "/?times=1&body", body="once").refusal == (502, "upstream_unreachable")
    assert origin.targets.count("/?times=1&body") == 1
    assert client.get("/?times=99").refusal == (502, "upstream_unreachable")


def test_an_origins_malformed_response_fails_its_stream_only(gate, origin):
    def misdeclare(request):
        request.start(200, {"Content-Length": request.query["length"][0]})
        request.write(b"12345\n")
        request.finish()

    heads = {"/switch": (101, {}), "/hop": (200, {"Transfer-Encoding": "chunked"}),
             "/split": (200, {"X-A": "a\r\nX-B: b"}), "/many": (200, [("X-A", "a")] * 300),
             "/short": (20, {}), "/long": ("0200", {}), "/low": ("099", {}), "/letters": ("2xx", {}),
             "/twice": (200, {":status": 200}), "/pseudo": (200, {":path": "/"}),
             "/lengths": (200, [("Content-Length", 0)] * 2), "/full": (204, {"Content-Length": 1}),
             "/padded": (200, {"X-A": "a "}), "/early": (103, {"Content-Length": 0})}
    for path in heads:
        origin.on(path, lambda request: request.start(*heads[request.path]))
    origin.on("/body", misdeclare)
    events, agent = Events(origin), gate.launch(workers=1)
    spared, source = events.listen(H2Client(agent))
    for path in heads:
        assert H1Client(agent).get(path).refusal == (502, "upstream_protocol"), path
    for length in [3, 9]:
        response = H1Client(agent).get(f"/body?length={length}", stream=True)
        assert response.status == 502 or response.ends_with_error(), length
    finish(source, spared)


def test_an_origins_frames_out_of_order_fail_their_stream_only(gate, origin):
    def head(*fields, end=False):
        encoding = PlainEncoder().encode([NeverIndexedHeaderTuple(*field) for field in fields])
        return lambda number: HeadersFrame(number, encoding, flags=["END_HEADERS"] + ["END_STREAM"] * end)

    def body(number):
        return DataFrame(number, b"body", flags=["END_STREAM"])

    def status(code, **options):
        return head((":status", code), **options)

    cases = {
        "/no-status": [head(("x-a", "a"), end=True)],
        "/only-interim": [status("103", end=True)],
        "/body-after-interim": [status("103"), body],
        "/body-after-204": [status("204"), body],
        "/body-after-304": [status("304"), body],
        "/body-for-head": [status("200"), body],
        "/two-heads": [status("200"), status("200", end=True)],
        "/unended-trailers": [status("200"), head(("x-a", "a"))],
        "/missing-body": [head((":status", "200"), ("content-length", "1"), end=True)],
    }
    for path in cases:
        origin.on(path, lambda request: request.stream.peer.send_raw(
            b"".join(make(request.stream.id).serialize() for make in cases[request.path])))
    origin.on("/empty", lambda request: request.start(204, {"Content-Length": 0}, end=True))
    events, agent = Events(origin), gate.launch(workers=1)
    spared, source = events.listen(H2Client(agent))
    for path in cases:
        method = "HEAD" if path == "/body-for-head" else "GET"
        assert H1Client(agent).request(method, path).status == 502, path
    assert H1Client(agent).get("/empty").status == 204
    finish(source, spared)


def test_sigterm_says_goaway_and_lets_open_streams_finish(gate, origin):
    events, agent = Events(origin), gate.launch()
    busy, idle = H2Client(agent), H2Client(agent)
    response, source = events.listen(busy)
    assert idle.get("/").status == 200
    gate.server.signal(signal.SIGTERM)
    goaway = busy.wait_for_goaway()
    assert (goaway.error_code, goaway.last_stream_id) == (ErrorCodes.NO_ERROR, response.stream.id)
    assert idle.wait_for_goaway().error_code == ErrorCodes.NO_ERROR
    idle.wait_for_close()
    finish(source, response)
    gate.wait_for_exit()
    assert gate.audit.response_to(path="/events")["end"] == "complete"


def test_a_stream_that_outlasts_the_shutdown_is_cut_visibly(gate, origin):
    response, _ = Events(origin).listen(H2Client(gate.launch(shutdown_timeout="300ms")))
    gate.server.signal(signal.SIGTERM)
    assert response.ends_with_error()
    gate.wait_for_exit()
    assert gate.audit.response_to(path="/events")["end"] == "shutdown"


def test_idle_connections_and_silent_streams_time_out_and_pings_do_not_help(gate, origin):
    def closed_despite_pings():
        with used.sending() as h2:
            h2.ping(bytes(8))
        return used.closed

    origin.on("/silent", lambda request: None)
    agent = gate.launch(idle_timeout="2s", header_timeout="2s")
    used, unused, waiting = H2Client(agent), H2Client(agent), H2Client(agent)
    assert used.get("/").status == 200
    unanswered, unfinished = waiting.open("GET", "/silent", end=True), waiting.open("GET", "/unfinished")
    quiet, _ = Events(origin).listen(waiting)

    wait_for(closed_despite_pings, "the idle connection to be closed")
    assert used.wait_for_goaway().error_code == ErrorCodes.NO_ERROR
    unused.wait_for_close()
    assert unanswered.response().refusal == (504, "upstream_timeout")
    assert unfinished.wait_for_reset() == ErrorCodes.CANCEL
    assert quiet.ends_with_error()


@pytest.mark.parametrize("says_goodbye", [False, True])
def test_ending_a_sandbox_discards_a_whole_response_that_is_queued_for_it(gate, origin, says_goodbye):
    release = threading.Event()
    origin.on("/large", lambda request: release.wait() and request.reply(b"x " * 150_000))
    client = H2Client(gate.launch())
    client.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16 * 1024)
    call = client.open("GET", "/large", end=True)
    with client.sending() as h2:
        h2.increment_flow_control_window(1 << 24, call.id)

    with client.sending():  # The client reads nothing meanwhile.
        wait_for(lambda: origin.requests, "the request to arrive")
        release.set()
        gate.audit.response_to(path="/large")
        if says_goodbye:
            client.send_raw(GoAwayFrame().serialize())
        gate.cli("sandbox", "revoke", "agent")

    client.wait_for(lambda: client.closed or call.ended)
    assert not call.ended


def test_a_connection_on_which_the_origin_has_fallen_silent_is_not_used_again(gate, origin):
    client = H2Client(gate.launch(idle_timeout="4s"))
    assert client.get("/").status == 200
    hung = origin.last
    with hung.stream.peer.sending():  # The origin reads nothing on it meanwhile.
        assert client.get("/").refusal == (504, "upstream_timeout")
        assert client.get("/").status == 200
        assert origin.last.connection != hung.connection
