"""One list of scenarios, run with HTTP/1.1 and HTTP/2 on each side of keygate."""

import gzip
import random

import pytest

from harness import API, TWO_APIS, api_with, wait_for
from harness.h2_client import H2Client
from harness.h2_origin import H2Origin
from harness.h2_pairings import Events, H1Client, H1Origin

BIG = random.Random(1).randbytes(3 << 20)


@pytest.fixture(params=[H1Client, H2Client], ids=["h1 client", "h2 client"])
def connect(request):
    return request.param


@pytest.fixture(params=[(H1Origin, "HTTP/1.1"), (H2Origin, "HTTP/2")], ids=["h1 origin", "h2 origin"])
def origin(request, authority):
    kind, version = request.param
    started = kind(authority)
    yield started
    started.close()
    assert {seen.version for seen in started.requests} <= {version}


def echo(request):
    request.reply(request.body)


def echo_without_length(request):
    request.start()
    request.write(request.body)
    request.finish()


def test_a_placeholder_is_swapped_and_the_rest_passes(gate, origin, connect):
    origin.on("/a%20b", lambda request: request.reply("made", 201, [
        ("Set-Cookie", "a=1"), ("Set-Cookie", "b=2"), ("Keygate-Code", "forged")]))
    agent = gate.launch()
    cookies = [("Cookie", "a=1"), ("Cookie", "b=2")] if connect is H2Client else [("Cookie", "a=1; b=2")]
    response = connect(agent).get("/a%20b?c=%7e", [*cookies, *agent.auth().items(), ("X-Note", "as is")])

    assert (response.status, response.body, response.refusal) == (201, b"made", None)
    assert response.headers.all("Set-Cookie") == ["a=1", "b=2"]
    seen = origin.last.headers
    assert origin.last.target == "/a%20b?c=%7e"
    assert seen.all("Host") + seen.all(":authority") == ["api.test"]
    assert seen["Authorization"] == f"Bearer {gate.keys['api']}"
    assert (seen["Cookie"], seen["X-Note"]) == ("a=1; b=2", "as is")
    assert gate.audit.last(event="request")["credentials"] == ["api"]
    line = gate.audit.wait_for(event="response")
    assert (line["status"], line["end"], line["bytes_down"]) == (201, "complete", 4)


def test_a_refusal_sends_nothing_and_the_connection_goes_on(gate, origin, connect):
    agent = gate.launch(api_with(rule="path = /allowed"))
    client = connect(agent)
    assert client.get("/forbidden", agent.auth()).refusal == (403, "no_rule")
    assert client.get("/allowed", {"Authorization": "Bearer not-ours"}).refusal == (403, "foreign_credential")
    response = client.request("HEAD", "/forbidden")
    assert (response.status, response.headers["Keygate-Code"], response.body) == (403, "no_rule", b"")
    assert client.get("/allowed", agent.auth()).status == 200
    assert origin.targets == ["/allowed"]


def test_bodies_pass_both_ways_at_any_size_with_or_without_a_length_or_an_end(gate, origin, connect):
    origin.on("/length", echo)
    origin.on("/none", echo_without_length)
    client = connect(gate.launch())
    for body in [b"", b"x", BIG[:65535], BIG]:
        response = client.request("POST", "/length", body=body)
        assert response.body == body
        assert response.headers["Content-Length"] == origin.last.headers["Content-Length"] == str(len(body))
    for body in [b"x", BIG]:
        call = client.open("POST", "/none")
        call.write(body)
        call.finish()
        assert call.response().body == body
    call = client.open("POST", "/length")
    call.finish()
    assert call.response().body == b""

    origin.on("/early", lambda request: request.reply("too large", 413), read_body=False)
    unfinished = client.open("POST", "/early", {"Content-Length": 1000, "Content-Type": "text/plain"})
    unfinished.write(b"a start")
    response = unfinished.response()
    assert (response.status, response.body) == (413, b"too large")


def test_head_204_and_304_have_no_body(gate, origin, connect):
    origin.on("/204", lambda request: request.start(204, end=True))
    origin.on("/304", lambda request: request.start(304, {"Content-Length": 7, "ETag": '"a"'}, end=True))
    client = connect(gate.launch())
    for method, path, status, length in [("HEAD", "/", 200, "2"), ("GET", "/204", 204, None),
                                         ("GET", "/304", 304, "7")]:
        response = client.request(method, path)
        assert (response.status, response.body) == (status, b"")
        assert response.headers.get("Content-Length") == length
    assert client.get("/").body == b"ok"


def test_trailers_pass_both_ways_with_or_without_a_body(gate, origin, connect):
    def answer(request):
        request.start()
        if request.body:
            request.write(request.body)
        request.finish({"X-Sum": "down"})

    origin.on("/", answer)
    agent = gate.launch()
    client = connect(agent)
    for body in [b"content", b""]:
        call = client.open("POST", "/", {"TE": "trailers"})
        if body:
            call.write(body)
        call.finish({"X-Sum": "up", "Authorization": "Bearer not-ours"})
        response = call.response()
        assert (response.body, response.trailers.get("X-Sum")) == (body, "down")
        assert (origin.last.trailers.names(), origin.last.trailers.get("X-Sum")) == ({"x-sum"}, "up")


def test_a_client_that_expects_100_gets_that_or_its_refusal(gate, origin, connect):
    def answer(request):
        request.start(103, {"Link": "</a>"}, end=origin.last.version != "HTTP/2")
        echo(request)

    origin.on("/allowed", answer)
    client = connect(gate.launch(api_with(rule="path = /allowed")))
    fields = {"Expect": "100-continue", "Content-Length": 4}
    call = client.open("POST", "/allowed", fields)
    assert call.response().status == 100
    call.write(b"body")
    call.finish()
    hints = call.response()
    assert (hints.status, hints.headers["Link"]) == (103, "</a>")
    assert call.response().body == b"body"
    assert client.open("POST", "/forbidden", fields).response().refusal == (403, "no_rule")


def test_a_form_body_is_swapped_and_gets_its_new_length(gate, origin, connect):
    agent = gate.launch(api_with(credential="in = form:token"))
    call = connect(agent).open("POST", "/", {"Content-Type": "application/x-www-form-urlencoded"})
    padding = "p" * 200_000
    call.write(f"a={padding}&token={agent.placeholder()[:9]}")
    call.write(agent.placeholder()[9:])
    call.finish()
    assert call.response().status == 200
    assert origin.last.body.decode() == f"a={padding}&token={gate.keys['api']}"
    assert origin.last.headers["Content-Length"] == str(len(origin.last.body))


def test_events_arrive_one_by_one_and_revocation_cuts_only_their_key(gate, origin, connect):
    events = Events(origin)
    agent = gate.launch(TWO_APIS)
    doomed, doomed_source = events.listen(connect(agent), agent.auth())
    spared, source = events.listen(connect(agent, "other.test"), agent.auth("other"))
    for event in [b"data: 1\n\n", b"data: 2\n\n"]:
        doomed_source.write(event)
        assert doomed.read(len(event)) == event

    assert gate.json("secret", "revoke", "api")["streams_cut"] == 1
    assert doomed.ends_with_error()
    wait_for(lambda: events.cut == [doomed_source], "the origin to see the cut")
    assert gate.audit.response_to(host="api.test")["end"] == "cut"
    assert connect(agent).get("/", agent.auth()).refusal == (403, "credential_revoked")
    source.write(b"last")
    source.finish()
    assert spared.body == b"last"


def test_a_side_that_fails_is_not_taken_for_one_that_finished(gate, origin, connect):
    def break_off(request):
        request.start(200, {"Content-Length": 100} if "length" in request.query else {})
        request.write(b"a part\n")
        (request.hang_up if "connection" in request.query else request.fail)()

    origin.on("/midway", break_off)
    origin.on("/at-once", lambda request: request.fail())
    agent = gate.launch()
    for query in ["", "length", "connection", "connection&length"]:
        response = connect(agent).get(f"/midway?{query}", stream=True)
        assert response.status == 200 and response.ends_with_error(), query
        assert gate.audit.response_to(path="/midway")["end"] == "upstream_failed"
    assert connect(agent).request("POST", "/at-once", body="once").refusal == (502, "upstream_protocol")
    assert origin.targets.count("/at-once") == 1

    events, client = Events(origin), connect(agent)
    events.listen(client)
    client.close()
    wait_for(lambda: events.cut, "the origin to see the client leave")
    assert gate.audit.response_to(path="/events")["end"] == "client_closed"


def test_an_echoed_key_is_masked_or_ends_a_compressed_response(gate, origin, connect):
    def leak(request):
        request.start(200, {"X-Echo": f"was {key}"})
        for piece in ["was ", key[:11], key[11:]]:
            request.write(piece)
        request.finish({"X-Echo": f"was {key}"})

    origin.on("/", leak)
    origin.on("/gzip", lambda request: request.reply(
        gzip.compress(key.encode(), 0), headers={"Content-Encoding": "gzip"}))
    agent = gate.launch(API)
    key, client = gate.keys["api"], connect(agent)
    masked = "was " + "*" * len(key)
    response = client.get("/", agent.auth())
    assert [response.headers["X-Echo"], response.body.decode(), response.trailers["X-Echo"]] == [masked] * 3
    assert gate.audit.response_to(path="/")["scrubbed"] == 3
    assert len(gate.audit.lines(event="alarm", code="key_echoed")) == 1

    received = []
    with pytest.raises(OSError):
        received.extend(client.get("/gzip", agent.auth(), stream=True).pieces)
    assert key.encode() not in b"".join(received)
    assert gate.audit.response_to(path="/gzip")["code"] == "key_echoed"
