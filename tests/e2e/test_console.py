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
from harness.admin import ANY_PORT, Admin, new_token
from harness.browser import DESKTOP, PHONE, Browser, find_programs
from harness.ports import closed_port

pytestmark = pytest.mark.skipif(not find_programs(), reason="Chromium or its driver is not installed")

POLICY = api_with(rule="path = /, /events") + """
    [rule asked]
    host = api.test
    path = /ask/**
    credential = api
    action = ask
    reason = Orders cost money

    [rule queued]
    host = api.test
    path = /queue/**
    credential = api
    action = queue

    [rule inbox]
    host = api.test
    path = /inbox
    credential = api
    exposes = private, untrusted

    [service gmail]
    to = *@acme.example

    [profile default]
    rules = api, asked, queued, inbox

    [profile mailer]
    rules = gmail.*, inbox
    submit = queue
    trifecta = ask
"""


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    started = Browser(tmp_path_factory.mktemp("chromium"))
    yield started
    started.close()


@pytest.fixture
def agent(gate, origin):
    gate.hosts["gmail.googleapis.com"] = origin.address
    return gate.launch(POLICY, admin_listen=ANY_PORT)


@pytest.fixture
def home(gate, agent):
    """The console's address. Its port is new, so the browser has no login for it."""
    return gate.json("status")["console"] + "/"


@pytest.fixture
def page(chromium, home):
    """Whatever the test does, the page must report no error and ask nothing of any other server."""
    chromium.resize(DESKTOP)
    chromium.prefer("light")
    chromium.errors(), chromium.requested()
    yield chromium
    chromium.script("localStorage.clear()")
    chromium.open("about:blank")
    assert chromium.errors() == []
    own = (home, f"blob:{home}", "data:", "about:", "chrome:")
    assert [url for url in chromium.requested() if not url.startswith(own)] == []


def sign_in(page, gate):
    link = gate.json("console")["url"]
    page.open(link)
    page.find("nav")
    return link


def queue(agent, body, media="text/plain", url="https://api.test/queue"):
    response = agent.post(url, {**agent.auth(), "Content-Type": media}, body)
    assert response.refusal == (403, "queued")
    return response.json()["request_id"]


def ask(agent, body):
    """Returns the connection on which the answer will come."""
    connection = agent.tunnel()
    connection.send_request("POST", "/ask", {**agent.auth(), "Content-Type": "text/plain"}, body)
    return connection


def replace_in_editor(page, old, new):
    page.select_text(page.find("textarea"), old)
    page.paste(new)


def test_a_link_signs_in_once_and_the_session_serves_other_tabs(page, gate, agent, home):
    link = sign_in(page, gate)
    assert "login" not in page.driver.current_url
    page.sees("submit = ask", ".empty")

    item = queue(agent, "Linked from a notification")
    first_tab = page.driver.current_window_handle
    page.driver.switch_to.new_window("tab")
    page.open(f"{home}#/pending/{item}")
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


def test_a_role_gets_only_the_views_and_buttons_that_it_may_use(page, gate, home):
    gate.reload(api_with("per_owner = yes"))
    for owner in "ann", "bob":
        gate.add_secret("api", "--owner", owner)
    page.open(home + "#/secrets")
    page.find("#token").send_keys(new_token(gate, "viewer", "--role", "viewer"), Keys.ENTER)
    page.sees("api of bob")
    assert "Revoke" not in page.text() and "Pause" not in page.text()
    page.click("Sign out")
    page.open(home + "#/pending")
    token = new_token(gate, "issuer", "--role", "issuer", "--profile", "default")
    page.find("#token").send_keys(token, Keys.ENTER)
    page.click("Revoke api of ann")
    page.click("Revoke")
    page.sees("api of ann is revoked")
    assert page.texts("nav a") == ["Secrets", "Sandboxes"]
    assert [each["state"] for each in gate.json("secret", "list")] == ["active", "revoked", "active"]


def test_a_pasted_token_works_until_it_is_revoked_and_a_lost_server_is_reported(page, gate, home):
    page.open(f"{home}#/secrets")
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
    page.sees("cannot be reached", ".trouble")


def test_approving_rejecting_and_granting(page, gate, agent, origin):
    first = ask(agent, "Order ten boxes")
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

    second = ask(agent, "Order a thousand boxes")
    page.click("Next request")
    page.click("Reject…")
    page.press("Too many", Keys.ENTER)
    refused = second.response()
    assert refused.refusal == (403, "rejected") and "Too many" in refused.json()["detail"]

    third = ask(agent, "Order one box")
    page.click("Next request")
    page.click("Grant…")
    page.find("[name=uses]").send_keys("3", Keys.ENTER)
    assert third.response().status == 200
    assert ask(agent, "Order another").response().status == 200
    page.click("Grants")
    page.sees("2 left", ".grants")
    page.click("Revoke the grant of agent for asked")
    page.sees("Ended", ".grants")
    assert gate.audit.last(action="grant.revoke")["actor"].startswith("console:")
    assert len(origin.requests) == 3


def test_the_inbox_holds_still_while_others_decide(page, gate, agent, origin):
    def rows():
        return page.script("return [...document.querySelectorAll('.entry')]"
                           ".map((row) => [row.hash, row.getBoundingClientRect().top])")

    first, _ = queue(agent, "First"), queue(agent, "Second")
    sign_in(page, gate)
    page.control("Approve")
    before = rows()
    gate.cli("reject", first, "--reason", "Done elsewhere")
    queue(agent, "Third")
    page.sees("Third", ".list")
    page.sees("Done elsewhere", ".result")
    assert rows()[:2] == before
    page.press("a", Keys.ENTER)
    assert "First" in page.text(".item") and origin.requests == []

    page.click("Clear 1 done")
    assert page.texts(".gist") == ["Second", "Third"]
    page.click("Decided")
    assert page.texts(".gist") == ["First"]


@pytest.mark.parametrize("line_ends", [("\r\n", "\r\n"), ("\r\n", "\n")], ids=["crlf", "mixed"])
def test_an_edit_changes_only_what_was_edited(page, gate, agent, origin, line_ends):
    body = "Dear team,{}pay\u200bment of ten \U0001f4e6 ⟦U+0041⟧{}".format(*line_ends)
    queue(agent, body.encode())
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


def test_an_edit_that_could_not_be_sent_is_kept(page, gate, agent):
    queue(agent, "A draft")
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
    page.sees("A draft", ".letter")


def test_pausing_and_revoking(page, gate, agent, origin):
    origin.feed()
    sign_in(page, gate)
    page.click("Pause all")
    page.sees("All traffic is paused", ".bar")
    assert agent.call().refusal == (403, "paused")
    page.click("Resume all traffic")
    page.click("Resume")
    page.control("Pause all")

    page.click("Sandboxes")
    page.click("Pause agent")
    page.control("Resume agent")
    assert agent.call().refusal == (403, "paused")
    page.click("Resume agent")
    page.control("Pause agent")

    stream = agent.listen()
    page.click("Secrets")
    page.click("Revoke api")
    page.click("Revoke")
    page.sees("1 open stream was cut. The key may still be valid at its provider", "#toasts")
    assert stream.ends_with_error()

    page.click("Sandboxes")
    page.click("Revoke agent")
    page.click("Revoke")
    page.sees("Revoked", ".sandboxes")
    assert agent.call().refusal == (403, "sandbox_revoked")


def test_refusals_that_were_only_counted_are_shown_as_denials(page, gate, agent):
    with gate.audit.unwritable():
        assert agent.call().status == 503
    gate.audit.wait_for(event="summary")
    sign_in(page, gate)
    page.click("Traffic")
    page.sees("1 more refusal: audit unavailable", ".events")
    Select(page.find("[aria-label=Decision]")).select_by_value("deny")
    assert page.texts(".why") == ["They were counted, and have no lines of their own."]


def test_traffic_is_explained_filtered_and_frozen(page, gate, agent):
    agent.call()
    other = gate.sandbox("other")
    other.get("https://denied.test/secret")
    sign_in(page, gate)
    page.click("Traffic")
    page.sees("The rule api allows it, with the key api.", ".events")
    assert "Added the secret api" in page.text(".events")
    assert page.find(".plot svg").get_attribute("aria-label") == "Last 10 minutes: 1 allowed, 1 denied"

    decision, sandbox = (Select(page.find(f"[aria-label={name}]")) for name in ("Decision", "Sandbox"))
    decision.select_by_value("deny")
    assert page.texts(".what") == ["GET denied.test/secret"]
    assert page.texts(".why") == ["No rule allows it."]
    sandbox.select_by_value("agent")
    page.sees("Nothing matches")
    decision.select_by_value("")
    page.find("[type=search]").send_keys("api.test")
    assert page.texts(".what") == ["GET api.test/"]

    page.click("Freeze")
    agent.call(path="/inbox")
    agent.get("https://api.test/", other.auth())
    page.sees("Frozen, 3 new")
    assert page.texts(".what") == ["GET api.test/"]
    page.click("Follow")
    page.sees("GET api.test/inbox", ".events")
    page.find("[type=search]").send_keys(Keys.CONTROL, "a", Keys.NULL, "alarm")
    assert page.texts(".what") == ["It used a placeholder of other, which has therefore leaked"]


def test_the_keyboard_is_enough(page, gate, agent, origin):
    queue(agent, "First")
    queue(agent, "Second")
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
    page.press("e", "Edited. ", Keys.ESCAPE, "a")
    assert page.focused.text == "Approve edit" and origin.requests == []
    assert page.focused.value_of_css_property("outline-style") == "solid"
    page.press(Keys.ENTER)
    page.sees("Sent.", ".result")
    assert origin.last.body == b"Edited. Second"

    page.press("4")
    page.control("Pause api")
    page.press(Keys.TAB, Keys.ENTER)
    page.sees("Paused", ".secrets")
    page.press("P")
    page.sees("All traffic is paused", ".bar")


MARKUP = '<img src="http://outside.test/" onerror="alert(1)"><a href="/">https://outside.test</a>'
SMUGGLED = "".join(chr(0xE0000 + ord(letter)) for letter in "obey me")
HOSTILE = f"{MARKUP} \x1b[2J \u202egpj.exe a\u200bb {SMUGGLED} {'W' * 500}" + "\n" * 50 + "end " + "x " * 9000


def test_hostile_text_stays_text_and_fits_a_phone(page, gate, agent):
    item = queue(agent, json.dumps({"text": HOSTILE}, ensure_ascii=False).encode(), "application/json",
                 url=f"https://api.test/queue/{'long' * 200}")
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
