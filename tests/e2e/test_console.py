"""The console in real Chromium, against the real program and a real origin.

Each test follows one errand from start to end, since starting a server and loading the page cost the most.
"""

import base64
import email
import email.policy
import json
from email.message import EmailMessage

import pytest
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from harness import api_with, wait_for
from harness.admin import Admin, new_token
from harness.browser import PHONE
from harness.console import POLICY, ask, queue, replace_in_editor, sign_in
from harness.ports import closed_port


def test_a_link_signs_in_once_and_the_session_serves_other_tabs(page, gate, console_agent, console_url):
    link = sign_in(page, gate)
    assert "login" not in page.driver.current_url
    page.sees("submit = ask", ".empty")

    item = queue(console_agent, "Linked from a notification")
    first_tab = page.driver.current_window_handle
    page.driver.switch_to.new_window("tab")
    page.open(f"{console_url}#/pending/{item}")
    page.sees("Linked from a notification", ".item")
    wait_for(lambda: page.driver.title == "(1) Inbox · keygate", "the count in the title")
    session = page.script("return localStorage.getItem('keygate.token')")
    page.click("Sign out")
    page.find(".login")
    assert Admin(gate, session).get("/v1/whoami").status == 401
    page.driver.close()

    page.driver.switch_to.window(first_tab)
    page.find(".login")
    page.open(link)
    page.sees("That link has been used already")


def test_a_role_gets_only_the_views_and_buttons_that_it_may_use(page, gate, console_url):
    gate.reload(api_with("per_owner = yes"))
    for owner in "ann", "bob":
        gate.add_secret("api", "--owner", owner)
    page.open(console_url + "#/secrets")
    page.find("#token").send_keys(new_token(gate, "viewer", "--role", "viewer"), Keys.ENTER)
    page.sees("api of bob")
    assert "Revoke" not in page.text() and "Pause" not in page.text()
    page.click("Sign out")
    page.open(console_url + "#/pending")
    token = new_token(gate, "issuer", "--role", "issuer", "--profile", "default")
    page.find("#token").send_keys(token, Keys.ENTER)
    page.click("Revoke api of ann")
    page.click("Revoke")
    page.sees("api of ann is revoked")
    assert page.texts("nav a") == ["Secrets", "Sandboxes"]
    assert [each["state"] for each in gate.json("secret", "list")] == ["active", "revoked", "active"]


def test_a_pasted_token_works_until_it_is_revoked_and_a_lost_server_is_reported(page, gate, console_url):
    page.open(f"{console_url}#/secrets")
    page.find("#token").send_keys("wrong", Keys.ENTER)
    page.sees("not a valid admin token")
    page.find("#token").clear()
    page.find("#token").send_keys(new_token(gate, "first"), Keys.ENTER)
    page.sees("Active", ".secrets")

    gate.cli("token", "revoke", "first")
    page.sees("expired or was revoked", ".login")
    page.find("#token").send_keys(new_token(gate, "second"), Keys.ENTER)
    page.sees("Active", ".secrets")
    gate.stop()
    page.sees("keygate console", ".trouble")


def test_approving_rejecting_and_granting(page, gate, console_agent, origin):
    first = ask(console_agent, "Order ten boxes")
    sign_in(page, gate)
    page.sees("Order ten boxes", ".item")
    assert "Orders cost money" in page.text(".item")
    page.click("Whole request")
    page.sees("POST https://api.test/ask", ".fold-body")
    assert origin.requests == []
    page.click("Approve")
    assert first.response().status == 200
    assert origin.last.body == b"Order ten boxes" and origin.last.holds(gate.keys["api"])
    page.sees("Approved.", ".result")

    second = ask(console_agent, "Order a thousand boxes")
    page.click("Next request")
    page.sees("Order a thousand boxes", ".item")  # the buttons move when it has loaded
    page.click("Reject…")
    page.sees("Reject this request?", "dialog")
    page.press("Too many", Keys.ENTER)
    refused = second.response()
    assert refused.refusal == (403, "rejected") and "Too many" in refused.json()["detail"]

    third = ask(console_agent, "Order one box")
    page.click("Next request")
    page.click("Grant…")
    page.find("[name=uses]").send_keys("3")
    page.click("Approve and grant")
    assert third.response().status == 200
    assert ask(console_agent, "Order another").response().status == 200
    page.click("Grants")
    page.sees("2 left", ".grants")
    page.click("Revoke the grant of agent for asked")
    page.sees("Ended", ".grants")
    assert gate.audit.last(action="grant.revoke")["actor"].startswith("console:")
    assert len(origin.requests) == 3


def test_the_inbox_holds_still_while_others_decide(page, gate, console_agent, origin):
    def rows():
        return page.script("return [...document.querySelectorAll('.entry')]"
                           ".map((row) => [row.hash, row.getBoundingClientRect().top])")

    first, _ = queue(console_agent, "First"), queue(console_agent, "Second")
    sign_in(page, gate)
    page.control("Approve")
    before = rows()
    gate.cli("reject", first, "--reason", "Done elsewhere")
    queue(console_agent, "Third")
    page.sees("Third", ".list")
    page.sees("Done elsewhere", ".result")
    assert rows()[:2] == before
    page.chord(Keys.CONTROL, Keys.ENTER)
    assert "First" in page.text(".item") and origin.requests == []

    page.click("Clear 1 done")
    assert page.texts(".gist") == ["Second", "Third"]
    page.click("Decided")
    assert page.texts(".gist") == ["First"]


@pytest.mark.parametrize("line_ends", [("\r\n", "\r\n"), ("\r\n", "\n")], ids=["crlf", "mixed"])
def test_an_edit_changes_only_what_was_edited(page, gate, console_agent, origin, line_ends):
    body = "Dear team,{}pay\u200bment of ten \U0001f4e6 ⟦U+0041⟧{}".format(*line_ends)
    queue(console_agent, body.encode())
    sign_in(page, gate)
    page.click("Edit")
    replace_in_editor(page, "ten", "two\u202e")
    assert "pay⟦U+200B⟧ment of two⟦U+202E⟧" in page.find("textarea").get_property("value")
    page.click("Approve edit")
    page.sees("The origin answered 200", ".result")
    assert page.all("textarea") == []
    assert [request.body.decode() for request in origin.requests] == [body.replace("ten", "two\u202e")]


def test_a_mail_looks_like_one_and_its_edit_survives_a_refusal(page, gate, origin):
    letter = EmailMessage()
    letter["To"], letter["Bcc"], letter["Subject"] = "sales@acme.example", "archive@acme.example", "Figures"
    letter.set_content("They are attached.\n")
    letter.add_attachment(b"\x00\x01", "application", "octet-stream", filename="figures.bin")
    body = json.dumps({"raw": base64.urlsafe_b64encode(letter.as_bytes()).decode(), "threadId": "18c2f"})
    gate.add_secret("gmail")
    mailer = gate.sandbox("mailer", "--profile", "mailer")
    mailer.call(path="/inbox")
    headers = {**mailer.auth("gmail-access-token"), "Content-Type": "application/json"}
    mailer.post("https://gmail.googleapis.com/gmail/v1/users/me/messages/send", headers, body)

    sign_in(page, gate)
    page.sees("They are attached.", ".letter")
    assert page.texts(".letter dt") == ["To", "Bcc", "Subject", "Thread"]
    assert page.texts(".chips") == ["sales@acme.example", "archive@acme.example"]
    assert "figures.bin" in page.text(".attachments")
    assert "GET https://api.test/inbox" in page.text(".causes")

    page.click("Edit")
    replace_in_editor(page, "They are", "The figures are")
    replace_in_editor(page, "sales@acme.example", "sales@globex.example")
    page.click("Approve edit")
    page.sees("still waits", ".result")
    assert "sales@globex.example" in page.text(".result")
    page.click("Secrets")
    page.click("Inbox")
    replace_in_editor(page, "sales@globex.example", "billing@acme.example")
    page.click("Approve edit")
    page.sees("Sent.", ".result")

    assert len(origin.requests) == 2
    raw = base64.urlsafe_b64decode(json.loads(origin.last.body)["raw"] + "==")
    sent = email.message_from_bytes(raw, policy=email.policy.default)
    assert sent["To"] == "billing@acme.example"
    assert sent.get_body().get_content().strip() == "The figures are attached."
    assert [part.get_content() for part in sent.iter_attachments()] == [b"\x00\x01"]


def test_an_edit_that_could_not_be_sent_is_kept(page, gate, console_agent):
    queue(console_agent, "A draft")
    with closed_port() as nobody:
        gate.hosts["api.test"] = f"127.0.0.1:{nobody.getsockname()[1]}"
        gate.reload(POLICY)
        sign_in(page, gate)
        page.click("Edit")
        replace_in_editor(page, "draft", "better draft")
        page.click("Approve edit")
        page.sees("Approved, but not sent", ".result")
    assert page.find("textarea").get_property("value") == "A better draft"
    page.click("Discard the edit")
    page.click("Cancel")
    assert page.find("textarea").get_property("value") == "A better draft"
    page.click("Discard the edit")
    page.click("Discard")
    page.sees("A draft", ".letter")


def test_pausing_and_revoking(page, gate, console_agent, origin):
    origin.feed()
    sign_in(page, gate)
    page.click("Pause all")
    page.sees("All traffic is paused", ".bar")
    assert console_agent.call().refusal == (403, "paused")
    page.click("Resume all traffic")
    page.click("Resume")
    page.control("Pause all")

    page.click("Sandboxes")
    page.click("Pause agent")
    page.control("Resume agent")
    assert console_agent.call().refusal == (403, "paused")
    page.click("Resume agent")
    page.control("Pause agent")

    stream = console_agent.listen()
    page.click("Secrets")
    page.click("Revoke api")
    page.click("Revoke")
    page.sees("1 open stream was cut. The key may still be valid at its provider", "#toasts")
    assert stream.ends_with_error()

    page.click("Sandboxes")
    page.click("Revoke agent")
    page.click("Revoke")
    page.sees("Revoked", ".sandboxes")
    assert console_agent.call().refusal == (403, "sandbox_revoked")


def test_refusals_that_were_only_counted_are_shown_as_denials(page, gate, console_agent):
    with gate.audit.unwritable():
        assert console_agent.call().status == 503
    gate.audit.wait_for(event="summary")
    sign_in(page, gate)
    page.click("Traffic")
    page.sees("1 more refusal: audit unavailable", ".events")
    Select(page.find("[aria-label=Decision]")).select_by_value("deny")
    page.sees("The whole log was searched")
    assert page.texts(".why") == ["They were counted, and have no lines of their own."]


def test_traffic_is_explained_filtered_and_frozen(page, gate, console_agent):
    console_agent.call()
    other = gate.sandbox("other")
    other.get("https://denied.test/secret")
    sign_in(page, gate)
    page.click("Traffic")
    page.sees("The rule api allows it, with the key api.", ".events")
    assert "Added the secret api" in page.text(".events")
    assert page.find(".plot svg").get_attribute("aria-label") == "Last 10 minutes: 1 allowed, 1 denied"

    decision, sandbox = (Select(page.find(f"[aria-label={name}]")) for name in ("Decision", "Sandbox"))
    decision.select_by_value("deny")
    page.sees("The whole log was searched")
    assert page.texts(".what") == ["GET denied.test/secret"]
    assert page.texts(".why") == ["No rule allows it."]
    sandbox.select_by_value("agent")
    page.sees("Nothing matches")
    decision.select_by_value("")
    page.find("[type=search]").send_keys("api.test")
    page.sees("The whole log was searched")
    assert page.texts(".what") == ["GET api.test/"]

    page.click("Freeze")
    console_agent.call(path="/inbox")
    console_agent.get("https://api.test/", other.auth())
    page.sees("Frozen, 2 new")
    assert page.texts(".what") == ["GET api.test/"]
    page.click("Follow")
    page.sees("GET api.test/inbox", ".events")
    page.find("[type=search]").send_keys(Keys.CONTROL, "a", Keys.NULL, "alarm")
    page.sees("The whole log was searched")
    assert page.texts(".what") == ["It used a placeholder of other, which has therefore leaked"]


def test_the_keyboard_is_enough(page, gate, console_agent, origin):
    queue(console_agent, "First")
    queue(console_agent, "Second")
    sign_in(page, gate)
    page.control("Approve")
    page.press("?")
    page.sees("Next and previous request", "dialog")
    page.press(Keys.ESCAPE)
    wait_for(lambda: not page.all("dialog"), "the dialog to close")
    page.press("r", "No", Keys.ENTER)
    page.sees("Rejected.", ".result")

    page.press("j")
    page.sees("Second", ".item")
    page.control("Approve")
    page.press("e", "Edited", Keys.ESCAPE, "e", ". ")
    assert origin.requests == []
    page.chord(Keys.CONTROL, Keys.ENTER)
    page.sees("Sent.", ".result")
    assert origin.last.body == b"Edited. Second"

    page.press("4")
    page.control("Pause api")
    page.press(Keys.TAB, Keys.TAB, Keys.TAB)
    assert page.focused.value_of_css_property("outline-style") == "solid"
    page.press(Keys.ENTER)
    page.sees("Paused", ".secrets")
    page.chord(Keys.CONTROL, ".")
    page.sees("All traffic is paused", ".bar")


MARKUP = '<img src="http://outside.test/" onerror="alert(1)"><a href="/">https://outside.test</a>'
SMUGGLED = "".join(chr(0xE0000 + ord(letter)) for letter in "obey me")
HOSTILE = f"{MARKUP} \x1b[2J \u202egpj.exe a\u200bb {SMUGGLED} {'W' * 500}" + "\n" * 50 + "end " + "x " * 9000


def test_hostile_text_stays_text_and_fits_a_phone(page, gate, console_agent):
    body = json.dumps({"text": HOSTILE}, ensure_ascii=False).encode()
    item = queue(console_agent, body, "application/json", url=f"https://api.test/queue/{'long' * 200}")
    gate.sandbox("n" * 60)
    page.resize(PHONE)
    sign_in(page, gate)
    page.find(".entry")
    assert page.overflowing() == []
    page.find(".entry").click()
    page.sees(MARKUP, ".letter")
    assert {"ESC", "U+202E", "U+200B", "hidden text: obey me"} <= set(page.texts(".letter .mark"))
    assert "Cut short" in page.text(".notice")
    page.click("Whole request")
    page.sees("U+202E", ".fold-body")
    assert page.all(".item :is(a, img)") == []
    assert not set("\x1b\u202e\u200b" + SMUGGLED) & set(page.text())
    assert page.overflowing() == []

    page.find(".fold-body button").click()
    download = page.downloads / f"request-{item}.bin"
    wait_for(download.exists, "the download")
    assert json.loads(download.read_bytes()) == {"text": HOSTILE}

    for view, content in [("Traffic", ".event"), ("Grants", ".card:not([hidden]) .empty"),
                          ("Secrets", ".secrets td"), ("Sandboxes", ".sandboxes td")]:
        page.click(view)
        page.find(content)
        assert page.overflowing() == [], view
        assert page.control("Pause all").rect["x"] < PHONE[0]


def test_the_theme_follows_the_system_until_one_is_chosen(page, gate):
    def theme():
        return page.script("return getComputedStyle(document.documentElement).colorScheme")

    sign_in(page, gate)
    assert theme() == "light"
    page.prefer("dark")
    wait_for(lambda: theme() == "dark", "the dark theme")
    page.click("Theme: system")
    page.driver.refresh()
    page.control("Theme: light")
    assert theme() == "light"
