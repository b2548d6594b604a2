"""Large bodies that are ordinary traffic: many at once, and single ones with very many parts."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import api_with, wait_for
from harness.bodies import JSON
from harness.h2_client import H2Client
from harness.judging import DENIED, SENT, UNREADABLE, Judge
from harness.rules import profile, rule

READS_BODY = api_with(rule="json = /channel in bots")
BODY = json.dumps({"text": "x" * 900_000, "channel": "bots"}).encode()


def announce(agent):
    """Sends the head of a large request. keygate says 100 once it has room for the body."""
    connection = agent.tunnel()
    connection.send_request("POST", "/", {**JSON, "Content-Length": len(BODY), "Expect": "100-continue"})
    return connection


def fill_allowance(agent):
    holders = [announce(agent) for _ in range(4)]
    assert [holder.response().status for holder in holders] == [100] * 4
    return holders


@pytest.mark.parametrize("workers", [1, 2])
def test_bodies_beyond_the_allowance_wait_and_then_pass(gate, origin, workers):
    agent = gate.launch(READS_BODY, max_inspect="1m", workers=workers)
    with ThreadPoolExecutor(24) as pool:
        statuses = pool.map(lambda _: agent.post("https://api.test/", JSON, BODY).status, range(24))
        assert list(statuses) == [200] * 24
    assert [request.body == BODY for request in origin.requests] == [True] * 24


def test_streams_of_unknown_length_on_one_connection_do_not_block_each_other(gate):
    client = H2Client(gate.launch(READS_BODY, max_inspect="1m"))

    def call(_):
        stream = client.open("POST", "/", JSON)
        stream.write(BODY)
        stream.finish()
        return stream.response().status

    with ThreadPoolExecutor(10) as pool:
        assert list(pool.map(call, range(10))) == [200] * 10


def test_a_full_allowance_holds_up_neither_small_bodies_nor_another_sandbox(gate):
    agent = gate.launch(READS_BODY, max_inspect="1m")
    holders, waiting = fill_allowance(agent), announce(agent)
    assert agent.post("https://api.test/", JSON, b'{"channel": "bots"}').status == 200
    assert gate.sandbox("neighbour").post("https://api.test/", JSON, BODY).status == 200
    holders[0].close()
    assert waiting.response().status == 100
    assert waiting.exchange(BODY).status == 200


def test_slow_bodies_of_unknown_length_leave_room_for_others(gate):
    agent = gate.launch(READS_BODY, max_inspect="1m")
    slow = [agent.tunnel() for _ in range(4)]
    for connection in slow:
        connection.send_request("POST", "/", {**JSON, "Transfer-Encoding": "chunked"})
        connection.send(b"%x\r\n%s\r\n" % (320_000, BODY[:320_000]))
    wait_for(lambda: gate.json("status")["streams"] == len(slow), "the requests to arrive")
    assert agent.post("https://api.test/", JSON, BODY).status == 200


def test_under_a_small_max_memory_bodies_wait_rather_than_fail(gate):
    agent = gate.launch(READS_BODY, max_memory="32m")
    holders, waiting = fill_allowance(agent), [announce(agent) for _ in range(8)]
    wait_for(lambda: gate.json("status")["streams"] == len(holders + waiting), "the requests to arrive")
    assert [holder.exchange(BODY).status for holder in holders] == [200] * 4
    with ThreadPoolExecutor(8) as pool:
        statuses = pool.map(lambda call: (call.response().status, call.exchange(BODY).status), waiting)
        assert list(statuses) == [(100, 200)] * 8


def test_a_body_that_waits_for_room_is_cut_by_a_revocation(gate, origin):
    agent = gate.launch(READS_BODY, max_inspect="1m")
    holders, waiting = fill_allowance(agent), announce(agent)
    wait_for(lambda: gate.json("status")["streams"] == len(holders) + 1, "the request to arrive")
    gate.cli("sandbox", "revoke", "agent")
    assert waiting.response().refusal == (403, "sandbox_revoked") and not origin.requests


def test_a_large_body_is_judged_alike_whether_or_not_that_takes_a_job(gate, origin):
    guard = rule("guard", "json = /items/*/kind in bad", "action = deny")
    judge = Judge(gate.launch(api_with() + guard), origin, "https://api.test/")
    for items in [{"kind": "x" * 200_000}], [{"kind": "x"}] * 200_000:
        judge.expect(SENT, json.dumps({"items": items}))
        judge.expect(DENIED, json.dumps({"items": [*items, {"kind": "bad"}]}))
        judge.expect(UNREADABLE, json.dumps({"items": [*items, {"kind": "x", "Kind": "bad"}]}))
        judge.expect(UNREADABLE, json.dumps({"items": items})[:-1])


def test_rules_that_share_a_way_into_the_body_each_see_all_of_it(gate, origin):
    guards = "".join(rule(f"guard-{number}", f"json = {pointer} present", "action = deny")
                     for number, pointer in enumerate(["/a/*/b/x", "/a/*/b/y", "/a/*/bc/z"]))
    judge = Judge(gate.launch(api_with() + guards), origin, "https://api.test/")
    judge.expect(SENT, '{"a": [{"b": {}, "bc": {}}]}', '{"y": 1, "a": []}')
    judge.expect(DENIED, '{"a": [{"b": {"y": 1}}]}', '{"a": [{"b": {"\\u0079": 1}}]}',
                 '{"a": {"bc": {"z": 1}}}')
    judge.expect(UNREADABLE, '{"a": [{"b": {"Y": 1}}]}', '{"a": [{"bc": {}, "bc": {}}]}')


def test_the_most_messages_and_prompts_that_a_provider_takes_are_allowed(release_gate):
    """Anthropic's limits are 100,000 messages in a call, and as many requests in a batch."""
    release_gate.write_policy("[service anthropic]\n" + profile("default", "rules = anthropic"))
    message = {"role": "user", "content": [{"type": "text", "text": "Classify this review."}]}
    call = {"model": "m", "max_tokens": 100, "messages": [message]}
    for path, body in [("messages", {**call, "messages": [message] * 100_000}),
                       ("messages/batches", {"requests": [{"custom_id": "r", "params": call}] * 100_000})]:
        (release_gate.folder / "body").write_text(json.dumps(body))
        verdict = release_gate.explain("--body", "body", "POST", f"https://api.anthropic.com/v1/{path}")
        assert verdict["decision"] == "allow", verdict
