"""Each allocation fails in turn, while a key is minted, read, captured or signed with."""

import json
from urllib.parse import parse_qs, urlsplit

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from harness import api_with, bearer, wait_for
from harness.certificates import private_pem
from harness.faults import NUMBERS, is_refused, or_none, sweeps
from harness.oauth import CREDENTIAL, Provider
from harness.rules import rule
from harness.s3 import in_chunks, made_up_keys, sha256, signed, with_bucket

pytestmark = sweeps

# A mint takes under 100 allocations. Each retired token adds more, since it is still scrubbed.
MINT_MAX = 200


def rotate(admin, value):
    assert admin.post("/v1/secrets/api/rotate", value=value).status == 200


def test_a_token_from_a_provider_works_or_is_not_used(gate, faults, origin):
    provider = Provider(gate, origin)
    admin = faults.serve(gate, api_with(CREDENTIAL))
    gate.cli("secret", "add", "api", stdin=provider.secret())
    agent = gate.sandbox()
    for response in faults.sweep(or_none(agent.call), most=MINT_MAX):
        assert is_refused(response) or response.status == 200, faults.number
        wait_for(lambda: b"cannot be stored" not in admin.get("/v1/secrets").body, "a second try to store it")
        rotate(admin, provider.secret())
        gate.hang_up()
    assert agent.call().status == 200


def test_an_app_never_asks_for_a_wider_token(gate, faults, origin):
    def mint(request):
        asked.append(json.loads(request.body))
        request.reply(json.dumps({"token": gate.new_key(), "expires_at": "2100-01-01T00:00:00Z"}), 201)

    asked, key = [], private_pem(rsa.generate_private_key(65537, 2048)).decode()
    origin.on("/app/installations/77/access_tokens", mint)
    admin = faults.serve(gate, api_with("""
        type = github-app
        app_id = 1234
        installation_id = 77
        api_url = https://api.test
        repositories = app
        permissions = issues:read"""))
    gate.cli("secret", "add", "api", stdin=key)
    agent = gate.sandbox()
    for response in faults.sweep(or_none(agent.call), brief=7, most=MINT_MAX):
        assert is_refused(response) or response.status == 200, faults.number
        rotate(admin, key)
        gate.hang_up()
    assert agent.call().status == 200
    assert all(each == {"repositories": ["app"], "permissions": {"issues": "read"}} for each in asked)


def test_a_login_that_is_done_works(gate, faults, origin):
    def poll(inputs):
        """The last answer, or None while the login goes on."""
        polled = admin.post("/v1/secrets/api/login/poll", **inputs)
        if polled.status != 200 or polled.json()["state"] == "done":
            return polled
        if "code" not in inputs:
            [inputs["code"]] = parse_qs(urlsplit(provider.consent(polled.json()["url"])).query)["code"]
        return None

    def log_in():
        begun = admin.post("/v1/secrets/api/login", value=provider.client.secret, port="1")
        inputs = {"login": begun.status == 200 and begun.json().get("login")}
        return bool(inputs["login"]) and wait_for(lambda: poll(inputs), "the login to end").status == 200

    provider = Provider(gate, origin)
    admin = faults.serve(gate, api_with(CREDENTIAL + "auth_url = https://auth.test/authorize"))
    assert log_in()
    agent = gate.sandbox()
    for is_done in faults.sweep(or_none(log_in), brief=23):
        if is_done:
            wait_for(lambda: agent.call().status == 200, f"the login to work, at {faults.number}")
        gate.hang_up()
    assert log_in() and agent.call().status == 200


@pytest.mark.parametrize("source", ["file:../key", "command:/bin/cat key"])
def test_a_key_from_a_source_is_whole_or_not_used(gate, faults, origin, source):
    def reload_and_call():
        admin.post("/v1/reload")
        return agent.call()

    def policy():
        return api_with(f"source = {source}\nrefresh = {100 + next(NUMBERS)}s")  # so that it is read again

    key = gate.new_key()
    (gate.folder / "key").write_text(key)
    source = source.replace(" key", f" {gate.folder}/key")
    admin = faults.serve(gate, policy())
    agent = gate.sandbox()
    gate.write_policy(policy())
    for _ in faults.sweep(or_none(reload_and_call), brief=11):
        gate.write_policy(policy())
        gate.hang_up()
    wait_for(lambda: reload_and_call().status == 200, "the key to be read")
    assert {request.headers["Authorization"] for request in origin.requests} == {f"Bearer {key}"}


@pytest.mark.either_store
def test_a_captured_token_never_reaches_the_sandbox(gate, faults, origin):
    def issue(request):
        tokens.append(gate.new_key())
        request.reply(json.dumps({"access_token": tokens[-1]}))

    def log_in():
        return agent.post("https://api.test/token")

    tokens = []
    origin.on("/token", issue)
    agent, _ = faults.launch(gate, rule("login", "path = /token", "capture = /access_token") + rule("rest"))
    for response in faults.sweep(or_none(log_in), brief=3):
        assert response is None or not any(token.encode() in response.body for token in tokens), faults.number
        if not is_refused(response):
            assert agent.get("https://api.test/", bearer(response.json()["access_token"])).status == 200
            assert origin.last.holds(tokens[-1])
        agent = gate.sandbox(f"s{next(NUMBERS)}")  # Each token that it has adds to the next try.
        gate.hang_up()
    assert log_in().status == 200


@pytest.mark.parametrize("is_chunked", [False, True])
def test_what_is_signed_for_aws_verifies(gate, faults, origin, is_chunked):
    def upload():
        return signed(agent, "PUT", f"https://api.test/{next(NUMBERS)}?b=%20&a", body, headers)

    data = b"made-up data " * 10
    whole = data, {"X-Amz-Content-SHA256": sha256(data)}
    body, headers = in_chunks(data, 50, trailer=True) if is_chunked else whole
    bucket = with_bucket(origin).bucket
    keys = bucket.keys = made_up_keys(gate, temporary=True)
    faults.serve(gate, "[credential aws]\ntype = aws\nhost = api.test\n" + rule("aws", "credential = aws"))
    gate.add_secret("aws", key=f"{keys.access_key}:{keys.secret_key}:{keys.token}")
    agent = gate.sandbox()
    for response in faults.sweep(or_none(upload), brief=3):
        assert is_refused(response) or response.status == 200, faults.number
        gate.hang_up()
    assert upload().status == 200
    assert bucket.faults == [] and set(bucket.objects.values()) == {data}
