"""A reload reaches requests that are already under way."""

from harness import API, api_with, bearer, wait_for


def start_dialling(agent, origin, target, headers):
    """Sends a request whose dial stays in its handshake until `origin.accepting` is set."""
    origin.accepting.clear()
    connection = agent.tunnel()
    connection.send_request("GET", target, headers)
    wait_for(lambda: origin.connections == 1, "the dial")
    return connection


def test_a_dial_does_not_keep_trusting_a_root_that_a_reload_removed(gate, origin):
    agent = gate.launch()
    connection = start_dialling(agent, origin, "/", agent.auth())
    del gate.settings["upstream_ca"]
    gate.reload(API)
    origin.accepting.set()
    assert connection.response().refusal == (502, "upstream_tls")
    assert not origin.requests


def test_a_dial_goes_on_after_a_reload_that_changes_nothing(gate, origin):
    agent = gate.launch()
    connection = start_dialling(agent, origin, "/", agent.auth())
    gate.reload(API)
    origin.accepting.set()
    assert connection.response().status == 200
    assert origin.saw(gate.keys["api"])


def test_a_waiting_key_does_not_go_to_a_place_that_a_reload_removed(gate, origin):
    agent = gate.launch(api_with("in = query:key"))
    connection = start_dialling(agent, origin, f"/?key={agent.placeholder()}", {})
    gate.reload(API)
    origin.accepting.set()
    assert connection.response().refusal == (503, "overloaded")
    assert not origin.requests


def test_a_stream_with_a_foreign_key_is_cut_when_a_reload_forbids_those(gate, origin):
    agent = gate.launch(api_with("foreign = allow"))
    origin.feed()
    stream = agent.get("https://api.test/events", bearer("someone-elses"), stream=True)
    gate.write_policy(API)
    assert gate.json("reload")["streams_cut"] == 1
    assert stream.ends_with_error()
