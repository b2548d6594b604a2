"""Mistakes and tricks that must not pass in silence under default settings."""

import contextlib
import json
import socket
import sqlite3

import pytest

from harness import API, PATIENCE
from harness.admin import Admin, new_token, open_admin
from harness.approvals import QUEUE, queue
from harness.rules import profile, rule

OPENAI, ANTHROPIC = "https://api.openai.com/v1/", "https://api.anthropic.com/v1/messages"
STORED = {"type": "document", "source": {"type": "file", "file_id": "file_1"}}


@pytest.mark.parametrize(
    "url, body, is_private",
    [(OPENAI + "responses", {"input": [{"content": "Hi"}], "previous_response_id": None}, False),
     (OPENAI + "responses", {"input": "Hi", "conversation": None}, False),
     (OPENAI + "responses", {"input": "Hi", "previous_response_id": "resp_1"}, True),
     (OPENAI + "responses", {"input": [{"type": "item_reference", "id": "msg_1"}]}, True),
     (OPENAI + "responses", {"input": [{"content": [{"type": "input_file", "file_id": "file-1"}]}]}, True),
     (OPENAI + "responses", {"input": [{"id": "msg_1"}]}, True),
     (OPENAI + "responses", {"input": [{"id": "msg_1", "type": None}]}, True),
     (OPENAI + "responses", {"input": [{"id": "fc_1", "type": "function_call"}]}, False),
     (OPENAI + "responses", {"tools": [{"type": "image_generation", "input_image_mask": {"file_id": "f"}}]},
      True),
     (OPENAI + "images/edits", {"images": [{"file_id": "file-1"}]}, True),
     (OPENAI + "images/edits", {"images": [{"image_url": "data:image/png;base64,aGk="}]}, False),
     (OPENAI + "chat/completions", {"messages": [{"audio": {"id": "audio_1"}}]}, True),
     (OPENAI + "chat/completions", {"messages": [{"content": [{"file": {"file_id": "file-1"}}]}]}, True),
     (ANTHROPIC, {"messages": [{"content": "Hi"}, {"content": [{"type": "tool_result", "content": "a"}]}]
                  }, False), (ANTHROPIC, {"messages": [{"content": [STORED]}]}, True),
     (ANTHROPIC, {"messages": [{"content": [{"type": "tool_result", "content": [STORED]}]}]}, True),
     (ANTHROPIC, {"messages": [], "container": {"skills": [{"skill_id": "skill_1"}]}}, True)])
def test_a_model_call_that_names_stored_data_is_private(gate, url, body, is_private):
    gate.write_policy("[service openai]\n[service anthropic]\n" +
                      profile("default", "rules = openai, anthropic"))
    (gate.folder / "body").write_text(json.dumps(body))
    verdict = gate.explain("POST", url, "--header", "Content-Type: application/json",
                           "--body", gate.folder / "body")
    assert (verdict["decision"], "private" in verdict["exposes"]) == ("allow", is_private)


def test_a_preset_sends_no_cookie_on(gate, origin):
    gate.hosts["api.github.com"] = origin.address
    agent = gate.launch(API + "[service github]\n" + profile("default", "rules = api, github"))
    for url, cookie in [("https://api.github.com/repos/acme/app", None), ("https://api.test/", "session=a")]:
        assert agent.get(url, {"Cookie": "session=a"}).status == 200
        assert origin.last.headers.get("Cookie") == cookie


@pytest.mark.parametrize("pointer", ["/**", "/a/**/b", "/user_*", "/a/*[type]", "/a/*[type=b*]", "/*[=b]"])
def test_a_pointer_that_only_looks_like_a_pattern_is_an_error(gate, pointer):
    gate.write_policy(API + rule("no", "action = deny", f"json = {pointer} in **AKIA**"))
    assert "whole step" in gate.cli("check", status=2).output


def test_a_reload_that_would_strand_a_sandbox_must_be_forced(gate):
    agent = gate.launch()
    gate.write_policy(API + rule("pet", "path = /pets/{petId}", host="other.test")
                      + profile("default", "rules = api, pet"))
    said = gate.cli("reload", status=1).stderr
    assert "petId" in said and "* matches" in said and agent.call().status == 200
    gate.cli("reload", "--force")
    assert agent.call().refusal == (403, "denied")


def test_a_request_with_no_login_leaves_a_short_line(gate):
    gate.launch()
    with socket.create_connection(gate.address, PATIENCE) as peer:
        peer.sendall(b"GET http://api.test/" + b"a" * 8000 + b"?" + b"b=1&" * 1000
                     + b" HTTP/1.1\r\nHost: api.test\r\nProxy-Authorization: Basic YTp3cm9uZw==\r\n\r\n")
        assert b" 407 " in peer.recv(4096)
    assert len(json.dumps(gate.audit.wait_for(code="proxy_auth_required"))) < 1000


REVOCATIONS = [(["secret", "revoke", "api"], "credential_revoked"),
               (["sandbox", "revoke", "agent"], "sandbox_revoked"),
               (["sandbox", "revoke", "agent", "--credential", "api"], "credential_revoked")]


@pytest.mark.parametrize("words, code", REVOCATIONS)
def test_an_old_store_undoes_no_revocation(gate, words, code):
    agent, store = gate.launch(), gate.home / "store.db"
    gate.stop()
    old = store.read_bytes()
    gate.cli(*words)
    for file in gate.home.glob("store.db*"):
        file.unlink()
    store.write_bytes(old)
    gate.serve()
    assert agent.call().refusal[1] == code
    assert gate.audit.last(event="admin", actor="file:revocations")["action"].endswith(".revoke")


@pytest.mark.parametrize("words, code", REVOCATIONS[:2])
def test_a_revocation_that_the_store_refused_outlasts_a_crash(gate, words, code):
    agent = gate.launch()
    with contextlib.closing(sqlite3.connect(gate.home / "store.db", isolation_level=None)) as store:
        for number, event in enumerate(["INSERT ON secrets", "UPDATE ON sandboxes"]):
            store.execute(f"CREATE TRIGGER full{number} BEFORE {event} BEGIN SELECT RAISE(FAIL, 'full'); END")
    gate.cli(*words, status=1)
    gate.kill()
    gate.serve()
    assert agent.call().refusal[1] == code


def fail_to_store_and_crash(gate, *words):
    """Runs the command while the store refuses it, and starts a server whose store still does."""
    with contextlib.closing(sqlite3.connect(gate.home / "store.db", isolation_level=None)) as store:
        events = ["INSERT ON tokens", "UPDATE ON grants", "INSERT ON pauses", "UPDATE ON sandboxes"]
        for number, event in enumerate(events):
            store.execute(f"CREATE TRIGGER full{number} BEFORE {event} BEGIN SELECT RAISE(FAIL, 'full'); END")
        gate.cli(*words, status=1)
        gate.crash_and_restart()
        for number in range(len(events)):
            store.execute(f"DROP TRIGGER full{number}")


@pytest.mark.parametrize("target", [["agent"], ["--credential", "api"], ["--all"]])
def test_a_pause_that_the_store_refused_lasts_until_it_is_lifted(gate, target):
    agent = gate.launch()
    fail_to_store_and_crash(gate, "pause", *target)
    assert agent.call().refusal == (403, "paused")
    gate.cli("resume", *target)
    gate.crash_and_restart()
    assert agent.call().status == 200


def test_the_revocation_of_a_grant_that_the_store_refused_outlasts_a_crash(gate):
    agent = gate.launch(QUEUE)
    grant = gate.json("approve", queue(agent), "--for", "1h")["grant"]
    fail_to_store_and_crash(gate, "grant", "revoke", grant["id"])
    assert gate.json("grant", "list") == [] and queue(agent, path="/again")


def test_the_revocation_of_a_token_that_the_store_refused_outlasts_a_crash(gate):
    token = open_admin(gate).token
    fail_to_store_and_crash(gate, "token", "revoke", "ops")
    assert Admin(gate, token).get("/v1/status").status == 401
    namesake = new_token(gate)
    gate.crash_and_restart()
    assert Admin(gate, namesake).get("/v1/status").status == 200


def test_a_key_that_is_added_after_a_revocation_stays(gate):
    gate.launch()
    gate.cli("secret", "revoke", "api")
    gate.add_secret()
    gate.stop()
    gate.serve()
    assert gate.sandbox("later").call().status == 200
