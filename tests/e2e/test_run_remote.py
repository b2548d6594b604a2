"""`keygate run --server`: the jail is on a laptop, and all else on a server or a fleet."""

import contextlib
import json
import re
import signal

import pytest

from harness import API, api_with, wait_for
from harness.admin import ANY_PORT, Admin, admin_address, new_token
from harness.company import Balancer, developer_token, point
from harness.jail import Reader, python
from harness.ports import closed_port
from harness.rules import profile, rule
from harness.tcp import Listener, read_exactly
from harness.waiting import let_time_pass

STREAM = 'curl -sSN --http1.1 -H "Authorization: Bearer $API" https://api.test/events'


@pytest.fixture
def balancers():
    """Starts one more balancer a call."""
    with contextlib.ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(contextlib.closing(Balancer(*arguments)))


def serve(gate, laptop, authority, policy=API, **settings):
    pair = authority.mint(["127.0.0.1"], 30)
    gate.write_policy(policy, admin_listen=ANY_PORT, admin_cert=pair, admin_key=pair, **settings)
    gate.serve()
    point(laptop, f"https://127.0.0.1:{admin_address(gate)[1]}", developer_token(gate, "ann"), authority)
    return gate.add_secret()


def serve_fleet(fleet, laptop, authority, balancers, **settings):
    pair = authority.mint(["127.0.0.1"], 30)
    nodes = fleet.launch(admin_cert=pair, admin_key=pair, **settings)
    balancer = balancers(node.admin_address for node in nodes)
    point(laptop, f"https://{balancer.address}", developer_token(nodes[0], "ann"), authority)


def start_stream(jail):
    jail.send(STREAM)
    jail.output.expect("data: first")


def state(node, name):
    return node.listed("sandbox", name)["state"]


def test_a_run_from_start_to_end(gate, laptop, origin, authority):
    key = serve(gate, laptop, authority)
    secret = "sk-" + "q7Zp" * 10
    laptop.write("project/.env", f"OPENAI_API_KEY={secret}\n")
    laptop.outside("git init -q . && git config user.name Ann && git config user.email ann@acme.example")
    origin.on("/large", lambda request: request.reply(bytes(8 << 20)))
    with laptop.jail() as jail:
        assert jail.call() == "200" and origin.last.headers["Authorization"] == f"Bearer {key}"
        assert jail.call(flags="--noproxy '*' --http1.1") == "200"
        assert jail.call(flags="-x socks5h://127.0.0.1:3128") == "200"
        assert jail.curl("https://denied.test/") == jail.curl("http://denied.test/") == "403 no_rule"
        assert jail.sh("curl -sS https://api.test/large | (sleep 0.2; wc -c)") == str(8 << 20)
        assert secret not in jail.sh("cat .env")
        variables = jail.variables()
        assert not {key, laptop.env["KEYGATE_TOKEN"]} & set(variables.values())
        assert state(gate, variables["KEYGATE_SANDBOX"]) == "active"
        jail.sh("echo work > file && git add file && git commit -qm Work")
    assert "Requests: 4 allowed, 2 blocked." in jail.messages and "lack" not in jail.messages
    assert laptop.outside("git log --format=%s") == "Work"
    assert state(gate, variables["KEYGATE_SANDBOX"]) == "ended"
    assert gate.audit.last(event="request")["owner"] == "ann"
    assert [path.name for path in laptop.home.rglob("*") if path.is_file()] == []


def test_a_run_goes_on_through_a_restart_of_its_server(gate, laptop, origin, authority, thorough):
    serve(gate, laptop, authority, run_lease="6s" if thorough else "90s")
    feed = origin.feed()
    with laptop.jail() as jail:
        start_stream(jail)
        gate.hand_over_server()
        let_time_pass(7.2 if thorough else 0)  # A lease, and the old process's next look at it.
        feed.send(b"data: last\n\n")
        feed.finish()
        assert jail.receive() == (0, "data: last") and jail.call() == "200"
    assert len(gate.audit.lines(action="sandbox.end")) == 1
    assert "Requests: 1 allowed" in jail.messages
    assert "lack the requests of a node that has restarted" in jail.messages


def test_the_old_process_goes_by_the_lease_that_the_new_one_renews(gate, origin):
    origin.feed()
    agent = gate.launch(admin_listen=ANY_PORT, run_lease="1h")
    ann = Admin(gate, developer_token(gate, "ann"))
    login, link = ann.post("/v1/runs", name="app").json()["login"], ann.connect()
    link.send_request("POST", "/v1/link/connect", ann.headers(), json.dumps({"login": login}))
    assert " 101 " in link.read_line()
    link.read_fields()
    link.host = "api.test"
    assert link.request("CONNECT", "api.test:443", {"Host": "api.test:443"}).status == 200
    link.start_tls(agent.tls, "api.test")
    stream = link.request("GET", "/events", stream=True)
    gate.hand_over_server()
    gate.reload(API, run_lease="1s")
    assert stream.status == ann.post("/v1/runs/renew", login=login).status == 200
    assert stream.ends_with_error()


def test_the_jail_reaches_neither_the_admin_api_nor_the_servers_loopback(gate, laptop, authority):
    serve(gate, laptop, authority, API + rule("any", "host = *") + profile("default", "rules = api, any"))
    token = laptop.env.pop("KEYGATE_TOKEN")
    laptop.env["KEYGATE_TOKEN_FILE"] = str(file := laptop.write("tokens/token", token))
    with contextlib.closing(Listener()) as service, laptop.jail() as jail:
        assert not jail.can_read(file)
        assert jail.curl("http://127.0.0.1:3128/v1/status").startswith("4")
        for target in [laptop.env["KEYGATE_SERVER"], f"https://host.keygate.internal:{service.port}",
                       f"https://jail.keygate.internal:{service.port}"]:
            assert jail.curl(f"{target}/v1/status", "--noproxy ''").startswith("403")
        assert not service.has_caller
    laptop.env["COPY"] = token
    assert "your admin token" in laptop.run("--env", "COPY", "true", status=1).stderr

    assert "its next version" in laptop.run("--ro", file.parent, "true", status=1).stderr
    assert "keygate's own" in laptop.run("--ro", file, "true", status=1).stderr
    for flag, variable in ("--token-file", "KEYGATE_TOKEN_FILE"), ("--server-ca", "KEYGATE_SERVER_CA"):
        (laptop.project / variable).symlink_to(laptop.env[variable])
        assert "the jail could replace" in laptop.run(flag, variable, "true", status=1).stderr


def test_ports_are_shared_on_the_laptop_until_a_revocation(gate, laptop, authority):
    serve(gate, laptop, authority)
    with closed_port() as free:
        published = free.getsockname()[1]
    with contextlib.closing(Listener()) as service, \
            laptop.jail("--forward", service.port, "--publish", published) as jail:
        jail.send(python(f"""
            import socket
            server = socket.create_server(("127.0.0.1", {published}))
            out = socket.create_connection(("127.0.0.1", {service.port}))
            out.sendall(b"ready")
            out.sendall(server.accept()[0].recv(5))
            out.recv(1)
            out.sendall(b"more")
            out.recv(1)"""))
        wire = service.accept()
        assert read_exactly(wire, 5) == b"ready"
        laptop.connect(address=("127.0.0.1", published)).send("hello")
        assert read_exactly(wire, 5) == b"hello"
        gate.cli("revoke", "--owner", "ann")
        wire.send(b"!")
        assert "ConnectionResetError" in jail.receive()[1]


def test_what_cannot_work_is_refused(gate, laptop, authority):
    profiles = profile("default", "rules = api", "ro = ~/notes") + profile("mighty")
    serve(gate, laptop, authority, API + profiles)
    notes = laptop.write("notes")
    assert laptop.run("test", "!", "-e", notes).stderr.count("do not apply") == 1
    for flags, status, said in [(["--no-jail"], 2, "cannot go with a server"),
                                (["--ceiling", "read", "--forward", 5432], 2, "could not hold them"),
                                (["--forward", admin_address(gate)[1]], 1, "keygate's own"),
                                (["--profile", "mighty"], 1, "may not use the profile"),
                                (["--owner", "bob"], 1, "you act as the owner 'ann'")]:
        assert said in laptop.run(*flags, "true", status=status).stderr
    assert {each["state"] for each in gate.json("sandbox", "list")} == {"ended"}


def test_a_name_is_one_developers_on_one_laptop(gate, laptop, authority):
    serve(gate, laptop, authority)
    laptop.write(laptop.program.parent / "claude", '#!/bin/sh\nfor last; do :; done; eval "$last"\n', 0o755)

    def run(script="true"):
        return tuple(laptop.run("claude", f"{script}; echo $KEYGATE_SANDBOX $API").stdout.split())

    first = run("touch ~/history")
    assert run("test -e ~/history || exit 1") == first
    laptop.env["KEYGATE_HOME"] = str(laptop.folder / "another-laptop")
    second = run()
    laptop.env["KEYGATE_TOKEN"] = developer_token(gate, "bob")
    assert len({*first, *second, *run()}) == 6


def test_a_rotated_ca_and_a_waiting_request_reach_the_laptop(gate, laptop, authority):
    rules = api_with(rule="path = /") + rule("asked", "host = api.test", "action = queue")
    serve(gate, laptop, authority, rules + profile("default", "rules = api, asked"))
    with laptop.jail() as jail:
        gate.cli("rotate", "ca", "--overlap", "none")
        call = "sleep 0.2; curl -sS https://api.test/ --cacert $SSL_CERT_FILE"
        wait_for(lambda: jail.attempt(call)[0] == 0, "the jail to trust the new CA")
        assert jail.curl("https://api.test/order", "--cacert $SSL_CERT_FILE -d one") == "403 queued"
        Reader(jail.process.stderr).expect("a request waits for a person")


def test_a_runs_login_serves_only_that_run(gate):
    gate.launch(admin_listen=ANY_PORT)
    ann, bob = (Admin(gate, developer_token(gate, owner)) for owner in ["ann", "bob"])
    nobody, ops = Admin(gate), Admin(gate, new_token(gate))

    def join(login):
        connection = nobody.connect()
        connection.send_request("POST", "/v1/link/connect", nobody.headers(), json.dumps({"login": login}))
        status = int(connection.read_line().split()[1])
        connection.read_fields()
        return status, connection

    first = ann.post("/v1/runs", name="app").json()
    status, old = join(first["login"])
    assert status == 101
    for caller, status in (nobody, 401), (bob, 403), (ann, 200):
        assert caller.post("/v1/runs/renew", login=first["login"]).status == status
    assert Admin(gate, first["login"]).get("/v1/whoami").status == 401
    proxy_url = ops.post(f"/v1/sandboxes/{first['name']}/env").json()["variables"]["HTTPS_PROXY"]
    assert join(re.search(r":(\w+)@", proxy_url)[1])[0] == join("")[0] == 410

    second = ann.post("/v1/runs", name="app").json()
    assert second["variables"] == first["variables"] and old.ends()
    assert join(first["login"])[0] == ann.post("/v1/runs/renew", login=first["login"]).status == 410
    assert nobody.post("/v1/link/end", login=first["login"]).status == 410

    for name, end in [("ended", lambda run: nobody.post("/v1/link/end", login=run["login"])),
                      ("revoked", lambda run: gate.cli("sandbox", "revoke", run["name"])),
                      ("expired", lambda run: wait_for(lambda: state(gate, run["name"]) != "active", "it"))]:
        run = ann.post("/v1/runs", name=name, ttl="300ms" if name == "expired" else "1h").json()
        end(run)
        assert ann.post("/v1/runs/renew", login=run["login"]).status == 409
        assert state(gate, run["name"]) == name


def test_a_run_outlasts_a_stop_and_ends_with_its_users_token(gate, laptop, origin, authority, balancers):
    serve(gate, laptop, authority, run_lease="1s")
    origin.feed()
    balancer = balancers([admin_address(gate)])
    with laptop.jail("--server", f"https://{balancer.address}") as jail:
        assert jail.call() == "200"
        gate.stop()
        jail.send(STREAM)
        gate.serve()
        balancer.nodes = [admin_address(gate)]
        jail.output.expect("data: first")
        gate.cli("token", "revoke", "ann")
        assert jail.receive()[0] != 0
        assert "keygate login" in jail.sh("curl -sS http://api.test/")
    assert "lack the requests of a node" in jail.messages and "was not renewed" in jail.messages


def test_a_fleet_behind_a_balancer_through_sleep_and_revocation(fleet, laptop, origin, authority, balancers):
    feed = origin.feed()
    serve_fleet(fleet, laptop, authority, balancers, run_lease="1500ms")
    with laptop.jail("--name", "app") as jail:
        name = jail.variables()["KEYGATE_SANDBOX"]
        calls = 0
        while not all(node.audit.lines(event="request") for node in fleet.nodes):
            assert jail.call() == "200" and (calls := calls + 1) < 20
        start_stream(jail)
        jail.process.send_signal(signal.SIGSTOP)
        wait_for(lambda: {state(node, name) for node in fleet.nodes} == {"asleep"}, "the lease to run out")
        feed.wait_until_open(0)
        jail.process.send_signal(signal.SIGCONT)
        assert jail.receive()[0] != 0
        assert jail.call() == "200"

        start_stream(jail)
        fleet.nodes[1].cli("revoke", "--owner", "ann")
        status, output = jail.receive()
        assert status != 0 and "reset" in output
        assert jail.call() == "403 sandbox_revoked"
    assert f"Requests: {calls + 3} allowed, 1 blocked." in jail.messages and "lack" not in jail.messages
    actions = [line["action"] for node in fleet.nodes for line in node.audit.lines(target=name)]
    assert {*actions} == {"sandbox.create", "sandbox.revive", "sandbox.end"} and len(actions) < 6

    laptop.env["KEYGATE_TOKEN"] = developer_token(fleet.nodes[0], "bob")
    with laptop.jail() as jail:
        assert jail.call() == "200"
        fleet.nodes[0].kill()
        assert [jail.call() for _ in range(3)] == ["200"] * 3


@pytest.mark.timeout(900)
def test_a_crowd_of_laptops_through_restarts_and_a_revocation(fleet, release_laptop, origin, authority,
                                                              balancers, thorough):
    laptop, feed, jails = release_laptop, origin.feed(), []
    serve_fleet(fleet, laptop, authority, balancers)
    tokens = [developer_token(fleet.nodes[0], f"user{number}") for number in range(200 if thorough else 2)]
    for token in tokens:
        laptop.env["KEYGATE_TOKEN"] = token
        jails.append(laptop.jail())
        start_stream(jails[-1])
    for node in fleet.nodes:
        node.hand_over_server()
    fleet.nodes[1].cli("revoke", "--owner", "user0")
    revoked, *others = jails
    assert revoked.receive()[0] != 0

    let_time_pass(95 if thorough else 0)  # Longer than a lease.
    feed.send(b"data: last\n\n")
    feed.finish()
    for jail in others:
        assert jail.receive() == (0, "data: last") and jail.call() == "200"
    for jail in jails:
        assert "has ended" in jail.end() or jail is revoked


def test_a_run_leaves_a_frozen_node_for_the_next_address(gate, laptop, authority, balancers, thorough):
    pair = authority.mint(["localhost"], 30)
    gate.launch(admin_listen=ANY_PORT, admin_cert=pair, admin_key=pair)
    first = balancers([admin_address(gate)])
    balancers([admin_address(gate)], "::1", first.port)
    point(laptop, f"https://localhost:{first.port}", developer_token(gate, "ann"), authority)
    with contextlib.closing(Listener()) as frozen:
        with laptop.jail() as jail:
            name = jail.variables()["KEYGATE_SANDBOX"]
            first.nodes = [("127.0.0.1", frozen.port)]
            if thorough:  # Two that fail together must not each move on, and so come back to the first.
                call = "curl -sS -m 8 -o /dev/null -w %{http_code} https://denied.test/"
                assert jail.sh(f"{call} & {call}; wait") == "403403"
        assert frozen.has_caller
    assert "has ended" in jail.messages and state(gate, name) == "ended"


def test_a_jails_new_connections_reach_the_server_at_a_bounded_rate(gate, laptop):
    gate.launch(admin_listen=ANY_PORT)
    point(laptop, f"http://127.0.0.1:{admin_address(gate)[1]}", developer_token(gate, "ann"))
    with laptop.jail() as jail:
        seconds = jail.sh(python("""
            import socket, time
            began = time.monotonic()
            for _ in range(128 + 40):
                with socket.create_connection(("127.0.0.1", 3128)) as each:
                    each.sendall(b"CONNECT api.test:443 HTTP/1.1\\r\\nHost: api.test\\r\\n\\r\\n")
                    assert b" 200 " in each.recv(100)
            print(time.monotonic() - began)"""))
    assert float(seconds) >= 39 / 50


def test_a_revocation_holds_for_a_laptop_that_is_asleep(gate):
    gate.launch(admin_listen=ANY_PORT, run_lease="1s")
    ann = Admin(gate, developer_token(gate, "ann"))
    runs = one, other = [ann.post("/v1/runs", name=name).json() for name in ["one", "run-0123456789"]]
    wait_for(lambda: state(gate, other["name"]) == "asleep", "the leases to run out")
    assert other["name"] in gate.cli("sandbox", "list").stdout
    # A namesake would take the revocation in its place.
    assert ann.post("/v1/sandboxes", name=one["name"]).status == 409
    gate.cli("sandbox", "revoke", one["name"])
    assert ann.post("/v1/runs/renew", login=one["login"]).status == 409
    assert gate.json("revoke", "--owner", "ann")["sandboxes"] == 1
    gate.crash_and_restart()
    ops = Admin(gate, new_token(gate))
    for run in runs:
        assert ops.post("/v1/runs/renew", login=run["login"]).status == 409
        assert state(gate, run["name"]) == "revoked"


def test_a_renewal_reads_the_token_file_again(gate, laptop, authority):
    serve(gate, laptop, authority, run_lease="1s")
    token = laptop.env.pop("KEYGATE_TOKEN")
    file = laptop.write("token", token)
    laptop.env["KEYGATE_TOKEN_FILE"] = str(file)
    laptop.write("project/.env", f"COPY={token}\n")
    with laptop.jail() as jail:
        assert token not in jail.attempt("cat .env")[1]
        name = jail.variables()["KEYGATE_SANDBOX"]
        file.unlink()
        wait_for(lambda: state(gate, name) == "asleep", "the lease to run out")
        assert "keygate login" in jail.sh("curl -sS http://api.test/")
        flags = ["--role", "developer", "--owner", "ann", "--profile", "default"]
        laptop.write(file, new_token(gate, "next", *flags))
        gate.cli("token", "revoke", "ann")
        wait_for(lambda: state(gate, name) == "active", "the new token to be used")
        assert jail.call() == "200"
