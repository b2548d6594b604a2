"""`rate`, `max_uses`, `max_body` and `until`."""

import contextlib
import datetime
import sqlite3
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import API, LAST_CHUNK, api_with, chunk, wait_for
from harness.bodies import JSON
from harness.client import BROKEN
from harness.ports import closed_port
from harness.rules import rule
from harness.tcp import Listener, leftovers, read_exactly
from harness.websocket import Endpoint

RATE_LIMITED, EXHAUSTED, TOO_LARGE = (429, "rate_limited"), (403, "uses_exhausted"), (413, "too_large")
CHUNKED = {"Transfer-Encoding": "chunked"}


def statuses(agent, count, path="/"):
    return [agent.get(f"https://api.test{path}").status for _ in range(count)]


def all_at_once(agent, count, path="/"):
    """Sends on every connection before it reads from any."""
    tunnels = [agent.tunnel() for _ in range(count)]
    for tunnel in tunnels:
        tunnel.send_request("GET", path)
    return Counter(tunnel.response().refusal for tunnel in tunnels)


def open_store(gate):
    return contextlib.closing(sqlite3.connect(gate.home / "store.db", isolation_level=None))


def test_a_rules_rate_is_for_each_sandbox_and_outlasts_a_reload(gate, origin):
    policy = rule("slow", "path = /slow", "rate = 2/h") + rule("rest")
    agent, other = gate.launch(policy), gate.sandbox("other")
    assert statuses(agent, 2, "/slow") == [200, 200]
    refused = agent.get("https://api.test/slow")
    assert refused.refusal == RATE_LIMITED and refused.json()["rule"] == "slow"
    assert 3400 < int(refused.headers["Retry-After"]) <= 3600
    assert gate.explain("--sandbox", "agent", "GET", "https://api.test/slow")["code"] == "rate_limited"
    assert statuses(agent, 1) == [200]
    assert gate.explain("--sandbox", "other", "GET", "https://api.test/slow")["limits"] == ["rate = 2/h"]
    assert all_at_once(other, 12, "/slow") == {None: 2, RATE_LIMITED: 10}
    gate.reload(rule("first", "path = /first") + policy)
    assert statuses(agent, 1, "/slow") == [429]
    assert origin.targets.count("/slow") == 4


def test_refused_requests_do_not_put_off_the_end_of_a_wait(gate):
    tunnel = gate.launch(rule("slow", "rate = 1/s")).tunnel()
    started = time.monotonic()
    assert tunnel.get("/").status == 200
    wait_for(lambda: tunnel.get("/").status == 200, "the period to pass")
    assert time.monotonic() - started > 0.99


def test_a_credentials_rate_is_shared_by_the_sandboxes_that_send_its_key(gate):
    agent, other = gate.launch(api_with("rate = 3/h", "max_uses = 4")), gate.sandbox("other")
    assert [each.call().status for each in [agent, other, agent]] == [200] * 3
    assert other.call().refusal == agent.call().refusal == RATE_LIMITED
    assert statuses(agent, 3) == [200, 200, 403], "no key is sent, and the refusal above took no use"


def test_max_uses_is_exact_under_concurrency_and_is_never_given_again(gate, origin):
    policy = rule("few", "max_uses = 7") + rule("fallback")
    agent = gate.launch(policy, workers=4)
    assert gate.explain("--sandbox", "agent", "GET", "https://api.test/")["decision"] == "allow"
    assert all_at_once(agent, 40) == {None: 7, EXHAUSTED: 33}
    assert len(origin.requests) == 7

    gate.reload(policy)
    gate.cli("sandbox", "renew", "agent", "--ttl", "2d")
    assert statuses(agent, 1) == [403]
    gate.kill()
    assert gate.explain("--sandbox", "agent", "GET", "https://api.test/")["code"] == "uses_exhausted"
    gate.serve()
    assert statuses(agent, 1) == [403]
    gate.reload(rule("few", "max_uses = 8"))
    assert statuses(agent, 2) == [200, 403]

    gate.cli("sandbox", "revoke", "agent")
    assert statuses(gate.sandbox("agent"), 1) == [200], "a new sandbox with an old name starts afresh"


def test_uses_that_are_in_flight_at_a_crash_stay_used(gate, origin):
    agent = gate.launch(rule("few", "max_uses = 10"), workers=4)
    feed = origin.feed(silent=True)
    for _ in range(6):
        agent.tunnel().send_request("GET", "/events")
    feed.wait_until_open(6)
    gate.crash_and_restart()
    assert all_at_once(agent, 12) == {None: 4, EXHAUSTED: 8}


def test_a_crash_under_load_never_lets_more_than_max_uses_through(gate, origin):
    most, clients = 120, 6
    agent = gate.launch(rule("few", "max_uses = 120"), workers=4)

    def use_up(tunnel):
        with contextlib.suppress(*BROKEN):
            while tunnel.get("/").status == 200:
                pass

    with ThreadPoolExecutor(clients) as pool:
        loops = pool.map(use_up, [agent.tunnel() for _ in range(clients)])
        wait_for(lambda: len(origin.requests) >= 10, "the load to start")
        gate.crash_and_restart()
        list(loops)
        list(pool.map(use_up, [agent.tunnel() for _ in range(clients)]))
    assert agent.get("https://api.test/").refusal == EXHAUSTED
    assert most - clients <= len(origin.requests) <= most


def test_only_a_request_that_may_have_reached_the_origin_takes_a_use(gate, origin):
    policy = api_with(rule="max_uses = 2\nmax_body = 10")
    with closed_port() as closed:
        gate.hosts["api.test"] = "%s:%d" % closed.getsockname()
        agent = gate.launch(policy)
        assert statuses(agent, 3) == [502] * 3
    gate.hosts["api.test"] = origin.address
    gate.restart()
    gate.reload(policy)
    assert agent.post("https://api.test/", body=bytes(11)).refusal == TOO_LARGE
    assert agent.get("https://api.test/", {"Authorization": "Bearer not-ours"}).status == 403
    origin.on("/hang-up", lambda request: request.reset())
    assert agent.post("https://api.test/hang-up").status == 502
    assert statuses(agent, 2) == [200, 403]


def test_a_use_that_cannot_be_stored_is_not_made(gate, origin):
    agent = gate.launch(rule("once", "path = /once", "max_uses = 1") + rule("rest"))
    with open_store(gate) as blocker:
        blocker.execute("BEGIN IMMEDIATE")
        assert agent.get("https://api.test/once").refusal == (503, "store_unavailable")
        assert not origin.requests
    assert statuses(agent, 2, "/once") == [200, 403]


def test_another_spelling_does_not_get_round_a_limit(gate, origin):
    agent = gate.launch(rule("once", "method = POST", "path = /pay/now", "max_uses = 1") + rule("rest"))
    assert agent.post("https://api.test/pay/now").status == 200
    for path in ["/pay/now", "/pay//now", "/pay%2fnow", "/pay/%6eow", "/pay/now;x"]:
        assert agent.post(f"https://api.test{path}").refusal, path
    assert agent.request("PUT", "https://api.test/pay/now", {"X-HTTP-Method-Override": "POST"}, b"").refusal
    assert len(origin.requests) == 1


ADDED_IN_6 = {"meta": "old_data_key old_data_key_until last_sandbox last_grant revision", "items": "node",
              "secrets": "cut_before", "sandboxes": "owner set_values home", "tokens": "role scope"}
BACK_TO_FORMAT = {
    9: "ALTER TABLE checkpoints DROP node; ALTER TABLE checkpoints DROP began;"
       "ALTER TABLE checkpoints DROP saved;"
       "DROP TABLE revoked_owners; UPDATE tokens SET scope = owner WHERE role = 'approver';"
       "ALTER TABLE tokens DROP owner; ALTER TABLE tokens DROP set_values;"
       "ALTER TABLE tokens DROP self_approves;"
       "ALTER TABLE sandboxes DROP is_remote; ALTER TABLE sandboxes DROP lease_until;",
    8: "DROP TABLE spending; DROP TABLE holds; ALTER TABLE sandboxes DROP budgets;",
    7: "DROP TABLE expiry_alarms;",
    6: "ALTER TABLE sandboxes DROP restarted_as;",
    5: "DROP INDEX sandboxes_by_expiry; DROP INDEX grants_by_sandbox;"
       + "".join(f"DROP TABLE {name};" for name in "authorities checkpoints mints nodes changes".split())
       + "".join(f"ALTER TABLE {table} DROP {column};"
                 for table, columns in ADDED_IN_6.items() for column in columns.split()),
    4: "DROP TABLE refresh_tokens; DROP TABLE captures;"
       "ALTER TABLE secrets DROP is_sourced; ALTER TABLE secrets DROP is_material;",
    3: "".join(f"DROP TABLE {name};"
               for name in ["tokens", "item_parts", "items", "grants", "marks", "recordings"]),
    2: "ALTER TABLE sandboxes DROP is_run;",
    1: "DROP TABLE uses; ALTER TABLE sandboxes DROP ceiling;",
}


@pytest.mark.parametrize("version", BACK_TO_FORMAT)
def test_a_store_of_an_earlier_format_opens_whole(gate, origin, version):
    policy = api_with(rule="max_uses = 2")
    agent, paused, revoked = gate.launch(API), gate.sandbox("paused"), gate.sandbox("revoked")
    gate.cli("pause", "paused")
    gate.cli("sandbox", "revoke", "revoked")
    assert agent.call().status == 200
    gate.stop()
    lost = {"marks": []} if version < 4 else {}
    before = [{**each, **lost} for each in gate.json("sandbox", "list")], gate.json("secret", "list")
    with open_store(gate) as store:
        steps = [script for to, script in BACK_TO_FORMAT.items() if to >= version]
        store.executescript(f"{''.join(steps)} PRAGMA user_version = {version}")

    gate.write_policy(policy)
    gate.serve()
    assert (gate.json("sandbox", "list"), gate.json("secret", "list")) == before
    assert [agent.call().refusal for _ in range(3)] == [None, None, EXHAUSTED]
    assert origin.last.holds(gate.keys["api"])
    assert (paused.call().refusal, revoked.call().refusal) == ((403, "paused"), (403, "sandbox_revoked"))
    reader = gate.sandbox("reader", "--ceiling", "read")
    assert reader.post("https://api.test/").refusal == (403, "above_ceiling")


def test_max_body_counts_declared_and_chunked_bodies_alike(gate, origin):
    agent = gate.launch(rule("read", "path = /read", "json = /a present", "max_body = 1k")
                        + rule("small", "max_body = 1k") + rule("fallback"))

    def upload(path, *pieces):
        return agent.post(f"https://api.test{path}", {**JSON, **CHUNKED},
                          b"".join(map(chunk, pieces)) + LAST_CHUNK)

    announced = agent.tunnel()
    announced.send_request("POST", "/", {"Content-Length": 1025, "Expect": "100-continue"})
    assert announced.response().refusal == TOO_LARGE
    assert upload("/read", b'{"a": 1}', b" " * 1017).refusal == TOO_LARGE
    assert origin.connections == 0

    assert agent.post("https://api.test/", body=bytes(1024)).status == 200
    assert upload("/", bytes(1000), bytes(24)).status == 200
    assert upload("/read", b'{"a": 1}', b" " * 1016).status == 200
    assert upload("/over", bytes(1000), bytes(25)).refusal == TOO_LARGE

    growing = agent.tunnel()
    growing.send_request("POST", "/growing", CHUNKED, chunk(bytes(1000)))
    wait_for(lambda: "/growing" in origin.targets, "the upload to start")
    growing.send(chunk(bytes(25)) + LAST_CHUNK)
    assert growing.response().refusal == TOO_LARGE
    wait_for(lambda: origin.last.connection in origin.closed_connections, "the origin to be hung up on")
    assert [len(request.body) for request in origin.requests if request.complete] == [1024] * 3


def test_limits_hold_for_tunnels_and_websockets(gate, origin):
    with contextlib.closing(Listener()) as server, contextlib.closing(Endpoint(origin)) as endpoint:
        gate.hosts["ssh.test:22"] = server.address
        agent = gate.launch(rule("socket", "websocket = yes", "max_body = 1k") + rule(
            "ssh", "action = tunnel", "max_body = 1k", "max_uses = 1", host="ssh.test:22"))

        near, far = agent.tunnel("ssh.test", 22, tls=False), server.accept()
        far.send(bytes(5000))
        near.send(bytes(1024))
        assert len(read_exactly(near, 5000)) == 5000 and len(read_exactly(far, 1024)) == 1024
        near.send(b"one too many")
        assert leftovers(far) == b""
        assert agent.send_connect("ssh.test:22").refusal == EXHAUSTED

        client, service = endpoint.open(agent)
        client.send(b"a" * 2000)
        assert len(leftovers(service.wire)) <= 1024


def test_rules_lapse_without_a_reload_and_take_their_streams_with_them(gate, origin):
    agent = gate.launch(rule("rest"))
    brief, lasting = origin.feed("/brief"), origin.feed("/lasting")
    soon = datetime.datetime.now(datetime.timezone(datetime.timedelta(hours=2))) + datetime.timedelta(0, 4)
    until = f"until = {soon.isoformat(timespec='seconds')}"
    gate.reload(rule("for-now", "path = /brief, /lasting", until)
                + rule("embargo", "path = /news", "action = deny", until)
                + rule("rest", "path = /lasting, /news"))
    cut, kept = (agent.get(f"https://api.test/{path}", stream=True) for path in ["brief", "lasting"])
    assert cut.status == kept.status == 200
    assert agent.get("https://api.test/news").refusal == (403, "denied")

    assert cut.ends_with_error()
    brief.wait_until_open(0)
    assert agent.get("https://api.test/brief").refusal == (403, "no_rule")
    assert agent.get("https://api.test/news").status == 200
    lasting.finish()
    assert not kept.ends_with_error()


def test_a_reload_cuts_a_stream_whose_body_the_new_policy_would_have_read(gate, origin):
    agent = gate.launch(rule("open"))
    origin.feed()
    stream = agent.request("POST", "https://api.test/events", JSON, '{"to": "a"}', stream=True)
    gate.write_policy(rule("open", "json = /to in b"))
    assert gate.json("reload")["streams_cut"] == 1
    assert stream.ends_with_error()


def test_a_limit_that_makes_no_sense_is_an_error_on_its_line(gate):
    wrong = ["rate = 60", "rate = 0/m", "rate = 5/fortnight", "max_uses = -1", "max_uses = many",
             "max_body = 1x", "until = tomorrow", "until = 2030-02-30T00:00:00Z"]
    gate.write_policy("".join(rule(f"r{number}", line) for number, line in enumerate(wrong)))
    lines = gate.policy_file.read_text().splitlines()
    assert [lines[error["line"] - 1] for error in gate.json("check", status=2)["errors"]] == wrong


def test_a_rule_with_no_room_left_causes_no_dns_query(gate, origin, resolver):
    gate.hosts.update({"first.once.test": origin.address, "first.slow.test": origin.address})
    agent = gate.launch(rule("once", "max_uses = 1", host="*.once.test")
                        + rule("slow", "rate = 1/h", host="*.slow.test"))
    for domain, refusal in ("once.test", EXHAUSTED), ("slow.test", RATE_LIMITED):
        assert agent.get(f"https://first.{domain}/").status == 200
        assert agent.get(f"https://private-data.{domain}/").refusal == refusal
    assert not resolver.queries
