"""`kill -9` at random moments, while changes are made and requests flow."""

import contextlib
import itertools
import random
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import let_time_pass
from harness.admin import Admin, open_admin
from harness.client import BROKEN
from harness.server import Server

pytestmark = pytest.mark.timeout(3600)


class Changes:
    """Knows what must be there. A change that got no answer may or may not have been made."""

    def __init__(self, stem):
        self.stem, self.numbers = stem, itertools.count(1)
        self.states, self.deeds, self.keys = {}, [], {0}

    def make_until_it_dies(self, admin):
        with contextlib.suppress(*BROKEN):
            for number in self.numbers:
                name = f"s{number}"
                self.change(admin, name, "active", "create", "/v1/sandboxes", name=name)
                if number % 2:
                    self.change(admin, name, "paused", "pause", "/v1/pause", sandbox=name)
                if number % 3:
                    self.change(admin, name, "revoked", "revoke", f"/v1/sandboxes/{name}/revoke")
                if number % 4 == 0:
                    self.keys.add(number)
                    assert admin.post("/v1/secrets/api/rotate", value=f"{self.stem}-{number}").status == 200
                    self.keys = {number}

    def change(self, admin, target, state, action, path, **inputs):
        self.states.setdefault(target, {None}).add(state)
        assert admin.post(path, **inputs).status == 200
        self.states[target] = {state}
        self.deeds.append((f"sandbox.{action}", target))

    def check(self, admin, agent, origin):
        found = {each["name"]: each["state"] for each in admin.get("/v1/sandboxes").json()["sandboxes"]}
        assert not [name for name, states in self.states.items() if found.get(name) not in states]
        assert agent.call(path="/check").status == 200
        sent = next(request for request in reversed(origin.requests) if request.path == "/check")
        assert int(sent.headers["Authorization"].rpartition("-")[2]) in self.keys


def send_until_it_dies(tunnel, auth, numbers):
    with contextlib.suppress(*BROKEN):
        for number in numbers:
            assert tunnel.get(f"/{number}", auth).status == 200


def test_what_was_acknowledged_is_there_and_the_log_verifies(release_gate, origin, thorough):
    gate, dice, numbers = release_gate, random.Random(9), itertools.count()
    token, changes = open_admin(gate).token, Changes(gate.new_key())
    gate.cli("secret", "add", "api", stdin=f"{changes.stem}-0")
    agent, admin = gate.sandbox(), Admin(gate, token)
    for kill in range(200 if thorough else 15):
        with ThreadPoolExecutor(2) as pool:
            work = [pool.submit(changes.make_until_it_dies, admin),
                    pool.submit(send_until_it_dies, agent.tunnel(), agent.auth(), numbers)]
            let_time_pass(dice.uniform(0, 0.1))
            gate.kill()
        for each in work:
            each.result()
        if kill % 3 == 0:  # and again while it recovers
            starting = Server(gate.command("serve"), gate.env, gate.folder)
            let_time_pass(dice.uniform(0, 0.03))
            starting.signal(signal.SIGKILL)
            starting.wait()
        gate.serve()
        admin = Admin(gate, token)
        changes.check(admin, agent, origin)
        gate.cli("log", "verify")

    lines = gate.audit.lines()
    assert {(line.get("action"), line.get("target")) for line in lines} >= set(changes.deeds) != set()
    assert {line.get("path") for line in lines} >= set(origin.targets)
    print(f"{len(changes.deeds):,} changes to sandboxes, and {len(origin.requests):,} requests")
