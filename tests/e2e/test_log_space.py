"""What refused and anonymous traffic may log, and how a disk that runs low is shared and announced."""

import contextlib
import json
import shutil
import subprocess

import pytest

from harness import API, basic, bearer, wait_for
from harness.admin import open_admin
from harness.clocks import Clocks
from harness.rules import rule
from harness.times import DAY

MIB = 1 << 20
LONG = "/" + '"' * 16000  # 32 KB in the log
FLOOD = 400


def flood(connection, login, urls):
    """Returns the refusals' codes."""
    connection.host = "denied.test"
    codes = set()
    for url in urls:
        response = connection.request("GET", url, {**login, "Host": url.split("/")[2]})
        codes.add(response.headers.get("Keygate-Code"))
    return codes


def repeat(agent, count=FLOOD):
    assert flood(agent.connect(), agent.login, [f"http://denied.test{LONG}"] * count) == {"no_rule"}


def total(gate, event, **wanted):
    """Those with lines, and those that were only counted."""
    counted = gate.audit.lines(event="summary", of=event, **wanted)
    return len(gate.audit.lines(event=event, **wanted)) + sum(line["count"] for line in counted)


def test_a_flood_of_refusals_is_counted_and_every_total_stays_right(gate):
    admin = open_admin(gate)
    hog, neighbour = gate.launch(), gate.sandbox("neighbour")
    repeat(hog)
    gate.audit.wait_for(event="summary", sandbox="agent", profile="default", code="no_rule", decision="deny")
    assert admin.metrics()['requests_total{decision="deny",code="no_rule"}'] == FLOOD
    assert hog.call().status == 200 and gate.audit.last(event="request")["decision"] == "allow"
    repeat(neighbour, 3)
    assert len(gate.audit.lines(event="request", sandbox="neighbour")) == 3
    repeat(hog, 5)
    gate.stop()

    assert gate.audit.path.stat().st_size < 4.5 * MIB
    assert total(gate, "request", sandbox="agent", code="no_rule") == FLOOD + 5
    assert gate.listed("sandbox", "agent")["denied"] == FLOOD + 5
    assert sum(row["denied"] for row in gate.json("report", "--sandbox", "agent")) == FLOOD + 5
    assert "more since" in gate.cli("log", "--sandbox", "agent", "--decision", "deny").stdout
    counted = sum(line["count"] for line in gate.audit.lines(event="summary"))
    assert gate.json("learn")["only_counted"] == counted
    assert gate.json("diff", gate.policy_file)["only_counted"] == counted


def test_a_flood_of_one_request_hides_no_other_and_one_of_paths_hides_no_host(gate):
    hog = gate.launch()
    repeat(hog)
    hog.get("http://denied.test/needed")
    assert gate.audit.last(event="request")["path"] == "/needed"
    flood(hog.connect(), hog.login, [f"http://denied.test/{number}{LONG}" for number in range(100)])
    assert not gate.audit.lines(path=f"/99{LONG}")
    hog.get("http://other.test/also")
    assert "other.test" in gate.cli("learn").stdout


def test_no_flood_hides_the_first_refusal_or_alarm_of_its_kind(gate, origin):
    hog, victim = gate.launch(rule("no", "action = deny", host="other.test") + API), gate.sandbox("victim")
    flood(hog.connect(), hog.login, [f"http://{number}.denied.test{LONG}" for number in range(FLOOD)])
    assert not gate.audit.lines(host=f"{FLOOD - 1}.denied.test")
    for _ in range(3):
        assert hog.get(f"http://other.test{LONG}?a=b").refusal == (403, "denied")
        assert hog.get("https://api.test/", bearer(victim.placeholder())).status == 403
    gate.stop()

    assert gate.audit.path.stat().st_size < 7.5 * MIB
    [first] = gate.audit.lines(event="request", rule="no")
    assert first["path"] == LONG[:200] and first["path_cut"] and first["query_cut"]
    assert total(gate, "request", rule="no") == 3
    assert len(gate.audit.lines(event="alarm", target="victim")) == 1
    assert total(gate, "alarm", code="foreign_placeholder", target="victim") == 3
    assert [each["missing"] for each in gate.json("diff", gate.policy_file)["unjudged"]] == ["path"]


def test_counted_refusals_count_towards_quarantine(gate):
    hog = gate.launch(API + f"[profile default]\nrules = api\nquarantine = {FLOOD}/h")
    repeat(hog)
    assert hog.call().refusal == (403, "paused")
    gate.audit.wait_for(event="alarm", code="quarantine")


def test_the_allowance_comes_back(gate):
    clocks = Clocks(gate)
    gate.launch()
    hog = gate.sandbox("hog", "--ttl", "30d")
    repeat(hog)
    clocks.pass_time(DAY)
    before = len(gate.audit.lines(event="request"))
    repeat(hog, 10)
    assert len(gate.audit.lines(event="request")) == before + 10


def test_wrong_logins_share_one_allowance(gate):
    agent, count = gate.launch(), 6000
    urls = [f"http://denied.test{LONG[:300]}"] * count
    assert flood(gate.connect(), {"Proxy-Authorization": basic("agent", "wrong")}, urls) == {
        "proxy_auth_required"}
    repeat(agent, 2)
    gate.stop()
    assert len(gate.audit.lines(code="proxy_auth_required")) < count
    assert total(gate, "request", code="proxy_auth_required") == count
    assert len(gate.audit.lines(event="request", sandbox="agent")) == 2


def test_the_summary_of_a_run_has_the_refusals_that_were_only_counted(laptop):
    laptop.open()
    done = laptop.run("sh", "-c", f"curl -s 'http://denied.test{LONG}?[1-200]' > /dev/null")
    assert "200" in done.stderr and len(laptop.audit.lines(event="request")) < 200


def on_small_disk(homes, size):
    gate = homes()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "disk", gate.folder], check=True)
    return gate.init()


def fill(gate, leaving=0):
    with contextlib.suppress(OSError), open(gate.folder / "filler", "ab", buffering=0) as filler:
        while shutil.disk_usage(gate.folder).free >= leaving:
            filler.write(bytes(4096))


@pytest.mark.namespace
def test_everything_is_bounded_the_sandbox_that_logs_the_most_is_refused_before_the_disk_fills(homes, origin):
    gate = on_small_disk(homes, "8m")
    hog, neighbour = gate.launch(), gate.sandbox("neighbour")
    tunnel = hog.tunnel()
    statuses = [tunnel.get(LONG, hog.auth()).status for _ in range(FLOOD)]
    assert statuses == sorted(statuses) and set(statuses) == {200, 503}
    assert hog.call().refusal == (503, "audit_unavailable") and neighbour.call().status == 200
    assert len(gate.audit.lines(event="request", decision="allow")) == len(origin.requests)
    assert "sandbox 'agent' has logged the most" in gate.cli("status").stdout
    assert shutil.disk_usage(gate.folder).free > 2 * MIB
    gate.cli("sandbox", "create", "late")

    subprocess.run(["mount", "-o", "remount,size=1g", gate.folder], check=True)
    assert gate.json("status")["warnings"] == [] and hog.call().status == 200
    gate.stop()
    assert total(gate, "request", code="audit_unavailable") == statuses.count(503) + 1


@pytest.mark.namespace
def test_the_recordings_of_refusals_do_not_fill_the_disk_either(homes):
    gate = on_small_disk(homes, "32m")
    hog, neighbour = gate.launch(), gate.sandbox("neighbour")
    for _ in range(20):
        for _ in range(8):
            assert hog.post("http://denied.test/", body="x" * 250_000).status in (403, 503)
        gate.cli("status")  # which stores them
    assert shutil.disk_usage(gate.folder).free > 4 * MIB and neighbour.call().status == 200


def test_requests_that_are_refused_while_the_log_is_down_are_counted(gate):
    agent = gate.launch()
    with gate.audit.unwritable():
        assert [agent.call().status for _ in range(3)] == [503] * 3
    wait_for(lambda: total(gate, "request", sandbox="agent", code="audit_unavailable") == 3, "the summary")


@pytest.mark.namespace
def test_a_disk_that_runs_low_is_announced_once_and_one_that_is_full_is_explained(homes, origins):
    gate, hook = on_small_disk(homes, "8m"), origins()
    gate.hosts["hooks.test"] = hook.address
    (gate.folder / "webhook").write_text("https://hooks.test/")
    admin = open_admin(gate, notify="file:../webhook")
    agent = gate.launch()
    assert gate.json("status")["warnings"] == []

    fill(gate, leaving=3 * MIB)
    wait_for(lambda: "MiB left" in gate.server.stderr, "the server to warn")
    wait_for(lambda: hook.requests and hook.last.complete, "the notification")
    assert json.loads(hook.last.body)["keygate"]["code"] == "disk_low"
    assert "MiB left" in gate.cli("status").stdout
    assert "MiB left" in gate.cli("run", "--no-jail", "true").stderr
    metrics = admin.metrics()
    assert metrics['alarms_total{code="disk_low"}'] == 1 and 0 < metrics["audit_disk_free_bytes"] < 3 * MIB
    assert len(gate.audit.lines(event="alarm", code="disk_low")) == 1 and agent.call().status == 200

    fill(gate)
    wait_for(lambda: agent.call().status == 503, "the log's last block to fill")
    wait_for(lambda: gate.cli("pause", "agent", status=None).returncode == 1, "the store's room to end")
    for said in gate.cli("status").stdout, gate.cli("stop").stderr:
        assert "0 MiB left" in said and "No space left on device" in said and "the store failed" in said
    gate.wait_for_exit()
    (gate.folder / "filler").unlink()


@pytest.mark.namespace
def test_a_log_that_has_outgrown_the_room_that_is_left_is_announced_early(homes):
    gate = on_small_disk(homes, "1g")
    gate.tampered = True
    with gate.audit.path.open("ab") as log:
        log.truncate(2000 * MIB)  # It takes no room.
    assert "the log takes 2000 MiB" in gate.cli("status").stdout
    gate.audit.path.unlink()
    assert gate.json("status")["warnings"] == []
