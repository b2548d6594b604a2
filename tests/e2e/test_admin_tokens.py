"""Admin tokens, and the console's logins and sessions."""

import contextlib
import getpass
import re
import sqlite3

from harness import head, wait_for
from harness.admin import Admin, new_login, new_token, open_admin
from harness.hygiene import assert_absent


def test_a_token_is_made_listed_identified_and_revoked(any_gate):
    gate = any_gate
    token = new_token(gate, "ci", "--ttl", "1h")
    assert re.fullmatch(r"kg_admin_[a-z2-7]{40}", token)
    assert "exists" in gate.cli("token", "create", "ci", status=1).stderr
    assert re.search(r"ci +active +in (1h|\d+m) +never", gate.cli("token", "list").stdout)
    assert "This is admin token ci." in gate.cli("identify", stdin=f"Authorization: Bearer {token}").stdout
    found = gate.json("identify", "--revoke", stdin=token)
    assert (found["kind"], found["name"], found["state"]) == ("admin_token", "ci", "revoked")
    assert new_token(gate, "ci") != token
    gate.cli("token", "revoke", "ci")
    assert gate.listed("token", "ci")["state"] == "revoked"
    assert [line["action"] for line in gate.audit.lines(target="ci")] == ["token.create", "token.revoke"] * 2

    assert token not in gate.cli("token", "revoke", token, status=1).output
    gate.cli("token", "create", token, status=2)
    gate.cli("token", "create", "other", "--ttl", "soon", status=2)
    for path in gate.home.iterdir():
        if path.is_file():
            assert_absent([token[-40:]], path.read_bytes(), path)


def test_tokens_and_revocations_survive_a_crash_and_sessions_do_not(gate):
    early = new_token(gate, "early")
    admin = open_admin(gate)
    session = Admin(gate, address=admin.address).log_in()
    assert admin.post("/v1/tokens/ops/revoke").json()["state"] == "revoked"
    assert gate.audit.last(action="token.revoke")["actor"] == "token:ops"
    gate.crash_and_restart()
    assert gate.listed("token", "ops")["last_use"]
    later = Admin(gate)
    for later.token, status in [(early, 200), (admin.token, 401), (session.token, 401)]:
        assert later.get("/v1/whoami").status == status


def test_a_token_expires(gate):
    admin = open_admin(gate)
    admin.token = new_token(gate, "brief", "--ttl", "200ms")
    wait_for(lambda: admin.get("/v1/status").status == 401, "the token to expire")
    assert gate.listed("token", "brief")["state"] == "expired"


def test_revoking_stops_a_call_under_way_even_if_the_store_and_the_log_fail(gate):
    admin = open_admin(gate)
    connection, body = admin.connect(), '{"all": true}'
    fields = admin.headers({"Host": admin.host, "Content-Length": len(body), "Expect": "100-continue"})
    assert connection.exchange(head("POST /v1/pause HTTP/1.1", fields)).status == 100
    with contextlib.closing(sqlite3.connect(gate.home / "store.db")) as store:
        store.execute("ALTER TABLE tokens RENAME TO elsewhere")
        with gate.audit.unwritable():
            error = gate.cli("token", "revoke", "ops", status=1).stderr
            assert "in force in the running server" in error
            assert "outlasts a restart" in error and "could undo" not in error
            assert connection.exchange(body).status == 401
            gate.cli("token", "create", "another", status=1)
        store.execute("ALTER TABLE elsewhere RENAME TO tokens")
    assert not gate.json("status")["paused"]
    gate.audit.wait_for(action="token.revoke")


def test_a_token_makes_nothing_that_would_outlive_it_and_reaches_no_route_of_run(gate):
    admin = open_admin(gate)
    for path in ["tokens", "console", "run/begin", "run/rejoin", "run/listen", "run/end", "secrets/find",
                 "run/folders", "secrets/import", "fetch"]:
        assert admin.post(f"/v1/{path}").status == 403
    assert [token["name"] for token in admin.get("/v1/tokens").json()["tokens"]] == ["ops"]
    assert admin.post("/v1/logout").json() == {"ended": False}
    assert admin.get("/v1/whoami").json()["actor"] == "token:ops"


def test_a_stolen_token_in_a_url_is_masked_in_the_log(gate):
    agent, token = gate.launch(), new_token(gate)
    agent.get(f"https://denied.test/{token}/x")
    assert gate.audit.last(event="request")["path"] == f"/kg_admin_{'*' * 40}/x"


def test_the_console_opens_a_port_and_its_login_works_once(gate):
    assert "keygate serve" in gate.cli("console", status=1).stderr
    gate.serve()
    assert gate.json("status")["console"] is None
    [url] = gate.cli("console").stdout.splitlines()
    console, code = re.fullmatch(r"(http://127\.0\.0\.1:\d+)/#login=(\w{40})", url).groups()
    assert f"console    {console}" in gate.cli("status").stdout
    assert "warning" not in gate.cli("reload").stderr

    assert Admin(gate, code).get("/v1/status").status == 401
    browser, actor = Admin(gate), f"console:{getpass.getuser()}"
    session = browser.post("/v1/login", code=code).json()
    for refused in [code, session["token"], new_token(gate), ""]:
        assert browser.post("/v1/login", code=refused).status == 401

    browser.token = session["token"]
    assert browser.get("/v1/whoami").json() == {
        "actor": actor, "expires": session["expires"], "role": "admin", "owner": None, "profiles": [],
        "set": [], "self_approve": False}
    assert browser.post("/v1/pause", all=True).status == 200
    assert browser.post("/v1/logout").json() == {"ended": True}
    assert browser.get("/v1/status").status == 401
    assert [line["action"] for line in gate.audit.lines(actor=actor)] == [
        "console.login", "all.pause", "console.logout"]


def test_a_login_needs_the_log_and_a_leaked_session_can_be_revoked(gate):
    gate.serve()
    code, browser = new_login(gate), Admin(gate)
    with gate.audit.unwritable():
        assert browser.post("/v1/login", code=code).status == 500
    browser.token = browser.post("/v1/login", code=code).json()["token"]
    assert gate.json("identify", "--revoke", stdin=browser.token)["kind"] == "console_session"
    assert browser.get("/v1/status").status == 401
