"""The console never does the opposite of what was meant, and says what really became of a decision."""

import json
import random

import pytest
from selenium.webdriver import Keys

from harness import let_time_pass, wait_for
from harness.approvals import state
from harness.console import POLICY, queue, replace_in_editor, sign_in
from harness.ports import closed_port

SENTENCES = ["spam", "a", "a good idea", "great, go ahead", "Please ask Pat", "g5", "keep it", "e-mail them",
             "just a minute", "3 is enough", "4 P", "5 apples. And a pear?", "what / why", "  ", "really"]
DEEDS = {"pending.approve", "pending.edit", "grant.create", "grant.revoke", "all.pause", "sandbox.pause",
         "credential.pause", "sandbox.revoke", "secret.revoke"}

# As after a click that was ignored or has been undone: the focus is on a button, and the person is elsewhere.
FOCUS_ANY_BUTTON = """
    const buttons = [...document.querySelectorAll('button')].filter((each) => each.checkVisibility()
        && each.ariaLabel !== 'Sign out');
    buttons[Math.floor(arguments[0] * buttons.length)]?.focus();
"""


@pytest.mark.parametrize("seed", [1, 2])
def test_no_ordinary_text_approves_pauses_or_revokes(page, gate, console_agent, origin, seed, thorough):
    gate.cli("approve", queue(console_agent, "Leaves a grant", url="https://api.test/queue/a"), "--for", "1h")
    other = gate.sandbox("other")
    sign_in(page, gate)
    dice, before = random.Random(seed), len(gate.audit.lines(event="admin"))
    for turn in range(1000 if thorough else 60):
        if turn % 10 == 0:
            queue(other, f"Draft {turn}")
        if dice.random() < 0.4:
            page.press(Keys.ESCAPE)
            page.script("location.hash = arguments[0]",
                        dice.choice(["#/pending", "#/pending", "#/grants", "#/secrets", "#/sandboxes"]))
        let_time_pass(dice.choice([0, 0, 0.05, 0.45]))
        if dice.random() < 0.6:
            page.script(FOCUS_ANY_BUTTON, dice.random())
        page.press(dice.choice(["", "j", "jr", "e" + Keys.ESCAPE + "e", Keys.ESCAPE]), dice.choice(SENTENCES),
                   dice.choice([Keys.ENTER, Keys.ENTER * 2, " ", ""]))
    gate.cli("status")
    assert DEEDS & {line["action"] for line in gate.audit.lines(event="admin")[before:]} == set()
    assert len(origin.requests) == 1


def test_the_chord_that_would_confirm_a_rejection_does_not_approve(page, gate, console_agent, origin):
    item = queue(console_agent, "First")
    sign_in(page, gate)
    page.control("Approve")
    let_time_pass(0.5)  # Approve ignores a press that comes at once.
    page.press(" r", "spam")
    page.chord(Keys.CONTROL, Keys.ENTER)
    wait_for(lambda: "Nothing was approved" in page.text("#toasts") or state(gate, item) != "waiting",
             "the chord's outcome")
    assert state(gate, item) in ("waiting", "rejected") and origin.requests == []


def test_a_rejection_right_after_moving_on_is_for_that_request(page, gate, console_agent, origin):
    first, second = queue(console_agent, "First"), queue(console_agent, "Second")
    sign_in(page, gate)
    page.control("Approve")
    page.press("jr", "spam, a fake. Please", Keys.ENTER)
    page.sees("spam, a fake. Please", ".result")
    assert (state(gate, first), state(gate, second), origin.requests) == ("waiting", "rejected", [])


def test_a_rejection_that_comes_too_late_says_so(page, gate, console_agent):
    item = queue(console_agent, "Contested")
    sign_in(page, gate)
    page.click("Reject…")
    page.hold_polls()
    gate.cli("approve", item)
    page.click("Reject")
    page.sees("Your rejection came too late.", ".result")
    assert "Sent." in page.text(".result") and page.all(".result .good") == []


def test_a_failure_under_the_status_200_is_no_success(page, gate, console_agent, origin):
    origin.on("/queue", lambda request: request.reply(b'{"ok": false, "error": "channel_not_found"}'))
    queue(console_agent, "Hello")
    sign_in(page, gate)
    page.click("Approve")
    page.sees("channel_not_found", ".result")
    assert page.all(".result .good, .item header .badge.good") == []


def test_a_send_that_fails_after_moving_on_is_reported_and_its_edit_outlasts_a_reload(
        page, gate, console_agent, origin):
    queue(console_agent, "A draft")
    origin.accepting.clear()
    gate.reload(POLICY, connect_timeout="6s")
    sign_in(page, gate)
    page.click("Edit")
    replace_in_editor(page, "draft", "better draft")
    page.click("Approve edit")
    page.click("Secrets")
    page.sees("Approved, but not sent", "#toasts")
    page.click("Open it")
    page.find("textarea")
    page.driver.refresh()
    assert page.find("textarea").get_property("value") == "A better draft"
    assert "Not sent" in page.text(".entry")
    origin.accepting.set()
    page.click("Approve edit")
    page.sees("Sent.", ".result")
    assert [request.body for request in origin.requests] == [b"A better draft"]


def test_an_approval_that_fails_leaves_no_grant(gate, console_agent):
    item = queue(console_agent, "A draft")
    with closed_port() as nobody:
        gate.hosts["api.test"] = f"127.0.0.1:{nobody.getsockname()[1]}"
        gate.reload(POLICY)
        said = gate.cli("approve", item, "--for", "1h", status=1).stdout
    assert "its grant was revoked" in said and "without asking" not in said
    assert gate.json("grant", "list") == []


def test_revoking_one_of_two_grants_says_that_the_other_remains(page, gate, console_agent):
    for item in [queue(console_agent, "First"), queue(console_agent, "Second")]:
        gate.cli("approve", item, "--for", "1h")
    sign_in(page, gate)
    page.click("Grants")
    page.click("Revoke the grant of agent for queued")
    page.sees("still lets agent use queued without asking", "#toasts")
    assert "asked again" not in page.text("#toasts")
    page.sees("Ended", ".grants")
    page.click("Revoke the grant of agent for queued")
    page.sees("agent will be asked again", "#toasts")


@pytest.mark.parametrize("answer, words", [
    ({"errors": [{"message": "Not found"}]}, "but the answer reports a failure: Not found."),
    ({"jsonrpc": "2.0", "error": {"code": 1, "message": "No tool"}}, "a failure: No tool."),
    ({"result": {"isError": True, "content": [{"text": "Denied"}]}}, "a failure: Denied."),
    ({"ok": True, "error": None, "errors": []}, "The origin answered 200.\n"),
])
def test_the_command_reports_such_a_failure_too(gate, console_agent, origin, answer, words):
    event = f"event: message\ndata: {json.dumps(answer)}\n\n".encode()
    origin.on("/queue", lambda request: request.reply(event))
    assert words in gate.cli("approve", queue(console_agent, "Hello")).stdout


FAMILY = "\U0001f468\u200d\U0001f469\u200d\U0001f467"
SCOTLAND = "\U0001f3f4" + "".join(chr(0xE0000 + ord(letter)) for letter in "gbsct\x7f")
ORDINARY = f"\u2764\ufe0f 1\ufe0f\u20e3 {SCOTLAND} \u0645\u06cc\u200c\u062e\u0648\u0627\u0647\u0645 {FAMILY}"


def test_emoji_and_joined_letters_are_ordinary_text(page, gate, console_agent):
    queue(console_agent, f"{ORDINARY} a\u200db \u2764\ufe0f\ufe0e {SCOTLAND[:-1]}".encode())
    sign_in(page, gate)
    page.sees(ORDINARY, ".letter")
    assert page.texts(".letter .mark") == ["U+200D", "U+FE0E", "hidden text: gbsct"]

    page.click("Edit")
    area = page.find("textarea")
    area.send_keys(Keys.CONTROL, "a", Keys.NULL, "Hi ")
    page.paste(ORDINARY)
    page.press(Keys.BACKSPACE)
    assert area.get_property("value") == f"Hi {ORDINARY.removesuffix(FAMILY)}"
    page.paste("x\u202e")
    assert area.get_property("value").endswith("x⟦U+202E⟧")
    for _ in range(6):
        page.chord(Keys.CONTROL, "z")
    assert area.get_property("value").startswith(f"{ORDINARY} a⟦U+200D⟧b")
