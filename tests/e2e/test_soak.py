"""Mixed traffic with aborts on both sides, through reloads, rotations and revocations."""

import contextlib
import itertools
import json
import math
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Agent, wait_for, wait_until_steady
from harness.admin import open_admin
from harness.client import BROKEN
from harness.h2_origin import H2Origin
from harness.rules import rule
from harness.soak import Site, Visitor

pytestmark = pytest.mark.timeout(3600)
MIB = 1 << 20
HOSTS = "api.test, other.test"
POLICY = "".join([
    f"[credential api]\nhost = {HOSTS}\n",
    rule("no", "action = deny", "path = /denied/**", host=HOSTS),
    rule("counted", "credential = api", "path = /gzip/**", "max_uses = 1000000", "rate = 9999/s", host=HOSTS),
    rule("api", "credential = api", host=HOSTS)])

# A host, whether the client speaks HTTP/2, and its share. other.test's origin does, and Python is slow at it.
CLIENTS = [("api.test", False, 8), ("api.test", False, 8), ("api.test", True, 2),
           ("other.test", False, 1), ("other.test", True, 1)]
SANDBOXES = 3


class Soak:
    def __init__(self, gate, origins):
        self.gate, self.site, self.key = gate, Site(gate.new_key()), 0
        for origin in origins:
            self.site.serve_on(origin)
        self.admin = open_admin(gate, POLICY, workers=3)
        gate.cli("secret", "add", "api", stdin=f"{self.site.stem}-0")
        agents = [gate.sandbox(f"agent-{number}") for number in range(SANDBOXES)]
        self.shares = {Visitor(agent, host, speaks_h2, lambda: self.key): share
                       for agent in agents for host, speaks_h2, share in CLIENTS}
        self.changes = itertools.cycle([self.reload, self.rotate, self.revoke, self.admin.metrics])
        self.numbers, self.too_late = itertools.count(), set()

    @property
    def sent(self):
        return sum(visitor.sent for visitor in self.shares)

    def reload(self):
        assert self.admin.post("/v1/reload").status == 200

    def rotate(self):
        key = f"{self.site.stem}-{self.key + 1}"
        assert self.admin.post("/v1/secrets/api/rotate", value=key).status == 200
        self.key += 1

    def revoke(self):
        name = f"doomed-{next(self.numbers)}"
        agent = Agent(self.gate, name, self.admin.post("/v1/sandboxes", name=name).json()["variables"])
        idle, busy = agent.tunnel(), agent.tunnel()
        assert idle.get(f"/small/{name}/0", agent.auth()).status == 200
        busy.send_request("GET", f"/large/{name}/1", agent.auth())
        assert self.admin.post(f"/v1/sandboxes/{name}/revoke").status == 200
        self.too_late.add(f"/small/{name}/2")
        with contextlib.suppress(*BROKEN):
            assert idle.get(f"/small/{name}/2", agent.auth()).refusal == (403, "sandbox_revoked")
        idle.close()
        busy.close()

    def run(self, requests, changes):
        """The changes are spread evenly over the requests."""
        start, each = self.sent, -(-requests // sum(self.shares.values()))
        with ThreadPoolExecutor(len(self.shares)) as pool:
            visits = [pool.submit(visitor.visit, each * share) for visitor, share in self.shares.items()]
            for number in range(changes):
                due = start + number * requests / changes
                wait_for(lambda: self.sent >= due or all(visit.done() for visit in visits),
                         "the next change's turn", patience=math.inf, interval=0.01)
                next(self.changes)()
            for visit in visits:
                visit.result()

    def rest(self):
        """Returns the server's memory and descriptors once all traffic is gone."""
        self.admin.drain()
        server = self.gate.server
        descriptors = wait_until_steady(lambda: min(server.descriptors() for _ in range(100)),
                                        "the last sockets to close")
        return server.memory("VmRSS"), descriptors

    def check_log(self):
        self.gate.stop()
        logged, unanswered, counted = set(), set(), 0
        with self.gate.audit.path.open() as log:
            for line in map(json.loads, log):
                if line["event"] == "request" and "path" in line:
                    assert line["path"] not in logged and line["path"].split("/")[2] == line["sandbox"], line
                    logged.add(line["path"])
                    unanswered.update([line["id"]] if line["decision"] == "allow" else [])
                elif line["event"] == "response":
                    unanswered.remove(line["id"])
                elif line["event"] == "summary" and line["code"] == "denied":
                    counted += line["count"]
        assert not unanswered and not self.site.faults
        assert logged.issuperset(self.site.seen) and self.too_late.isdisjoint(self.site.seen)
        unlogged = [path for visitor in self.shares for path in visitor.answered if path not in logged]
        assert len(unlogged) == counted and all(path.startswith("/denied/") for path in unlogged)


@pytest.fixture
def soak_origins(gate, origin, origins):
    second = origins(H2Origin)
    gate.hosts["other.test"] = second.address
    return origin, second


def test_every_answer_is_right_and_logged_and_nothing_builds_up(release_gate, soak_origins, thorough):
    rounds, requests = (10, 100_000) if thorough else (4, 2_000)
    soak = Soak(release_gate, soak_origins)
    levels = []
    for _ in range(rounds):
        soak.run(requests, changes=40 if thorough else 8)
        levels.append(soak.rest())
        print(f"{soak.sent:,} requests: {levels[-1][0] / MIB:.1f} MiB, {levels[-1][1]} descriptors")
    memory, descriptors = zip(*levels[1:])
    assert len(set(descriptors)) == 1 and memory[-1] - memory[0] < 8 * MIB
    soak.check_log()


@pytest.mark.parametrize("build", ["gate", "race_gate"], ids=["asan", "tsan"])
def test_the_sanitizers_find_nothing(request, soak_origins, thorough, build):
    soak = Soak(request.getfixturevalue(build), soak_origins)
    soak.run(*(50_000, 400) if thorough else (2_000, 24))
    soak.rest()
    soak.check_log()
