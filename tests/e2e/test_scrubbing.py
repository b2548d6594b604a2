"""A key that an origin echoes is masked before the sandbox sees it."""

import base64
import json
import socket
from urllib.parse import quote

import pytest

from harness import API, LAST_CHUNK, TWO_APIS, chunk, head, wait_for
from harness.clocks import Clocks
from harness.times import HOUR

AWKWARD_KEY = 'sk-made-up+a/b=c&d"e-0123456789'
CHUNKED = head("HTTP/1.1 200 OK", {"Transfer-Encoding": "chunked"})


def mask(text):
    return "*" * len(text)


def echoed(agent, origin, text):
    """What the sandbox gets when api.test says `text` in answer to a request with no placeholder."""
    origin.on("/echo", lambda request: request.reply(text))
    return agent.get("https://api.test/echo").body.decode()


def test_a_key_is_masked_in_every_part_of_a_response_with_one_alarm(gate, origin):
    def echo(request):
        key = request.headers["Authorization"].removeprefix("Bearer ")
        fields = {"X-Echo": f"Bearer {key}", f"X-{key}": "named", "Transfer-Encoding": "chunked"}
        request.send(head(f"HTTP/1.1 401 Bad key {key}", fields) + chunk(f"no {key}, {key}".encode())
                     + head("0", {"X-Late": f"<{key}>"}))

    origin.on("/", echo)
    response, stars = gate.launch().call(), mask(gate.keys["api"])
    assert (response.status, response.reason) == (401, f"Bad key {stars}")
    assert response.headers["X-Echo"] == f"Bearer {stars}"
    assert response.headers[f"X-{stars}"] == "named"
    assert response.body.decode() == f"no {stars}, {stars}"
    assert response.connection.trailers["X-Late"] == f"<{stars}>"
    line = gate.audit.response_to(path="/")
    assert line["scrubbed"] == 6
    [alarm] = gate.audit.lines(event="alarm")
    assert alarm["id"] == line["id"]
    wanted = {"sandbox": "agent", "code": "key_echoed", "credential": "api", "host": "api.test"}
    assert wanted.items() <= alarm.items()


def test_a_key_is_masked_in_an_interim_response_and_in_one_with_no_body(gate, origin):
    agent, key = gate.launch(), gate.keys["api"]
    origin.raw("/", head("HTTP/1.1 103 Early Hints", {"Link": f"</a?key={key}>"})
               + head("HTTP/1.1 304 Not Modified", {"ETag": f'"{key}"'}))
    hints = agent.call()
    assert hints.headers["Link"] == f"</a?key={mask(key)}>"
    assert hints.connection.response().headers["ETag"] == f'"{mask(key)}"'


def test_a_response_without_a_key_is_untouched_and_raises_no_alarm(gate, origin):
    agent, key = gate.launch(), gate.keys["api"]
    nearly = f"{key[:-1]} {key[1:]} {agent.placeholder()} {key[:-1]}"
    assert echoed(agent, origin, nearly) == nearly
    assert not gate.audit.response_to(path="/echo").get("scrubbed")
    assert gate.audit.lines(event="alarm") == []


def test_an_escaped_key_is_masked_and_the_length_kept(gate, origin):
    key = gate.add_secret(key=AWKWARD_KEY)
    agent = gate.launch()
    escaped = json.dumps(key)[1:-1]
    for spelling in [key, quote(key), quote(key, safe=""), quote(quote(key, safe="")), escaped,
                     json.dumps(escaped)[1:-1], escaped.replace("/", r"\/").replace("&", r"\u0026"),
                     "".join(f"%{byte:02x}" for byte in key.encode())]:
        assert echoed(agent, origin, f'{{"key":"{spelling}"}}') == f'{{"key":"{mask(spelling)}"}}'


def test_base64_that_held_a_key_decodes_to_asterisks(gate, origin):
    agent, key = gate.launch(), gate.keys["api"]
    for user in ["a:", "ab:", "abc:"]:
        plain = base64.b64decode(echoed(agent, origin, base64.b64encode(f"{user}{key} end".encode())))
        assert plain[:len(user)] == user.encode() and plain[-4:] == b" end"
        assert plain[len(user) + 1:-5].decode() == mask(key[1:-1])


def test_a_key_is_masked_wherever_it_is_split(gate, origin):
    feed = origin.feed()
    stream, key = gate.launch().listen(), gate.keys["api"].encode()
    for cut in range(1, len(key)):
        feed.send(b"key " + key[:cut])
        assert stream.read(4) == b"key "
        feed.send(key[cut:] + b"\n")
        assert stream.read(len(key) + 1).decode() == mask(key) + "\n"


def test_a_key_is_masked_at_the_very_end_of_a_body_that_ends_by_closing(gate, origin):
    agent, key = gate.launch(), gate.keys["api"]
    origin.raw("/", head("HTTP/1.1 200 OK") + key.encode(), then_close=True)
    assert agent.call().body.decode() == mask(key)


def test_a_body_that_breaks_off_in_mid_key_does_not_give_up_the_start(gate, origin):
    feed = origin.feed()
    stream = gate.launch().listen()
    feed.send(b"key " + gate.keys["api"][:-1].encode())
    assert stream.read(4) == b"key "
    socket.socket.shutdown(origin.last.wire.sock, socket.SHUT_RDWR)
    with pytest.raises(OSError):
        next(stream.pieces)


@pytest.mark.parametrize("filler", [b"word ", b"0123456789abcdef"], ids=["prose", "one run"])
def test_a_key_is_masked_after_8_mib(gate, origin, filler):
    agent, key = gate.launch(), gate.keys["api"]
    before = filler * ((8 << 20) // len(filler) + 1)
    origin.on("/", lambda request: request.reply(before + key.encode()))
    body = agent.call().body
    assert body.startswith(before) and body[len(before):].decode() == mask(key)


def test_a_sandbox_that_was_never_given_the_credential_is_scrubbed_too(gate, origin):
    gate.launch(API + """
        [rule bare]
        host = api.test
        [profile default]
        rules = api
        [profile bare]
        rules = bare
    """)
    stranger, key = gate.sandbox("stranger", "--profile", "bare"), gate.keys["api"]
    assert "API" not in stranger.env
    assert echoed(stranger, origin, key) == mask(key)
    assert gate.audit.wait_for(event="alarm")["sandbox"] == "stranger"


def test_a_host_cannot_be_used_to_test_guesses_at_another_hosts_key(gate, origin):
    agent = gate.launch(TWO_APIS)
    assert echoed(agent, origin, gate.keys["other"]) == gate.keys["other"]


def test_a_stream_that_is_open_during_a_rotation_has_both_keys_masked(gate, origin):
    feed = origin.feed()
    stream, old = gate.launch().listen(), gate.keys["api"]
    gate.rotate_secret()
    feed.send(f"{old} {gate.keys['api']}\n".encode())
    assert stream.read(2 * len(old) + 2).decode() == f"{mask(old)} {mask(old)}\n"


def test_a_retired_key_is_not_remembered_across_a_restart(gate, origin):
    agent, old = gate.launch(), gate.keys["api"]
    gate.rotate_secret()
    assert echoed(agent, origin, old) == mask(old)
    gate.restart()
    assert echoed(agent, origin, f"{old} {gate.keys['api']}") == f"{old} {mask(old)}"


@pytest.mark.parametrize("ending", ["rotate", "revoke"])
def test_a_retired_key_is_masked_for_a_day(gate, origin, ending):
    clocks = Clocks(gate)

    def retire():
        old = gate.keys["api"]
        gate.cli("secret", "revoke", "api") if ending == "revoke" else gate.rotate_secret()
        return old

    gate.serve()
    earlier = gate.add_secret()
    agent = gate.sandbox("agent", "--ttl", "10d")
    gate.rotate_secret()
    clocks.pass_time(2 * HOUR)
    later = retire()
    clocks.hold_wrong_by(23 * HOUR)
    clocks.hold_wrong_by(0)
    assert echoed(agent, origin, f"{earlier} {later}") == f"{mask(earlier)} {mask(later)}"
    clocks.pass_time(23 * HOUR)
    wait_for(lambda: echoed(agent, origin, earlier) == earlier, "the earlier key to be forgotten")
    assert echoed(agent, origin, later) == mask(later)
    clocks.pass_time(2 * HOUR)
    wait_for(lambda: echoed(agent, origin, later) == later, "the later key to be forgotten")


def test_an_event_is_delivered_at_once(gate, origin):
    feed = origin.feed()
    stream = gate.launch().listen()
    for event in [b'data: {"text":"sk-made-up-"}\n\n', b'{"line":1}\n', b"data: x\r\n\r\n", "é".encode()]:
        feed.send(event)
        assert stream.read(len(event)) == event


def test_what_is_held_back_does_not_depend_on_resembling_the_key(gate, origin):
    feed = origin.feed()
    stream, key = gate.launch().listen(), gate.keys["api"].encode()
    for length in [1, 12, len(key) - 1]:
        for tail in [key[:length], b"z" * length, b"!" * length]:
            feed.send(b"guess " + tail)
            assert stream.read(6) == b"guess "
            feed.send(b"\n")
            assert next(stream.pieces) == tail + b"\n"


def test_an_endless_run_is_held_back_by_no_more_than_the_longest_encoded_key(gate, origin):
    feed = origin.feed()
    stream = gate.launch().listen()
    longest = len("&amp;#x0061;") * len(base64.b64encode(gate.keys["api"].encode()))
    feed.send(b"z" * 5000)
    early = stream.read(5000 - longest)
    feed.finish()
    assert early + stream.body == b"z" * 5000


def test_nothing_is_held_back_from_a_host_that_no_credential_names(gate, origin):
    feed = origin.feed()
    agent = gate.launch(API + "[rule open]\nhost = other.test")
    stream = agent.get("https://other.test/events", stream=True)
    assert stream.read(len(feed.FIRST)) == feed.FIRST
    feed.send(b"unfinished")
    assert stream.read(10) == b"unfinished"


def test_what_one_response_held_back_does_not_spill_into_the_next(gate, origin):
    tunnel, key = gate.launch().tunnel(), gate.keys["api"].encode()
    origin.raw("/start", CHUNKED + chunk(key[:20]) + LAST_CHUNK)
    origin.raw("/next", CHUNKED + chunk(b"next") + LAST_CHUNK)
    assert [tunnel.get(path).body for path in ["/start", "/next"]] == [key[:20], b"next"]


@pytest.mark.parametrize("start", ["", "TheStartOfTheKey"])
def test_a_key_that_contains_a_retired_key_is_masked_whole(gate, origin, start):
    agent = gate.launch()
    longer = start + gate.keys["api"] + "TheRestOfTheKey012345"
    gate.cli("secret", "rotate", "api", stdin=longer + "\n")
    origin.on("/", lambda request: request.reply(f" {longer} "))
    assert agent.call().body.decode() == f" {mask(longer)} "
