"""Each allocation fails in turn, while a server takes up its store, follows a fleet, or starts a jail."""

import os
import shutil

import pytest

from harness import API, wait_for
from harness.admin import ANY_PORT, LocalAdmin, new_token
from harness.approvals import queue
from harness.faults import NUMBERS, has_failed, or_none, sweeps
from harness.fleet import readiness, through
from harness.rules import profile, rule
from harness.server import Server
from harness.waiting import PATIENCE

pytestmark = sweeps

RESTRAINED = (rule("once", "path = /once", "max_uses = 1")
              + rule("read", "path = /read", "exposes = private, untrusted")
              + rule("ask", "path = /send", "credential = api", "action = queue") + API
              + profile("default", "rules = once, read, ask, api", "trifecta = deny"))


@pytest.mark.either_store
def test_a_server_starts_with_every_restraint_or_not_at_all(gate, faults):
    def start():
        server = Server([faults.program, "serve"], {**gate.env, **faults.env}, gate.folder)
        return server, server.has_started()

    gate.program = gate.quick_program
    agent = gate.launch(RESTRAINED, workers=1, admin_listen=ANY_PORT)
    revoked, paused, marked, barred = map(gate.sandbox, ["revoked", "paused", "marked", "barred"])
    new_token(gate)
    gate.cli("approve", queue(barred), "--for", "1h")
    gate.cli("sandbox", "revoke", "revoked")
    gate.cli("sandbox", "revoke", "barred", "--credential", "api")
    gate.cli("pause", "paused")
    assert agent.get("https://api.test/once").status == marked.get("https://api.test/read").status == 200
    queue(agent)
    gate.stop()

    forbidden = [revoked.call, paused.call, barred.call, lambda: marked.post("https://api.test/"),
                 lambda: agent.get("https://api.test/once")]
    for gate.server, has_started in faults.sweep(start, brief=41):
        if has_started:
            for attempt in forbidden:
                response = or_none(attempt)()
                assert response is None or response.refusal, (faults.number, forbidden.index(attempt))
            assert agent.call().status == 200, faults.number
            gate.stop()
        else:
            server, gate.server = gate.server, None
            assert server.wait() in (1, 2) and server.stderr, (faults.number, server.stderr)
            gate.outputs.append(server.stderr)


def test_a_node_that_confirms_a_revocation_has_it(fleet, faults):
    def revoke():
        return LocalAdmin(one).post(f"/v1/sandboxes/{agents[-1].name}/revoke")

    def newcomer():
        wait_for(lambda: readiness(other) == "ok", "the node to have its lease")
        agent = one.sandbox(f"s{next(NUMBERS)}")
        assert through(other, agent).call().status == 200
        return agent

    [one] = fleet.launch(count=1)
    other = fleet.add()
    other.admin_address = faults.serve(other).address
    one.program = one.quick_program
    agents = [newcomer()]
    for response in faults.sweep(revoke, brief=3):
        assert response.status == 200
        answer = or_none(through(other, agents[-1]).call)()
        assert answer is None or answer.refusal, faults.number
        agents.append(newcomer())


def test_a_revocation_that_a_node_acknowledges_is_on_the_others(fleet, faults):
    def revoke():
        return admin.post(f"/v1/sandboxes/{agents[-1].name}/revoke")

    [one] = fleet.launch(count=1)
    other = fleet.add()
    faults.serve(other)
    one.program, admin = one.quick_program, LocalAdmin(other)
    agents = [one.sandbox()]
    for response in faults.sweep(or_none(revoke), brief=5):
        if response and response.status == 200:
            answer = or_none(agents[-1].call)()
            assert answer is None or answer.refusal, faults.number
            agents.append(one.sandbox(f"s{next(NUMBERS)}"))
    assert len(agents) > 1


def open_faulty(laptop, faults, side):
    """The project is a repository, and holds the policy. Returns the policy's file."""
    shutil.copy(faults.program, laptop.program)
    os.chmod(faults.env["KEYGATE_FAULT_FILE"], 0o666)
    laptop.outside("git init --quiet")
    laptop.settings.update(workers=1)
    policy = laptop.write("project/keygate.ini", laptop.compose(API))
    laptop.serve("--config", policy, env=faults.env if side == "server" else None)
    laptop.add_secret()
    laptop.env.update(faults.env if side == "command" else {})
    return policy


@pytest.mark.parametrize("side", ["server", "command"])
def test_a_jail_is_whole_or_not_entered(faults, laptop, side):
    def run():
        return laptop.run("--", "sh", "-c", script, status=None)

    script = f"""
        exec 2>/dev/null
        cat keygate.ini {laptop.home}/master.key {laptop.write('.ssh/id')}
        echo mine | tee -a .git/config > .git/hooks/pre-commit
        echo ${{API%%_*}}
    """
    open_faulty(laptop, faults, side)
    for done in faults.sweep(run, brief=31):
        assert done.stdout in ("", "kg\n"), faults.number
        laptop.outside("! grep -r mine .git/config .git/hooks/pre-commit 2> /dev/null | grep .")
        assert has_failed(done) or (done.returncode, done.stdout) == (0, "kg\n"), faults.number
    assert run().stdout == "kg\n"


def test_a_jail_ends_when_the_policy_comes_into_view(faults, laptop):
    def replace():
        laptop.outside(f"cp {policy} saved; mv saved {policy}")
        return jails[-1].process.wait(PATIENCE)

    def enter():
        jails.append(laptop.jail())
        jails[-1].sh("true")

    policy, jails = open_faulty(laptop, faults, "command"), []
    enter()
    for _ in faults.sweep(replace, most=3):
        assert jails[-1].end(status=1)
        enter()


def test_a_stored_key_is_never_passed_into_a_jail(faults, laptop):
    def run():
        return laptop.run("--env", "MINE", "--", "echo", "entered", status=None)

    open_faulty(laptop, faults, "server")
    laptop.env["MINE"] = laptop.keys["api"]
    for done in faults.sweep(run, brief=7):
        assert has_failed(done) and not done.stdout, faults.number
    assert "holds the stored key" in done.stderr
