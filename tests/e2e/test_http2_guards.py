"""Malformed HTTP/2 requests, and floods."""

import pytest
from h2.errors import ErrorCodes
from hpack import NeverIndexedHeaderTuple
from hyperframe.frame import (
    ContinuationFrame, DataFrame, HeadersFrame, PingFrame, PriorityFrame, RstStreamFrame, SettingsFrame,
    WindowUpdateFrame)

from harness import API, api_with, wait_for
from harness.client import BROKEN
from harness.h2_client import H2Client, h2_tunnel
from harness.h2_pairings import Events, H1Origin
from harness.h2_wire import PREFACE, PlainEncoder

RESET = "reset"
BAD_HEADS = [
    ({":authority": "other.test"}, (400, "host_mismatch")),
    ({":authority": "api.test:8443"}, (400, "host_mismatch")),
    ({"Host": "other.test"}, (400, "host_mismatch")),
    ({":authority": "other.test", "Host": "api.test"}, (400, "host_mismatch")),
    ({":authority": None, "Host": "other.test"}, (400, "host_mismatch")),
    ({":scheme": "http"}, (400, "host_mismatch")),
    ({":authority": "other.test@api.test"}, (400, "bad_request")),
    ({":authority": None}, RESET),
    ([("Host", "api.test"), ("Host", "other.test")], RESET),
    ({":path": "/a/../b"}, (400, "ambiguous_path")),
    ({":path": "/a#b"}, (400, "bad_request")),
    ({":path": "https://other.test/"}, RESET),
    ({":path": "/ HTTP/1.1\r\nHost: other.test\r\n\r\nGET /"}, RESET),
    ({":path": "/a b"}, RESET),
    ({":path": ""}, RESET),
    ({":path": None}, RESET),
    ({":method": "GET /other"}, RESET),
    ({":protocol": "websocket", ":method": "CONNECT"}, RESET),
    ({"X-A": "a\r\nX-B: b"}, RESET),
    ({"X-A": "a\0b"}, RESET),
    ({"X-A: a": "b"}, RESET),
    ({"Transfer-Encoding": "chunked"}, RESET),
    ({"Connection": "authorization"}, RESET),
    ({"Content-Length": 5}, RESET),
    ({":path": "/a\tb"}, RESET),
    ({":path": "*"}, RESET),
    ({":path": "*", ":method": "OPTIONS"}, (400, "bad_request")),
    ({":method": None}, RESET),
    ({":method": ""}, RESET),
    ({":method": "CONNECT"}, RESET),
    ({":method": "CONNECT", ":scheme": None, ":path": None, ":authority": None, "Host": "api.test"}, RESET),
    ({":scheme": None}, RESET),
    ({":scheme": "1https"}, RESET),
    ({":scheme": "https://"}, RESET),
    ({":authority": ""}, RESET),
    ({":authority": "api.test/a"}, RESET),
    ({"Host": ""}, RESET),
    ({"Host": "api.test#a"}, RESET),
    ({":status": 200}, RESET),
    ({":other": "a"}, RESET),
    ({"X-A": " a"}, RESET),
    ({"X-A": "a\t"}, RESET),
    ({"X-A": "a\x7f"}, RESET),
    ({"Keep-Alive": "timeout=5"}, RESET),
    ({"Proxy-Connection": "close"}, RESET),
    ({"Upgrade": "websocket"}, RESET),
    ({"TE": "gzip"}, RESET),
    *(({"Content-Length": length}, RESET) for length in ["", "+0", "0, 0", "0x0", 1 << 64]),
    ([("Content-Length", 0)] * 2, RESET),
    ({":path": "/" + "a" * 17_000}, (414, "too_large")),
    ([(f"X-{n}", "a" * 10_000) for n in range(7)], (431, "too_large")),
    ([("X-A", "a")] * 300, (431, "too_large")),
]


@pytest.fixture
def origin(authority):
    """HTTP/1.1, where a malformed request would do most harm."""
    started = H1Origin(authority)
    yield started
    started.close()


def outcome(call):
    try:
        response = call.response()
        return response.refusal or response.status
    except ConnectionError:
        return RESET if call.reset_code == ErrorCodes.PROTOCOL_ERROR else "closed"


def test_a_bad_head_ends_its_own_stream_and_reaches_no_origin(gate, origin):
    client = H2Client(gate.launch())
    for fields, expected in BAD_HEADS:
        assert outcome(client.open("GET", "/", fields, end=True)) == expected, str(fields)[:200]
    assert origin.requests == []
    assert client.get("/", {":authority": None, "Host": "api.test"}).status == 200
    assert client.get("/", {":authority": "API.test:443"}).status == 200


def test_connect_inside_a_tunnel_is_refused(gate, origin):
    call = H2Client(gate.launch()).open("CONNECT", None, {":scheme": None, ":authority": "api.test:443"})
    assert outcome(call) == (400, "bad_request")
    assert origin.connections == 0


@pytest.mark.parametrize("body", [b"123", b"12345GET /smuggled HTTP/1.1\r\nHost: api.test\r\n\r\n"],
                         ids=["shorter", "longer"])
def test_a_body_that_belies_its_length_never_arrives_whole(gate, origin, body):
    client = H2Client(gate.launch())
    call = client.open("POST", "/", {"Content-Length": 5, "Content-Type": "text/plain"})
    wait_for(lambda: origin.requests, "the head to reach the origin")
    with client.sending():
        call.write(body)
        if len(body) < 5:  # The excess must be noticed by itself, before the stream ends.
            call.finish()
    assert outcome(call) == RESET
    wait_for(lambda: origin.closed_connections, "the origin's connection to be closed")
    assert [(request.target, request.complete) for request in origin.requests] == [("/", False)]
    assert client.get("/").status == 200


def test_max_inspect_holds_for_a_body_of_unknown_length(gate, origin):
    client = H2Client(gate.launch(api_with(credential="in = form:token"), max_inspect="1k"))
    call = client.open("POST", "/", {"Content-Type": "application/x-www-form-urlencoded"})
    call.write("a=" + "b" * 2000)
    assert outcome(call) == (403, "uninspectable_body")
    assert origin.requests == []
    assert client.get("/").status == 200


def block(*fields):
    return PlainEncoder().encode([NeverIndexedHeaderTuple(*field) for field in fields])


GET = block((":method", "GET"), (":scheme", "https"), (":authority", "denied.test"), (":path", "/"))
WHOLE = ["END_HEADERS", "END_STREAM"]
LARGE_INDEXED_FIELD, FIRST_INDEX = PlainEncoder().encode([("x-a", "a" * 4000)]), b"\xbe"
MANY = 10_000


def test_fields_and_frames_out_of_order_end_their_own_stream(gate, origin):
    head = [(":method", "POST"), (":scheme", "https"), (":authority", "api.test"), (":path", "/")]
    unended = ["END_HEADERS"]
    cases = {
        "a pseudo-field twice": [(head + [(":path", "/other")], WHOLE)],
        "a pseudo-field last": [(head[:3] + [("x-a", "a")] + head[3:], WHOLE)],
        "a capital": [(head + [("X-a", "a")], WHOLE)],
        "no name": [(head + [("", "a"), ("x-a", "a")], WHOLE)],
        "a pseudo-field in trailers": [(head[:2] + head[3:] + [("host", "api.test")], unended),
                                       (head[2:3], WHOLE)],
        "a bad value in trailers": [(head, unended), ([("x-a", "a\r\nx-b: b")], WHOLE)],
        "trailers that do not end it": [(head, unended), ([("x-a", "a")], unended)],
        "trailers for a body": [(head + [("content-length", "1")], unended), ([("x-a", "a")], WHOLE)],
    }
    tunnel = h2_tunnel(gate.launch())
    tunnel.send(PREFACE + SettingsFrame().serialize())
    received = b""
    for number, (name, blocks) in zip(range(1, MANY, 2), cases.items()):
        tunnel.send(b"".join(HeadersFrame(number, block(*fields), flags=flags).serialize()
                             for fields, flags in blocks))
        while RstStreamFrame(number, ErrorCodes.PROTOCOL_ERROR).serialize() not in received:
            piece = tunnel.read_some()
            assert piece, name
            received += piece
    assert not any(request.complete for request in origin.requests)


def repeated(*frames):
    return b"".join(frame.serialize() for frame in frames) * MANY


def on_many_streams(*makers):
    return b"".join(make(number).serialize() for number in range(1, MANY, 2) for make in makers)


def request(number):
    return HeadersFrame(number, GET, flags=WHOLE)


def floods():
    unfinished_head = HeadersFrame(1, GET).serialize()
    open_stream = HeadersFrame(1, GET, flags=["END_HEADERS"]).serialize()
    return {
        "resets": on_many_streams(request, lambda number: RstStreamFrame(number, ErrorCodes.CANCEL)),
        "provoked resets": on_many_streams(lambda number: HeadersFrame(number, GET[:1], flags=WHOLE)),
        "headers": on_many_streams(lambda number: HeadersFrame(number, GET, flags=["END_HEADERS"])),
        "empty continuations": unfinished_head + repeated(ContinuationFrame(1)),
        "full continuations": unfinished_head + repeated(ContinuationFrame(1, block(("x-a", "a" * 100)))),
        "an HPACK bomb": HeadersFrame(
            1, GET + LARGE_INDEXED_FIELD + FIRST_INDEX * MANY, flags=WHOLE).serialize(),
        "pings": repeated(PingFrame()),
        "settings": repeated(SettingsFrame(settings={SettingsFrame.INITIAL_WINDOW_SIZE: 1})),
        "empty data": open_stream + repeated(DataFrame(1)),
        "priorities": repeated(PriorityFrame(1)),
        "window updates": repeated(WindowUpdateFrame(0, 1)),
        "priorities between crumbs of data": open_stream + repeated(PriorityFrame(1), DataFrame(1, b"x")),
    }


def is_hung_up_on(tunnel, data):
    try:
        tunnel.send(data)
        while tunnel.read_some():
            pass
    except BROKEN:
        pass
    except TimeoutError:
        return False
    return True


def test_a_flood_ends_its_own_connection_only(gate, origin):
    agent = gate.launch(workers=1, header_timeout="10m")
    bystander = H2Client(agent)
    response, source = Events(origin).listen(bystander)
    for name, flood in floods().items():
        opening = PREFACE + SettingsFrame().serialize()
        assert is_hung_up_on(h2_tunnel(agent, "denied.test"), opening + flood), name
        assert bystander.get("/").status == 200
    assert is_hung_up_on(h2_tunnel(agent), b"GET / HTTP/1.1\r\nHost: api.test\r\n\r\n")
    source.write(b"last")
    source.finish()
    assert response.body == b"last"


def test_a_slow_reader_that_returns_its_window_frame_by_frame_is_no_flood(gate, origin):
    client = H2Client(gate.launch())
    response, source = Events(origin).listen(client)
    frames = response.stream.data
    for count in range(1, 2501):
        source.write(b"data: x\n\n")
        client.wait_for(lambda: len(frames) >= count)
    client.send_raw(b"".join(WindowUpdateFrame(number, len(frame)).serialize()
                             for frame in frames for number in (0, response.stream.id)))
    assert client.get("/").status == 200


def test_large_heads_on_streams_past_the_limit_cost_bounded_memory(release_gate):
    agent = release_gate.launch(API + "[profile default]\nrules = api\nmax_connections = 8\n", workers=1)
    no_window = SettingsFrame(settings={SettingsFrame.INITIAL_WINDOW_SIZE: 0})
    heads = [HeadersFrame(number, GET + (LARGE_INDEXED_FIELD if number == 1 else b"") + FIRST_INDEX * 14,
                          flags=WHOLE) for number in range(1, 200, 2)]
    ping, answer = PingFrame(opaque_data=b"all read"), PingFrame(opaque_data=b"all read", flags=["ACK"])
    before = release_gate.server.memory("VmHWM")
    for _ in range(20):
        tunnel, received = h2_tunnel(agent, "denied.test"), b""
        tunnel.send(PREFACE + b"".join(frame.serialize() for frame in [no_window, *heads, ping]))
        while answer.serialize() not in received and (piece := tunnel.read_some()):
            received += piece
    assert release_gate.server.memory("VmHWM") - before < 48 << 20
