"""Nodes that share PostgreSQL: a revocation holds on all of them, whatever befalls one, or the database."""

import os
import signal
import subprocess
import time

import pytest

from harness import API, TWO_APIS, wait_for
from harness.admin import Admin, new_token
from harness.fleet import Load, readiness, through
from harness.tcp import meanwhile

NO_LEASE = (503, "store_unavailable")
SHORT = {"lease": "2s"}


def states(reply):
    return {node["name"]: node["state"] for node in reply["nodes"]}


class Trial:
    """Three nodes under load, with a stream open through each."""

    def __init__(self, fleet, origin):
        self.fleet, self.origin = fleet, origin
        self.nodes = fleet.launch(count=3, **SHORT)
        self.agent = self.nodes[0].sandbox()
        origin.feed()
        fleet.wait_until_ready()
        self.streams = [through(node, self.agent).listen() for node in self.nodes]
        self.load = Load(self.agent, self.nodes)
        self.returned = None

    def revoke(self):
        reply = self.nodes[0].json("secret", "revoke", "api")
        self.returned = time.monotonic()
        return states(reply)

    def check(self):
        late = [each for each in self.load.attempts if each.started > self.returned]
        assert late and not {each.path for each in late} & set(self.origin.targets)
        assert {each.outcome for each in late} <= {"credential_revoked", "store_unavailable", "failed"}


@pytest.fixture
def trial(fleet, origin):
    made = Trial(fleet, origin)
    with made.load:
        for node in made.nodes:
            made.load.wait_for(node, "ok")
        assert origin.saw(made.nodes[0].keys["api"])
        yield made
        fleet.mend()
        for node in made.nodes:
            made.load.wait_for(node, "credential_revoked")
    made.check()
    assert all(stream.ends_with_error() for stream in made.streams)


def test_a_revocation_is_confirmed_by_every_node(trial):
    assert trial.revoke() == dict.fromkeys("abc", "confirmed")
    assert "Confirmed by: a, b, c." in trial.nodes[2].cli("secret", "revoke", "api").stdout


def test_a_killed_node_is_waited_out(trial):
    _, b, c = trial.nodes
    c.kill()
    assert trial.revoke() == {"a": "confirmed", "b": "confirmed", "c": "lease_expired"}
    assert "Lease ran out, so serving nothing until caught up: c." in b.cli("secret", "revoke", "api").stdout
    trial.fleet.serve(c)
    wait_for(lambda: [node["state"] for node in b.json("status")["nodes"]] == ["serving"] * 3,
             "c's successor")


def test_a_frozen_node_sends_no_key_when_it_wakes(trial):
    c = trial.nodes[2]
    connection = through(c, trial.agent).tunnel()
    c.server.signal(signal.SIGSTOP)
    assert trial.revoke()["c"] == "lease_expired"
    connection.send_request("GET", "/while-frozen", trial.agent.auth())
    c.server.signal(signal.SIGCONT)
    assert connection.response().refusal in [NO_LEASE, (403, "credential_revoked")]
    assert "/while-frozen" not in trial.origin.targets


def test_a_node_that_is_cut_off_stops_by_itself(trial):
    c = trial.nodes[2]
    c.cable.cut()
    assert trial.revoke() == {"a": "confirmed", "b": "confirmed", "c": "lease_expired"}
    assert trial.streams[2].ends_with_error()
    trial.load.wait_for(c, "store_unavailable")
    assert readiness(c) == "lease" and not c.json("status")["has_lease"]
    trial.streams.pop()


@pytest.mark.parametrize("crash", [False, True])
def test_every_node_recovers_from_a_restart_of_the_database(trial, crash):
    trial.fleet.postgres.stop(crash)
    for node in trial.nodes:
        trial.load.wait_for(node, "store_unavailable")
    trial.fleet.postgres.start()
    for node in trial.nodes:
        trial.load.wait_for(node, "ok")
    assert trial.revoke() == dict.fromkeys("abc", "confirmed")


def test_ordinary_requests_do_not_wait_for_the_database(fleet):
    [a] = fleet.launch(count=1, lease="30s")
    agent = a.sandbox()
    a.cable.cut()
    assert [agent.call().status for _ in range(20)] == [200] * 20


def test_without_the_database_a_revocation_holds_on_its_node_and_says_so(fleet):
    a, b = fleet.launch(**SHORT)
    agent = a.sandbox()
    fleet.postgres.stop()
    assert "on this node alone" in a.cli("secret", "revoke", "api", status=1).stderr
    assert "nothing was changed" in a.cli("sandbox", "create", "more", status=1).stderr
    fleet.postgres.start()
    wait_for(lambda: agent.call().refusal == (403, "credential_revoked"), "a to have its lease")
    wait_for(lambda: a.cli("secret", "revoke", "api", status=None).returncode == 0, "the store to take it")
    wait_for(lambda: through(b, agent).call().refusal == (403, "credential_revoked"), "b to have its lease")


def test_a_change_whose_notification_is_lost_is_caught_up_with(fleet):
    a, _ = fleet.launch(**SHORT)
    agent = a.sandbox()
    fleet.postgres.sql("UPDATE meta SET revision = revision + 1; INSERT INTO pauses VALUES ('*');"
                       "INSERT INTO changes SELECT 4, 0, '', revision, 0 FROM meta", fleet.url)
    wait_for(lambda: agent.call().refusal == (403, "paused"), "the next renewal of the lease")


def test_a_node_that_was_frozen_for_days_reads_everything(fleet):
    a, b = fleet.launch(retention="1s", **SHORT)
    agent, gone = through(b, a.sandbox()), through(b, a.sandbox("gone"))
    b.server.signal(signal.SIGSTOP)
    a.cli("secret", "revoke", "api")
    a.cli("sandbox", "renew", "gone", "--ttl", "1s")
    wait_for(lambda: len(a.json("sandbox", "list")) == 1, "the clean-up")
    fleet.postgres.sql("UPDATE changes SET time = 0", fleet.url)
    wait_for(lambda: fleet.postgres.sql("SELECT topic FROM changes", fleet.url) == "0", "the notes to go")
    fleet.mend()
    fleet.wait_until_ready()
    assert agent.call().refusal == (403, "credential_revoked")
    assert gone.send_connect("api.test:443").status == 407


def test_a_node_that_is_lost_in_mid_write_keeps_no_revocation_waiting(fleet):
    a, b = fleet.launch(**SHORT)
    admin = Admin(b, new_token(a))
    b.cable.cut_after = b"UPDATE tokens"
    admin.get("/v1/whoami")
    wait_for(lambda: not b.cable.whole.is_set(), "b to store the token's use")
    assert states(a.json("token", "revoke", "ops")) == {"a": "confirmed", "b": "lease_expired"}


def test_a_busy_lock_costs_no_node_its_lease(fleet):
    [a] = fleet.launch(count=1, **SHORT)
    agent = a.sandbox()
    hog = "SELECT pg_advisory_lock(1801812327), pg_sleep(3.5)"
    with Load(agent, [a]) as load, meanwhile(lambda: fleet.postgres.sql(hog, fleet.url)):
        wait_for(lambda: a.cli("sandbox", "renew", "agent", "--ttl", "1h", status=None).returncode, "the hog")
    assert {each.outcome for each in load.attempts} == {"ok"}


def test_a_revocation_that_is_repeated_bars_the_sandboxes_made_in_between(fleet):
    a, b = fleet.launch(**SHORT)
    a.cable.cut()
    a.cli("secret", "revoke", "api", status=1)
    late = b.sandbox("late")
    fleet.mend()
    fleet.wait_until_ready()
    a.cli("secret", "revoke", "api")
    a.add_secret()
    assert late.call().refusal == (403, "credential_revoked")


def test_a_quarantine_outlasts_an_absence_of_the_database(fleet):
    a, b = fleet.launch(API + "[profile default]\nrules = api\nquarantine = 1/m")
    agent = a.sandbox()
    fleet.postgres.stop()
    agent.get("https://denied.test/")
    wait_for(lambda: "quarantine of sandbox" in a.server.stderr, "the store to fail")
    fleet.postgres.start()
    wait_for(lambda: through(b, agent).call().refusal == (403, "paused"), "b to hear")
    assert agent.call().refusal == (403, "paused")


def test_leases_do_not_depend_on_clocks_agreeing(fleet):
    a, b = fleet.launch(**SHORT)
    agent = a.sandbox("agent", "--ttl", "30d")
    b.stop()
    library = subprocess.check_output(["faketime", "now", "printenv", "LD_PRELOAD"], text=True).strip()
    b.serve(env={"LD_PRELOAD": library, "FAKETIME": "-3h", "DONT_FAKE_MONOTONIC": "1",
                 "ASAN_OPTIONS": "verify_asan_link_order=0"})
    assert through(b, agent).call().status == 200
    assert states(a.json("pause", "--all")) == {"a": "confirmed", "b": "confirmed"}
    assert states(b.json("resume", "--all")) == {"a": "confirmed", "b": "confirmed"}
    b.cable.cut()
    assert states(a.json("secret", "revoke", "api"))["b"] == "lease_expired"
    assert through(b, agent).call().refusal == NO_LEASE


def test_a_frozen_holder_of_the_lock_does_not_keep_a_revocation_waiting(fleet):
    a, _ = fleet.launch(**SHORT)
    with subprocess.Popen(["psql", "-XAtq", fleet.url], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as holder:
        holder.stdin.write(b"SELECT pg_advisory_lock(1801812327), 'held';\n")
        holder.stdin.flush()
        assert b"held" in holder.stdout.readline()
        assert a.json("secret", "revoke", "api")["state"] == "revoked"


def test_a_command_with_no_server_of_its_own_reaches_the_nodes(fleet, origin):
    a, b = fleet.launch(**SHORT)
    agent = through(b, a.sandbox())
    a.stop()
    origin.feed()
    stream = agent.listen()
    a.policy_file.write_text("[mistake")
    assert states(a.json("secret", "revoke", "api")) == {"b": "confirmed"}
    assert stream.ends_with_error()


@pytest.mark.parametrize("command, code", [("sandbox revoke agent", "sandbox_revoked"),
                                           ("sandbox revoke agent --credential api", "credential_revoked"),
                                           ("pause agent", "paused"), ("pause --credential api", "paused"),
                                           ("revoke --owner ann", "sandbox_revoked"),
                                           ("secret rotate api --cut", None)])
def test_each_way_of_stopping_reaches_another_node(fleet, origin, command, code):
    a, b = fleet.launch()
    agent = through(b, a.sandbox("agent", "--owner", "ann"))
    origin.feed()
    stream, key = agent.listen(), a.new_key()
    a.cli(*command.split(), stdin=key)
    assert agent.call().refusal == (code and (403, code))
    assert stream.ends_with_error() and origin.saw(key) == (code is None)


def test_status_lists_the_nodes_and_tells_when_their_policies_differ(fleet):
    a, b = fleet.launch()
    status = b.json("status")
    assert [(node["name"], node["self"]) for node in status["nodes"]] == [("a", False), ("b", True)]
    assert not status["policies_differ"]
    a.reload(TWO_APIS)
    wait_for(lambda: "policies differ" in b.cli("status").stdout, "b to hear")
    b.reload("; the same, in other words\n" + TWO_APIS)
    wait_for(lambda: not a.json("status")["policies_differ"], "a to hear")
    for node, host in [(a, "one.test"), (b, "two.test")]:
        (node.home / "crm.ini").write_text(f"[preset]\nsummary = CRM\n[rule read]\nhost = {host}\n")
        node.reload(TWO_APIS + "[service crm]\npreset = file:crm.ini")
    wait_for(lambda: b.json("status")["policies_differ"], "b to hear of another preset")
    (b.home / "crm.ini").write_text((a.home / "crm.ini").read_text())
    b.cli("reload")
    wait_for(lambda: not b.json("status")["policies_differ"], "the presets to agree")
    b.stop()
    assert states(a.json("status")) == {"a": "serving"}


def test_a_token_works_and_ends_on_every_node(fleet):
    a, b = fleet.launch(**SHORT)
    admin = Admin(b, new_token(a))
    assert states(admin.post("/v1/pause", all=True).json()) == {"a": "confirmed", "b": "confirmed"}
    assert b.audit.last(action="all.pause")["actor"] == "token:ops"
    b.cable.cut()
    a.cli("token", "revoke", "ops")
    assert admin.get("/v1/secrets").status == 503
    b.cable.mend()
    wait_for(lambda: admin.get("/v1/secrets").status == 401, "b to catch up")


def test_a_caller_may_leave_or_the_server_stop_while_nodes_are_awaited(fleet):
    a, b = fleet.launch(**SHORT)
    admin = Admin(a, new_token(a))
    b.server.signal(signal.SIGSTOP)
    leaving = admin.connect()
    leaving.send_request("POST", "/v1/pause", admin.headers(), '{"credential": "api"}')
    a.audit.wait_for(action="credential.pause")
    leaving.reset()
    with meanwhile(lambda: a.json("secret", "revoke", "api")) as revoking:
        a.audit.wait_for(action="secret.revoke")
        a.stop()
    assert states(revoking.result())["b"] == "lease_expired"


def test_a_node_needs_the_fleets_master_key_and_the_database_holds_no_key(fleet):
    a, _ = fleet.launch()
    agent = a.sandbox()
    dump = subprocess.check_output(["pg_dump", fleet.url], text=True)
    assert "agent" in dump
    for secret in [a.keys["api"], agent.token, "PRIVATE KEY"]:
        assert secret not in dump and secret.encode().hex() not in dump
    stranger = fleet.homes("stranger")
    stranger.home.mkdir()
    stranger.write_policy(API, store=fleet.url)
    assert "copy it from another node" in stranger.cli("init", status=1).stderr


def test_a_password_in_the_url_is_never_shown(gate, postgres):
    password = f"made-up-{os.getpid()}"
    here = f"127.0.0.1:{postgres.port}"
    for rest in [f"{here}/absent", f"{here}/x?nonsense=1", "[::1/x", f"{password}@{here}/x"]:
        gate.write_policy(API, store=f"postgresql://keygate:{password}@{rest}")
        done = gate.cli("serve", status=None)
        assert done.returncode != 0 and password not in done.output
    # libpq would take the end of this one for the host.
    gate.write_policy(API, store=f"postgresql://keygate:a?b@{password}@{here}/x")
    said = gate.cli("check", status=None).output
    assert "write @ as %40" in said and password not in said


def test_the_stores_own_tests_pass_on_postgresql(gate, postgres):
    done = subprocess.run([gate.program.parent / "test_store"], capture_output=True, text=True,
                          env={"KEYGATE_TEST_STORE": postgres.new_database()})
    assert done.returncode == 0 and "PASSED" in done.stderr, done.stdout + done.stderr
