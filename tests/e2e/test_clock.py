"""A wall clock that jumps: nothing is deleted, there is an alarm, and what has expired stays expired."""

import datetime
import json

import pytest

from harness import API, Agent, api_with, wait_for
from harness.admin import Admin, new_token, open_admin
from harness.approvals import QUEUE, queue, state
from harness.clocks import Clocks, pass_a_minute
from harness.fleet import through
from harness.rules import rule
from harness.times import DAY, HOUR, is_about

FAR = 90 * DAY
EXPIRED = (403, "sandbox_expired")
RECORDING = api_with() + "[profile default]\nrules = api\nsubmit = queue\nrecord = yes"


@pytest.fixture
def clocks(gate):
    return Clocks(gate)


def jumps(gate):
    return [line["detail"].partition(",")[0] for line in gate.audit.lines(code="clock_jumped")]


def from_now(seconds):
    return f"{datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(seconds=seconds):%FT%TZ}"


def kept(gate, settled):
    """All that a clean-up could take."""
    return {"sandboxes": len(gate.json("sandbox", "list")), "waiting": len(gate.json("pending")),
            "recordings": len(gate.json("har", "agent")["log"]["entries"]), "settled": state(gate, settled),
            "ca": (gate.home / "ca.key").read_text()}


@pytest.mark.parametrize("when", ["serving", "stopped", "rebooted", "upgraded"])
def test_a_clock_that_is_far_ahead_for_hours_deletes_nothing(gate, clocks, when):
    agent = gate.launch(RECORDING)
    settled, waiting, old_master_key = queue(agent), queue(agent, path="/2"), gate.home / "old.key"
    gate.cli("reject", settled)
    old_master_key.write_text((gate.home / "master.key").read_text())
    gate.cli("rotate", "master-key")
    gate.cli("rotate", "ca")
    gate.restart()
    before = kept(gate, settled)
    if when != "serving":
        gate.stop()
    if when == "rebooted":
        clocks.reboot()
    if when == "upgraded":
        (gate.home / "clock").unlink()

    clocks.hold_wrong_by(FAR)
    gate.serve()
    clocks.pass_time(5 * HOUR)
    assert kept(gate, settled) == before
    assert "queue_ttl" in gate.cli("approve", waiting, status=1).stderr
    clocks.hold_wrong_by(0)
    assert kept(gate, settled) == before
    gate.cli("approve", waiting)
    assert gate.sandbox("new", "--ttl", "1h").call().status == 200
    gate.stop()
    old_master_key.replace(gate.home / "master.key")
    gate.cli("secret", "list")


def test_a_brief_jump_either_way_ends_nothing_and_raises_alarms(gate, clocks, origins):
    hook = origins()
    gate.hosts["hooks.test"] = hook.address
    (gate.folder / "webhook").write_text("http://hooks.test/")
    admin = open_admin(gate, notify="file:../webhook")
    gate.add_secret("api", "--expires", "1h")
    agent = gate.sandbox()
    for wrong_by in FAR, -FAR:
        clocks.hold_wrong_by(wrong_by)
        clocks.pass_time(20)
        clocks.hold_wrong_by(0)
        assert agent.call().status == 200
    said = [f"the clock jumped {way} by 90d" for way in ["forward", "back", "back", "forward"]]
    assert jumps(gate) == said and admin.metrics()['alarms_total{code="clock_jumped"}'] == 4
    wait_for(lambda: gate.server.stderr.count("the clock jumped") == 4, "the server to say so")
    assert "last jumped forward by 90d" in gate.cli("status").stdout
    wait_for(lambda: len(hook.requests) == 4 and hook.last.complete, "the notifications")
    told = json.loads(hook.last.body)["keygate"]
    assert told["code"] == "clock_jumped" and said[-1] in gate.cli("log", "--id", told["id"]).stdout


def test_a_jump_while_the_server_was_stopped_raises_the_alarm_at_its_start(gate, clocks):
    gate.launch()
    gate.stop()
    clocks.hold_wrong_by(-5 * HOUR)
    gate.serve()
    assert jumps(gate) == ["the clock jumped back by 5h"]


def test_a_suspend_is_no_jump(gate, clocks):
    item = queue(gate.launch(QUEUE))
    clocks.pass_time(20 * DAY)
    assert state(gate, item) == "expired"
    clocks.pass_time(FAR)
    assert gate.json("sandbox", "list") == [] and not jumps(gate)


def test_the_time_that_the_machine_was_off_counts_after_a_day(gate, clocks):
    gate.launch()
    gate.stop()
    clocks.reboot()
    clocks.set_wrong_by(FAR)
    gate.serve()
    clocks.pass_time(20 * HOUR)
    assert gate.listed("sandbox", "agent")["state"] == "expired"
    gate.restart()
    clocks.pass_time(5 * HOUR)
    assert gate.json("sandbox", "list") == [] and not jumps(gate)


class Expiring:
    """One of each thing that expires, in an hour. `name` tells it from an earlier set."""

    def __init__(self, gate, name, until):
        self.gate, self.name, self.until = gate, name, until
        self.policy = (rule("brief", f"until = {until}", host="other.test") +
                       rule("asks", "path = /send", "action = queue") + API)
        gate.reload(self.policy)
        gate.rotate_secret("api", "--expires", "1h")
        self.brief = gate.sandbox(f"brief-{name}", "--ttl", "1h")
        self.lasting = gate.sandbox(f"lasting-{name}", "--ttl", "1000d")
        self.token = new_token(gate, name, "--ttl", "1h")
        gate.cli("approve", self.send().json()["status_url"].rpartition("/")[2], "--for", "1h")

    def send(self):
        return self.lasting.post("https://api.test/send", body="hello")

    def working(self):
        statuses = {"sandbox": self.brief.get("https://api.test/").status, "key": self.lasting.call().status,
                    "rule": self.lasting.get("https://other.test/").status, "grant": self.send().status,
                    "token": Admin(self.gate, self.token).get("/v1/status").status}
        return {what for what, status in statuses.items() if status == 200}


ALL = {"sandbox", "key", "rule", "grant", "token"}


@pytest.fixture
def expiring(gate, clocks):
    open_admin(gate)
    gate.add_secret()
    made = Expiring(gate, "first", from_now(HOUR))
    assert made.working() == ALL
    return made


@pytest.mark.parametrize("when", ["serving", "killed", "rebooted", "never running", "policy broken"])
def test_what_has_expired_stays_expired_when_the_clock_is_set_back(gate, clocks, expiring, when):
    if when == "never running":
        gate.stop()
    clocks.pass_time(2 * HOUR)
    if when != "serving" and gate.server:
        gate.kill()
    if when == "rebooted":
        clocks.reboot()
    clocks.set_wrong_by(-2 * HOUR)
    if when == "policy broken":
        gate.policy_file.write_text("[mistake")
        gate.cli("status")
        gate.write_policy(expiring.policy)
    gate.serve()
    assert expiring.working() == set()
    listed = gate.listed("sandbox", "brief-first")
    assert listed["state"] == "expired" and is_about(listed["expires"], HOUR)
    gate.cli("sandbox", "renew", "brief-first", "--ttl", "1h", status=1)
    gate.cli("reload")
    assert expiring.working() == set()
    gate.crash_and_restart()
    assert expiring.working() == set()


def test_once_a_wrong_clock_is_corrected_the_old_stays_expired_and_the_new_works(gate, clocks, expiring):
    clocks.hold_wrong_by(FAR)
    clocks.pass_time(60)
    clocks.hold_wrong_by(0)
    assert expiring.working() == set()
    fresh = Expiring(gate, "second", from_now(2 * HOUR))
    gate.crash_and_restart()
    assert fresh.working() == ALL and expiring.working() == {"key", "rule"}, "which the two sets share"
    clocks.pass_time(3 * HOUR)
    assert fresh.working() == set()


def test_a_deny_rule_that_a_wrong_clock_ended_comes_back(gate, clocks):
    gate.launch(rule("frozen", "action = deny", f"until = {from_now(HOUR)}") + API)
    agent = gate.sandbox("lasting", "--ttl", "1000d")
    clocks.hold_wrong_by(DAY)
    clocks.pass_time(60)
    clocks.hold_wrong_by(0)
    assert agent.call().refusal == (403, "denied")


@pytest.mark.either_store
def test_a_final_expiry_keeps_its_date_for_retention_and_queued_requests(gate, clocks):
    gate.launch(QUEUE, lease="30s")
    item = queue(gate.sandbox("brief", "--ttl", "1h"))
    gate.sandbox("idle", "--ttl", "1h")

    def pass_time(seconds):
        pass_a_minute(clocks)
        clocks.pass_time(seconds)
        clocks.wait_for_renewal()

    pass_time(2 * HOUR)
    clocks.hold_wrong_by(-FAR)
    clocks.hold_wrong_by(0)
    pass_time(2 * DAY)
    assert state(gate, item) == "waiting" and gate.listed("sandbox", "idle")["state"] == "expired"
    clocks.pass_time(FAR)
    wait_for(lambda: gate.json("status") and "idle" not in str(gate.json("sandbox", "list")), "the clean-up")


def test_a_ca_with_no_overlap_takes_over_whatever_the_clock_has_done(gate, clocks):
    agent, old_key = gate.launch(), (gate.home / "ca.key").read_text()
    clocks.hold_wrong_by(HOUR)
    gate.cli("rotate", "ca", "--overlap", "none")
    clocks.hold_wrong_by(-HOUR)
    gate.restart()
    assert (gate.home / "ca.key").read_text() != old_key
    assert Agent(gate, agent.name, agent.env).call().status == 200


def test_a_damaged_record_of_the_clock_is_made_again(gate, clocks):
    agent = gate.launch()
    gate.stop()
    (gate.home / "clock").write_text("boot 1 -2 nonsense")
    gate.serve()
    assert agent.call().status == 200 and not jumps(gate)
    clocks.hold_wrong_by(5 * HOUR)
    assert jumps(gate) == ["the clock jumped forward by 5h"]


@pytest.mark.parametrize("wrong_nodes, refusal", [(1, None), (2, EXPIRED)])
def test_in_a_fleet_an_expiry_is_final_only_if_every_nodes_clock_has_passed_it(fleet, wrong_nodes, refusal):
    nodes = [fleet.add(lease="30s") for _ in range(2)]
    every_clock = [Clocks(node) for node in nodes]
    for node in nodes:
        fleet.serve(node)
    nodes[0].add_secret()
    agent = nodes[0].sandbox("agent", "--ttl", "1h")
    for each in every_clock[:wrong_nodes]:
        each.hold_wrong_by(FAR)
    pass_a_minute(*every_clock)
    assert nodes[0].listed("sandbox", "agent")["state"] == "expired"
    for each in every_clock:
        each.hold_wrong_by(0)
    assert [through(node, agent).call().refusal for node in nodes] == [refusal] * 2
