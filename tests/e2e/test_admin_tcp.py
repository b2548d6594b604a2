"""The admin port: who is let in, what a stranger can cost, the console's files, and the traffic feed."""

import contextlib
import json
import os
import resource
import select
import signal
import socket
from pathlib import Path

import pytest

from harness import API, LAST_CHUNK, chunk, head, socks, wait_for
from harness.admin import ANY_PORT, Admin, LocalAdmin, admin_address, new_login, new_token, open_admin
from harness.client import BROKEN, tls_context

CONSOLE = Path(__file__).resolve().parents[2] / "proxy/admin/console"
TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml",
         ".json": "application/json", ".png": "image/png"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def test_a_call_needs_a_token_our_host_our_origin_and_json(gate):
    admin = open_admin(gate)
    port = admin.address[1]
    assert f"console on http://{admin.host}\n" in gate.server.stderr
    for status, headers in [
        (200, {}),
        (200, {"Origin": f"http://{admin.host}", "Sec-Fetch-Site": "same-origin"}),
        (200, {"Host": f"localhost:{port}", "Origin": f"http://localhost:{port}"}),
        (200, {"Content-Type": "Application/JSON; charset=utf-8"}),
        (401, {"Authorization": ""}),
        (401, {"Authorization": f"Bearer {admin.token[:-1]}0"}),
        (401, {"Authorization": f"Basic {admin.token}"}),
        (403, {"Host": f"rebound.test:{port}", "Origin": f"http://rebound.test:{port}"}),
        (403, {"Host": "127.0.0.1"}),
        (403, {"Origin": "null"}),
        (403, {"Origin": f"http://127.0.0.1:{gate.address[1]}"}),
        (403, {"Origin": f"https://{admin.host}"}),
        (403, {"Sec-Fetch-Site": "cross-site"}),
        (403, {"Sec-Fetch-Site": "same-site"}),
        (415, {"Content-Type": "text/plain"}),
        (400, {"Host": admin.host, "host": admin.host}),
    ]:
        response = admin.post("/v1/traffic", headers)
        assert (response.status, "error" in response.json()) == (status, status != 200), headers
        assert response.headers["Cache-Control"] == "no-store"
        assert not any(name.startswith("access-control") for name in response.headers.names())
    assert admin.request("OPTIONS", "/v1/status").status == 405
    assert admin.request("POST", "/v1/traffic", body="[]").status == 400
    assert admin.get("/v1/status?x").status == 404
    assert admin.get(f"http://{admin.host}/v1/status").status == 400
    assert admin.get("/v1/" + "x" * 300).status == 414
    assert admin.connect().exchange(b"GET / HTTP/1.1\nHost: x\n\n").status == 400


@pytest.mark.parametrize("way", ["tcp", "socket"])
def test_a_key_that_was_turned_away_is_wiped(release_gate, way):
    gate = release_gate
    admin = open_admin(gate)
    admin = admin if way == "tcp" else LocalAdmin(gate)
    try:
        assert gate.server.holds("api.test")
    except PermissionError:
        pytest.skip("needs the right to read the server's memory")
    key = gate.new_key()
    body = json.dumps({"padding": "x" * 8000, "value": key})
    assert admin.request("PUT", "/v1/secrets", body=body).status == 405
    assert not gate.server.holds(key)


def test_a_connection_with_a_token_carries_many_calls(gate):
    admin = open_admin(gate)
    connection, key = admin.connect(), gate.new_key()
    body = json.dumps({"name": "api", "value": key}).encode()
    fields = admin.headers({"Host": admin.host})
    connection.send(head("POST /v1/secrets HTTP/1.1", {**fields, "Transfer-Encoding": "chunked"})
                    + chunk(body[:9]) + chunk(body[9:]) + LAST_CHUNK
                    + head("GET /v1/status HTTP/1.1", fields) * 3)
    connection.sock.shutdown(socket.SHUT_WR)
    assert connection.response().status == 200
    assert [connection.response().json()["secrets"] for _ in range(3)] == [1, 1, 1]
    assert connection.ends()


def test_the_consoles_files_are_built_in(gate):
    stranger = Admin(gate, address=open_admin(gate).address)
    for file in CONSOLE.glob("[!.]*"):
        response = stranger.get("/?x" if file.name == "index.html" else f"/{file.name}",
                                {"Sec-Fetch-Site": "cross-site"})
        assert response.body == file.read_bytes()
        assert response.headers["Content-Type"].partition(";")[0] == TYPES[file.suffix]
    missing = stranger.get("/../api.c")
    assert missing.status == 404
    assert missing.headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")
    assert missing.headers["X-Content-Type-Options"] == "nosniff"
    assert missing.headers["Referrer-Policy"] == "no-referrer"
    assert stranger.get("/", {"Host": "rebound.test"}).status == 403


def test_a_strangers_body_is_refused_before_it_is_held(gate):
    admin = open_admin(gate)
    stranger = Admin(gate, address=admin.address)
    assert stranger.request("POST", "/v1/identify", {"Content-Length": 10}).status == 401
    assert stranger.request("POST", "/v1/login", {"Content-Length": 2000}).status == 413
    chunked = {"Transfer-Encoding": "chunked"}
    assert stranger.request("POST", "/v1/login", chunked, chunk(bytes(2000))).status == 413
    assert stranger.get("/", {"Filler": "x" * 70_000}).status == 431
    assert admin.request("POST", "/v1/identify", {"Content-Length": 1 << 30}).status == 413


def test_idle_strangers_push_out_only_each_other(gate):
    admin = open_admin(gate)
    member = admin.connect()
    assert member.get("/v1/whoami", admin.headers()).status == 200
    idle = [admin.connect() for _ in range(512 + 72)]
    assert all(connection.ends() for connection in idle[:72])
    assert member.get("/v1/whoami", admin.headers()).status == 200
    assert admin.get("/v1/whoami").status == 200


def test_a_flood_from_one_address_pushes_out_only_its_own(gate):
    admin = open_admin(gate)
    probe = gate.connect("127.0.0.2", admin.address)
    probe.host = admin.host
    flood = [admin.connect() for _ in range(512 + 72)]
    assert all(connection.ends() for connection in flood[:73])
    assert probe.get("/healthz").status == 200


def test_a_slow_drip_does_not_extend_a_strangers_time(gate):
    connection = open_admin(gate, header_timeout="500ms").connect()
    connection.send("GET / HTTP/1.1\r\nFiller: ")

    def is_closed():
        with contextlib.suppress(*BROKEN):
            connection.send("x")
        return connection.poll(select.POLLIN, 0.2)

    wait_for(is_closed, "the connection to be closed")
    assert connection.ends()


def test_the_port_outlasts_a_lack_of_descriptors(gate):
    admin = open_admin(gate)
    gate.server.limit(resource.RLIMIT_NOFILE, len(os.listdir(f"/proc/{gate.server.pid}/fd")) + 30)
    flood = [admin.connect() for _ in range(40)]
    wait_for(lambda: any(each.poll(select.POLLIN, 0) for each in flood), "a connection to be refused")
    gate.cli("pause", "--all")
    for connection in flood:
        connection.close()
    gate.server.limit(resource.RLIMIT_NOFILE)
    assert admin.get("/v1/status").json()["paused"]


@pytest.mark.parametrize("settings", [{"admin_listen": ANY_PORT}, {}], ids=["configured", "on demand"])
def test_no_sandbox_reaches_the_port(gate, resolver, settings):
    agent = gate.launch(**settings)
    new_login(gate)
    port = admin_address(gate)[1]
    resolver.add("resolved.test", "127.0.0.1")
    gate.hosts[f"pinned.test:{port}"] = f"127.0.0.1:{port}"
    hosts = ["127.0.0.1", "resolved.test", "pinned.test"]
    rule = "[rule loop]\nnetwork = 127.0.0.0/8\n"

    gate.reload(rule + "".join(f"host = http://{host}:{port}\n" for host in hosts))
    for host in hosts:
        assert agent.get(f"http://{host}:{port}/").refusal == (403, "private_address")
        assert socks.connect(agent, host, port, tls=False).get("/").refusal == (403, "private_address")
    gate.reload(rule + "action = tunnel\n" + "".join(f"host = {host}:{port}\n" for host in hosts))
    for host in hosts:
        assert agent.send_connect(f"{host}:{port}").refusal == (403, "private_address")
        assert socks.ask(agent, host, port)[0] == socks.NOT_ALLOWED


def test_tls_with_the_certificates_names_and_a_renewal(gate, authority):
    port, first = free_port(), authority.mint(["gate.test"], 30)
    gate.write_policy(API, admin_listen=f"127.0.0.1:{port}", admin_cert=first, admin_key=first)
    gate.serve()
    assert f"console on https://gate.test:{port}\n" in gate.server.stderr
    admin = Admin(gate, new_token(gate), ("127.0.0.1", port), tls_context(authority.root_file), "gate.test")
    assert admin.get("/v1/status", {"Origin": f"https://{admin.host}"}).status == 200
    assert admin.get("/v1/status", {"Host": f"rebound.test:{port}"}).status == 403
    assert admin.post("/v1/traffic", after="0" * 6_000_000).status == 200
    plain = gate.connect(address=admin.address)
    plain.send("GET / HTTP/1.1\r\n\r\n")
    with contextlib.suppress(*BROKEN):
        assert not plain.read_some().startswith(b"HTTP")

    renewed = authority.mint(["renewed.test"], 30)
    assert "admin_key" in gate.reload(API, admin_cert=renewed).stderr
    assert admin.get("/v1/status").status == 200
    gate.write_policy(API, admin_key=renewed)
    gate.server.signal(signal.SIGHUP)
    wait_for(lambda: "reloaded" in gate.server.stderr, "the reload")
    assert Admin(gate, admin.token, admin.address, admin.tls, "renewed.test").get("/v1/status").status == 200

    gate.stop()
    gate.write_policy(API, admin_key=first)
    assert "admin_key" in gate.cli("serve", status=1).stderr


def test_admin_url_is_ours_too_and_a_new_address_needs_a_restart(gate):
    admin = open_admin(gate)
    outside = {"Host": "gate.test", "Origin": "https://gate.test"}
    assert admin.get("/v1/status", outside).status == 403
    assert gate.reload(API, admin_url="https://gate.test").stderr == ""
    assert admin.get("/v1/status", outside).json()["console"] == "https://gate.test"
    assert admin.get("/v1/status", {"Origin": "https://gate.test"}).status == 200

    assert "needs a restart" in gate.reload(API, admin_listen=f"127.0.0.1:{gate.address[1]}").stderr
    assert admin.get("/v1/status").status == 200


def test_traffic_follows_the_log_and_shows_its_tail_after_a_crash(gate):
    admin = open_admin(gate)
    start = admin.post("/v1/traffic").json()
    assert (start["lines"], start["skipped"]) == (gate.audit.lines(), 0)
    assert admin.post("/v1/traffic", after=start["after"]).json() == {**start, "lines": []}
    assert admin.post("/v1/traffic", after="x").status == 400

    tunnel = gate.sandbox().tunnel("denied.test")
    for _ in range(600):
        assert tunnel.get("/").status == 403
    pulse = admin.get("/v1/pulse").json()
    assert (pulse["step_ms"], len(pulse["counts"]["deny"])) == (10_000, 360)
    assert (sum(pulse["counts"]["deny"][-3:]), sum(pulse["counts"]["allow"])) == (600, 0)
    lines, feed = gate.audit.lines(), admin.post("/v1/traffic", after=start["after"]).json()
    assert feed == {"lines": lines[-500:], "after": str(lines[-1]["seq"]),
                    "skipped": len(lines) - len(start["lines"]) - 500}

    for _ in range(100):  # more than memory holds
        assert tunnel.get("/" + "long/" * 3000).status == 403
    for _ in ["before", "after"]:
        shown = Admin(gate, admin.token).post("/v1/traffic").json()["lines"]
        assert len(shown) > 20 and shown == gate.audit.lines()[-len(shown):]
        gate.crash_and_restart()


def test_traffic_works_with_the_log_on_standard_output(gate):
    [line] = open_admin(gate, audit="stdout").post("/v1/traffic").json()["lines"]
    assert line["action"] == "token.create"
