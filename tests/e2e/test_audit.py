"""What the audit log records, and reading it with `log`."""

import json
import resource
import signal
import time

import pytest

from harness import API, OPEN, TWO_APIS, api_with, head, let_time_pass, wait_for
from harness.server import Server
from harness.times import is_about


def test_a_request_and_its_response_are_recorded(gate, origin):
    origin.on("/v1/notes", lambda request: request.reply(b"x" * 3000, 201))
    agent = gate.launch()
    url = "https://api.test/v1/notes?q=confidential&page=2"
    assert agent.post(url, agent.auth(), b"y" * 1000).status == 201
    request = gate.audit.last(event="request")
    assert request.items() >= {
        "sandbox": "agent", "profile": "default", "method": "POST", "scheme": "https", "host": "api.test",
        "port": 443, "path": "/v1/notes", "query_names": ["q", "page"], "decision": "allow", "rule": "api",
        "credentials": ["api"], "effect": "submit"}.items()
    assert request["client"].startswith("127.0.0.1") and is_about(request["time"], 0)
    response = gate.audit.response_to(id=request["id"])
    assert response.items() >= dict(status=201, end="complete", bytes_up=1000, bytes_down=3000).items()
    assert response["ms"] >= 0 and "code" not in request and "code" not in response
    assert "confidential" not in gate.audit.path.read_text()


def test_a_refusal_is_recorded_once_and_empty_fields_are_left_out(gate):
    assert gate.launch().get("https://denied.test/secrets").status == 403
    gate.stop()
    [line] = gate.audit.lines(event="request")
    assert (line["decision"], line["code"], line["host"], line["path"]) == (
        "deny", "no_rule", "denied.test", "/secrets")
    assert not {"rule", "credentials", "query_names"} & line.keys()
    assert gate.audit.lines(event="response") == []


def test_the_request_line_is_written_before_the_key_is_sent(gate, origin):
    origin.on("/", lambda request: request.reply(str(len(gate.audit.lines(event="request")))))
    agent = gate.launch()
    tunnel = agent.tunnel()
    assert [int(tunnel.get("/", agent.auth()).body) for _ in range(20)] == list(range(1, 21))


def test_every_change_of_state_is_recorded(any_gate):
    gate = any_gate
    for command, target in [
        ("secret add api", "api"), ("secret rotate api", "api"), ("sandbox create agent", "agent"),
        ("sandbox renew agent --ttl 48h", "agent"), ("pause agent", "agent"), ("resume agent", "agent"),
        ("sandbox revoke agent", "agent"), ("secret revoke api", "api"),
    ]:
        before = len(gate.audit.lines(event="admin"))
        gate.cli(*command.split(), stdin=gate.new_key())
        [line] = gate.audit.lines(event="admin")[before:]
        assert target in line["target"] and line["actor"], command
    assert len({line["action"] for line in gate.audit.lines(event="admin")[-8:]}) == 8


def test_a_reload_is_recorded(gate):
    gate.serve()
    gate.reload(OPEN)
    assert "reload" in gate.audit.last(event="admin")["action"]


def test_lines_stay_valid_json_whatever_bytes_a_request_held(gate):
    agent = gate.launch()
    targets = [b'/"quoted"', b"/back\\slash", b"/\xff\xfe\xc0", b"/\x1b[2J\x7f", b"/%0a%00%ff",
               b"/?%ff%0a=1&\xe9=2", "/\u2028é".encode(), b"/" + b'"' * 16_000]
    for target in targets:
        assert agent.tunnel().exchange(head(b"GET " + target + b" HTTP/1.1", {"Host": "api.test"})).status
    assert len(gate.audit.lines(event="request", sandbox="agent")) == len(targets)
    assert "\x1b" not in gate.cli("log").stdout


def test_placeholders_and_tokens_stay_out_of_the_log_wherever_a_request_puts_them(gate):
    agent = gate.launch(api_with(credential="in = path:/bot{}/**"))
    for secret in [agent.placeholder(), agent.token]:
        for url in ["api.test/bot{}/me", "api.test/files/{}", "api.test/?{}", "denied.test/a-{}-b"]:
            agent.get("https://" + url.format(secret))
        agent.request(secret, "https://api.test/")
        assert secret not in gate.audit.path.read_text()
    assert len(gate.audit.lines(event="request")) == 10


def test_a_full_disk_stops_service_until_there_is_room(gate, origin):
    agent = gate.launch()
    gate.server.limit(resource.RLIMIT_FSIZE, gate.audit.path.stat().st_size + 40)  # Room for part of a line.
    for _ in range(3):
        response = agent.call()
        assert response.refusal == (503, "audit_unavailable")
        assert response.headers["X-Should-Retry"] == "true"
    assert origin.requests == []
    gate.server.limit(resource.RLIMIT_FSIZE)
    wait_for(lambda: agent.call().status == 200, "service to return")


def test_the_log_can_live_elsewhere(gate, tmp_path):
    gate.audit.path.unlink(missing_ok=True)
    gate.audit.path = tmp_path / "elsewhere.jsonl"
    assert gate.launch(audit=gate.audit.path).call().status == 200
    assert gate.audit.last(event="request")["decision"] == "allow"
    assert not (gate.home / "audit.jsonl").exists()


def test_the_log_can_go_to_standard_output(gate):
    assert gate.launch(audit="stdout").call().status == 200
    server = gate.server
    gate.stop()
    assert [json.loads(line)["event"] for line in server.stdout.splitlines()].count("request") == 1
    assert not any(token in server.stdout for token in gate.every_token)


def logged(gate, *flags):
    return [json.loads(line) for line in gate.cli("log", "--json", *flags).stdout.splitlines()]


def paths(gate, *flags):
    return [line["path"] for line in logged(gate, *flags) if line["event"] == "request"]


@pytest.mark.parametrize("stopped", [False, True], ids=["running", "stopped"])
def test_log_filters(gate, stopped):
    agent, neighbour = gate.launch(TWO_APIS), gate.sandbox("neighbour")
    agent.call("api", "/1")
    neighbour.call("other", "/2")
    refused = agent.get("https://denied.test/3").json()["request_id"]
    gate.audit.response_to(path="/2")
    if stopped:
        gate.stop()
    assert logged(gate) == gate.audit.lines()
    assert paths(gate, "--sandbox", "agent") == ["/1", "/3"]
    assert paths(gate, "--credential", "other") == paths(gate, "--host", "other.test") == ["/2"]
    assert paths(gate, "--decision", "deny") == paths(gate, "--id", refused) == ["/3"]
    assert paths(gate, "--sandbox", "agent", "--decision", "allow") == ["/1"]
    first = gate.audit.last(path="/1")["id"]
    assert [line["event"] for line in logged(gate, "--id", first)] == ["request", "response"]
    text = gate.cli("log", "--decision", "deny").stdout
    assert "denied.test" in text and "no_rule" in text and "other.test" not in text


def test_log_filters_by_time(gate):
    agent = gate.launch()
    agent.call(path="/early")
    between = int(time.time()) + 2
    let_time_pass(between + 1 - time.time())
    agent.call(path="/late")
    moment = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(between))
    assert (paths(gate, "--until", moment), paths(gate, "--since", moment)) == (["/early"], ["/late"])
    assert (paths(gate, "--since", "1h"), paths(gate, "--until", "1h")) == (["/early", "/late"], [])


def test_log_follow_shows_new_lines_across_a_rotation(gate):
    agent = gate.launch(API)
    agent.call(path="/past")
    command = [gate.program, "log", "--follow", "--json", "--decision", "allow"]
    follower = Server(command, gate.env, gate.folder)
    try:
        wait_for(lambda: "/past" in follower.stdout, "the lines so far")
        agent.call(path="/live")
        gate.audit.path.rename(f"{gate.audit.path}.1")
        agent.call(path="/rotated")
        wait_for(lambda: "/rotated" in follower.stdout, "the line in the new file")
    finally:
        follower.signal(signal.SIGTERM)
        follower.wait()
    gate.outputs.append(follower.stdout + follower.stderr)
    lines = map(json.loads, follower.stdout.splitlines())
    assert [line["path"] for line in lines if line["event"] == "request"] == ["/past", "/live", "/rotated"]
