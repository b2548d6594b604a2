"""What the tests of the console share: a policy, fixtures, and ways to fill the inbox."""

import pytest

from .admin import ANY_PORT
from .browser import DESKTOP, Browser, find_programs
from .policies import api_with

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
    if not find_programs():
        pytest.skip("Chromium or its driver is not installed")
    started = Browser(tmp_path_factory.mktemp("chromium"))
    yield started
    started.close()


@pytest.fixture
def console_agent(gate, origin):
    gate.hosts["gmail.googleapis.com"] = origin.address
    return gate.launch(POLICY, admin_listen=ANY_PORT)


@pytest.fixture
def console_url(gate, console_agent):
    """The console's address. Its port is new, so the browser has no login for it."""
    return gate.json("status")["console"] + "/"


@pytest.fixture
def page(chromium, console_url):
    """Whatever the test does, the page must report no error and ask nothing of any other server."""
    chromium.resize(DESKTOP)
    chromium.prefer("light")
    chromium.errors(), chromium.requested()
    yield chromium
    chromium.script("localStorage.clear(); sessionStorage.clear()")
    chromium.open("about:blank")
    assert chromium.errors() == []
    own = (console_url, f"blob:{console_url}", "data:", "about:", "chrome:")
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
