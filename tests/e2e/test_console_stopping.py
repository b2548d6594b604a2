"""Finding and stopping things in the console, among many and on any screen."""

import signal

import pytest
from selenium.webdriver import Keys

from harness import wait_for
from harness.admin import LocalAdmin
from harness.browser import PHONE
from harness.console import POLICY, queue, sign_in

OWNED = POLICY + """
    [credential mail]
    host = other.test
    per_owner = yes

    [profile strict]
    rules = api
    quarantine = 2/m
"""


def states(gate):
    return {each["owner"]: each["state"] for each in gate.json("secret", "list") if each["name"] == "mail"}


@pytest.fixture
def owners(gate, console_agent):
    gate.reload(OWNED)
    for owner in "ann", "bob":
        gate.add_secret("mail", "--owner", owner)


def quarantine(gate, name):
    offender = gate.sandbox(name, "--profile", "strict")
    wait_for(lambda: offender.get("https://denied.test/").refusal[1] == "paused", "the quarantine")
    wait_for(lambda: gate.listed("sandbox", name)["paused_by"] == "quarantine", "the pause")


@pytest.mark.parametrize("font", ["DejaVu Sans", "DejaVu Serif"])
def test_every_control_fits_at_every_width(page, gate, console_agent, owners, font):
    gate.cli("approve", queue(console_agent, "First"), "--for", "1h")
    item = queue(gate.sandbox("other"), "A draft")
    quarantine(gate, "offender")
    sign_in(page, gate)
    page.use_font(font)
    page.click("Edit")
    views = [(f"pending/{item}", "textarea"), ("pending", ".entry"), ("traffic", ".event"),
             ("grants", ".grants td"), ("secrets", ".secrets td"), ("sandboxes", ".sandboxes td"),
             ("usage", ".card")]
    for is_paused in False, True:
        if is_paused:
            page.click("Pause all")
            page.sees("All traffic is paused", ".bar")
        for path, content in views:
            page.resize(PHONE)
            page.script("location.hash = arguments[0]", f"#/{path}")
            page.find(content)
            for width in 320, 360, 390, 640, 860, 1100, 1280:
                page.resize((width, 800))
                assert (page.cramped(), page.overflowing()) == ([], []), (path, width, is_paused)


def test_one_owners_key_is_found_and_revoked_and_pausing_all_of_them_asks_first(page, gate, owners):
    sign_in(page, gate)
    page.click("Secrets")
    page.control("Revoke api")
    page.press("/", "nobody")
    page.sees("None of the 3 secrets fits the filter.")
    page.find("[type=search]").send_keys(Keys.CONTROL, "a", Keys.NULL, "mail ann")
    assert page.texts(".secrets tbody th bdi") == ["mail of ann"]
    page.click("Pause mail for all owners")
    page.sees("every owner’s key", "dialog")
    page.click("Cancel")
    page.click("Revoke mail of ann")
    page.click("Revoke")
    page.sees("Revoked", ".secrets")
    assert states(gate) == {"ann": "revoked", "bob": "active"}


def test_a_leaked_string_is_looked_up_and_revoked(page, gate, console_agent):
    def look_up(text):
        page.click("Find a leak…")
        page.paste(text)
        page.press(Keys.ENTER)

    sign_in(page, gate)
    page.click("Secrets")
    look_up("sk-nobody-knows-this")
    page.sees("keygate does not know it", "dialog")
    page.click("Close")
    for text, title in [(console_agent.placeholder(), "A placeholder for api, of the sandbox agent"),
                        (f'export KEY="{gate.keys["api"]}"', "The key api")]:
        look_up(text)
        page.sees(title, "dialog")
        page.click("Revoke")
        page.sees(f"{title} is revoked", "#toasts")
    assert gate.listed("secret", "api")["state"] == "revoked"
    assert gate.keys["api"] not in page.driver.page_source


def test_among_many_sandboxes_the_new_and_the_quarantined_are_listed(page, gate, owners):
    quarantine(gate, "offender")
    admin = LocalAdmin(gate)
    for number in range(210):
        assert admin.post("/v1/sandboxes", name=f"box-{number}").status == 200
    sign_in(page, gate)
    page.click("Sandboxes")
    page.sees("200 of 212 are shown")
    assert page.texts(".sandboxes tbody th > bdi")[:2] == ["offender", "box-209"]
    assert "Quarantined\ndenied too often" in page.text(".sandboxes tbody tr:first-child")

    gate.sandbox("newcomer")
    page.sees("newcomer", ".sandboxes")
    page.click("Sort again")
    assert page.texts(".sandboxes tbody th > bdi")[:2] == ["offender", "newcomer"]
    page.press("/", "zzz")
    page.sees("Nothing matches")
    gate.restart()
    assert gate.listed("sandbox", "offender")["paused_by"] == "quarantine"


def test_pause_all_shows_that_it_waits_and_what_stays_paused(page, gate, console_agent):
    sign_in(page, gate)
    page.click("Sandboxes")
    page.control("Pause agent")
    gate.server.signal(signal.SIGSTOP)
    try:
        page.click("Pause all")
        page.sees("keygate has not confirmed it yet", "#toasts")
    finally:
        gate.server.signal(signal.SIGCONT)
    page.sees("with all traffic", ".sandboxes")
    assert "not confirmed" not in page.text("#toasts")
    page.click("Keep paused agent")
    page.sees("stays paused", ".sandboxes")
    gate.cli("resume", "--all")
    assert console_agent.call().refusal == (403, "paused")


def test_on_a_phone_the_list_keeps_its_place(page, gate, console_agent):
    def scrolled():
        return page.script("return document.querySelector('main').scrollTop")

    for number in range(14):
        queue(console_agent, f"Draft {number}")
    page.resize(PHONE)
    sign_in(page, gate)
    page.sees("Draft 13", ".list")
    entry = page.all(".entry")[9]
    page.script("arguments[0].scrollIntoView({ block: 'center' })", entry)
    place = scrolled()
    entry.click()
    page.sees("Draft 9", ".item")
    page.find(".to-list").click()
    wait_for(lambda: not page.all(".item"), "the list")
    assert scrolled() == place > 0
