"""Approvals, minting and capture under ThreadSanitizer, whose report fails a test at its teardown.

In each, several clients work at once on both workers, while commands change and read the same state.
"""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import api_with, bearer, wait_for
from harness.admin import open_admin
from harness.oauth import CREDENTIAL, Provider
from harness.rules import profile, rule

CLIENTS = 4


@pytest.fixture
def rounds(thorough):
    return 200 if thorough else 10


def post(agent, url, headers=()):
    """Tries again while a reload turns the request away."""
    def attempt():
        response = agent.post(url, headers, "hello")
        return response.refusal != (503, "overloaded") and response

    return wait_for(attempt, "a request to get past the reloads")


def work_at_once(admin, client, meddle):
    """Runs `client(number)` on several threads. Meanwhile it meddles, reloads and reads the state."""
    def meddle_until_done():
        meddle()
        assert admin.post("/v1/reload").status == 200
        for path in ["/v1/status", "/v1/sandboxes", "/v1/secrets", "/v1/grants", "/metrics"]:
            assert admin.get(path).status == 200
        return all(each.done() for each in clients)

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(client, number) for number in range(CLIENTS)]
        wait_for(meddle_until_done, "the clients to finish", patience=150)
    for each in clients:
        each.result()


def test_approvals(race_gate, origin, origins, rounds):
    gate, hook = race_gate, origins()
    gate.hosts["hooks.test"] = hook.address
    (gate.folder / "webhook").write_text("https://hooks.test/")
    policy = (api_with(rule="path = /ask/**\naction = ask")
              + rule("later", "path = /queue/**", "action = queue")
              + profile("default", "rules = api, later", "record = yes"))
    admin = open_admin(gate, policy, notify="file:../webhook")
    agent = gate.launch(policy)

    def client(number):
        for turn in range(rounds):
            asked = post(agent, f"https://api.test/ask/{number}/{turn}/yes", agent.auth())
            assert asked.status == 200
            rejected = post(agent, f"https://api.test/ask/{number}/{turn}/no", agent.auth())
            assert rejected.refusal == (403, "rejected") or rejected.status == 200  # under a grant
            left = agent.tunnel()
            left.send_request("POST", f"/ask/{number}/{turn}/left", agent.auth(), "hello")
            url = post(agent, f"https://api.test/queue/{number}/{turn}/yes").json()["status_url"]
            left.close()
            wait_for(lambda: agent.get(url).json()["state"] == "sent", "the queued request to be sent")

    def decide():
        for item in admin.get("/v1/pending").json()["pending"]:
            if item["state"] != "waiting" or item["url"].endswith("/left"):
                continue
            if item["url"].endswith("/no"):
                admin.post(f"/v1/pending/{item['id']}/reject")
            else:
                leaves_grant = "/ask/0/" in item["url"]
                admin.post(f"/v1/pending/{item['id']}/approve", **({"uses": "2"} if leaves_grant else {}))

    work_at_once(admin, client, decide)
    assert len({path for path in origin.targets if path.endswith("/yes")}) == 2 * CLIENTS * rounds
    assert gate.audit.lines(action="grant.create") and hook.requests


def test_minting(race_gate, origin, rounds):
    gate, provider = race_gate, Provider(race_gate, origin)
    provider.lifetime = 2
    secret = gate.folder / "secret"
    secret.write_text(provider.secret())
    admin = open_admin(gate, api_with(CREDENTIAL + "source = file:../secret\nrefresh = 1s"))
    agent = gate.sandbox()
    origin.on("/doubt", lambda request: request.reply(status=401))
    origin.on("/echo", lambda request: request.reply(request.headers["Authorization"]))

    def client(_):
        tunnel = agent.tunnel()

        def call_until_renewed():
            tunnel.get("/doubt", agent.auth())
            echo = tunnel.get("/echo", agent.auth())
            assert not any(token.access and token.access.encode() in echo.body for token in provider.tokens)
            return echo.status == 200 and len(provider.calls) > rounds // 3

        wait_for(call_until_renewed, "the token to be renewed several times", patience=150)

    work_at_once(admin, client, lambda: None)


def test_capture(race_gate, origin, rounds):
    gate = race_gate
    gate.hosts["auth.test"] = origin.address
    policy = (rule("login", "capture = /access_token", "capture_host = api.test", host="auth.test")
              + rule("rest", host="api.test"))
    admin = open_admin(gate, policy)
    origin.on("/token", lambda request: request.reply(json.dumps({"access_token": gate.new_key()})))
    origin.on("/echo", lambda request: request.reply(request.headers["Authorization"]))
    agents = [gate.sandbox(f"agent-{number}") for number in range(-(-rounds // 10) * 2)]
    passing = []

    def log_in_and_call(agent):
        placeholder = post(agent, "https://auth.test/token").json()["access_token"]
        echo = post(agent, "https://api.test/echo", bearer(placeholder))
        assert echo.status == 200 and b"sk-made-up" not in echo.body

    def client(number):
        for turn in range(rounds):
            log_in_and_call(agents[turn // 10 * 2 + number % 2])

    def end_a_sandbox_that_has_a_token():
        passing.append(gate.sandbox(f"passing-{len(passing)}", program=gate.quick_program))
        log_in_and_call(passing[-1])
        gate.chore("sandbox", "revoke", passing[-1].name)

    work_at_once(admin, client, end_a_sandbox_that_has_a_token)
    assert origin.targets.count("/echo") >= CLIENTS * rounds + len(passing)
