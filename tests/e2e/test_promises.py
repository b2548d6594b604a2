"""The eight promises of the design. Each test is named after the promise that it holds keygate to."""

import contextlib
import re
import time
from pathlib import Path
from urllib.parse import quote

import pytest

from harness import API, OPEN, TWO_APIS, Authority, api_with, chunk, head, hygiene, let_time_pass, wait_for
from harness.client import BROKEN, tls_context

# 1. One reading


def test_one_reading_what_is_sent_is_written_afresh(gate, origin):
    tunnel = gate.launch(OPEN).tunnel()
    response = tunnel.exchange(
        b"POST https://api.test/x HTTP/1.1\r\nHost: api.test\r\nTransfer-Encoding:\t Chunked \r\n\r\n"
        b"0003;note=smuggled\r\nabc\r\n0\r\n\r\n")
    assert response.status == 200
    assert (origin.last.target, origin.last.body) == ("/x", b"abc")
    assert origin.last.headers["Transfer-Encoding"] == "chunked"


@pytest.mark.parametrize("requests_before", [0, 1])
@pytest.mark.parametrize("target, host", [
    ("/", "other.test"), ("/", "api.test:8443"), ("https://other.test/", "api.test"),
    ("https://other.test/", "other.test"),
])
def test_one_reading_connect_and_host_agree_on_every_request(gate, origin, requests_before, target, host):
    tunnel = gate.launch(TWO_APIS).tunnel("api.test")
    for _ in range(requests_before):
        assert tunnel.get("/").status == 200
    assert tunnel.get(target, {"Host": host}).refusal == (400, "host_mismatch")
    assert len(origin.requests) == requests_before


@pytest.mark.parametrize("host", ["api.test", "other.test"])
def test_one_reading_connect_and_sni_agree(gate, origin, host):
    tunnel = gate.launch(TWO_APIS).tunnel("api.test", tls=False)
    tunnel.start_tls(tls_context(), "other.test")
    assert tunnel.get("/", {"Host": host}).refusal == (400, "host_mismatch")
    assert origin.connections == 0


def test_one_reading_sni_is_checked_on_a_resumed_session(gate, origin):
    agent, context = gate.launch(TWO_APIS), tls_context()
    first = agent.tunnel("api.test", tls=False)
    first.start_tls(context, "api.test")
    assert first.get("/first").status == 200
    second = agent.tunnel("api.test", tls=False)
    second.start_tls(context, "other.test", session=first.sock.session)
    assert second.get("/second").refusal == (400, "host_mismatch")
    assert origin.targets == ["/first"]

# 2. One door


def test_one_door_judges_each_request_on_a_connection(gate, origin):
    tunnel = gate.launch(api_with(rule="method = GET")).tunnel()
    assert tunnel.get("/read").status == 200
    assert tunnel.request("DELETE", "/thing").refusal == (403, "no_rule")
    assert origin.targets == ["/read"]


def test_one_door_stops_a_forbidden_post_written_with_an_allowed_get(gate, origin):
    tunnel = gate.launch(api_with(rule="method = GET")).tunnel()
    tunnel.send(head("GET /read HTTP/1.1", {"Host": "api.test"})
                + head("POST /write HTTP/1.1", {"Host": "api.test", "Content-Length": 2}) + b"hi")
    assert tunnel.response().status == 200
    assert tunnel.response().refusal == (403, "no_rule")
    assert origin.targets == ["/read"]


def test_one_door_looks_once_more_before_it_sends(gate, origin):
    """The rule ends while the origin is dialled, which ends before a tick is likely to see that."""
    agent, end = gate.launch(), int(time.time()) + 3
    gate.reload(api_with(rule=f"until = {time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime(end))}"))
    origin.accepting.clear()
    tunnel = agent.tunnel()
    tunnel.send_request("GET", "/", agent.auth())
    let_time_pass(end - time.time())
    origin.accepting.set()
    assert tunnel.response().refusal == (403, "no_rule") and origin.requests == []


def test_one_door_explain_and_the_proxy_decide_alike(gate):
    agent = gate.launch(api_with(rule="method = GET, POST\npath = /v1/**") + """
        [rule no-admin]
        host = api.test
        path = /v1/admin/**
        action = deny
    """)
    decisions = set()
    for method, url in [
        ("GET", "https://api.test/v1/a"), ("POST", "https://api.test/v1/a"),
        ("DELETE", "https://api.test/v1/a"), ("GET", "https://api.test/v1/admin/a"),
        ("GET", "https://api.test/v1/../a"), ("GET", "http://api.test/v1/a"),
    ]:
        agent.request(method, url)
        logged, explained = gate.audit.last(event="request"), gate.explain("--sandbox", "agent", method, url)
        for field in ["decision", "code", "rule"]:
            assert explained.get(field) == logged.get(field), (method, url)
        decisions.add(logged.get("code"))
    assert decisions == {None, "no_rule", "denied", "ambiguous_path"}

# 3. Nothing before the decision


def test_nothing_before_the_decision_no_query_and_no_connection_for_a_denied_name(gate, origin, resolver):
    agent = gate.launch()
    for url in ["https://data.denied.test/", "http://data.denied.test/", "https://denied.test/"]:
        assert agent.get(url).refusal == (403, "no_rule")
    gate.stop()
    assert (resolver.queries, origin.connections) == ([], 0)


def test_nothing_before_the_decision_a_tunnel_alone_dials_nothing(gate, origin):
    tunnel = gate.launch(api_with(rule="path = /allowed")).tunnel()
    assert tunnel.get("/forbidden").refusal == (403, "no_rule")
    gate.stop()
    assert origin.connections == 0


def test_nothing_before_the_decision_the_checked_address_is_the_dialled_one(gate, origins, resolver):
    permitted = origins(host="127.0.0.2")
    forbidden = origins(host="127.0.0.3", port=permitted.port)
    agent = gate.launch(f"[rule moving]\nhost = moving.test:{permitted.port}\nnetwork = 127.0.0.2/32")
    resolver.add("moving.test", "127.0.0.2")
    permitted.accepting.clear()
    tunnel = agent.tunnel("moving.test", permitted.port)
    tunnel.send_request("GET", "/first")
    wait_for(lambda: permitted.connections, "the first address to be dialled")
    resolver.add("moving.test", "127.0.0.3")
    permitted.accepting.set()
    assert tunnel.response().status == 200
    assert tunnel.get("/second").refusal == (403, "private_address")
    assert (permitted.targets, forbidden.connections) == (["/first"], 0)


def test_nothing_before_the_decision_redirects_go_back_to_the_client(gate, origin):
    origin.on("/old", lambda request: request.reply(b"", 302, {"Location": "https://api.test/new"}))
    response = gate.launch().call(path="/old")
    assert (response.status, response.headers["Location"]) == (302, "https://api.test/new")
    assert origin.targets == ["/old"]

# 4. Keys stay put


def test_keys_stay_put_only_the_origin_sees_the_key(gate, origin):
    agent = gate.launch(api_with(credential="in = header:Authorization, query:key"))
    origin.on("/reset", lambda request: request.reset())
    answers = [agent.call(), agent.get(f"https://api.test/reset?key={agent.placeholder()}")]
    assert [answer.status for answer in answers] == [200, 502]
    assert all(request.holds(gate.keys["api"]) for request in origin.requests)
    seen = f"{agent.env} {[(answer.headers, answer.body) for answer in answers]}"
    hygiene.assert_absent(gate.every_key, seen.encode(), "what the sandbox saw")
    hygiene.assert_no_key_on_disk(gate)


def test_keys_stay_put_a_rule_cannot_send_a_key_to_an_unbound_host(gate, origin):
    agent = gate.launch("""
        [credential api]
        host = api.test
        [rule wide]
        host = *.test
        credential = api
    """)
    assert agent.get("https://other.test/", agent.auth()).refusal == (403, "credential_not_allowed")
    assert origin.requests == []


def test_keys_stay_put_never_without_tls(gate, origin):
    agent = gate.launch(api_with(rule="host = http://api.test"))
    assert agent.get("http://api.test/", agent.auth()).refusal == (403, "credential_not_allowed")
    assert agent.tunnel(port=80, tls=False).get("/", agent.auth()).refusal == (403, "credential_not_allowed")
    assert origin.requests == []


def test_keys_stay_put_never_with_trace(gate, origin):
    agent = gate.launch()
    assert agent.request("TRACE", "https://api.test/", agent.auth()).refusal[0] == 403
    assert origin.requests == []


def test_keys_stay_put_out_of_core_dumps_and_its_own_users_reach(release_laptop):
    release_laptop.open()
    process = Path(f"/proc/{release_laptop.server.pid}")
    assert re.search(r"Max core file size +0 +0 ", (process / "limits").read_text())
    assert "Permission denied" in release_laptop.execute(["cat", process / "maps"], status=1).stderr


def test_keys_stay_put_out_of_the_log_though_an_agent_has_learned_one(gate):
    agent, key = gate.launch(), gate.keys["api"]
    assert agent.get(f"https://denied.test/a/{key}/%{ord(key[0]):x}{key[1:]}?{key}=1").status == 403
    line = gate.audit.last(event="request")
    assert (line["path"], line["query_names"]) == ("/a" + f"/{'*' * len(key)}" * 2, ["*" * len(key)])


@pytest.mark.parametrize("key", ["made-up1", r"made-up/%41+\u0041&amp;=", "made-up-" + "7Qm2" * 40])
def test_keys_stay_put_out_of_the_log_of_a_profile_with_many(gate, key):
    names = [f"c{number}" for number in range(9)]
    sections = "".join(f"[credential {name}]\nhost = {name}.test\n"
                       f"[rule {name}]\nhost = {name}.test\ncredential = {name}\n" for name in names)
    gate.write_policy(f"{sections}[profile default]\nrules = {', '.join(names)}\n")
    gate.serve()
    gate.add_secret("c7", key=key)
    assert gate.sandbox().get(f"https://denied.test/?x{quote(key, safe='')}y=1").status == 403
    assert gate.audit.last(event="request")["query_names"] == [f"x{'*' * len(key)}y"]

# 5. Revoked means now


def test_revoked_means_now_between_two_requests_in_one_tunnel(gate, origin):
    agent = gate.launch()
    tunnel = agent.tunnel()
    assert tunnel.get("/before", agent.auth()).status == 200
    gate.cli("secret", "revoke", "api")
    assert tunnel.get("/after", agent.auth()).refusal == (403, "credential_revoked")
    assert origin.targets == ["/before"]


@pytest.mark.parametrize("framing", [{"Content-Length": 1 << 40}, {}], ids=["length", "until-close"])
def test_revoked_means_now_unsent_bytes_are_discarded(gate, origin, framing):
    def endless(request):
        request.send(head("HTTP/1.1 200 OK", framing))
        while True:
            request.send(bytes(1 << 16))

    origin.on("/download", endless)
    agent = gate.launch()
    download = agent.get("https://api.test/download", agent.auth(), stream=True)
    download.read(1 << 16)
    assert gate.json("secret", "revoke", "api")["streams_cut"] == 1
    assert download.connection.is_reset()
    assert download.ends_with_error()
    wait_for(lambda: origin.closed_connections, "the origin's connection to end")


def test_revoked_means_now_for_a_request_that_was_waiting_for_its_origin(gate, origin):
    agent = gate.launch()
    origin.accepting.clear()
    tunnel = agent.tunnel()
    tunnel.send_request("GET", "/", agent.auth())
    wait_for(lambda: origin.connections, "the origin to be dialled")
    gate.cli("secret", "revoke", "api")
    origin.accepting.set()
    assert tunnel.response().refusal == (403, "credential_revoked")
    gate.stop()
    assert origin.requests == []


def test_revoked_means_now_expiry_cuts_by_itself(gate, origin):
    origin.feed()
    agent = gate.launch()
    gate.rotate_secret("api", "--expires", "4s")
    expired_by = time.monotonic() + 4
    assert agent.listen().ends_with_error()
    assert time.monotonic() < expired_by + 2
    assert agent.call().refusal == (403, "credential_expired")
    gate.crash_and_restart()
    assert agent.call().refusal == (403, "credential_expired")


@pytest.mark.parametrize("store_alone", [False, True])
def test_revoked_means_now_and_survives_kill_9(gate, origin, store_alone):
    agent = gate.launch()
    gate.cli("secret", "revoke", "api")
    if store_alone:
        (gate.home / "revocations").unlink()
    gate.crash_and_restart()
    assert agent.call().refusal == (403, "credential_revoked")
    assert origin.requests == []

# 6. Fail closed


def test_fail_closed_without_an_audit_log(gate, origin):
    agent = gate.launch()
    with gate.audit.unwritable():
        assert agent.call().refusal == (503, "audit_unavailable")
        assert origin.requests == []
    wait_for(lambda: agent.call().status == 200, "service to return")


@pytest.mark.parametrize("fault", ["wrong name", "expired", "unknown root"])
def test_fail_closed_without_a_verified_origin(gate, origins, authority, tmp_path, fault):
    signer = Authority(tmp_path, "Unknown root") if fault == "unknown root" else authority
    impostor = origins(context=signer.server_context(
        "other.test" if fault == "wrong name" else "api.test", days_left=-1 if fault == "expired" else 1))
    gate.hosts["api.test"] = impostor.address
    assert gate.launch().call().refusal == (502, "upstream_tls")
    assert impostor.requests == []


def test_fail_closed_without_a_readable_body(gate, origin):
    agent = gate.launch(api_with(credential="in = json:/key"))
    response = agent.post("https://api.test/", {"Content-Type": "application/json"},
                          '{"key": "%s", ' % agent.placeholder())
    assert response.refusal == (403, "uninspectable_body")
    assert origin.requests == []


@pytest.mark.parametrize("name", ["store.db", "master.key"])
def test_fail_closed_without_its_state(gate, name):
    gate.add_secret()
    path = gate.home / name
    original = path.read_bytes()
    path.write_bytes(b"damaged")
    assert "listening" not in gate.cli("serve", status=1).stderr
    path.write_bytes(original)

# 7. Everything is bounded


def test_everything_is_bounded_a_stalled_origin_pushes_back_on_the_client(gate, origin):
    origin.on("/stalled", lambda request: request.stall(), read_body=False)
    tunnel = gate.launch().tunnel()
    tunnel.send_request("POST", "/stalled", {"Content-Length": 1 << 30})
    tunnel.sock.settimeout(1)
    with pytest.raises(TimeoutError):
        for _ in range(256):  # MiB: well over what the kernel's socket buffers hold.
            tunnel.send(bytes(1 << 20))
    gate.cli("sandbox", "revoke", "agent")


def test_everything_is_bounded_a_held_body_has_a_cap(gate, origin):
    agent = gate.launch(api_with(credential="in = json:/key"), max_inspect="64k")
    tunnel = agent.tunnel()
    tunnel.send_request("POST", "/", {"Content-Type": "application/json", "Transfer-Encoding": "chunked"})
    with contextlib.suppress(*BROKEN):
        tunnel.send(chunk(b'{"text": "' + b"x" * 70_000))
    assert tunnel.response().refusal == (403, "uninspectable_body")
    assert origin.requests == []


def test_everything_is_bounded_one_sandbox_cannot_starve_another(gate, origin):
    feed = origin.feed()
    greedy = gate.launch(API + "[profile default]\nrules = api\nmax_connections = 4")
    streams = [greedy.listen() for _ in range(4)]
    assert greedy.call().refusal == (503, "overloaded")
    assert gate.sandbox("modest").call().status == 200
    feed.finish()
    for stream in streams:
        assert not stream.ends_with_error()
        stream.connection.close()
    wait_for(lambda: greedy.call().status == 200, "closed connections to stop counting")

# 8. Sandboxes reach only origins


@pytest.mark.parametrize("host", ["127.0.0.1", "resolved.test", "pinned.test"])
def test_sandboxes_reach_only_origins_never_keygates_own_port(gate, resolver, host):
    agent = gate.launch()
    port = gate.address[1]
    resolver.add("resolved.test", "127.0.0.1")
    gate.hosts[f"pinned.test:{port}"] = f"127.0.0.1:{port}"
    gate.reload(f"[rule loop]\nhost = {host}:{port}, http://{host}:{port}\nnetwork = 127.0.0.0/8")
    assert agent.get(f"http://{host}:{port}/").refusal == (403, "private_address")
    assert agent.get(f"https://{host}:{port}/").refusal == (403, "private_address")


def test_sandboxes_reach_only_origins_never_each_others_placeholders(gate, origin):
    victim, thief = gate.launch(), gate.sandbox("thief")
    assert thief.get("https://api.test/", victim.auth()).refusal == (403, "foreign_credential")
    assert origin.requests == []
    assert victim.call().status == 200


def test_sandboxes_reach_only_origins_never_each_others_connections(gate, origin):
    one, another = gate.launch(workers=1), gate.sandbox("another")
    for agent in [one, another, one, another]:
        assert agent.call().status == 200
    assert [request.connection for request in origin.requests] == [1, 2, 1, 2]
