"""Reading what a model call used, from each form that providers answer in."""

import base64
import contextlib
import gzip
import json
import struct

import pytest

from harness import head, wait_for
from harness.client import BROKEN
from harness.usage import JSON, MESSAGES, PRICE, budgeted, budgets, call
from harness.websocket import CONTINUATION, PING, Endpoint
from harness.wire import LAST_CHUNK, chunk

SSE = {"Content-Type": "text/event-stream"}
AWS = {"Content-Type": "application/vnd.amazon.eventstream"}
FAKE = {"usage": {"input_tokens": 7777, "prompt_tokens": 7777}, "model": "fake"}
START = {"type": "message_start", "message": {"model": "small", "usage": {
    "input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 1}}}
TEXT = {"type": "content_block_delta", "delta": {"text": json.dumps(FAKE) + "\\"}}
END = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 20}}
CHAT = {"prompt_tokens": 100, "completion_tokens": 20, "prompt_tokens_details": {"cached_tokens": 40}}
RESPONSE = {"type": "response.completed", "response": {"model": "small", "metadata": FAKE, "usage": {
    "input_tokens": 100, "output_tokens": 20, "input_tokens_details": {"cached_tokens": 40}}}}
GEMINI = {"modelVersion": "small", "candidates": [{"content": {"parts": [{"text": "Hi"}]}}],
          "usageMetadata": {
    "promptTokenCount": 100, "candidatesTokenCount": 5, "thoughtsTokenCount": 15,
              "cachedContentTokenCount": 40}}
CONVERSE = {"usage": {"inputTokens": 60, "outputTokens": 20, "cacheReadInputTokens": 40}}


def events(*each):
    return "".join(f"id: 1\ndata: {json.dumps(event)}\n\n" for event in each).encode() + b"data: [DONE]\n\n"


def aws_events(*each):
    headers, payloads = b'\x01{\x07\x00\x01"', [json.dumps(event).encode() for event in each]
    return b"".join(struct.pack(">II", 16 + len(headers) + len(payload), len(headers)) + b'{"{"' + headers
                    + payload + b'["{{' for payload in payloads)


def wrapped(event):
    return {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}


ANSWERS = {
    "anthropic": (JSON, json.dumps({"content": [{"input": FAKE}], **START["message"], "usage": {
        **START["message"]["usage"], **END["usage"]}}).encode()),
    "anthropic stream": (SSE, events(START, TEXT, END)),
    "chat": (JSON, json.dumps({"model": "small", "choices": [FAKE], "usage": CHAT}, indent=1).encode()),
    "chat stream": (SSE, events({"model": "small", "choices": [{"delta": {"content": "Hi"}}], "usage": None},
                                {"choices": [], "usage": CHAT})),
    "anthropic compaction": (SSE, events(START, *[{**END, "usage": {"output_tokens": 5, "iterations": [
        {"type": "compaction", "input_tokens": 45, "output_tokens": 15},
        {"type": "message", "input_tokens": 15, "cache_read_input_tokens": 40, "output_tokens": 5}]}}] * 2)),
    "chat with thinking only in its total": (JSON, json.dumps({"model": "small", "usage": {
        **CHAT, "completion_tokens": 5, "total_tokens": 120}}).encode()),
    "interactions": (SSE, events({"interaction": {"model": "small", "usage": {
        "total_input_tokens": 100, "total_output_tokens": 5, "total_thought_tokens": 15,
        "total_cached_tokens": 40,
        "total_tokens": 120}}})),
    "responses stream": (SSE, events({"type": "response.output_text.delta", "delta": "Hi"}, RESPONSE)),
    "gemini array": (JSON,
                     json.dumps([{**GEMINI, "usageMetadata": {"promptTokenCount": 100}}, GEMINI]).encode()),
    "converse stream": (AWS, aws_events({"delta": {"text": "Hi"}}, CONVERSE)),
    "invoke stream": (AWS, aws_events(*map(wrapped, [START, TEXT, END]))),
    "gzip": ({**SSE, "Content-Encoding": "gzip"}, gzip.compress(events(START, TEXT, END))),
}
COUNTS = {"model": "small", "input_tokens": 100, "output_tokens": 20, "cached_tokens": 40, "cost": 0.000492}


def usage_in(line):
    return {key: line[key] for key in [*COUNTS, "estimated"] if key in line}


def answer_in_pieces(origin, fields, body, step, path="/v1/messages", ending=LAST_CHUNK):
    pieces = b"".join(chunk(body[at:at + step]) for at in range(0, len(body), step))
    origin.raw(path, head("HTTP/1.1 200 OK", {**fields, "Transfer-Encoding": "chunked"}) + pieces + ending,
               then_close=not ending)


def test_every_form_of_answer_is_counted_however_it_is_split(gate, origin):
    agent = gate.launch(budgeted())
    for number, (name, (fields, body)) in enumerate(ANSWERS.items()):
        for step in [1, 7, len(body)]:
            path = f"/{number}/{step}/model/small/call"
            answer_in_pieces(origin, fields, body, step, path)
            assert call(agent, f"https://api.test{path}").body == body
            assert usage_in(gate.audit.response_to(path=path)) == COUNTS, (name, step)


def test_only_a_post_under_a_counted_rule_has_usage(gate, origin):
    agent = gate.launch(budgeted() + "[rule other]\nhost = other.test\n[profile wide]\nrules = other")
    origin.otherwise(lambda request: request.reply(ANSWERS["chat"][1], headers=JSON))
    agent.get("https://api.test/stored")
    call(agent, MESSAGES + "/count_tokens")
    gate.sandbox("wide", "--profile", "wide").post("https://other.test/elsewhere", JSON, "{}")
    for path in ["/stored", "/v1/messages/count_tokens", "/elsewhere"]:
        assert usage_in(gate.audit.response_to(path=path)) == {}


def test_prices_come_from_a_file_in_litellms_format(gate, origin, tmp_path):
    (tmp_path / "prices.json").write_text("\ufeff" + json.dumps({
        "sample_spec": {"max_input_tokens": "the most", "input_cost_per_token": 0,
                        "output_cost_per_token": 0},
        "acme/long": {"input_cost_per_token": 1e-6, "output_cost_per_token": 2e-6,
                      "input_cost_per_token_above_1k_tokens": 5e-6},
        "half": {"input_cost_per_token": 1e-6, "output_cost_per_token": None},
        "embedder": {"input_cost_per_token": 1e-6, "mode": "embedding"},
        "painter": {"input_cost_per_token": 0, "output_cost_per_image": 0.04}}))
    agent = gate.launch(budgeted("budget = 5 USD").replace(PRICE, ""), prices=tmp_path / "prices.json")
    for tokens, cost in [(1000, 0.00102), (2000, 0.01002)]:
        usage = {"input_tokens": tokens, "output_tokens": 10}
        origin.on(f"/{tokens}",
                  lambda request: request.reply(json.dumps({"model": "long-1", "usage": usage})))
        call(agent, f"https://api.test/{tokens}", model="long")
        assert gate.audit.response_to(path=f"/{tokens}")["cost"] == cost
    assert call(agent, model="painter").refusal == call(agent, model="half").refusal == (403, "no_price")
    assert call(agent, model="embedder").status == 200


@pytest.mark.parametrize("body, ending, least, most", [
    (events({"choices": [{"delta": {"content": "word " * 400}}]}), LAST_CHUNK, 1100, 3000),
    (events(START, {"delta": {"text": "word " * 400}}), b"", 1100, 3000),
    (events(START, TEXT, END), b"", 20, 20),
], ids=["no usage", "cut", "cut after its usage"])
def test_a_stream_without_its_final_count_is_charged_an_estimate(gate, origin, body, ending, least, most):
    agent = gate.launch(budgeted("budget = 1m tokens"))
    answer_in_pieces(origin, SSE, body, 50, ending=ending)
    with contextlib.suppress(*BROKEN):
        call(agent, max_tokens=9000, stream=True)
    line = gate.audit.response_to(path="/v1/messages")
    assert least <= line["output_tokens"] <= most and line.get("estimated", False) == (least < most)
    assert budgets(agent)[0]["spent"] == line["input_tokens"] + line["output_tokens"]


def test_calls_on_a_websocket_are_counted_and_stop_at_the_budget(gate, origin):
    endpoint = Endpoint(origin)
    agent = gate.launch(budgeted("budget = 200 tokens", rule="websocket = yes"))
    client, server = endpoint.open(agent, agent.auth())
    create, completed = json.dumps({"type": "response.create", "model": "small"}), json.dumps(RESPONSE)
    for _ in range(2):
        client.send(create)
        assert server.receive()[1] == create.encode()
        server.send(completed[:-9], final=False)
        server.send('{"', PING)
        server.send(completed[-9:], CONTINUATION)
        assert client.receive()[1] == completed.encode()
    client.send(create)
    assert client.wire.ends()
    line = gate.audit.response_to(path="/socket")
    assert (line["code"], line["input_tokens"], line["output_tokens"]) == ("budget_exhausted", 200, 40)
    endpoint.close()


@pytest.mark.parametrize("budget, admitted", [("25k", 3), ("1b", 16)])
def test_calls_sent_together_on_a_websocket_each_keep_a_reservation(gate, origin, budget, admitted):
    endpoint = Endpoint(origin, "/socket/responses")
    agent = gate.launch(budgeted(f"budget = {budget} tokens", rule="websocket = yes"))
    client, server = endpoint.open(agent, agent.auth(), "https://api.test/socket/responses")
    for limit in [9000] + [1] * (admitted - 1):
        client.send(json.dumps({"type": "response.create", "model": "small", "max_output_tokens": limit}))
        server.receive()
    client.send(json.dumps({"type": "response.create", "model": "small"}))
    assert client.wire.ends()
    line = gate.audit.response_to(path="/socket/responses")
    assert line["code"] == "overloaded" and line["output_tokens"] >= 100 + admitted - 1
    endpoint.close()


def test_a_call_on_a_websocket_does_not_wait_for_ever(gate, origin):
    endpoint = Endpoint(origin)
    agent = gate.launch(budgeted("budget = 200 tokens", rule="websocket = yes"), idle_timeout="1s")
    _, holder = endpoint.open(agent, agent.auth(), "https://api.test/socket?model=small")
    client, server = endpoint.open(agent, agent.auth())
    client.send(json.dumps({"type": "response.create", "model": "small"}))

    def has_given_up():
        for end in [holder, server]:
            with contextlib.suppress(*BROKEN):
                end.send("", PING)
        return gate.audit.lines(code="overloaded")

    wait_for(has_given_up, "the call to give up")
    endpoint.close()


@pytest.mark.parametrize("first", [json.dumps({"setup": {"model": "models/small"}}), "not JSON"])
def test_a_session_whose_url_names_no_model_ends_at_the_budget(gate, origin, first):
    endpoint = Endpoint(origin)
    agent = gate.launch(budgeted("budget = 200 tokens", rule="websocket = yes"))
    client, server = endpoint.open(agent, agent.auth())
    client.send(first)
    server.receive()
    for _ in range(2):
        server.send(json.dumps(GEMINI))
        client.receive()
    assert client.wire.ends()
    assert gate.audit.response_to(path="/socket")["code"] == "budget_exhausted"
    endpoint.close()


def test_a_turn_of_a_session_that_is_cut_is_charged(gate, origin):
    endpoint = Endpoint(origin)
    agent = gate.launch(budgeted("budget = 1m tokens", rule="websocket = yes"))
    client, server = endpoint.open(agent, agent.auth())
    client.send(json.dumps({"setup": {"model": "models/small"}}))
    server.receive()
    server.send(json.dumps(GEMINI))
    client.receive()
    client.send(json.dumps({"clientContent": {"turnComplete": True}}))
    server.receive()
    endpoint.close()
    client.wire.close()
    line = gate.audit.response_to(path="/socket")
    assert line["estimated"] and line["output_tokens"] >= 120


def test_a_websocket_that_is_answered_unasked_ends_at_the_budget(gate, origin):
    endpoint = Endpoint(origin)
    agent = gate.launch(budgeted("budget = 200 tokens", rule="websocket = yes"))
    client, server = endpoint.open(agent, agent.auth(), "https://api.test/socket?model=small")
    for _ in range(2):
        server.send(json.dumps(RESPONSE))
        assert json.loads(client.receive()[1]) == RESPONSE
    assert client.wire.ends()
    assert budgets(agent)[0]["spent"] == 240
    endpoint.close()
