"""Investigating in the console: searching the whole log, and following a leaked key."""

from selenium.webdriver.support.select import Select

from harness import wait_for
from harness.console import POLICY, sign_in


def address(page):
    return page.script("return location.hash")


def test_an_old_refusal_is_found_by_filters_that_stay_in_the_address(page, gate, console_agent, console_url):
    sign_in(page, gate)
    page.click("Traffic")
    page.sees("No traffic yet")
    page.sees("Signed in to the console", ".events")

    page.click("Secrets")
    refused = console_agent.get("https://denied.test/needle", console_agent.auth()).json()["request_id"]
    gate.audit.path.rename(f"{gate.audit.path}.1")
    tunnel = gate.sandbox("noisy").tunnel("denied.test")
    for number in range(520):
        tunnel.get(f"/hay/{number}")
    page.open(f"{console_url}#/traffic?sandbox=agent&decision=deny")
    page.sees("The whole log was searched")
    assert page.texts(".what") == ["GET denied.test/needle"] and "No traffic yet" not in page.text()
    page.find(".event summary").click()
    assert page.text(".advice code") == f"keygate allow {refused}"

    Select(page.find("[aria-label=Sandbox]")).select_by_value("")
    page.sees("These are the newest 100")
    for _ in range(5):
        page.click("Show older")
    page.sees("The whole log was searched")
    assert page.texts(".what") == [f"GET denied.test/hay/{number}" for number in reversed(range(520))] + [
        "GET denied.test/needle"]

    page.find("[type=search]").send_keys("test/needle <b>&")
    page.sees("Nothing matches")
    assert address(page) == "#/traffic?decision=deny&q=test%2Fneedle+%3Cb%3E%26"
    page.driver.refresh()
    page.sees("Nothing matches")
    assert page.find("[type=search]").get_attribute("value") == "test/needle <b>&"


def test_a_row_gives_the_rule_s_reason_and_the_key_as_text(page, gate, console_agent, console_url):
    gate.reload(POLICY.replace("action = ask", "action = deny").replace(
        "path = /ask/**\n    credential = api", "path = /ask/**").replace("Orders", "<i>Orders</i>"))
    console_agent.get("https://api.test/ask/%3Cimg%20src=x%3E", console_agent.auth())
    sign_in(page, gate)
    page.open(f"{console_url}#/traffic?decision=deny")
    page.sees("<i>Orders</i> cost money (asked); it asked for the key api.", ".why")
    page.find(".event summary").click()
    assert page.text(".advice code").startswith("keygate explain ")
    assert page.all(".events i, .events img") == []
    page.open(f"{console_url}#/traffic?key_version=x")
    page.sees("The search stopped. 'key_version' must be a number")


def test_a_leaked_key_leads_to_the_requests_that_used_it(page, gate, console_agent):
    gate.rotate_secret()
    leaked = gate.keys["api"]
    console_agent.call(path="/events")
    gate.rotate_secret()
    console_agent.call(path="/inbox")
    sign_in(page, gate)
    page.click("Secrets")
    page.click("Find a leak…")
    page.find("dialog input").send_keys(leaked)
    page.click("Look it up")
    page.click("Traffic with api, version 2")
    page.sees("The whole log was searched")
    assert page.texts("code.what") == ["GET api.test/events"]
    assert address(page) == "#/traffic?credential=api&key_version=2"
    for width in 320, 390, 1280:
        page.resize((width, 800))
        assert (page.overflowing(), page.cramped()) == ([], [])
    page.click("Show all")
    wait_for(lambda: len(page.texts("code.what")) == 2, "both versions' requests")
