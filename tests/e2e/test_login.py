"""How a client shows which sandbox it is."""

import pytest

from harness import API, OPEN, basic


def connect(connection, login=None):
    fields = {"Host": "api.test:443", **({"Proxy-Authorization": login} if login else {})}
    return connection.request("CONNECT", "api.test:443", fields)


def test_connect_without_a_login_then_with_one_on_the_same_socket(gate):
    agent = gate.launch()
    connection = agent.connect()
    challenge = connect(connection)
    assert challenge.refusal == (407, "proxy_auth_required")
    assert challenge.headers["Proxy-Authenticate"].startswith("Basic realm=")
    assert connect(connection, basic("agent", agent.token)).status == 200
    assert gate.audit.lines(event="request") == []
    assert gate.listed("sandbox", "agent")["denied"] == 0


def test_wrong_logins_are_challenged_again(gate):
    agent, neighbour = gate.launch(), gate.sandbox("neighbour")
    for login in [
        basic("agent", "wrong"), basic("agent", ""), basic("agent", agent.token[:-1]),
        basic("agent", agent.token + "x"), basic("agent", neighbour.token), basic("nobody", agent.token),
        basic("agent", agent.placeholder()), basic("agent", agent.token + "\0"),
        "Basic !!!!", "Basic", "Digest x",
    ]:
        assert connect(agent.connect(), login).refusal == (407, "proxy_auth_required"), login


def test_each_plain_request_needs_its_own_login(gate, origin):
    agent = gate.launch(OPEN)
    connection = agent.connect()
    connection.host = "api.test"
    assert connection.get("http://api.test/first", agent.login).status == 200
    assert connection.get("http://api.test/second").refusal == (407, "proxy_auth_required")
    assert connection.get("http://api.test/third", agent.login).status == 200
    assert origin.targets == ["/first", "/third"]


def test_plain_requests_of_two_sandboxes_on_one_connection_keep_their_own_rules(gate):
    allowed = gate.launch(OPEN + "[profile shut]\ndefault = deny")
    shut_in = gate.sandbox("shut-in", "--profile", "shut")
    connection = gate.connect()
    connection.host = "api.test"
    assert connection.get("http://api.test/", allowed.login).status == 200
    assert connection.get("http://api.test/", shut_in.login).refusal == (403, "no_rule")


def test_the_login_never_reaches_the_origin(gate, origin):
    agent = gate.launch(OPEN)
    assert agent.get("http://api.test/").status == 200
    assert agent.get("https://api.test/", agent.login).status == 200
    assert not any("Proxy-Authorization" in request.headers for request in origin.requests)


def test_a_login_inside_a_tunnel_does_not_change_the_sandbox(gate):
    allowed = gate.launch(OPEN + "[profile shut]\ndefault = deny")
    shut_in = gate.sandbox("shut-in", "--profile", "shut")
    assert shut_in.get("https://api.test/", allowed.login).refusal == (403, "no_rule")


@pytest.mark.namespace
def test_a_sandbox_made_with_from_is_known_by_its_address(gate, origin):
    with_token = gate.launch(API)
    by_address = gate.sandbox("vm", "--from", "10.77.0.8/30", "--ttl", "1h")
    by_address.login, by_address.source = {}, "10.77.0.9"
    assert by_address.call().status == 200
    assert origin.saw(gate.keys["api"])
    assert gate.audit.last(event="request")["sandbox"] == "vm"

    assert connect(gate.connect("10.77.0.12")).refusal == (407, "proxy_auth_required")
    assert connect(gate.connect("10.77.0.9"), basic("agent", with_token.token)).status == 407

    gate.crash_and_restart()
    assert by_address.call().status == 200
    gate.cli("sandbox", "revoke", "vm")
    assert by_address.send_connect("api.test:443").status == 407 or by_address.call().status == 403
    assert len(origin.requests) == 2
