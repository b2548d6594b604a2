"""`type = oauth2`: keygate gets and renews the tokens, and a sandbox sees none of it."""

import json
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import api_with, let_time_pass, wait_for
from harness.approvals import queue, state
from harness.oauth import CREDENTIAL, Provider
from harness.rules import profile

UNAVAILABLE = (502, "credential_unavailable")
REVOCABLE = "revoke_url = https://auth.test/revoke"


@pytest.fixture
def provider(gate, origin):
    return Provider(gate, origin)


def launch(gate, secret, lines="", more=""):
    gate.write_policy(api_with(CREDENTIAL + lines) + more)
    gate.serve()
    gate.cli("secret", "add", "api", stdin=secret)
    return gate.sandbox()


def send(agent):
    connection = agent.tunnel()
    connection.send_request("GET", "/", agent.auth())
    return connection


@pytest.mark.parametrize("way", ["basic", "body"])
def test_client_credentials_mint_one_token_on_first_use(gate, provider, way):
    provider.client.secret = gate.new_key()
    agent = launch(gate, provider.client.secret,
                   f"client_auth = {way}\nscopes = read, write\ntoken_param = audience=https://api.test/?a&b")
    assert provider.calls == []
    assert [agent.call().status for _ in range(3)] == [200] * 3
    [call] = provider.calls
    assert (call["grant_type"], call["scope"]) == ("client_credentials", "read write")
    assert call["audience"] == "https://api.test/?a&b" and ("client_secret" in call) == (way == "body")
    listed = gate.listed("secret", "api")
    assert (listed["type"], listed["state"]) == ("oauth2", "active") and listed["token_expires"]
    own = gate.audit.last(event="request", actor="keygate")
    assert (own["host"], own["path"], own["credentials"]) == ("auth.test", "/token", ["api"])
    assert gate.audit.response_to(actor="keygate")["status"] == 200


def test_200_requests_across_an_expiry_cause_one_refresh_and_no_failure(gate, provider):
    agent = launch(gate, provider.secret(), more=profile("default", "rules = api", "max_connections = 256"))
    connections = [agent.tunnel() for _ in range(200)]
    provider.lifetime = 6
    assert agent.call().status == 200
    provider.lifetime, first = 3600, provider.tokens[-1]

    def keep_calling(connection):
        statuses = set()
        while not statuses or time.time() < first.expires + 1:
            response = connection.request("GET", "/", agent.auth())
            statuses.add((response.status, response.body))
            let_time_pass(0.2)
        return statuses

    with ThreadPoolExecutor(200) as pool:
        assert set.union(*pool.map(keep_calling, connections)) == {(200, b"ok")}
    assert [call["grant_type"] for call in provider.calls] == ["refresh_token"] * 2


def test_a_stream_outlasts_the_token_that_opened_it_but_not_the_source_of_the_secret(gate, origin, provider):
    (gate.folder / "secret").write_text(provider.secret())
    gate.write_policy(api_with(CREDENTIAL + "source = file:../secret\nrefresh = 1s"))
    gate.serve()
    agent, feed, provider.lifetime = gate.sandbox(), origin.feed(), 4
    stream, first = agent.listen(), provider.tokens[-1]
    wait_for(lambda: time.time() > first.expires and agent.call().status == 200, "the next token")
    assert gate.json("reload")["streams_cut"] == 0
    feed.send(b"more\n")
    assert stream.read(5) == b"more\n"
    (gate.folder / "secret").unlink()
    assert stream.ends_with_error() and gate.audit.wait_for(event="response", code="credential_expired")


def test_200_requests_wait_for_one_refresh(gate, origin, provider):
    agent = launch(gate, provider.secret(), more=profile("default", "rules = api", "max_connections = 256"))
    provider.answering.clear()
    connections = [send(agent) for _ in range(200)]
    wait_for(lambda: len(gate.audit.lines(event="request", sandbox="agent")) == 200, "all to wait")
    assert "/" not in origin.targets
    provider.answering.set()
    assert {connection.response().status for connection in connections} == {200}
    assert len(provider.calls) == 1


def test_a_token_is_renewed_ahead_of_its_expiry_only_if_it_was_used(gate, provider):
    provider.lifetime = 2
    assert launch(gate, provider.secret()).call().status == 200
    wait_for(lambda: len(provider.calls) == 2, "a renewal that no request waits for")
    let_time_pass(3)
    assert len(provider.calls) == 2


@pytest.mark.parametrize("how", ["restart", "crash_and_restart"])
def test_a_rotated_refresh_token_outlives_the_server(gate, provider, how):
    agent = launch(gate, provider.secret())
    for _ in range(3):
        assert agent.call().status == 200
        getattr(gate, how)()
    assert [call["refresh_token"] for call in provider.calls] == [each.refresh
                                                                  for each in provider.tokens[:3]]


def test_a_stopping_server_waits_for_a_refresh_and_keeps_what_it_brings(gate, provider):
    agent = launch(gate, provider.secret())
    provider.answering.clear()
    send(agent)
    wait_for(lambda: provider.calls, "the refresh")
    with ThreadPoolExecutor() as pool:
        server = gate.server
        stopped = pool.submit(gate.stop)
        wait_for(lambda: "waiting up to" in server.stderr, "the server to begin to stop")
        let_time_pass(0.2)  # The provider is slow, and a server that would not wait is gone by now.
        provider.answering.set()
        stopped.result()
    gate.serve()
    assert agent.call().status == 200


def test_a_token_is_not_used_until_its_refresh_token_is_stored(gate, origin, provider):
    agent = launch(gate, provider.secret(), more=profile("default", "rules = api"))
    store = sqlite3.connect(gate.home / "store.db", isolation_level=None)
    store.execute("CREATE TRIGGER full BEFORE INSERT ON refresh_tokens BEGIN SELECT RAISE(FAIL, 'full'); END")
    assert [agent.call().refusal for _ in range(2)] == [UNAVAILABLE] * 2
    assert "cannot be stored" in gate.listed("secret", "api")["problem"] and "/" not in origin.targets
    store.execute("DROP TRIGGER full")
    store.close()
    wait_for(lambda: agent.call().status == 200, "the store to take it")
    assert len(provider.calls) == 1
    gate.crash_and_restart()
    assert agent.call().status == 200


def test_a_reload_in_mid_refresh_loses_no_refresh_token(gate, provider):
    agent = launch(gate, provider.secret())
    provider.answering.clear()
    waiting = send(agent)
    wait_for(lambda: provider.calls, "the refresh")
    gate.reload(api_with(CREDENTIAL + "lifetime = 1h"))
    provider.answering.set()
    assert waiting.response().status == 200
    assert provider.calls[-1]["refresh_token"] == provider.tokens[1].refresh


def test_failures_back_off_and_are_explained(gate, provider):
    agent = launch(gate, provider.secret())
    provider.is_down = True
    started = time.monotonic()
    assert {agent.call().refusal for _ in range(20)} == {UNAVAILABLE}
    assert 2 ** (len(provider.calls) - 1) - 1 <= time.monotonic() - started
    assert gate.listed("secret", "api")["state"] == "unavailable"
    assert gate.explain("--sandbox", "agent", "GET", "https://api.test/")["code"] == UNAVAILABLE[1]
    for shown in [gate.cli("secret", "list").stdout, gate.cli("status").stdout]:
        assert "503, temporarily_unavailable" in shown
    wait_for(lambda: "503, temporarily_unavailable" in gate.server.stderr, "the warning")
    provider.is_down = False
    wait_for(lambda: agent.call().status == 200, "recovery")
    assert gate.listed("secret", "api")["problem"] is None


def test_a_401_causes_one_refresh_and_no_more_for_a_while(gate, origin, provider):
    agent = launch(gate, provider.secret())
    assert agent.call().status == 200
    provider.tokens[-1].expires = 0
    assert [agent.call().status for _ in range(2)] == [401, 200]
    provider.tokens[-1].expires = 0
    assert {agent.call().status for _ in range(5)} == {401}
    assert len(provider.calls) == 2


@pytest.mark.parametrize("answer, words", [
    ("<html>", "not JSON with a usable 'access_token'"),
    ('{"access_token": "a\\r\\nb: c"}', "line end"),
    ('{"access_token": 7}', "usable"),
    ('{"error": "bad_refresh_token"}', "bad_refresh_token"),
    ('{"access_token": "made-up", "expires_at": "2001-01-01T00:00:00Z"}', "expired at"),
    ('{"access_token": "' + "x" * 300_000 + '"}', "too large"),
], ids=range(6))
def test_a_bad_answer_is_no_token(gate, origin, provider, answer, words):
    origin.on("/token", lambda request: request.reply(answer))
    assert launch(gate, provider.secret()).call().refusal == UNAVAILABLE
    assert words in gate.listed("secret", "api")["problem"] and origin.targets == ["/token"]


def test_the_provider_gets_the_usual_tls_checks_and_no_redirect_is_followed(gate, origin, origins, authority,
                                                                            provider):
    impostor = origins(context=authority.server_context("other.test"))
    gate.hosts["auth.test"] = impostor.address
    agent = launch(gate, provider.secret())
    assert agent.call().refusal == UNAVAILABLE and impostor.requests == []
    assert "upstream_tls" in gate.listed("secret", "api")["problem"]

    origin.on("/token", lambda request: request.reply(status=307, headers={"Location": "/elsewhere"}))
    gate.hosts["auth.test"] = origin.address
    gate.reload(api_with(CREDENTIAL))
    assert agent.call().refusal == UNAVAILABLE and origin.targets == ["/token"]


def test_every_part_is_scrubbed_and_identified_old_ones_too(gate, origin, provider):
    agent = launch(gate, provider.secret())
    agent.call()
    provider.tokens[-1].expires = 0
    agent.call(), agent.call()
    parts = [provider.client.secret,
             *(part for token in provider.tokens[1:] for part in (token.access, token.refresh))]
    origin.on("/echo", lambda request: request.reply(" | ".join(parts)))
    assert agent.call(path="/echo").body.decode() == " | ".join("*" * len(part) for part in parts)
    found = [gate.json("identify", stdin=f"Bearer {token.access}") for token in provider.tokens[1:]]
    assert [(each["credential"], each["state"]) for each in found] == [("api", "rotated"), ("api", "active")]


def test_a_providers_complaint_does_not_repeat_a_secret(gate, origin, provider):
    origin.on("/token", lambda request: request.reply(json.dumps({
        "error": "unsupported_grant_type",
        "error_description": f"got {request.body.decode()} from {request.headers['authorization']}"}), 400))
    assert launch(gate, provider.secret()).call().refusal == UNAVAILABLE
    assert gate.listed("secret", "api")["problem"].endswith("unsupported_grant_type: got *** from Basic ***")


def test_a_slow_provider_holds_up_no_request_for_long_while_the_token_may_be_good(gate, origin, provider):
    agent = launch(gate, provider.secret())
    origin.on("/locked", lambda request: request.reply(status=401))
    agent.call()
    provider.answering.clear()
    assert (agent.call(path="/locked").status, agent.call().status) == (401, 200)
    assert len(provider.calls) == 2 and origin.last.holds(provider.tokens[1].access)
    provider.answering.set()


def test_a_secret_for_a_type_that_is_not_in_force_yet_is_refused(gate, provider):
    gate.serve()
    gate.write_policy(api_with(CREDENTIAL))
    assert "a reload" in gate.cli("secret", "add", "api", stdin=provider.secret(), status=1).stderr


def test_a_failure_to_mint_has_the_source_read_again(gate, provider):
    (gate.folder / "secret").write_text(gate.new_key())
    gate.write_policy(api_with(CREDENTIAL + "source = file:../secret"))
    gate.serve()
    gate.audit.wait_for(action="secret.read")
    (gate.folder / "secret").write_text(provider.client.secret)
    agent = gate.sandbox()
    wait_for(lambda: agent.call().status == 200, "the new client secret")


def test_a_draft_is_sent_with_a_token_that_is_minted_at_its_approval(gate, origin, provider):
    agent = launch(gate, provider.secret(), more=profile("default", "rules = api", "submit = queue"))
    item = queue(agent, path="/")
    assert provider.calls == []
    gate.cli("approve", item)
    assert state(gate, item) == "sent" and origin.last.holds(provider.tokens[-1].access)


def test_revocation_is_in_force_before_the_provider_has_answered(gate, origin, provider):
    agent = launch(gate, provider.secret(), REVOCABLE)
    origin.feed()
    stream = agent.listen()
    provider.answering.clear()
    with ThreadPoolExecutor() as pool:
        revoking = pool.submit(gate.json, "secret", "revoke", "api")
        assert stream.ends_with_error() and agent.call().refusal == (403, "credential_revoked")
        assert not revoking.done()
        provider.answering.set()
        report = revoking.result()
    assert (report["provider"], report["may_be_valid_at_provider"]) == ("revoked", True)  # Its client secret.
    assert provider.calls[-1]["token"] == provider.tokens[-1].refresh and provider.tokens[-1].is_revoked


@pytest.mark.parametrize("is_running", [True, False])
def test_a_provider_that_fails_to_revoke_is_reported_with_a_server_or_none(gate, provider, is_running):
    agent = launch(gate, provider.secret(), REVOCABLE)
    agent.call()
    if not is_running:
        gate.stop()
    provider.is_down = True
    assert "revoke it there: the provider answered 503" in gate.cli("secret", "revoke", "api").stdout
    assert provider.calls[-1]["token"] == provider.tokens[-1].refresh
    assert gate.audit.response_to(path="/revoke")["status"] == 503
    with sqlite3.connect(gate.home / "store.db") as store:
        assert store.execute("SELECT * FROM refresh_tokens").fetchall() == []


def test_what_a_refresh_brings_after_a_revocation_is_revoked_too(gate, origin, provider):
    agent = launch(gate, provider.secret(), REVOCABLE)
    provider.answering.clear()
    waiting = send(agent)
    wait_for(lambda: provider.calls, "the refresh")
    with ThreadPoolExecutor() as pool:
        revoking = pool.submit(gate.json, "secret", "revoke", "api")
        assert waiting.response().refusal == (403, "credential_revoked")
        provider.answering.set()
        assert revoking.result()["provider"] == "revoked"
    assert all(token.is_revoked for token in provider.tokens) and "/" not in origin.targets


def test_identify_revokes_a_leaked_access_token_at_the_provider_too(gate, provider):
    agent = launch(gate, provider.secret(), REVOCABLE)
    agent.call()
    report = gate.cli("identify", "--revoke", stdin=provider.tokens[-1].access).stdout
    assert "revoked its token. Any client secret" in report
    assert agent.call().refusal == (403, "credential_revoked")


def test_a_secret_from_a_source_keeps_its_rotated_refresh_token(gate, provider):
    (gate.home.parent / "oauth.json").write_text(provider.secret())
    gate.write_policy(api_with(CREDENTIAL + "source = file:../oauth.json"))
    agent = gate.sandbox()
    for _ in range(2):
        gate.restart()
        assert agent.call().status == 200
    gate.stop()
    gate.write_policy(api_with(f"{CREDENTIAL}{REVOCABLE}\nsource = file:../oauth.json"))
    assert gate.json("secret", "revoke", "api")["provider"] == "failed"  # It lacks the client secret.
    assert provider.calls[-1]["token"] == provider.tokens[-1].refresh


def test_a_secret_stored_for_a_type_is_never_sent_as_it_is(gate, origin, provider):
    agent = launch(gate, provider.secret())
    gate.reload(api_with())
    assert agent.call().refusal == UNAVAILABLE and origin.requests == []
    assert "'type'" in gate.listed("secret", "api")["problem"]


@pytest.mark.parametrize("secret, words", [
    ('{"refresh_token": ', "not valid JSON"), ("{}", "no 'client_secret'"), ("", "empty"),
    ('{"client_secret": "a\\u0001"}', "control"),
])
def test_a_bad_secret_is_refused_when_it_is_added(gate, secret, words):
    gate.write_policy(api_with(CREDENTIAL))
    assert words in gate.cli("secret", "add", "api", stdin=secret, status=1).stderr
    assert gate.json("secret", "list") == []
