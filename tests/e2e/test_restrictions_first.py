"""A revocation or a pause takes effect at once, whatever the control thread is waiting for."""

import contextlib
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import API, api_with, wait_for
from harness.admin import Admin, LocalAdmin, new_token, open_admin
from harness.approvals import ASK, ask


@contextlib.contextmanager
def read_blocked(gate, path):
    """Starts a reload, which waits at this file until the block ends."""
    content = path.read_bytes()
    path.unlink()
    os.mkfifo(path)
    gate.server.signal(signal.SIGHUP)
    with path.open("wb") as pipe:
        path.unlink()
        path.write_bytes(content)
        try:
            yield
        finally:
            pipe.write(content)


@pytest.fixture
def roots(gate, authority):
    """A file that the control thread reads itself, at each reload."""
    path = gate.folder / "roots.pem"
    path.write_bytes(authority.root_file.read_bytes())
    gate.settings["upstream_ca"] = path
    return path


def start(gate, origin, policy=API):
    origin.feed()
    gate.add_secret()
    admin = open_admin(gate, policy)
    return admin, gate.sandbox("agent", "--owner", "ann")


def test_it_ends_a_process_from_before_a_restart(gate, origin, roots):
    admin, agent = start(gate, origin)
    stream = agent.listen()
    gate.hand_over_server()
    with read_blocked(gate, roots):
        connection = admin.connect()
        connection.send_request("POST", "/v1/secrets/api/revoke", admin.headers(), "{}")
        assert stream.ends_with_error()
    assert connection.response().status == 200


RESTRICTIONS = {
    "sandbox": ("/v1/sandboxes/agent/revoke", lambda *_: {}, "sandbox_revoked", True),
    "one key of a sandbox": ("/v1/sandboxes/agent/revoke", lambda *_: {"credential": "api"},
                             "credential_revoked", True),
    "owner": ("/v1/owners/ann/revoke", lambda *_: {}, "sandbox_revoked", True),
    "secret": ("/v1/secrets/api/revoke", lambda *_: {}, "credential_revoked", False),
    "paused sandbox": ("/v1/pause", lambda *_: {"sandbox": "agent"}, "paused", True),
    "paused key": ("/v1/pause", lambda *_: {"credential": "api"}, "paused", False),
    "paused all": ("/v1/pause", lambda *_: {"all": True}, "paused", False),
    "leaked key": ("/v1/identify", lambda gate, _: {"value": gate.keys["api"], "revoke": True},
                   "credential_revoked", False),
    "leaked placeholder": ("/v1/identify", lambda _, agent: {"value": agent.placeholder(), "revoke": True},
                           "credential_revoked", True),
}


@pytest.mark.parametrize("name", RESTRICTIONS)
def test_it_is_in_force_before_the_control_thread_hears_of_it(gate, origin, roots, name):
    path, inputs, code, spares_others = RESTRICTIONS[name]
    admin, agent = start(gate, origin)
    other, stream = gate.sandbox("other"), agent.listen()
    assert other.call().status == 200  # so that neither has a mark left to store
    with ThreadPoolExecutor() as pool, read_blocked(gate, roots):
        answer = pool.submit(admin.post, path, **inputs(gate, agent))
        assert stream.ends_with_error()
        assert agent.call().refusal[1] == code
        assert (other.call().status == 200) == spares_others
        assert not answer.done()
    assert answer.result().json()["streams_cut"] == 1
    assert agent.call().refusal[1] == code


def test_nothing_passes_under_a_grant_whose_revocation_waits(gate, origin, roots):
    def grant_to(sandbox):
        connection, item = ask(sandbox)
        grant = gate.json("approve", item, "--for", "1h")["grant"]
        assert connection.response().status == sandbox.call().status == 200
        return grant["id"]

    admin, agent = start(gate, origin, ASK)
    other = gate.sandbox("other")
    grant, _ = grant_to(agent), grant_to(other)
    stream = agent.listen()
    with ThreadPoolExecutor() as pool, read_blocked(gate, roots):
        answer = pool.submit(admin.post, f"/v1/grants/{grant}/revoke")
        assert stream.ends_with_error()
        assert agent.call().refusal == (503, "overloaded")
        assert other.call().status == 200
        assert not answer.done()
    assert answer.result().json()["streams_cut"] == 1
    ask(agent)


def test_a_resume_that_follows_lifts_it(race_gate, origin, roots):
    gate = race_gate
    _, agent = start(gate, origin)
    stream = agent.listen()
    with ThreadPoolExecutor() as pool, read_blocked(gate, roots):
        paused = pool.submit(gate.cli, "pause", "agent")
        assert stream.ends_with_error()
        resumed = pool.submit(LocalAdmin(gate).post, "/v1/resume", sandbox="agent")
    assert "Cut 1 stream" in paused.result().stdout and resumed.result().status == 200
    assert agent.call().status == 200


def test_a_token_stops_nothing_that_it_may_not_revoke(gate, origin, roots):
    admin, agent = start(gate, origin, api_with() + "[profile other]\nrules = api\n")
    marker = gate.sandbox("marker").listen()
    assert agent.call().status == 200
    callers = [Admin(gate, new_token(gate, role, "--role", role, *flags), admin.address)
               for role, *flags in (["viewer"], ["issuer", "--profile", "other"])]
    with ThreadPoolExecutor(8) as pool, read_blocked(gate, roots):
        waiting = []
        for caller in callers:
            for path in ("/v1/sandboxes/agent/revoke", "/v1/secrets/api/revoke"):
                waiting.append(connection := caller.connect())
                connection.send_request("POST", path, caller.headers(), "{}")
        pool.submit(admin.post, "/v1/sandboxes/marker/revoke")
        assert marker.ends_with_error()
        assert agent.call().status == 200
    assert [connection.response("POST").status for connection in waiting] == [403] * 4


def test_a_revocation_is_carried_out_after_its_caller_has_gone(gate, origin, roots):
    admin, agent = start(gate, origin)
    stream, connection = agent.listen(), admin.connect()
    with read_blocked(gate, roots):
        connection.send_request("POST", "/v1/sandboxes/agent/revoke", admin.headers(), "{}")
        assert stream.ends_with_error()
        connection.reset()
    wait_for(lambda: gate.listed("sandbox", "agent")["state"] == "revoked", "the revocation")


def test_one_that_stops_nothing_first_is_carried_out_after_its_connection_is_closed(gate, origin, roots):
    admin, agent = start(gate, origin)
    doomed, stream = Admin(gate, new_token(gate, "doomed"), admin.address), agent.listen()
    calls = {"/v1/tokens/doomed/revoke": {},
             "/v1/secrets/api/rotate": {"value": "made-up-key-for-the-rotation", "cut": True}}
    with read_blocked(gate, roots):
        waiting = []
        for path, inputs in calls.items():
            waiting.append(connection := admin.connect())
            connection.send_request("POST", path, admin.headers(), json.dumps(inputs))
        assert Admin(gate, address=admin.address).get("/v1/status").status == 401  # so it has read both
        crowd = []
        for _ in range(300):  # for which the server closes its oldest connections
            crowd.append(connection := admin.connect())
            connection.send_request("GET", "/v1/whoami", admin.headers())
        assert all(connection.ends() for connection in waiting)
    assert stream.ends_with_error()
    wait_for(lambda: doomed.get("/v1/status").status == 401, "the token's revocation")


def test_commands_are_answered_while_a_policy_is_being_read(gate, origin):
    _, agent = start(gate, origin)
    with read_blocked(gate, gate.home / "keygate.ini"):
        gate.cli("sandbox", "revoke", "agent")
        assert agent.call().refusal == (403, "sandbox_revoked")
    gate.audit.wait_for(action="policy.reload")
