"""A stored key that an agent has found does not leave in a request."""

import base64
import gzip
import json

import pytest

from harness import API
from harness.rules import post_json, profile, rule

POLICY = (API + rule("other", host="other.test") + "[service anthropic]\n"
          + profile("default", "rules = api, other, anthropic"))
URL = "https://other.test/paste"


@pytest.fixture
def agent(gate, origin):
    gate.hosts["api.anthropic.com"] = origin.address
    return gate.launch(POLICY)


@pytest.mark.parametrize("place", ["path", "query", "header", "body", "base64", "gzip"])
def test_it_is_refused_with_an_alarm(gate, origin, agent, place):
    key = gate.keys["api"]
    url, headers, body = {
        "path": (f"{URL}/{key}", {}, b""),
        "query": (f"{URL}?a={key}", {}, b""),
        "header": (URL, {"X-Note": key}, b""),
        "body": (URL, {}, f"found: {key}".encode()),
        "base64": (URL, {}, base64.b64encode(f"a {key}".encode())),
        "gzip": (URL, {"Content-Encoding": "gzip"}, gzip.compress(f"found: {key}".encode())),
    }[place]
    assert agent.post(url, headers, body).refusal == (403, "secret_in_request")
    assert not any(request.holds(key) for request in origin.requests)
    assert gate.audit.wait_for(event="alarm", code="secret_in_request")["credential"] == "api"


def test_a_key_that_comes_in_pieces_never_arrives_whole(gate, origin, agent):
    key = gate.keys["api"].encode()
    tunnel = agent.tunnel("other.test")
    tunnel.send(b"POST /paste HTTP/1.1\r\nHost: other.test\r\nTransfer-Encoding: chunked\r\n\r\n")
    tunnel.send(b"".join(b"1\r\n%c\r\n" % byte for byte in key) + b"0\r\n\r\n")
    assert gate.audit.wait_for(event="response", code="secret_in_request")["bytes_up"] < len(key)


def test_in_a_model_call_it_is_masked_and_the_call_goes_on(gate, origin, agent):
    key = gate.keys["api"]
    body = {"model": "m", "messages": [{"role": "user", "content": f"API={key}\n"}]}
    assert post_json(agent, "https://api.anthropic.com/v1/messages", body).status == 200
    assert json.loads(origin.last.body)["messages"][0]["content"] == f"API={'*' * len(key)}\n"
    gate.audit.wait_for(event="alarm", code="secret_in_request")


def test_a_conversation_raises_one_alarm_for_each_version_of_a_key(gate, agent):
    for count in [1, 2]:
        body = {"model": "m", "messages": [{"role": "user", "content": gate.keys["api"]}]}
        for _ in range(3):
            assert post_json(agent, "https://api.anthropic.com/v1/messages", body).status == 200
        assert len(gate.audit.lines(event="alarm")) == count
        gate.rotate_secret()
    assert agent.post(URL, {}, gate.keys["api"]).refusal == (403, "secret_in_request")


def test_a_key_that_is_stored_later_is_searched_for_at_once(gate, agent):
    key = gate.new_key()
    assert agent.post(URL, {}, "nothing").status == 200
    gate.cli("secret", "rotate", "api", stdin=key)
    assert agent.post(URL, {}, key).refusal == (403, "secret_in_request")


@pytest.mark.parametrize("packed", [True, False])
def test_neither_a_bomb_nor_a_false_coding_hides_it(gate, origin, agent, packed):
    text = b" " * 20_000_000 + gate.keys["api"].encode()
    headers = {"Content-Type": "text/plain", "Content-Encoding": "gzip"}
    response = agent.post(URL, headers, gzip.compress(text) if packed else text[-200:])
    assert response.refusal == (403, "secret_in_request")


def test_it_is_masked_throughout_a_large_model_call(gate, origin, agent):
    key = gate.keys["api"]
    text = "".join(f"{'word ' * 997}{key}\n" for _ in range(400))
    body = {"model": "m", "messages": [{"role": "user", "content": text}]}
    assert post_json(agent, "https://api.anthropic.com/v1/messages", body).status == 200
    assert json.loads(origin.last.body)["messages"][0]["content"] == text.replace(key, "*" * len(key))
