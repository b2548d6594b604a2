"""`source`: keys that come from a file, the server's environment or a command."""

import json
import os
import signal
import time

import pytest

from harness import TWO_APIS, api_with, let_time_pass, wait_for
from harness.server import has_ended

UNAVAILABLE = (502, "credential_unavailable")
FILE = "source = file:../key\n"
COMMAND = "source = command:../vault\n"
EXPIRING = FILE + "field = /key\nexpiry_field = /ends\n"


def put(gate, text=None):
    """Replaces the file in one step, and returns the key if it made one up."""
    text = text or gate.new_key()
    (gate.folder / "draft").write_text(text + "\n")
    (gate.folder / "draft").rename(gate.folder / "key")
    return text


def script(gate, text):
    (gate.folder / "next").write_text(f"#!/bin/sh\n{text}\n")
    (gate.folder / "next").chmod(0o700)
    (gate.folder / "next").rename(gate.folder / "vault")


def launch(gate, lines, env=None):
    gate.write_policy(api_with(lines))
    gate.serve(env=env)
    return gate.sandbox()


def sends(agent, origin, key):
    return agent.call().status == 200 and origin.last.holds(key)


def problem(gate):
    return wait_for(lambda: gate.listed("secret", "api")["problem"], "a problem")


def state_key(gate, key, ends=0):
    put(gate, json.dumps({"key": key, "ends": ends}))
    return key


def goes_on(feed, stream):
    feed.send(b"more\n")
    return stream.read(5) == b"more\n"


def was_cut_as_expired(gate, stream):
    return stream.ends_with_error() and gate.audit.wait_for(event="response", code="credential_expired")


def test_a_file_is_read_again_and_both_values_are_scrubbed(gate, origin):
    old = put(gate)
    agent = launch(gate, FILE + "refresh = 1s")
    assert sends(agent, origin, old)
    new = put(gate)
    wait_for(lambda: sends(agent, origin, new), "the new key")
    origin.on("/echo", lambda request: request.reply(f"{old} {new}"))
    assert set(agent.call(path="/echo").body) == set(b"* ")
    assert len(gate.audit.lines(action="secret.read", target="api")) == 2
    assert gate.json("identify", stdin=new)["state"] == "active"
    listed = gate.listed("secret", "api")
    assert (listed["source"], listed["sandboxes"]) == ("file", ["agent"]) and listed["last_use"]


def test_a_variable_of_the_server(gate, origin):
    key = gate.new_key()
    agent = launch(gate, "source = env:MADE_UP", {"MADE_UP": key})
    assert sends(agent, origin, key)
    gate.reload(api_with("source = env:UNSET"))
    assert agent.call().refusal == UNAVAILABLE and "UNSET" in problem(gate)


def test_a_command_gets_its_words_with_no_shell_and_nothing_of_the_server(gate, origin):
    key = put(gate)
    script(gate, 'printf "%s\\n" "$@" "$PWD" "$PATH" > ../seen; ls /proc/self/fd > ../open; cat - ../key')
    agent = launch(gate, """source = command:../vault 'two words' "it's" $HOME *;id a,b""")
    assert sends(agent, origin, key)
    *words, path = (gate.folder / "seen").read_text().splitlines()
    assert words == ["two words", "it's", "$HOME", "*;id", "a,b", str(gate.home)]
    assert all(folder.startswith(("/usr/", "/sbin", "/bin")) for folder in path.split(":"))
    assert (gate.folder / "open").read_text().split() == ["0", "1", "2", "3"]


@pytest.mark.parametrize("expiry", ["relative", "unix", "rfc3339"])
def test_a_json_field_is_read_again_before_its_expiry(gate, origin, expiry):
    def offer(seconds):
        then = time.time() + seconds
        written = {"relative": seconds, "unix": int(then),
                   "rfc3339": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(then))}[expiry]
        key = gate.new_key()
        put(gate, json.dumps({"data": {"key": key}, "ends": written}))
        return key

    first = offer(600)
    agent = launch(gate, "source = command:cat ../key\nfield = /data/key\nexpiry_field = /ends")
    assert sends(agent, origin, first)
    short = offer(4)
    gate.cli("reload")
    wait_for(lambda: sends(agent, origin, short), "the reload to read it")
    last = offer(600)
    wait_for(lambda: len(gate.audit.lines(action="secret.read")) == 3, "a reading that no request waits for")
    gate.cli("status")  # It is answered once the reading is in force.
    assert sends(agent, origin, last)


def test_the_last_value_serves_for_one_more_refresh_and_no_longer(gate, origin):
    key = put(gate)
    agent = launch(gate, FILE + "refresh = 3s")
    assert sends(agent, origin, key)
    (gate.folder / "key").unlink()
    removed = time.monotonic()
    wait_for(lambda: "cannot read" in gate.server.stderr, "a failure")
    assert sends(agent, origin, key)
    let_time_pass(removed + 6 - time.monotonic())
    assert agent.call().refusal == UNAVAILABLE and gate.listed("secret", "api")["state"] == "unavailable"
    key = put(gate)
    wait_for(lambda: sends(agent, origin, key), "recovery")


def test_a_stream_is_cut_once_its_source_has_failed_past_the_grace(gate, origin):
    put(gate), origin.feed()
    stream = launch(gate, FILE + "refresh = 1s").listen()
    (gate.folder / "key").unlink()
    assert was_cut_as_expired(gate, stream)


def test_a_stream_outlasts_a_failure_within_the_grace_and_another_key(gate, origin):
    put(gate)
    feed, agent = origin.feed(), launch(gate, FILE + "refresh = 1h")
    stream = agent.listen()
    (gate.folder / "key").unlink()
    gate.cli("reload")
    assert problem(gate) and gate.json("reload")["streams_cut"] == 0 and goes_on(feed, stream)
    key = put(gate)
    wait_for(lambda: sends(agent, origin, key), "the new key")
    assert gate.json("reload")["streams_cut"] == 0 and goes_on(feed, stream)


def test_a_stream_outlasts_a_source_that_is_only_slow(gate, origin):
    put(gate), script(gate, "cat ../key")
    feed, agent = origin.feed(), launch(gate, COMMAND + "refresh = 1s\nsource_timeout = 10m")
    stream = agent.listen()
    script(gate, "touch ../waiting; sleep 600")
    wait_for((gate.folder / "waiting").exists, "a reading that hangs")
    let_time_pass(2)  # The grace is over by then.
    assert gate.json("reload")["streams_cut"] == 0 and goes_on(feed, stream)


@pytest.mark.parametrize("seconds", [2, -60], ids=["soon", "already"])
def test_a_stream_is_cut_at_the_expiry_that_its_source_last_stated(gate, origin, seconds):
    key, _ = state_key(gate, gate.new_key()), origin.feed()
    stream = launch(gate, EXPIRING + "refresh = 1h").listen()
    state_key(gate, key, int(time.time()) + seconds)
    gate.cli("reload")
    assert was_cut_as_expired(gate, stream)


def test_a_replaced_key_keeps_its_expiry_and_an_extended_one_does_not(gate, origin):
    ends, feed = int(time.time()) + 15, origin.feed()
    first = state_key(gate, gate.new_key(), ends)
    agent = launch(gate, EXPIRING + "refresh = 1s")
    old = agent.listen()
    assert origin.last.holds(first)
    second = state_key(gate, gate.new_key(), ends)
    wait_for(lambda: sends(agent, origin, second), "the second key")
    new = agent.listen()
    state_key(gate, second, ends + 3600)
    assert was_cut_as_expired(gate, old) and time.time() >= ends
    feed.wait_until_open(1)
    assert gate.json("reload")["streams_cut"] == 0 and goes_on(feed, new)


@pytest.mark.parametrize("text, lines, words", [
    ("cat ../key; cat ../key >&2; exit 3", "", "exited with status 3"),
    ("kill -9 $$", "", "signal 9"),
    ("true", "", "empty"),
    ("yes", "", "more than 64 KiB"),
    ("cat ../key ../key", "", "line end"),
    ("cat ../key", "field = /key", "not JSON"),
    ("""echo '{"key": "made-up", "password": "made-up"}'""", "", "sent whole"),
    ("echo '{}'", "field = /key", "has no /key"),
    ("""echo '{"key": "made-up", "t": "soon"}'""", "field = /key\nexpiry_field = /t", "not a time"),
    ("""echo '{"key": "made-up", "t": 1000000000}'""", "field = /key\nexpiry_field = /t", "expired at 2001"),
], ids=range(10))
def test_a_failure_is_named_and_its_output_is_not(gate, origin, text, lines, words):
    put(gate), script(gate, text)
    assert launch(gate, COMMAND + lines).call().refusal == UNAVAILABLE
    assert words in problem(gate) and origin.requests == []


def test_a_command_that_hangs_holds_up_nothing_else_and_is_killed_with_its_children(gate, origin):
    script(gate, "sleep 600 & echo $! >> ../pids; wait")
    gate.write_policy(TWO_APIS.replace("[rule api]", COMMAND + "source_timeout = 3s\n[rule api]"))
    gate.add_secret("other")
    agent = gate.sandbox()
    gate.serve()
    waiting = agent.tunnel()
    waiting.send_request("GET", "/", agent.auth())
    assert agent.call("other").status == 200
    assert waiting.response().refusal == UNAVAILABLE and "within 3s" in problem(gate)
    pids = wait_for(lambda: (pids := (gate.folder / "pids").read_text().split())[1:] and pids, "another try")
    gate.stop()
    wait_for(lambda: all(map(has_ended, pids)), "its children to end")


def test_the_runner_and_a_command_that_hangs_end_with_a_server_that_is_killed(gate):
    script(gate, "sleep 600 & echo $! $$ $PPID > ../draft; mv ../draft ../pids; wait")
    launch(gate, COMMAND + "source_timeout = 10m")
    wait_for((gate.folder / "pids").exists, "the command to start")
    pids = [*gate.server.children(), *(gate.folder / "pids").read_text().split()]
    assert len(set(pids)) == 4 and not any(map(has_ended, pids))
    gate.server.signal(signal.SIGKILL)
    gate.wait_for_exit(-signal.SIGKILL)
    wait_for(lambda: all(map(has_ended, pids)), "them to end")


def test_a_command_may_leave_an_agent_behind_and_a_file_may_be_a_pipe(gate, origin):
    key = put(gate)
    script(gate, "sleep 600 & echo $! > ../pid; cat ../key")
    agent = launch(gate, COMMAND)
    assert sends(agent, origin, key)
    os.kill(int((gate.folder / "pid").read_text()), signal.SIGKILL)

    os.mkfifo(gate.folder / "pipe")
    gate.reload(api_with("source = file:../pipe"))
    key = gate.new_key()
    (gate.folder / "pipe").write_text(key)
    assert sends(agent, origin, key)


def test_a_401_has_the_source_read_again(gate, origin):
    put(gate)
    agent = launch(gate, FILE)
    assert agent.call().status == 200
    key = put(gate)
    origin.on("/", lambda request: request.reply(status=200 if request.holds(key) else 401))
    assert [agent.call().status for _ in range(2)] == [401, 200]


def test_revoking_stops_a_source_until_it_is_added_again(gate, origin):
    key = put(gate)
    agent = launch(gate, FILE + "refresh = 1s")
    origin.feed()
    stream = agent.listen()
    assert "needs no adding" in gate.cli("secret", "add", "api", status=1).stderr
    assert gate.json("secret", "revoke", "api")["streams_cut"] == 1 and stream.ends_with_error()
    gate.crash_and_restart()
    assert agent.call().refusal == (403, "credential_revoked") and "API" not in gate.sandbox("between").env
    assert len(gate.audit.lines(action="secret.read")) == 1

    assert "No key was read" in gate.cli("secret", "add", "api").stdout
    assert sends(gate.sandbox("later"), origin, key) and agent.call().refusal == (403, "credential_revoked")


def test_pause_expiry_and_a_cutting_rotation_work_as_for_a_stored_key(gate, origin):
    put(gate)
    agent = launch(gate, FILE)
    origin.feed()
    stream, key = agent.listen(), put(gate)
    gate.cli("secret", "rotate", "api", "--cut")
    assert stream.ends_with_error() and sends(agent, origin, key)
    gate.cli("pause", "--credential", "api")
    assert agent.call().refusal == (403, "paused")
    gate.cli("resume", "--credential", "api")
    gate.cli("secret", "rotate", "api", "--expires", "1s")
    wait_for(lambda: agent.call().refusal == (403, "credential_expired"), "its expiry")


def test_it_can_be_revoked_with_no_server_and_a_broken_policy(gate):
    put(gate)
    agent = launch(gate, FILE)
    gate.stop()
    gate.write_policy("[broken")
    gate.cli("secret", "revoke", "api")
    gate.write_policy(api_with(FILE))
    gate.serve()
    assert agent.call().refusal == (403, "credential_revoked")


def test_commands_run_no_source(gate):
    script(gate, "touch ../ran")
    gate.write_policy(api_with(COMMAND))
    gate.sandbox(), gate.cli("check"), gate.cli("secret", "list"), gate.cli("status", status=None)
    assert gate.explain("--sandbox", "agent", "GET", "https://api.test/")["decision"] == "allow"
    assert not (gate.folder / "ran").exists()


def test_a_credential_moves_between_the_store_and_a_source(gate, origin):
    agent, sourced = gate.launch(), put(gate)
    gate.reload(api_with(FILE))
    assert sends(agent, origin, sourced)
    gate.cli("secret", "rotate", "api")
    gate.reload(api_with())
    assert agent.call().refusal == (403, "credential_missing")
    assert sends(agent, origin, gate.add_secret())


@pytest.mark.parametrize("lines, words", [
    ("source = vault:key", "'source' takes"),
    ("source = command:cat a | head", "no shell"),
    ("source = command:cat 'a", "not closed"),
    ("refresh = 1m", "needs a 'source'"),
    (FILE + "field = data", "JSON pointer"),
    ("client_id = a", "does not go with 'type = static'"),
    ("type = oauth2\nclient_id = a", "needs 'token_url'"),
    ("type = oauth2\nclient_id = a\ntoken_url = http://auth.test/", "only over TLS"),
    ("type = google", "needs 'scopes'"),
    ("type = github-app\napp_id = 1\ninstallation_id = ../2", "not an id"),
    ("type = aws\nin = query:key", "takes no 'in'"),
], ids=range(11))
def test_a_mistake_in_the_policy_is_named(gate, lines, words):
    gate.write_policy(api_with(lines))
    assert words in gate.cli("check", status=2).stderr
