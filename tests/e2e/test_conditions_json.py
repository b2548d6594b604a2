"""Rules that read JSON bodies, and how a body is held while they do."""

import json

from harness import LAST_CHUNK, api_with, chunk, let_time_pass
from harness.bodies import FORM, JSON
from harness.codings import CODINGS, Packer, pack
from harness.h2_client import H2Client
from harness.judging import DENIED, NO_RULE, SENT, UNREADABLE, Judge
from harness.rules import rule

URL = "https://api.test/post"
GOOD, BAD = b'{"channel": "bots", "text": "hello"}', b'{"channel": "general", "text": "hello"}'
CHUNKED = {**JSON, "Transfer-Encoding": "chunked"}
CONTINUE = {**JSON, "Expect": "100-continue"}


def allow(*conditions):
    return api_with(rule="\n".join(f"json = {condition}" for condition in conditions))


def deny(condition):
    return api_with() + f"[rule guard]\nhost = api.test\nmethod = POST\njson = {condition}\naction = deny"


ONE_CHANNEL = allow("/channel in bots")


def padded(size, channel="bots"):
    """A body of exactly `size` bytes whose channel comes last."""
    end = f'", "channel": "{channel}"}}'.encode()
    return b'{"text": "'.ljust(size - len(end), b"x") + end


def nested(depth):
    return '{"channel": "bots", "deep": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}"


def start_holding(agent, body):
    """Sends a head alone. The 100 shows that keygate has decided to read the body."""
    connection = agent.tunnel()
    connection.send_request("POST", "/post", {**CONTINUE, **agent.auth(), "Content-Length": len(body)})
    assert connection.response().status == 100
    return connection


def test_an_agent_posts_to_one_channel_only(gate, origin):
    agent = gate.launch(ONE_CHANNEL)
    assert agent.post(URL, {**JSON, **agent.auth()}, BAD).refusal == (403, "no_rule")
    assert agent.post(URL, {**JSON, **agent.auth()}, b"{").refusal == (403, "uninspectable_body")
    assert origin.connections == 0
    assert agent.post(URL, {**JSON, **agent.auth()}, GOOD).status == 200
    assert (origin.last.body, origin.last.headers["Authorization"]) == (GOOD, f"Bearer {gate.keys['api']}")
    assert gate.audit.last(event="request", decision="allow")["body_bytes"] == len(GOOD)
    assert len(gate.audit.lines(event="request")) == 3
    assert "hello" not in gate.audit.path.read_text()


def test_ordinary_bodies_are_judged_on_their_meaning(gate, origin):
    judge = Judge(gate.launch(ONE_CHANNEL), origin, URL)
    judge.expect(
        SENT, '{"text":"x","channel":"bots"}', ' \r\n{\t"channel"\n:\n"bots" }\n',
        r'{"ch\u0061nnel": "\u0062ots"}', r'{"channel": "bots", "text": "\ud83d\ude00 \" \\ \/ \u0000 é"}',
        '{"channel": "bots", "n": [1e999, -0.0, ' + "9" * 400 + "]}",
        '{"channel": "bots", "text": 1, "text": 2, "other": {"channel": "general"}}', nested(64))
    judge.expect(
        NO_RULE, "", "{}", '{"channel": "Bots"}', '{"channel": "bots2"}', '{"channel": null}',
        r'{"channel": "bots\u0000x"}', '{"channel": ["bots"]}', '{"channel": {"bots": "bots"}}',
        '{"other": {"channel": "bots"}}', '[{"channel": "bots"}]', r'{"text": "\"channel\": \"bots\""}')
    for kind in "application/json; charset=utf-8", 'Application/JSON;charset="UTF-8"', "application/x+json":
        judge.expect(SENT, GOOD, headers={"Content-Type": kind})
    judge.expect(SENT, GOOD, query="?pretty=1&text=channel")


def test_bodies_that_could_be_read_in_two_ways_are_refused(gate, origin):
    judge = Judge(gate.launch(allow("/channel in bots", "/as/user? in bot")), origin, URL)
    judge.expect(
        UNREADABLE, '{"channel": "bots"', '{"channel": "bots",}', "{'channel': 'bots'}", GOOD + BAD,
        '{"channel": "bots" /* */}', '{"channel": "bots", "n": NaN}', '{"channel": "bots", "n": 01}',
        '{"channel": "bots", "text": "\n"}', r'{"channel": "bots", "text": "\x41"}', GOOD + b"\0",
        b'{"channel": "bots", "text": "\xff"}', GOOD.decode().encode("utf-16"), nested(65), "[" * 100_000,
        '{"channel": "general", "channel": "bots"}', '{"channel": "bots", "channel": "bots"}',
        r'{"channel": "bots", "ch\u0061nnel": "general"}', '{"channel": "bots", "Channel": "general"}',
        '{"channel": "bots", "as": {"user": "boss"}, "as": {}}',
        '{"channel": "bots", "as": {"USER": "boss"}}', '{"channel": "bots", "as": {"uſer": "boss"}}')
    for query in "?channel=general", "?a=1&%63hannel=general", "?channel[]=general", "?as=boss":
        judge.expect(UNREADABLE, GOOD, query=query)
    utf16 = {"Content-Type": "application/json; charset=utf-16"}
    for headers in {}, FORM, {"Content-Type": "text/plain"}, utf16:
        judge.expect(UNREADABLE, GOOD, headers=headers)
    assert origin.connections == 0


def test_each_kind_of_condition_in_an_allow_rule(gate, origin):
    judge = Judge(gate.launch(allow("/to/*/email in *@acme.example")), origin, URL)
    inside, outside = {"email": "a@acme.example"}, {"email": "a@evil.example"}
    judge.expect(SENT, *(json.dumps({"to": to}) for to in [[inside], [inside, inside], {"one": inside}]))
    judge.expect(NO_RULE, *(json.dumps({"to": to}) for to in [
        [], [inside, outside], [inside, {}], [inside, "a@evil.example"],
        [{"email": "a@evil.example,b@acme.example"}]]))

    gate.reload(allow("/amount in 100", "/live? in false, null"))
    judge.expect(SENT, '{"amount": 100}', '{"amount": 1e2, "live": false}', '{"amount": 100.0, "live": null}')
    judge.expect(NO_RULE, '{"amount": 1000}', '{"amount": 100.00000000000000000001}',
                 '{"amount": 100, "live": true}', '{"amount": 100, "live": [true]}')

    gate.reload(allow("/a~1b present", "/admin absent", "/role? not in owner"))
    judge.expect(SENT, '{"a/b": 0}', '{"a/b": {}, "role": "guest"}')
    judge.expect(NO_RULE, '{"a": {"b": 0}}', '{"a/b": 0, "admin": false}', '{"a/b": 0, "role": "Owner"}')


def test_a_deny_rule_needs_one_value_and_looks_into_odd_shapes(gate, origin):
    judge = Judge(gate.launch(deny("/tools/*/type in web_*")), origin, URL)
    judge.expect(SENT, "", "{}", '{"tools": []}', '{"tools": [{"type": "function"}]}')
    judge.expect(
        DENIED, '{"tools": [{"type": "function"}, {"type": "web_fetch"}]}', '{"tools": [{"type": "WEB_X"}]}',
        '{"tools": [{"type": ["web_fetch"]}]}', '{"tools": [[[{"type": "web_fetch"}]]]}')
    judge.expect(UNREADABLE, "{", '{"Tools": [{"type": "web_fetch"}]}')
    judge.expect(UNREADABLE, "tools=web_fetch", headers=FORM)
    judge.expect(UNREADABLE, "", query="?tools=web_fetch")


def test_an_unreadable_body_does_not_fall_through_to_a_plain_rule(gate, origin):
    judge = Judge(gate.launch(ONE_CHANNEL + """
        [rule form]
        host = api.test
        form = channel in bots

        [rule plain]
        host = api.test
    """), origin, URL)
    judge.expect(UNREADABLE, "{")
    judge.expect(UNREADABLE, "channel=general", headers=FORM)
    judge.expect(SENT, "channel=bots", headers=FORM)
    gate.reload(ONE_CHANNEL + "[rule plain]\nhost = api.test")
    judge.expect(UNREADABLE, "{")
    judge.expect(SENT, BAD)
    assert [line["rule"] for line in gate.audit.lines(decision="allow")] == ["form", "plain"]


def test_compressed_bodies_are_read_and_forwarded_as_sent(gate, origin):
    judge = Judge(gate.launch(ONE_CHANNEL, max_inspect="1m"), origin, URL)
    for coding in CODINGS:
        headers = {**JSON, "Content-Encoding": coding}
        judge.expect(SENT, pack(coding, GOOD), pack(coding, padded(1 << 20)), headers=headers)
        assert origin.last.headers["Content-Encoding"] == coding
        judge.expect(NO_RULE, pack(coding, BAD), headers=headers)
        judge.expect(UNREADABLE, GOOD, pack(coding, GOOD) + pack(coding, BAD),
                     pack(coding, padded((1 << 20) + 1)), headers=headers)
    judge.expect(UNREADABLE, GOOD, headers={**JSON, "Content-Encoding": "compress"})
    judge.expect(UNREADABLE, pack("gzip", GOOD))


def test_a_compressed_body_that_is_cut_short_is_refused(gate, origin):
    judge = Judge(gate.launch(ONE_CHANNEL), origin, URL)
    outcomes = {
        coding: judge.outcome(Packer(coding).flush(GOOD), {**JSON, "Content-Encoding": coding})
        for coding in CODINGS}
    assert outcomes == dict.fromkeys(CODINGS, UNREADABLE)
    judge.expect(UNREADABLE, pack("gzip", GOOD)[:-1], headers={**JSON, "Content-Encoding": "gzip"})


def test_a_body_over_max_inspect_is_refused_only_where_a_rule_reads_it(gate, origin):
    agent = gate.launch(ONE_CHANNEL + "[rule other]\nhost = other.test", max_inspect="64k")
    most, too_much = padded(1 << 16), padded((1 << 16) + 1)
    assert agent.post(URL, JSON, too_much).refusal == (403, "uninspectable_body")
    assert agent.post(URL, CHUNKED, chunk(too_much) + LAST_CHUNK).refusal == (403, "uninspectable_body")
    assert H2Client(agent).request("POST", "/post", JSON, too_much).refusal == (403, "uninspectable_body")
    declared = agent.post(URL, {**CONTINUE, "Content-Length": len(too_much)})
    assert declared.refusal == (403, "uninspectable_body")
    assert not origin.requests
    assert agent.post(URL, JSON, most).status == 200
    assert agent.post(URL, CHUNKED, chunk(most) + LAST_CHUNK).status == 200
    assert agent.post("https://other.test/", JSON, too_much).status == 200
    assert [request.body for request in origin.requests] == [most, most, too_much]


def test_a_body_is_judged_only_when_all_of_it_has_trickled_in(gate, origin):
    connection = gate.launch(ONE_CHANNEL).tunnel()

    def trickle(headers, data):
        before = len(origin.requests)
        connection.send_request("POST", "/post", headers)
        for byte in data[:-1]:
            connection.send(bytes([byte]))
            let_time_pass(0.001)
        assert len(origin.requests) == before
        connection.send(data[-1:])
        return connection.response()

    assert trickle({**JSON, "Content-Length": len(GOOD)}, GOOD).status == 200
    assert trickle(CHUNKED, chunk(GOOD[:15]) + chunk(GOOD[15:]) + LAST_CHUNK).status == 200
    assert gate.audit.last(event="request")["chunked"] is True
    assert trickle(CHUNKED, chunk(GOOD) + chunk(BAD) + LAST_CHUNK).refusal == (403, "uninspectable_body")
    assert [request.body for request in origin.requests] == [GOOD, GOOD]


def test_pipelined_bodies_are_each_judged(gate, origin):
    connection = gate.launch(ONE_CHANNEL).tunnel()
    for body in GOOD, BAD, GOOD:
        connection.send_request("POST", "/post", JSON, body)
    assert [connection.response().status for _ in range(3)] == [200, 403, 200]
    assert [request.body for request in origin.requests] == [GOOD, GOOD]


def test_a_client_that_expects_100_continue_is_asked_for_its_body_once(gate, origin):
    agent = gate.launch(ONE_CHANNEL)
    start_holding(agent, GOOD).close()
    assert start_holding(agent, BAD).exchange(BAD).refusal == (403, "no_rule")
    assert not origin.requests
    assert start_holding(agent, GOOD).exchange(GOOD).status == 200
    call = H2Client(agent).open("POST", "/post", CONTINUE)
    assert call.response().status == 100
    call.write(GOOD)
    call.finish()
    assert call.response().status == 200
    assert [request.body for request in origin.requests] == [GOOD, GOOD]


def test_http2_streams_are_held_and_judged_apart(gate, origin):
    client = H2Client(gate.launch(ONE_CHANNEL))
    bodies = [padded(3 << 20), padded(3 << 20, "general"), GOOD, b"{]"]
    calls = [client.open("POST", "/post", JSON) for _ in bodies]
    for call, body in zip(calls, bodies):
        call.write(body[:-1])
    abandoned = client.open("POST", "/post", JSON)
    abandoned.write(GOOD)
    abandoned.reset(8)
    assert not origin.requests
    refusals = []
    for call, body in zip(calls, bodies):
        call.write(body[-1:])
        call.finish()
        refusals.append(call.response().refusal)
    assert refusals == [None, (403, "no_rule"), None, (403, "uninspectable_body")]
    assert [request.body for request in origin.requests] == [bodies[0], GOOD]


def test_a_held_body_is_judged_by_the_policy_in_force_when_it_ends(gate, origin):
    agent = gate.launch(ONE_CHANNEL)
    was_good, was_bad = start_holding(agent, GOOD), start_holding(agent, BAD)
    was_good.send(GOOD[:20])
    was_bad.send(BAD[:20])
    gate.reload(allow("/channel in general"))
    assert was_good.exchange(GOOD[20:]).refusal == (403, "no_rule")
    assert was_bad.exchange(BAD[20:]).status == 200
    assert [request.body for request in origin.requests] == [BAD]


def test_a_key_revoked_while_its_body_is_held_is_not_sent(gate, origin):
    held = start_holding(gate.launch(ONE_CHANNEL), GOOD)
    gate.cli("secret", "revoke", "api")
    assert held.exchange(GOOD).refusal == (403, "credential_revoked")
    assert not origin.requests


def test_a_stream_outlives_a_reload_unless_it_brings_a_condition_that_its_body_never_met(gate, origin):
    agent = gate.launch(ONE_CHANNEL)
    feed = origin.feed("/post")
    stream = agent.request("POST", URL, JSON, GOOD, stream=True)
    assert stream.read(len(feed.FIRST)) == feed.FIRST
    gate.write_policy(ONE_CHANNEL + "[rule other]\nhost = other.test")
    assert gate.json("reload")["streams_cut"] == 0
    feed.send(b"data: more\n\n")
    assert stream.read(12) == b"data: more\n\n"
    gate.reload(allow("/channel in general"))
    assert stream.ends_with_error()


def recipients(*values):
    return [json.dumps({"to": value}) for value in values]


def test_a_pattern_that_keeps_an_address_out_finds_it_among_others(gate, origin):
    rivals = recipients("eve@rival.example", "Eve <eve@RIVAL.example>", "ann@acme.example,eve@rival.example",
                        "ann@acme.example; eve@rival.example (Eve)")
    others = recipients("ann@acme.example", "Ann <ann@not-rival.example>")
    judge = Judge(gate.launch(deny("/to in *@rival.example")), origin, URL)
    judge.expect(DENIED, *rivals)
    judge.expect(SENT, *others)
    gate.reload(allow("/to not in *@rival.example"))
    judge.expect(NO_RULE, "{}", *rivals)
    judge.expect(SENT, *others)


def test_a_deny_with_not_in_lets_only_exact_values_by(gate, origin):
    judge = Judge(gate.launch(deny("/to not in *@acme.example")), origin, URL)
    judge.expect(SENT, "{}", *recipients("ann@acme.example"))
    judge.expect(DENIED, *recipients(
        "eve@rival.example", "ann@acme.example,eve@rival.example", "ann@ACME.example", None,
        ["ann@acme.example", "eve@rival.example"], {"email": "ann@acme.example"}))
    gate.reload(deny("/to? not in *@acme.example"))
    judge.expect(DENIED, "{}")


def test_all_the_rules_that_read_a_body_share_one_limit_on_work(gate, origin):
    def guards(count):
        return api_with() + "".join(
            rule(f"guard-{number}", f"json = /items/*/kind in bad-{number}", "action = deny")
            for number in range(count))

    crowded = pack("gzip", json.dumps({"kind": 0, "items": [0] * 200_000}).encode())
    judge = Judge(gate.launch(guards(1)), origin, URL, {**JSON, "Content-Encoding": "gzip"})
    judge.expect(SENT, crowded)
    gate.reload(guards(200))
    judge.expect(UNREADABLE, crowded)
    assert "too many parts" in gate.audit.last(decision="deny")["detail"]
    judge.expect(SENT, pack("gzip", b'{"items": [0]}'))


def test_a_long_conversation_is_within_the_limit_on_work(gate, origin):
    guards = "".join(rule(f"guard-{number}", f"json = /turns/*/parts/*/kind in bad-{number}", "action = deny")
                     for number in range(40))
    turn = {"parts": [{"kind": "text", "text": '    print("a", x["b"], "c")\n' * 60}]}
    judge = Judge(gate.launch(api_with() + guards), origin, URL)
    judge.expect(SENT, json.dumps({"turns": [turn] * 2000}))
    judge.expect(DENIED, json.dumps({"turns": [turn] * 2000 + [{"parts": [{"kind": "bad-39"}]}]}))
