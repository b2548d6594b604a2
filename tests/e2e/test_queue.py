"""`queue`: a request is stored, and sent at most once if a person approves it."""

import base64
import contextlib
import email
import email.policy
import gzip
import json
import random
import sqlite3
import subprocess

from harness import LAST_CHUNK, api_with, chunk, hygiene, let_time_pass, wait_for
from harness.approvals import QUEUE, edit, queue, state, waiting
from harness.bodies import JSON
from harness.rules import profile, rule


def look_up(agent, item):
    return agent.get(f"http://keygate.internal/pending/{item}")


def start_approving(gate, item):
    return subprocess.Popen(gate.command("approve", item), env=gate.env, stdout=subprocess.DEVNULL,
                            stderr=subprocess.DEVNULL)


def test_what_is_approved_is_exactly_what_is_sent(gate, origin):
    agent = gate.launch(QUEUE)
    origin.on("/send", lambda request: request.reply(f"made, with {gate.keys['api']}", 201))
    body = bytes(range(256)) * 1000
    item = queue(agent, chunk(body) + LAST_CHUNK, "/send?a=%2F&a=2",
                 {"Transfer-Encoding": "chunked", "X-Own": "1"})
    assert look_up(agent, item).json()["state"] == "waiting"
    assert origin.connections == 0
    raw = subprocess.run(gate.command("pending", "show", item, "--raw"), env=gate.env, capture_output=True)
    assert raw.stdout == body

    assert "answered 201" in gate.cli("approve", item).stdout
    [sent] = origin.requests
    assert (sent.target, sent.body, sent.headers["X-Own"]) == ("/send?a=%2F&a=2", body, "1")
    assert sent.headers["Authorization"] == f"Bearer {gate.keys['api']}"
    result = look_up(agent, item).json()
    assert (result["state"], result["response"]["status"]) == ("sent", 201)
    assert result["response"]["body"] == "made, with " + "*" * len(gate.keys["api"])
    assert [line["decision"] for line in gate.audit.lines(event="request", id=item)] == ["queue", "allow"]


def test_a_sandbox_sees_only_its_own_and_decides_nothing(gate, origin):
    agent, other = gate.launch(QUEUE), gate.sandbox("other")
    item = queue(agent)
    for unknown in [look_up(other, item), look_up(agent, "0" * 16), look_up(agent, "x" * 99),
                    look_up(agent, "")]:
        assert unknown.refusal == (404, "not_found")
    assert agent.post(f"http://keygate.internal/pending/{item}/approve").refusal == (403, "no_rule")
    gate.cli("reject", item, "--reason", "Too long")
    assert look_up(agent, item).json() == {"id": item, "state": "rejected", "edited": False,
                                           "note": "Too long"}
    assert origin.connections == 0


def test_it_is_stored_encrypted_and_outlives_its_sandbox_and_the_server(gate, origin):
    gate.launch(QUEUE)
    item = queue(gate.sandbox("brief", "--ttl", "2s"), '{"text": "a very private sentence"}')
    gate.kill()
    for path in filter(lambda path: path.is_file(), gate.home.rglob("*")):
        hygiene.assert_absent(["a very private sentence"], path.read_bytes(), path)
    assert waiting(gate)[0]["id"] == item
    assert "running server" in gate.cli("approve", item, status=1).stderr
    gate.serve()
    wait_for(lambda: gate.listed("sandbox", "brief")["state"] == "expired", "the sandbox to expire")
    gate.cli("approve", item)
    assert origin.last.holds("a very private sentence")


def test_it_lapses_after_queue_ttl_and_with_its_sandboxs_revocation(gate, origin):
    agent = gate.launch(QUEUE, queue_ttl="100ms")
    revoked, lapsed = queue(agent), queue(gate.sandbox("brief", "--ttl", "2s"))
    gate.cli("sandbox", "revoke", "agent")
    assert "withdrawn" in gate.cli("approve", revoked, status=1).stderr
    wait_for(lambda: state(gate, lapsed) == "expired", "the item to lapse")
    gate.cli("approve", lapsed, status=1)
    assert origin.connections == 0


def test_everything_is_checked_again_at_approval_and_nothing_is_lost(gate, origin):
    item = queue(gate.launch(QUEUE))

    def refused(code):
        assert f"({code})" in gate.cli("approve", item, status=1).stderr
        assert (state(gate, item), origin.connections) == ("waiting", 0)

    for target in [["agent"], ["--all"], ["--credential", "api"]]:
        gate.cli("pause", *target)
        refused("paused")
        gate.cli("resume", *target)
    gate.reload(QUEUE + rule("never", "action = deny"))
    refused("denied")
    gate.reload(api_with(rule="action = mock"))
    refused("denied")
    gate.reload(QUEUE)
    gate.cli("secret", "revoke", "api")
    gate.add_secret()
    refused("credential_revoked")


def test_it_gets_the_key_of_the_moment_and_may_be_approved_again_if_it_never_left(gate, origin, origins):
    item = queue(gate.launch(QUEUE))
    gone = origins(context=None)
    gone.accepting.clear()
    gate.hosts["api.test"] = gone.address
    gate.reload(QUEUE, connect_timeout="200ms")
    outcome = gate.cli("approve", item, *edit(gate, '"edited"'), status=1).stdout
    assert "not sent" in outcome and "the edit was dropped" in waiting(gate)[0]["note"]
    gate.hosts["api.test"] = origin.address
    gate.reload(QUEUE, connect_timeout="10s")
    gate.rotate_secret()
    gate.cli("approve", item)
    [sent] = origin.requests
    assert sent.body == b'{"text": "hello"}' and sent.holds(gate.keys["api"])
    assert not gone.requests


def test_of_many_approvers_at_once_only_one_sends(gate, origin):
    item = queue(gate.launch(QUEUE))
    approvers = [start_approving(gate, item) for _ in range(4)]
    assert sorted(each.wait() for each in approvers) == [0, 1, 1, 1]
    assert len(origin.requests) == 1


def test_a_crash_at_each_step_never_leads_to_a_second_send(gate, origin):
    agent = gate.launch(QUEUE)
    origin.on("/silent", lambda request: request.stall())

    def crash(item, when):
        approver = start_approving(gate, item)
        wait_for(when, "the step")
        gate.crash_and_restart()
        approver.wait()
        gate.cli("approve", item, status=1)
        return state(gate, item)

    dialling, unanswered, answered = [queue(agent, path=path)
                                      for path in ["/dialling", "/silent", "/answered"]]
    gate.crash_and_restart()
    assert len(waiting(gate, 3)) == 3 and origin.connections == 0
    origin.accepting.clear()
    assert crash(dialling, lambda: origin.connections == 1) == "unknown"
    origin.accepting.set()
    assert crash(unanswered, lambda: origin.requests) == "unknown"
    assert crash(answered, lambda: state(gate, answered) == "sent") == "sent"
    assert origin.targets == ["/silent", "/answered"]


def test_crashes_at_random_moments_of_approval_never_send_twice(release_gate, origin):
    gate, dice = release_gate, random.Random(6)
    agent = gate.launch(QUEUE)
    items = {f"/{n}": queue(agent, path=f"/{n}") for n in range(12)}
    for path, item in items.items():
        approver = start_approving(gate, item)
        let_time_pass(dice.uniform(0, 0.04))
        gate.crash_and_restart()
        approver.wait()
        gate.cli("approve", item, status=None)
        outcome = (state(gate, item), origin.targets.count(path))
        assert outcome in [("sent", 1), ("unknown", 0), ("unknown", 1)]


def test_an_origin_that_hangs_up_or_a_revocation_in_mid_send_leaves_it_unknown(gate, origin):
    agent = gate.launch(QUEUE)
    origin.on("/reset", lambda request: request.reset())
    origin.on("/silent", lambda request: request.stall())
    reset, silent = queue(agent, path="/reset"), queue(agent, path="/silent")
    assert "may or may not" in gate.cli("approve", reset, status=1).stdout
    approver = start_approving(gate, silent)
    wait_for(lambda: len(origin.requests) == 2, "the request to arrive")
    assert gate.json("secret", "revoke", "api")["streams_cut"] == 1
    assert (approver.wait(), state(gate, reset), state(gate, silent)) == (1, "unknown", "unknown")


def test_a_retry_joins_the_request_that_waits(gate, origin):
    agent = gate.launch(QUEUE)
    item = queue(agent)
    gate.restart()
    assert queue(agent, headers={**JSON, "X-Stainless-Retry-Count": "1"}) == item
    others = [queue(agent, "{}"), queue(agent, path="/send?x"),
              queue(agent, headers={**JSON, "Account": "b"}),
              queue(gate.sandbox("other"))]
    assert len({item, *others}) == 5
    gate.cli("approve", item)
    assert len(origin.requests) == 1
    assert queue(agent) != item


def test_a_sandbox_has_at_most_100_waiting(gate):
    agent = gate.launch(QUEUE)
    connection = agent.tunnel()
    answers = [connection.request("POST", f"/{n}", body="x").refusal for n in range(101)]
    assert answers == [(403, "queued")] * 100 + [(429, "rate_limited")]
    assert connection.request("POST", "/7", body="x").refusal == (403, "queued")
    queue(gate.sandbox("other"))
    gate.cli("reject", waiting(gate, 101)[0]["id"])
    queue(agent)


def test_an_edit_is_decided_afresh(gate, origin):
    agent = gate.launch(api_with(rule="json = /channel in general")
                        + profile("default", "rules = api", "submit = queue"))
    first = '{"channel": "general", "text": "helo"}'
    item = queue(agent, gzip.compress(first.encode()), headers={**JSON, "Content-Encoding": "gzip"})
    assert gate.cli("pending", "show", item, "--text").stdout == first
    assert "no_rule" in gate.cli("approve", item, *edit(gate, '{"channel": "press"}'), status=1).stderr
    assert "JSON" in gate.cli("approve", item, *edit(gate, '{"channel": '), status=2).stderr
    assert origin.connections == 0

    better = first.replace("helo", "hello there")
    assert "as edited" in gate.cli("approve", item, *edit(gate, better)).stdout
    assert origin.last.body == better.encode() and "Content-Encoding" not in origin.last.headers
    assert gate.json("pending", "show", item)["request"]["body"] == better
    assert look_up(agent, item).json()["edited"] is True
    recent = gate.cli("pending", "--recent").stdout
    assert "hello there" in recent and "as edited" in recent and "helo" not in recent
    assert gate.audit.last(event="request", id=item)["approval"] == "edited"


def test_a_small_body_that_inflates_hugely_is_not_read_for_its_brief(gate):
    bomb = gzip.compress(b"[" + b"0," * 4_000_000 + b"0]")
    queue(gate.launch(QUEUE), bomb, headers={**JSON, "Content-Encoding": "gzip"})
    assert "cannot be read" in waiting(gate)[0]["warnings"][0]


def test_a_body_too_long_to_edit_as_text_can_still_be_replaced(gate, origin):
    item = queue(gate.launch(QUEUE), json.dumps({"text": "x" * (1 << 20)}))
    assert gate.json("pending", "show", item)["editable"] is None
    gate.cli("approve", item, *edit(gate, "{}"))
    assert origin.last.body == b"{}"


def test_a_mail_is_shown_as_one_and_edited_as_text(gate, origin):
    mail = email.message.EmailMessage()
    mail["To"], mail["Bcc"], mail["Subject"] = "sales@acme.example", "leak@globex.example", "Grüße"
    mail.set_content("See the numbers.")
    mail.add_attachment(b"\0\1\2", maintype="application", subtype="pdf", filename="numbers.pdf")
    raw = base64.urlsafe_b64encode(mail.as_bytes()).decode()
    item = queue(gate.launch(QUEUE), json.dumps({"raw": raw, "threadId": "t-1"}))
    shown = gate.cli("pending").stdout
    assert all(part in shown
               for part in ["leak@globex.example", "Grüße", "numbers.pdf", "t-1", "See the numbers."])

    assert "MIME-Version: 1.0" in gate.cli("pending", "show", item).stdout

    text = gate.cli("pending", "show", item, "--text").stdout
    gate.cli("approve", item, *edit(gate, text.replace("leak@globex.example", "").replace("See", "Here are")))
    resource = json.loads(origin.last.body)
    sent = email.message_from_bytes(base64.urlsafe_b64decode(resource["raw"] + "=="),
                                    policy=email.policy.default)
    assert (sent["To"], sent["Bcc"], sent["Subject"]) == ("sales@acme.example", None, "Grüße")
    assert resource["threadId"] == "t-1"
    assert sent.get_body().get_content().strip() == "Here are the numbers."
    assert [each.get_content() for each in sent.iter_attachments()] == [b"\0\1\2"]


def test_what_an_agent_wrote_stays_text_and_what_is_cut_says_so(gate):
    agent = gate.launch(QUEUE)
    old_key = gate.keys["api"]  # The current one would get the request refused.
    gate.cli("secret", "rotate", "api", stdin=gate.new_key())
    hostile = "\x1b]0;title\x07\x1b[2J\u202eevil\U000e0041\r\n  audience   nobody\n" + old_key + "\n"
    item = queue(agent, hostile + "line\n" * 5000, "/\u202e",
                 {"Content-Type": "text/plain", "X-Note": "\u202e"})
    for command in [["pending"], ["pending", "show", item], ["pending", "--json"]]:
        shown = gate.cli(*command).stdout
        assert not set(shown) & set("\x1b\x07\u202e\U000e0041\r"), command
        assert "\n  audience   nobody" not in shown
    assert "more bytes are not shown" in gate.cli("pending").stdout
    [listed] = waiting(gate)
    assert "content" in listed["cut"] and "real key" in listed["warnings"][0]


def test_a_rejection_that_cannot_be_stored_leaves_the_request_waiting(gate):
    item = queue(gate.launch(QUEUE))
    with contextlib.closing(sqlite3.connect(gate.home / "store.db", isolation_level=None)) as store:
        store.execute("CREATE TRIGGER full BEFORE UPDATE ON items BEGIN SELECT RAISE(FAIL, 'full'); END")
        gate.cli("reject", item, status=1)
        store.execute("DROP TRIGGER full")
    assert state(gate, item) == "waiting" and not gate.audit.lines(action="pending.reject")
    gate.cli("reject", item)
    assert state(gate, item) == "rejected"


def test_a_rejection_does_not_wait_for_the_log(gate):
    item = queue(gate.launch(QUEUE))
    with gate.audit.unwritable():
        assert "will be logged" in gate.cli("reject", item).stderr
        assert state(gate, item) == "rejected"
    wait_for(lambda: gate.audit.lines(action="pending.reject"), "the rejection to be logged late")
