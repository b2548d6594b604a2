"""Secrets that keygate does not store are known by their shape, and `secrets` says what becomes of them."""

import base64
import gzip
import json
import random
import string
import zlib

import pytest

from harness import API, LAST_CHUNK, chunk, wait_for
from harness.approvals import ask, waiting
from harness.codings import pack
from harness.githost import GitHost
from harness.rules import body_flag, post_json, profile, rule
from harness.websocket import TEXT
from test_git_push import VERSIONS, Clone, pushing

URL = "https://other.test/paste"
MODEL = "https://api.anthropic.com/v1/messages"
REFUSED = (403, "secret_in_request")
BASE62 = string.digits + string.ascii_uppercase + string.ascii_lowercase
CHUNKED = b"POST /paste HTTP/1.1\r\nHost: other.test\r\nTransfer-Encoding: chunked\r\n"


def made_up(length, seed=1):
    return "".join(random.Random(seed).choices(BASE62, k=length))


def github_token(seed=1):
    body = made_up(30, seed)
    total = zlib.crc32(body.encode())
    return "ghp_" + body + "".join(BASE62[total // 62 ** place % 62] for place in reversed(range(6)))


TOKEN = github_token()
MASKED = "ghp_" + "*" * 36
LABEL = "PRIVATE KEY-----"
LINES = [made_up(64, line) for line in range(20)]
PRIVATE_KEY = "\n".join([f"-----BEGIN {LABEL}", *LINES, f"-----END {LABEL}"])


@pytest.fixture
def launch(gate, origin):
    def start(in_rule="", in_profile="", more=""):
        gate.hosts["api.anthropic.com"] = origin.address
        return gate.launch(API + rule("other", "websocket = yes", in_rule, host="other.test") + more
                           + "\n[service anthropic]\n"
                           + profile("default", "rules = api, other, anthropic", in_profile))
    return start


def alarms(gate):
    return [(line.get("kind"), line.get("place")) for line in gate.audit.lines(event="alarm")]


def explained(gate, url, body):
    return gate.json("explain", "POST", url, *body_flag(gate, body), status=None)


def test_an_outbound_request_is_refused_and_the_value_is_shown_nowhere(gate, origin, launch):
    agent = launch()
    for place, url, headers, body in [
        ("url", f"{URL}/{TOKEN}", {}, b""),
        ("url", f"{URL}?{TOKEN}&a=%20{TOKEN}", {}, b""),
        ("header", URL, {"Authorization": f"Bearer {TOKEN}"}, b""),
        ("body", URL, {}, json.dumps(f"found:\n{TOKEN}")),
        ("body", URL, {}, base64.encodebytes(f"{'.' * 50} {TOKEN}".encode())),
        ("body", URL, {"Content-Encoding": "gzip"}, gzip.compress(TOKEN.encode())),
    ]:
        response = agent.post(url, headers, body)
        assert response.refusal == REFUSED
        assert f"'github-token' is in the {place}".encode() in response.body
        assert TOKEN.encode() not in response.body
        assert alarms(gate)[-1] == ("github-token", place)
    assert not origin.saw(TOKEN[4:])
    wait_for(lambda: gate.cli("har", "agent").stdout.count(MASKED) >= 4, "the recordings")
    assert TOKEN not in gate.cli("har", "agent").stdout + gate.audit.path.read_text()
    answer = explained(gate, URL, TOKEN)
    assert answer["code"] == "secret_in_request" and "github-token" in answer["cause"]


@pytest.mark.parametrize("packed", [False, True])
def test_none_of_a_secret_that_comes_in_pieces_is_sent(gate, origin, launch, packed):
    text = f"first words {TOKEN} last".encode()
    body = gzip.compress(text, 0) if packed else text
    tunnel = launch().tunnel("other.test")
    tunnel.send(CHUNKED + (b"Content-Encoding: gzip\r\n\r\n" if packed else b"\r\n"))
    tunnel.send(b"".join(chunk(bytes([byte])) for byte in body) + LAST_CHUNK)
    assert 0 < gate.audit.wait_for(event="response", code="secret_in_request")["bytes_up"] <= body.index(b"_")


def test_what_is_held_back_and_proves_no_secret_arrives_whole(origin, launch):
    text = f"{TOKEN[:-1]}! and {TOKEN[:-1]}".encode()
    tunnel = launch().tunnel("other.test")
    tunnel.send(CHUNKED + b"\r\n" + b"".join(chunk(bytes([byte])) for byte in text) + LAST_CHUNK)
    assert (tunnel.response().status, origin.last.body) == (200, text)


def test_a_trailer_is_searched(gate, launch):
    tunnel = launch().tunnel("other.test")
    tunnel.send(CHUNKED + b"\r\n" + chunk(b"a") + f"0\r\nX-Note: {TOKEN}\r\n\r\n".encode())
    assert gate.audit.wait_for(event="alarm")["place"] == "trailer"
    gate.audit.wait_for(event="response", code="secret_in_request")


def test_a_model_call_goes_on_unchanged_with_one_alarm_for_each_secret(gate, origin, launch):
    agent = launch()
    messages = []
    for text in [PRIVATE_KEY, "word " * 9000, "more", TOKEN, "word " * 9000, "end"]:
        messages.append({"role": "user", "content": text})
        assert post_json(agent, MODEL, {"model": "m", "messages": messages}).status == 200
        assert json.loads(origin.last.body)["messages"] == messages
    assert alarms(gate) == [("private-key", "body"), ("github-token", "body")]
    assert explained(gate, MODEL, json.dumps({"model": "m", "messages": messages}))["decision"] == "allow"


@pytest.mark.parametrize("in_rule, in_profile, status, alarm_count", [
    ("exposes = private", "", 200, 1),
    ("", "default = log", 200, 1),
    ("", "secrets = log", 200, 1),
    ("secrets = allow", "secrets = deny", 200, 0),
    ("exposes = private", "secrets = deny", 403, 2),
])
def test_the_rule_and_the_profile_choose(gate, launch, in_rule, in_profile, status, alarm_count):
    agent = launch(in_rule, in_profile)
    assert [agent.post(URL, {}, TOKEN).status for _ in range(2)] == [status] * 2
    assert len(alarms(gate)) == alarm_count
    assert explained(gate, URL, TOKEN)["decision"] == ("allow" if status == 200 else "deny")


def test_mask_overwrites_a_body_and_refuses_what_it_cannot_overwrite(gate, origin, launch):
    agent = launch("secrets = mask")
    filler = "word " * 13100
    assert post_json(agent, URL, [filler + TOKEN, PRIVATE_KEY]).status == 200
    token, key = json.loads(origin.last.body)
    assert token == filler + MASKED and set(key.split("\n")[1]) == {"*"} and key.count("\n") == 2
    assert agent.post(f"{URL}/{TOKEN}", {}, "").refusal == REFUSED
    assert agent.post(URL, {"Content-Encoding": "gzip"}, gzip.compress(TOKEN.encode())).refusal == REFUSED
    assert explained(gate, URL, TOKEN)["decision"] == "allow"


def test_ask_shows_a_person_the_kind_and_not_the_value(gate, origin, launch):
    agent = launch(in_profile="secrets = ask")
    assert agent.post(URL, {}, "no secret").status == 200
    connection, item = ask(agent, path=f"/send/{TOKEN}", body=f"see {TOKEN}")
    [shown] = waiting(gate)
    assert "github-token" in shown["reason"] and MASKED in shown["content"] and TOKEN not in json.dumps(shown)
    assert not origin.saw(TOKEN)
    gate.cli("approve", item)
    assert (connection.response().status, origin.last.body) == (200, f"see {TOKEN}".encode())
    assert explained(gate, URL, TOKEN)["decision"] == "ask"


def test_a_policy_adds_kinds_examples_and_hosts(gate, launch):
    agent = launch(more=f"""
        [secret acme]
        prefix = acme_
        length = 20-24

        [secret github-token]
        host = other.test
        example = {github_token(2)[4:14]}
    """)
    assert agent.post(URL, {}, "acme_" + made_up(22)).refusal == REFUSED
    assert agent.post(URL, {}, "acme_" + made_up(25)).status == 200
    assert agent.post(URL, {}, github_token(2)).status == 200
    assert agent.post(URL, {"Authorization": f"token {TOKEN}"}, "").status == 200
    assert agent.post(URL, {"X-Note": TOKEN}, "").refusal == REFUSED
    assert agent.post(URL, {}, TOKEN).refusal == REFUSED
    placeholder = agent.auth()["Authorization"].split()[1]
    assert agent.post(URL, {}, "sk-ant-" + placeholder + made_up(50)).status == 200


@pytest.mark.parametrize("token", ["npm_" + TOKEN[4:], "pypi-" + made_up(90)], ids=["npm", "pypi"])
def test_a_registry_token_is_a_login_only_to_a_registry(gate, origin, token):
    gate.hosts["mirror.test"] = origin.address
    agent = gate.launch(API + rule("other", host="other.test")
                        + "\n[service packages]\npreset = package-registry\nhost = mirror.test\n"
                        + profile("default", "rules = api, other, packages", "secrets = deny"))
    login = {"Authorization": f"Bearer {token}"}
    assert agent.post(URL, login, "").refusal == REFUSED
    assert agent.get("https://mirror.test/widget", {"X-Note": token}).refusal == REFUSED
    assert not origin.saw(token)
    assert agent.get("https://mirror.test/widget", login).status == 200


def test_a_gitlab_workspace_token_is_known(launch):
    assert launch().post(URL, {}, "glwt-" + made_up(40)).refusal == REFUSED


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_websocket_is_cut_before_the_message(gate, launch, endpoint, is_stored):
    client, server = endpoint.open(launch(), url="https://other.test/socket")
    secret = gate.keys["api"] if is_stored else TOKEN
    client.send("hello")
    assert server.receive() == (TEXT, b"hello")
    client.send(" " * 65530 + secret)
    assert gate.audit.wait_for(event="response", code="secret_in_request")["bytes_up"] < 20


def test_a_message_is_masked(launch, endpoint):
    client, server = endpoint.open(launch("secrets = mask"), url="https://other.test/socket")
    for _ in range(2):
        client.send(" " * 65530 + TOKEN)
        assert server.receive() == (TEXT, (" " * 65530 + MASKED).encode())


def test_in_a_message_to_a_model_only_a_stored_key_is_masked(gate, launch, endpoint):
    client, server = endpoint.open(launch("usage = yes"), url="https://other.test/socket")
    key = gate.keys["api"]
    client.send(json.dumps({"text": f"{' ' * 65510}{key} {TOKEN}"}))
    assert json.loads(server.receive()[1])["text"].split() == ["*" * len(key), TOKEN]


@pytest.mark.parametrize("coding", ["gzip", "br", "zstd"])
def test_a_large_compressed_body_streams_until_its_secret(origin, launch, coding):
    agent = launch()
    text = random.Random(1).randbytes(1_500_000)
    headers = {"Content-Type": "application/octet-stream", "Content-Encoding": coding}
    assert agent.post(URL, headers, pack(coding, text)).status == 200
    assert agent.post(URL, headers, pack(coding, text + f" {TOKEN} ".encode() * 2)).refusal == REFUSED


def test_git_shows_why_a_push_is_refused(gate, origin, tmp_path):
    host = GitHost(origin, tmp_path / "hosted", gate.add_secret("api"))
    host.start_main()
    clone = Clone(gate.launch(pushing()))

    def commit(script):
        clone.agent.run("sh", "-ec", f"cd project; {script}; git add .; git commit --message Change")

    clone.agent.run("git", "-C", "project", "config", "core.compression", "6")
    commit("seq 2000 > settings")
    clone.push("HEAD:agent/x")
    refs = host.refs()
    # The first is a delta. The others follow more than git sends in one piece.
    for secret, size, version in [(TOKEN, 0, VERSIONS[0]), (PRIVATE_KEY, 1500000, VERSIONS[0]),
                                  (gate.keys["api"], 1500000, VERSIONS[1])]:
        commit(f"head -c {size} /dev/urandom > a; echo '{secret}' >> {'z' if size else 'settings'}")
        said = clone.push("HEAD:agent/x", version=version, status=1)
        assert "[remote rejected]" in said and "secret_in_request" in said and secret not in said
        clone.agent.run("git", "-C", "project", "reset", "--hard", "HEAD~")
    assert alarms(gate) == [("github-token", "push"), ("private-key", "push"), (None, None)]
    assert host.refs() == refs
    host.remove()
