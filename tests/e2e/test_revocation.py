"""Taking access away from live traffic: revocation, pause, expiry and rotation."""

import contextlib
import resource
import sqlite3
import time

import pytest

from harness import API, OPEN, TWO_APIS, chunk, let_time_pass, wait_for
from harness.tcp import wait_until_backed_up

# Each command, and the code that the sandbox `agent` then gets for the credential `api`.
ENDINGS = {
    "secret revoke api": "credential_revoked",
    "sandbox revoke agent": "sandbox_revoked",
    "sandbox revoke agent --credential api": "credential_revoked",
    "pause agent": "paused",
    "pause --credential api": "paused",
    "pause --all": "paused",
}


def goes_on(feed, stream):
    feed.send(b"more\n")
    return stream.read(5) == b"more\n"


@pytest.mark.parametrize("command", ENDINGS)
def test_an_ending_cuts_what_is_live_refuses_what_follows_and_survives_a_crash(gate, origin, command):
    feed = origin.feed()
    agent = gate.launch()
    stream, idle = agent.listen(), agent.tunnel()
    assert gate.json(*command.split())["streams_cut"] == 1
    assert stream.ends_with_error()
    feed.wait_until_open(0)
    cut = gate.audit.response_to(path="/events")
    assert (cut["end"], cut["code"]) == ("cut", ENDINGS[command])
    assert idle.get("/", agent.auth()).refusal == (403, ENDINGS[command])
    gate.crash_and_restart()
    assert agent.call().refusal == (403, ENDINGS[command])
    assert origin.targets == ["/events"]


@pytest.mark.parametrize("command, spared", [
    ("secret revoke api", {"agent other", "neighbour other"}),
    ("pause --credential api", {"agent other", "neighbour other"}),
    ("sandbox revoke agent", {"neighbour api", "neighbour other"}),
    ("pause agent", {"neighbour api", "neighbour other"}),
    ("sandbox revoke agent --credential api", {"agent other", "neighbour api", "neighbour other"}),
])
def test_an_ending_spares_everything_else(gate, origin, command, spared):
    feed = origin.feed()
    agents = [gate.launch(TWO_APIS), gate.sandbox("neighbour")]
    streams = {f"{agent.name} {name}": agent.listen(name) for agent in agents for name in ["api", "other"]}
    assert gate.json(*command.split())["streams_cut"] == 4 - len(spared)
    feed.finish()
    assert {name for name, stream in streams.items() if not stream.ends_with_error()} == spared


@pytest.mark.parametrize("command", ENDINGS)
def test_an_ending_made_while_the_server_is_down_holds_when_it_starts(gate, command):
    agent = gate.launch()
    gate.stop()
    assert gate.json(*command.split())["streams_cut"] == 0
    gate.serve()
    assert agent.call().refusal == (403, ENDINGS[command])


@pytest.mark.parametrize("command", ["secret revoke api", "sandbox revoke agent", "pause --all"])
def test_an_ending_needs_neither_a_valid_policy_nor_a_writable_log(any_gate, command):
    gate = any_gate
    gate.add_secret()
    agent = gate.sandbox()
    gate.write_policy(API + "[nonsense")
    with gate.audit.unwritable():
        gate.cli(*command.split())
    gate.write_policy(API)
    gate.serve()
    wait_for(lambda: agent.call().status != 503, "the log to be written again")
    assert agent.call().refusal == (403, ENDINGS[command])


@pytest.mark.parametrize("command", ["secret revoke api", "sandbox revoke agent", "pause --all"])
def test_an_ending_that_cannot_be_stored_still_takes_effect_and_says_so(gate, origin, command):
    origin.feed()
    agent = gate.launch()
    stream = agent.listen()
    gate.server.limit(resource.RLIMIT_FSIZE, 0)
    assert "store" in gate.cli(*command.split(), status=1).stderr
    assert stream.ends_with_error()
    gate.server.limit(resource.RLIMIT_FSIZE)
    wait_for(lambda: agent.call().status != 503, "the log to be written again")
    assert agent.call().refusal == (403, ENDINGS[command])


def test_a_request_cut_before_its_response_began_gets_the_refusal(gate, origin):
    feed = origin.feed("/slow", silent=True)
    agent = gate.launch()
    tunnel = agent.tunnel()
    tunnel.send_request("GET", "/slow", agent.auth())
    feed.wait_until_open(1)
    gate.cli("secret", "revoke", "api")
    assert tunnel.response().refusal == (403, "credential_revoked")
    feed.wait_until_open(0)


def test_an_upload_is_cut_and_never_looks_complete(gate, origin):
    agent = gate.launch()
    agent.tunnel().send_request("POST", "/", {**agent.auth(), "Transfer-Encoding": "chunked"}, chunk(b"half"))
    wait_for(lambda: origin.requests and origin.last.body, "the upload to start")
    assert gate.json("secret", "revoke", "api")["streams_cut"] == 1
    wait_for(lambda: origin.closed_connections, "the origin's connection to end")
    assert not origin.last.complete


def test_revoking_a_secret_spares_keyless_traffic_to_the_same_host(gate, origin):
    feed = origin.feed()
    agent = gate.launch()
    keyless = agent.get("https://api.test/events", stream=True)
    keyless.read(len(feed.FIRST))
    assert gate.json("secret", "revoke", "api")["streams_cut"] == 0
    assert goes_on(feed, keyless)
    assert agent.get("https://api.test/").status == 200


def test_a_sandbox_never_gets_a_revoked_secret_back(gate, origin):
    old = gate.launch()
    gate.cli("secret", "revoke", "api")
    gate.add_secret("api")
    assert old.call().refusal == (403, "credential_revoked")
    gate.restart()
    again = gate.sandbox("agent")
    assert again.env.get("API") in (None, old.placeholder())
    assert old.call().refusal == (403, "credential_revoked")
    assert gate.sandbox("new").call().status == 200
    assert origin.last.holds(gate.keys["api"])


def test_a_reused_name_does_not_revive_the_revoked_sandbox(gate, origin):
    old = gate.launch()
    tunnel = old.tunnel()
    gate.cli("sandbox", "revoke", "agent")
    new = gate.sandbox("agent")
    assert new.token != old.token and new.placeholder() != old.placeholder()
    assert tunnel.get("/", new.auth()).refusal == (403, "sandbox_revoked")
    assert new.get("https://api.test/", old.auth()).refusal[0] == 403
    assert origin.requests == []
    assert new.call().status == 200


def test_a_sandbox_expires_by_itself_and_its_streams_are_cut(gate, origin):
    origin.feed()
    gate.launch(API + OPEN)
    brief = gate.sandbox("brief", "--ttl", "4s")
    expired_by = time.monotonic() + 4
    assert brief.listen().ends_with_error()
    assert time.monotonic() < expired_by + 2
    assert brief.call().refusal == brief.get("http://api.test/").refusal == (403, "sandbox_expired")
    assert gate.listed("sandbox", "brief")["state"] == "expired"
    gate.cli("sandbox", "renew", "brief", "--ttl", "1h", status=1)


def test_renewing_and_rotating_put_off_the_cut(gate, origin):
    feed = origin.feed()
    gate.serve()
    gate.add_secret("api", "--expires", "5s")
    stream = gate.sandbox("agent", "--ttl", "5s").listen()
    expired_by = time.monotonic() + 5
    gate.rotate_secret("api", "--expires", "1h")
    gate.cli("sandbox", "renew", "agent", "--ttl", "1h")
    let_time_pass(expired_by + 1.5 - time.monotonic())
    assert goes_on(feed, stream)


@pytest.mark.parametrize("target", ["agent", "--credential api", "--all"])
def test_resume_lifts_a_pause(any_gate, target):
    gate = any_gate
    gate.add_secret()
    agent = gate.sandbox()
    gate.cli("pause", *target.split())
    gate.cli("resume", *target.split())
    gate.serve()
    assert agent.call().status == 200


def test_resume_all_lifts_only_pause_all(gate):
    agent, neighbour = gate.launch(TWO_APIS), gate.sandbox("neighbour")
    for target in [["agent"], ["--credential", "other"], ["--all"]]:
        gate.cli("pause", *target)
    assert gate.json("status")["paused"] is True
    assert gate.sandbox("latecomer").call().refusal == (403, "paused")
    gate.cli("resume", "--all")
    assert neighbour.call().status == 200
    assert agent.call().refusal == neighbour.call("other").refusal == (403, "paused")
    assert gate.listed("sandbox", "agent")["state"] == gate.listed("secret", "other")["state"] == "paused"


def test_resume_does_not_undo_a_revocation(gate):
    agent = gate.launch()
    gate.cli("pause", "agent")
    gate.cli("sandbox", "revoke", "agent")
    gate.cli("resume", "agent", status=None)
    assert agent.call().refusal == (403, "sandbox_revoked")


def test_a_placeholder_outlives_twelve_rotations(gate, origin):
    agent = gate.launch()
    tunnel = agent.tunnel()
    for _ in range(12):
        gate.rotate_secret()
        assert tunnel.get("/", agent.auth()).status == 200
        assert origin.last.headers["Authorization"] == f"Bearer {gate.keys['api']}"


def test_rotation_lets_streams_go_on_and_revocation_cuts_every_version(gate, origin):
    feed = origin.feed()
    agent = gate.launch()
    first = agent.listen()
    assert gate.rotate_secret()["streams_cut"] == 0
    assert goes_on(feed, first)
    second = agent.listen()
    assert gate.json("secret", "revoke", "api")["streams_cut"] == 2
    assert first.ends_with_error() and second.ends_with_error()


def test_rotation_with_cut_ends_the_old_keys_streams(gate, origin):
    origin.feed()
    agent = gate.launch()
    stream = agent.listen()
    assert gate.rotate_secret("api", "--cut")["streams_cut"] == 1
    assert stream.ends_with_error()
    assert agent.call().status == 200 and origin.last.holds(gate.keys["api"])


def test_a_sandbox_whose_name_was_reused_stays_revoked_though_the_store_missed_it(gate):
    old = gate.launch()
    with contextlib.closing(sqlite3.connect(gate.home / "store.db", isolation_level=None)) as blocker:
        blocker.execute("BEGIN IMMEDIATE")
        gate.cli("sandbox", "revoke", "agent", status=1)
    new = gate.sandbox()
    gate.restart()
    assert old.call().refusal == (403, "sandbox_revoked")
    assert new.call().status == 200


def test_revoking_discards_a_response_that_waits_in_the_kernel(gate, origin):
    agent = gate.launch()
    origin.on("/big", lambda request: request.reply(b"x" * 1_000_000))
    stream = agent.get("https://api.test/big", agent.auth(), stream=True)
    wait_until_backed_up(stream.connection.sock)
    assert gate.json("secret", "revoke", "api")["streams_cut"] == 1
    assert stream.ends_with_error()
