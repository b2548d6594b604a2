"""Each allocation fails in turn, while a request is served."""

import functools
import gzip
import json
from urllib.parse import unquote

import pytest

from harness import API, api_with, chunk, head, socks
from harness.bodies import FORM, JSON, PUSH, push_of, tool_call
from harness.client import tls_context
from harness.codings import pack
from harness.faults import NUMBERS, is_refused, or_none, sweeps
from harness.geo import database, located
from harness.h2_client import H2Client
from harness.h2_origin import H2Origin
from harness.mail import message, raw
from harness.rules import profile, rule
from harness.websocket import HANDSHAKE, UPGRADE, End, accept_value, frame
from harness.wire import LAST_CHUNK

pytestmark = sweeps


def sweep_requests(gate, faults, origin, admin, attempt, is_right, brief=1):
    for response in faults.sweep(or_none(attempt), brief):
        assert is_refused(response) or is_right(response), faults.number
        gate.hang_up()
    assert is_right(attempt())
    logged = {line["path"] for line in gate.audit.lines(event="request", decision="allow")}
    assert {request.path for request in origin.requests} <= logged
    admin.drain()


@pytest.mark.parametrize("coding", ["identity", "gzip", "br", "zstd"])
def test_a_key_goes_in_and_never_comes_back(gate, faults, origin, coding):
    def echo(request):
        assert request.headers["Authorization"] == f"Bearer {key}"
        body = body_with(key)
        fields = {"Transfer-Encoding": "chunked", "Content-Encoding": coding, "Connection": "close"}
        request.send(head("HTTP/1.1 200 OK", {**fields, "X-Echo": key, "X-Escaped": escaped}))
        request.send(chunk(body[:9]) + chunk(body[9:]) + LAST_CHUNK)

    def body_with(text):
        return f"it was {text} all along".encode() if coding == "identity" else pack(coding, b"well packed")

    def attempt():
        response = agent.tunnel().get(f"/{next(NUMBERS)}?a=%20b", agent.auth())
        assert key not in unquote(f"{response.headers}{response.body}")
        return response

    origin.otherwise(echo)
    agent, admin = faults.launch(gate, API + "[profile default]\nrules = api\nrecord = yes")
    key = gate.keys["api"]
    escaped = f"{key[:9]}%{ord(key[9]):02x}{key[10:]}"
    wanted = body_with("*" * len(key))
    sweep_requests(gate, faults, origin, admin, attempt, lambda response: response.body == wanted)


def test_http2_on_both_sides(gate, faults, origins):
    def attempt():
        return H2Client(agent).request("POST", f"/{next(NUMBERS)}", agent.auth(), b"hello")

    def echo(request):
        request.reply(request.body)
        request.go_away(request.stream.id)  # so that each try dials

    origin = origins(H2Origin)
    origin.otherwise(echo)
    gate.hosts["api.test"] = origin.address
    agent, admin = faults.launch(gate, API)
    sweep_requests(gate, faults, origin, admin, attempt, lambda response: response.body == b"hello")


def test_a_websocket_by_way_of_socks_and_dns(gate, faults, origin, resolver):
    def upgrade(request):
        accept = {"Sec-WebSocket-Accept": accept_value(request.headers["Sec-WebSocket-Key"])}
        request.send(head("HTTP/1.1 101 Switching Protocols", {**UPGRADE, **accept})
                     + frame(key[:9], final=False) + frame(key[9:], opcode=0))
        request.wait_for_peer()

    def attempt():
        host = f"n{next(NUMBERS)}.api.test"
        resolver.add(host, origin.host, ttl=60)
        try:
            connection = socks.connect(agent, host, origin.port)
        except AssertionError:  # it was refused
            return None
        response = connection.get("/socket", {**HANDSHAKE, **agent.auth()})
        response.message = response.status == 101 and End(connection, is_client=True).receive()[1]
        return response

    origin.on("/socket", upgrade)
    hosts = f"*.api.test:{origin.port}"
    agent, admin = faults.launch(gate, f"[credential api]\nhost = {hosts}\n" + rule(
        "api", "credential = api", "websocket = yes", "network = 127.0.0.0/8", host=hosts))
    key = gate.keys["api"]
    sweep_requests(gate, faults, origin, admin, attempt, lambda got: got.message == b"*" * len(key))


def test_a_tunnel_opens_or_is_refused(gate, faults, origin):
    def attempt():
        connection = agent.tunnel(tls=False)
        connection.start_tls(tls_context(gate.settings["upstream_ca"]), "api.test")
        return connection.get("/")

    agent, admin = faults.launch(gate, rule("through", "action = tunnel"))
    for response in faults.sweep(or_none(attempt)):
        assert response is None or response.body == b"ok", faults.number
        gate.hang_up()
    assert attempt().body == b"ok"
    admin.drain()


# A condition, the path and headers of a request, and a body with a word in it.
CONDITIONS = {
    "json": ("json = /to in bad", "/", JSON, lambda word: json.dumps({"to": word})),
    "gzip": ("json = /to in bad", "/", {**JSON, "Content-Encoding": "gzip"},
             lambda word: gzip.compress(json.dumps({"large": [[0]] * 60_000, "to": word}).encode())),
    "form": ("form = to in bad", "/", FORM, lambda word: f"a=%20&to={word}"),
    "query": ("query = to=bad", "/?to=%62{}", {}, lambda word: ""),
    "path": ("path = /a/bad", "/%61/%62{}", {}, lambda word: ""),
    "git": ("git_ref = refs/heads/bad", "/r.git/git-receive-pack", PUSH,
            lambda word: push_of(f"refs/heads/{word}")),
    "graphql": ("graphql = mutation:bad", "/", JSON,
                lambda word: json.dumps({"query": f"mutation {{ ...F }} fragment F on M {{ {word} }}"})),
    "mcp": ("mcp_tool = bad", "/", JSON, lambda word: json.dumps(tool_call(word))),
    "mail": ("mail_to = bad@x.test", "/", JSON, lambda word: raw(message(f"To: {word}@x.test"))),
}


@pytest.mark.parametrize("kind", CONDITIONS)
def test_a_deny_rule_is_never_passed_over(gate, faults, origin, kind):
    condition, target, headers, body_with = CONDITIONS[kind]
    agent, _ = faults.launch(gate, rule("no", "action = deny", condition) + API)

    body_with = functools.cache(body_with)

    def send(word):
        fields = {**headers, **agent.auth()}
        return agent.tunnel().request("POST", target.format(word[1:]), fields, body_with(word))

    for response in faults.sweep(or_none(lambda: send("bad"))):
        assert not origin.requests, faults.number
        assert is_refused(response)
    assert send("bad").headers["Keygate-Code"] in ("denied", "ambiguous_path")
    assert send("bed").body == b"ok"


@pytest.mark.parametrize("place, headers, body", [
    ("json:/key", JSON, '{{"key": "{}"}}'), ("form:key", FORM, "key={}")], ids=["json", "form"])
def test_a_key_in_a_body_is_swapped_whole_or_refused(gate, faults, origin, place, headers, body):
    agent, admin = faults.launch(gate, api_with(credential=f"in = {place}"))

    def send(value):
        return agent.tunnel().request("POST", "/", headers, body.format(value))

    for _ in faults.sweep(or_none(lambda: send("someone-elses-key"))):
        assert not origin.requests, faults.number
    sweep_requests(gate, faults, origin, admin, lambda: send(agent.placeholder()),
                   lambda response: response.body == b"ok")
    bodies = {bytes(request.body) for request in origin.requests if request.complete}
    assert bodies == {body.format(gate.keys["api"]).encode()}


def test_the_tools_listed_are_just_those_allowed(gate, faults, origin):
    def listing(*names):
        return {"jsonrpc": "2.0", "id": 1, "result": {"tools": [{"name": name} for name in names]}}

    def attempt():
        response = agent.post("https://api.test/", JSON, '{"jsonrpc":"2.0","id":1,"method":"tools/list"}')
        assert b"erase" not in response.body, faults.number
        return response

    shown = [f"search{number}" for number in range(20)]
    origin.otherwise(lambda request: request.reply(json.dumps(listing("erase", *shown)), headers=JSON))
    agent, admin = faults.launch(gate, rule("tools", "mcp_tool = search*"))
    sweep_requests(gate, faults, origin, admin, attempt, lambda got: got.json() == listing(*shown))


@pytest.mark.parametrize("limit", ["rate = 1/h", "max_uses = 1", "exposes = private, untrusted, outbound"])
def test_what_is_allowed_once_is_never_sent_twice(gate, faults, origin, limit):
    def newcomer():
        return gate.sandbox(f"s{next(NUMBERS)}")

    def send():
        return agents[-1].post(f"https://api.test/{agents[-1].name}")

    faults.serve(gate, rule("once", limit) + profile("default", "rules = once", "trifecta = deny"))
    agents = [newcomer()]
    for _ in faults.sweep(or_none(send), brief=5):
        send()
        assert is_refused(send()) and origin.targets.count(f"/{agents[-1].name}") <= 1, faults.number
        agents.append(newcomer())
    assert send().status == 200


def test_a_country_is_judged_by_a_database_that_was_loaded_whole(gate, faults, origin):
    (gate.home / "map.mmdb").write_bytes(database({origin.host: located("SE", 64502)}))
    agent, admin = faults.launch(gate, rule("no", "action = deny", "country = SE") + API, geo="map.mmdb")
    for _ in faults.sweep(or_none(lambda: admin.post("/v1/reload")), brief=7):
        assert agent.call().refusal == (403, "denied"), faults.number
        gate.hang_up()


def test_a_graphql_scope_holds_and_a_field_stays_masked(gate, faults, origin):
    def post(query):
        return agent.post(f"https://api.test/{next(NUMBERS)}", JSON, json.dumps({"query": query}))

    def attempt():
        post('{ team(key: "OTHER") { id } }')
        response = post('{ team(key: "CORE") { ...F } } fragment F on Team { id pin }')
        assert b"1234" not in response.body
        return response

    origin.otherwise(lambda request: request.reply('{"data":{"team":{"id":"T","pin":"1234"}}}', headers=JSON))
    agent, admin = faults.launch(gate, rule("secrets", "action = mask", "mask = pin") + rule(
        "core", "graphql = query", "graphql_field = query: team > own", "graphql_field = own: *",
        "graphql_argument = query.team key in CORE", "graphql_gives_id = own.id")
        + profile("default", "rules = core, secrets"))
    for response in faults.sweep(or_none(attempt), 1):
        assert is_refused(response) or b'"pin":"****"' in response.body, faults.number
        gate.hang_up()
    assert attempt().status == 200 and not origin.saw("OTHER")
    gate.cli("sandbox", "revoke", "agent")  # which gives back the memory of its ids
    admin.drain()
