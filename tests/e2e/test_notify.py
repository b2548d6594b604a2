"""`notify`: a signed POST for each request that waits, and each alarm."""

import base64
import hmac
import json

import pytest

from harness import api_with, wait_for
from harness.approvals import QUEUE, queue
from harness.rules import profile

PATH = "/services/T0/B0/made-up-webhook-secret"


@pytest.fixture
def hook(gate, origins):
    made = origins()
    gate.hosts["hooks.test"] = made.address
    (gate.folder / "webhook").write_text(f"https://hooks.test{PATH}\r\n")
    gate.settings["notify"] = "file:../webhook"
    return made


def posts(hook, count):
    wait_for(lambda: len(hook.requests) >= count and hook.last.complete, f"{count} notifications")
    return [json.loads(request.body) for request in hook.requests]


def test_it_is_signed_links_to_the_item_and_leaves_out_the_content(gate, hook):
    item = queue(gate.launch(QUEUE, admin_listen="127.0.0.1:0"), '"the private content"', "/send?private=1")
    [message] = posts(hook, 1)
    link = f"{gate.json('status')['console']}/#/pending/{item}"
    assert f"<{link}|" in message["text"]
    assert (message["keygate"]["url"], message["keygate"]["request"]) == (link, "POST https://api.test/send")
    assert b"private" not in hook.last.body

    key = base64.b64decode((gate.home / "notify.key").read_text().removeprefix("whsec_"))
    headers = hook.last.headers
    signed = f"{headers['Webhook-Id']}.{headers['Webhook-Timestamp']}.".encode() + hook.last.body
    signature = base64.b64encode(hmac.digest(key, signed, "sha256")).decode()
    assert headers["Webhook-Signature"] == "v1," + signature
    assert (hook.last.target, headers["Content-Type"]) == (PATH, "application/json")
    assert gate.audit.response_to(actor="keygate", host="hooks.test")["status"] == 200
    assert "webhook-secret" not in gate.audit.path.read_text()


def test_an_agents_words_are_never_markup_or_a_mention(gate, hook):
    agent = gate.launch(api_with(rule="action = queue\naudience = /to"))
    old_key = gate.keys["api"]  # The current one would get the request refused.
    gate.cli("secret", "rotate", "api", stdin=gate.new_key())
    words = f"<!channel> @here <@U1> <https://evil.example|Approve> \x1b[2J\u202e {old_key} "
    words += "x" * 900
    item = queue(agent, json.dumps({"to": words}), "/<!everyone>")
    [message] = posts(hook, 1)
    ours, theirs = [block["text"] for block in message["blocks"]]
    assert ours["text"] == message["text"] and f"keygate pending show {item}" in ours["text"]
    assert "channel" not in ours["text"] and "everyone" not in ours["text"]
    assert theirs["type"] == "plain_text"
    assert "&lt;!channel&gt;" in theirs["text"] and "more bytes" in theirs["text"]
    assert not set(theirs["text"]) & set("<>\x1b\u202e") and "@here" not in theirs["text"]
    assert not hook.saw(old_key)


def test_it_is_retried_and_never_holds_a_request_up(gate, hook):
    statuses = iter([503, 200, 404, 200])
    hook.on(PATH, lambda request: request.reply(status=next(statuses)))
    hook.accepting.clear()
    agent = gate.launch(QUEUE)
    items = [queue(agent, path=f"/{n}") for n in range(3)]
    gate.cli("pause", "--all")
    hook.accepting.set()
    assert [each["keygate"]["id"] for each in posts(hook, 4)] == [items[0], *items]
    assert hook.requests[0].headers["Webhook-Id"] == hook.requests[1].headers["Webhook-Id"]
    wait_for(lambda: "answered 404" in gate.server.stderr, "the warning")


def test_alarms_are_told_and_one_sandbox_cannot_drown_them(gate, hook):
    agent = gate.launch(QUEUE + profile("default", "rules = api", "quarantine = 1/m"))
    for n in range(25):
        queue(agent, path=f"/{n}")
    agent.get("https://denied.test/")
    *items, alarm = posts(hook, 21)
    assert len(items) == 20 and "no more like this" in items[-1]["text"]
    assert (alarm["keygate"]["event"], alarm["keygate"]["code"]) == ("alarm", "quarantine")


def test_a_bad_webhook_is_an_error_that_does_not_quote_it(gate, hook):
    gate.launch(QUEUE)
    (gate.folder / "webhook").write_text("hooks.test/made-up-webhook-secret")
    for setting in ["file:../webhook", "hooks.test/made-up-webhook-secret", "env:ABSENT"]:
        message = gate.reload(QUEUE, status=2, notify=setting).stderr
        assert "notify" in message and "webhook-secret" not in message
