"""`keygate restart`: a new process takes the listeners, and the old one finishes what it has."""

import collections
import contextlib
import itertools
import json
import os
import random
import re
import resource
import select
import shutil
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import API, TWO_APIS, Agent, api_with, wait_for
from harness.admin import Admin, LocalAdmin, new_token
from harness.approvals import ASK, ask
from harness.h2_client import H2Client
from harness.laptop import has_user_namespaces
from harness.oauth import CREDENTIAL, Provider
from harness.rules import profile, rule
from harness.server import Server, has_ended
from harness.stores import STORES, load_dump
from harness.usage import JSON, Model, budgeted, call
from harness.waiting import PATIENCE, let_time_pass


class Load:
    """Runs each client in a thread of its own. A client is given paths, and must get 200 for each at once."""

    def __init__(self, **clients):
        self.is_over, self.sent, self.failures = False, collections.defaultdict(list), []
        self.threads = [threading.Thread(target=self.run, args=each) for each in clients.items()]

    def run(self, name, client):
        try:
            with contextlib.closing(client):
                next(client)
                for number in itertools.takewhile(lambda _: not self.is_over, itertools.count()):
                    assert client.send(f"/{name}/{number}") == 200
                    self.sent[name].append(f"/{name}/{number}")
        except Exception as error:
            self.failures.append((name, error))

    def wait_for_each(self):
        goals = {name: len(paths) + 2 for name, paths in self.sent.items()}
        wait_for(lambda: self.failures or len(self.sent) == len(self.threads) and all(
            len(self.sent[name]) >= goal for name, goal in goals.items()), "each client to get through")
        assert not self.failures

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self.is_over = True
        for thread in self.threads:
            thread.join()
        assert not self.failures


def client(connect, send, is_spent):
    """It keeps a connection until the server has said to leave it, and never repeats a request."""
    path = yield
    while True:
        with contextlib.closing(connect()) as connection:
            while True:
                response = send(connection, path)
                path = yield response.status
                if is_spent(connection, response):
                    break


def says_close(_, response):
    return response.headers.get("Connection") == "close"


def proxy_clients(agent):
    def get(connection, path):
        return connection.get(path, agent.auth())

    return {"kept": client(agent.tunnel, get, says_close), "kept2": client(agent.tunnel, get, says_close),
            "fresh": client(agent.tunnel, get, lambda *_: True),
            "h2": client(lambda: H2Client(agent), get, lambda connection, _: connection.goaway)}


def admin_client(admin):
    def create(connection, path):
        body = json.dumps({"name": path[1:].replace("/", "-")})
        let_time_pass(0.02)
        return connection.request("POST", "/v1/sandboxes", admin.headers(), body)

    return client(admin.connect, create, says_close)


def jail_client(jail):
    path = yield
    while True:
        path = yield int(jail.call(path))


def restart_under(load, gate, times):
    with load:
        for _ in range(times):
            load.wait_for_each()
            gate.hand_over_server()
        load.wait_for_each()


def assert_index_is_true(log):
    offset = 0
    for line in log.splitlines(keepends=True):
        if entry := json.loads(line).get("index"):
            start, end, earliest, latest, *_ = entry
            stamps = re.findall(rb'"time":"(.{19})', log[start:end])
            times = [int(re.sub(rb"\D", b"", stamp)) for stamp in stamps]
            assert (end, earliest, latest) == (offset, min(times), max(times))
        offset += len(line)


def assert_none_lost(gate, origin, paths):
    assert sorted(origin.targets) == sorted(paths)
    for event in ["request", "response"]:
        assert len(gate.audit.lines(event=event)) == len(paths)
    assert sorted(line["path"] for line in gate.audit.lines(event="request")) == sorted(paths)
    assert gate.json("log", "verify")["last_seq"] == len(gate.audit.lines())
    assert_index_is_true(gate.audit.path.read_bytes())


def wait_until_alone(gate):
    wait_for(lambda: gate.json("status")["old_processes"] == [], "the old processes to end")


@pytest.mark.either_store
def test_restarts_under_load_lose_no_request_and_no_line(gate, origin, thorough):
    times, feed = 20 if thorough else 2, origin.feed()
    agent = gate.launch(admin_listen="127.0.0.1:0")
    stream = agent.listen()
    load = Load(**proxy_clients(agent), port=admin_client(Admin(gate, new_token(gate))),
                socket=admin_client(LocalAdmin(gate)))
    restart_under(load, gate, times)
    feed.send(b"the rest")
    feed.finish()
    assert stream.body == b"the rest"
    gate.stop()

    made = [path[1:].replace("/", "-") for path in load.sent.pop("port") + load.sent.pop("socket")]
    created = [line["target"] for line in gate.audit.lines(action="sandbox.create")]
    assert sorted(created) == sorted([*made, "agent"])
    paths = ["/events", *itertools.chain(*load.sent.values())]
    assert_none_lost(gate, origin, paths)
    assert gate.listed("sandbox", "agent")["allowed"] == len(paths)
    assert len(gate.audit.lines(action="server.restart")) == times
    print(f"{times} restarts, {len(paths)} requests, {len(made)} admin calls")


def test_a_jail_does_not_notice_and_its_summary_is_whole(laptop, origin, thorough):
    laptop.open()
    feed = origin.feed()
    with laptop.jail("--name", "agent") as jail:
        jail.sh("curl -sSN https://api.test/events > events 2>&1 &")
        feed.wait_until_open(1)
        assert (laptop.home / "restart.sock").exists()
        assert jail.attempt(f"test -e {laptop.home}/restart.sock")[0] == 1
        load = Load(jail=jail_client(jail))
        restart_under(load, laptop, 20 if thorough else 2)
        feed.send(b"the rest")
        feed.finish()
        wait_for(lambda: (laptop.project / "events").read_text().endswith("the rest"), "the stream's end")
    paths = ["/events", *load.sent["jail"]]
    assert f"Requests: {len(paths)} allowed, 0 blocked" in jail.messages
    laptop.stop()
    assert_none_lost(laptop, origin, paths)
    assert len(laptop.audit.lines(action="sandbox.end")) == 1


def test_a_jails_request_fails_at_once_while_the_server_stops(laptop, origin):
    laptop.open()
    feed = origin.feed()
    with laptop.jail() as jail:
        jail.sh("curl -sSN https://api.test/events > events 2>&1 &")
        feed.wait_until_open(1)
        laptop.server.signal(signal.SIGTERM)
        wait_for(lambda: "waiting up to" in laptop.server.stderr, "the server to begin stopping")
        assert jail.attempt("curl -sS --max-time 10 https://api.test/")[0] in (7, 55, 56)  # 28 is a timeout.
        feed.finish()
        laptop.wait_for_exit()


@pytest.mark.either_store
def test_a_revocation_and_a_reload_cut_the_streams_of_each_old_process(gate, origin):
    origin.feed()
    agent, streams, others = gate.launch(TWO_APIS), [], []
    for _ in range(2):
        streams.append(agent.listen())
        others.append(agent.listen("other"))
        gate.hand_over_server()
    assert len(gate.json("status")["old_processes"]) == 2
    assert gate.json("secret", "revoke", "api")["streams_cut"] == 2
    assert all(stream.ends_with_error() for stream in streams)
    assert json.loads(gate.reload(API, "--json").stdout)["streams_cut"] == 2
    assert all(stream.ends_with_error() for stream in others)
    wait_until_alone(gate)


@pytest.mark.either_store
def test_each_kind_of_restriction_reaches_the_old_process(gate, origin):
    origin.feed()
    asking = rule("asking", "action = ask", "credential = api") + profile("asking", "rules = asking")
    gate.launch(TWO_APIS + asking + profile("default", "rules = api, other", "quarantine = 1/m"),
                admin_listen="127.0.0.1:0")
    local = LocalAdmin(gate)

    def sandbox(name, *flags):
        return gate.sandbox(name, *flags, program=gate.quick_program)

    agents = {name: sandbox(name) for name in ["revoked", "stripped", "paused", "offender", "last"]}
    agents |= {"owned": sandbox("owned", "--owner", "ann"),
               "granted": sandbox("granted", "--profile", "asking")}
    asked, item = ask(agents["granted"])
    grant = gate.json("approve", item, "--for", "1h")["grant"]["id"]
    assert asked.response().status == 200
    streams = {name: agent.listen() for name, agent in agents.items()}
    streams["rotated"] = agents["last"].listen("other")
    admins = [Admin(gate, new_token(gate, name)) for name in ["revoked", "kept"]]
    admins.append(admins[1])
    ports = [admin.connect() for admin in admins]
    for admin, port in zip(admins, ports):
        assert port.request("GET", "/v1/status", admin.headers()).status == 200
    gate.hand_over_server()

    def create_in_old_process(number):
        body = json.dumps({"name": "late", "owner": "ann"})
        return ports[number].request("POST", "/v1/sandboxes", admins[number].headers(), body)

    assert local.post("/v1/tokens/revoked/revoke").status == 200 and create_in_old_process(0).status == 401
    agents["offender"].get("https://denied.test/")
    assert streams["offender"].ends_with_error()
    # The thread that answers this has by then counted that cut, which the next command must not report.
    assert ports[2].request("GET", "/v1/status", admins[2].headers()).status == 200

    # The old process counts what it cuts, so a count in the answer shows that the cut came first.
    for name, path, inputs in [
            ("revoked", "/v1/sandboxes/revoked/revoke", {}),
            ("stripped", "/v1/sandboxes/stripped/revoke", {"credential": "api"}),
            ("paused", "/v1/pause", {"sandbox": "paused"}),
            ("owned", "/v1/owners/ann/revoke", {"bar": True}),
            ("granted", f"/v1/grants/{grant}/revoke", {}),
            ("rotated", "/v1/secrets/other/rotate", {"value": gate.new_key(), "cut": True}),
            ("last", "/v1/pause", {"all": True})]:
        assert json.loads(local.post(path, **inputs).body)["streams_cut"] == 1, name
        assert streams[name].ends_with_error()
    assert b"barred" in create_in_old_process(1).body


@pytest.mark.either_store
def test_marks_from_any_process_hold_in_the_others(gate, origin):
    exposures = ["private", "untrusted", "outbound"]
    rules = "".join(rule(name, f"path = /{name}", f"exposes = {name}") for name in exposures)
    agent = gate.launch(rules + profile("default", f"rules = {', '.join(exposures)}", "trifecta = deny"))
    oldest = agent.tunnel()
    gate.hand_over_server()
    old = [agent.tunnel() for _ in range(2)]
    gate.hand_over_server()
    assert old[0].get("/private").status == agent.get("https://api.test/untrusted").status == 200
    assert {each.get("/outbound").refusal for each in [oldest, old[1], agent.tunnel()]} == {(403, "trifecta")}


def test_a_sandbox_expires_in_the_old_process_when_the_new_one_says(gate, origin):
    origin.feed()
    stream = gate.launch().listen()
    gate.hand_over_server()
    gate.cli("sandbox", "renew", "agent", "--ttl", "1s")
    assert stream.ends_with_error()


def test_the_old_process_takes_up_the_policy_that_the_new_one_started_with(gate, origin):
    origin.feed()
    stream = gate.launch(TWO_APIS).listen("other")
    gate.write_policy(API)
    gate.hand_over_server()
    assert stream.ends_with_error()


def test_a_revocation_that_cannot_be_stored_ends_the_old_process(gate, origin):
    origin.feed()
    stream, old = gate.launch().listen(), gate.server.pid
    gate.hand_over_server()
    gate.server.limit(resource.RLIMIT_FSIZE, 1024)
    assert "outlasts a restart" in gate.cli("secret", "revoke", "api", status=1).stderr
    assert gate.json("status")["old_processes"] == [] and stream.ends_with_error()
    wait_for(lambda: has_ended(old), "the old process to end")
    gate.server.limit(resource.RLIMIT_FSIZE)
    gate.kill()


@pytest.mark.parametrize("new_is_killed", [False, True])
def test_a_frozen_old_process_is_ended_before_a_restriction_returns(gate, origin, new_is_killed):
    origin.feed()
    stream, old = gate.launch().listen(), gate.server.pid
    gate.hand_over_server()
    os.kill(old, signal.SIGSTOP)
    if new_is_killed:
        gate.server.signal(signal.SIGKILL)
    gate.cli("pause", "--all")
    assert not gate.json("status").get("old_processes") and stream.ends_with_error()
    gate.kill()


@pytest.mark.parametrize("command, reads_the_call, status", [
    (["status"], False, 0), (["status"], True, 0),
    (["pause", "--all"], False, 0), (["pause", "--all"], True, 1)])
def test_a_command_that_meets_the_servers_exit_goes_on_if_that_is_safe(gate, command, reads_the_call, status):
    with socket.socket(socket.AF_UNIX) as listener, ThreadPoolExecutor() as pool:
        with contextlib.chdir(gate.home):
            listener.bind("admin.sock")
        listener.listen()
        listener.settimeout(PATIENCE)
        done = pool.submit(gate.cli, *command, status=status)
        with listener.accept()[0] as call:
            listener.close()
            call.recv(65536, 0 if reads_the_call else socket.MSG_PEEK)
        assert ("may not have taken effect" in done.result().stderr) == bool(status)


@pytest.mark.either_store
def test_a_request_that_waits_in_the_old_process_can_be_decided(gate, origin):
    agent = gate.launch(ASK)
    (connection, item), (rejected, rejected_item) = ask(agent), ask(agent, path="/other")
    gate.hand_over_server()
    gate.cli("reject", rejected_item)
    assert rejected.response().status == 403
    gate.cli("approve", item)
    response = connection.response()
    assert (response.status, response.headers["Connection"], len(origin.requests)) == (200, "close", 1)


def test_uses_are_counted_across_both_processes(gate, origin):
    agent = gate.launch(api_with(rule="max_uses = 3"))
    old = [agent.tunnel() for _ in range(2)]
    assert agent.call().status == 200
    gate.hand_over_server()
    statuses = [old[0].get("/", agent.auth()), agent.call(), old[1].get("/", agent.auth()), agent.call()]
    assert [each.status == 200 for each in statuses] == [True, True, False, False]


def test_a_budget_is_shared_and_is_whole_again_afterwards(gate, origin):
    model, agent = Model(origin), gate.launch(budgeted("budget = 1500 tokens"))
    agent.tunnel()
    assert call(agent).status == 200
    gate.hand_over_server()
    assert [call(agent).status for _ in range(2)] == [200, 200]
    gate.hang_up()
    wait_until_alone(gate)
    wait_for(lambda: call(agent).refusal == (403, "budget_exhausted"), "the budget to be spent")
    assert model.spent == 1500


@pytest.mark.either_store
def test_a_lowered_budget_holds_in_the_old_process(gate, origin):
    model, agent = Model(origin), gate.launch(budgeted("budget = 100000 tokens"))
    old = agent.tunnel()
    assert call(agent).status == 200
    gate.hand_over_server()
    gate.cli("sandbox", "budget", "agent", "150 tokens")
    late = old.request("POST", "/v1/messages", agent.auth() | JSON, '{"model": "small", "max_tokens": 100}')
    assert late.refusal == (403, "budget_exhausted") and model.spent == 150


def test_a_refresh_token_that_the_old_process_is_spending_is_not_spent_again(gate, origin):
    provider = Provider(gate, origin)
    gate.write_policy(api_with(f"{CREDENTIAL}grant = refresh_token"))
    gate.serve()
    gate.cli("secret", "add", "api", stdin=provider.secret())
    agent = gate.sandbox()
    provider.answering.clear()
    tunnels = [agent.tunnel()]
    tunnels[0].send_request("GET", "/", agent.auth())
    wait_for(lambda: provider.calls, "the call to the provider")
    gate.hand_over_server()
    tunnels.append(agent.tunnel())
    tunnels[1].send_request("GET", "/", agent.auth())
    provider.answering.set()
    assert [each.response().status for each in tunnels] == [200, 200] and len(provider.calls) == 1


def test_a_run_with_no_jail_is_never_refused(gate, origin):
    gate.launch()
    loop = 'until [ -e over ]; do curl -fsS https://api.test/ || exit; done'
    with subprocess.Popen(gate.command("run", "--no-jail", "--", "sh", "-c", loop), env=gate.env,
                          cwd=gate.folder, stdout=subprocess.DEVNULL) as running:
        for _ in range(2):
            seen = len(origin.requests)
            wait_for(lambda: len(origin.requests) > seen or running.poll(), "a request")
            gate.hand_over_server()
        (gate.folder / "over").touch()
    assert running.returncode == 0 and not gate.audit.lines(decision="deny")


def test_a_run_that_is_making_its_jail_outlasts_the_old_process(laptop, origin):
    laptop.open()
    go = laptop.disk / "go"
    laptop.write(laptop.disk / "slow/bwrap", f"""#!/bin/sh
        until [ -e {go} ] || [ ! -e $0 ]; do /bin/sleep 0.02; done
        exec {shutil.which("bwrap")} "$@"\n""", 0o755)
    laptop.env["PATH"] = f"{laptop.disk}/slow:{laptop.env['PATH']}"
    running = laptop.start(laptop.program, "run", "--", "curl", "-fsS", "https://api.test/", text=True,
                           stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    wait_for(lambda: laptop.audit.lines(action="sandbox.create"), "the run to begin")
    laptop.hand_over_server()
    wait_for(lambda: running.poll() is not None or not laptop.json("status")["old_processes"],
             "the old one to end")
    go.touch()
    assert "Requests: 1 allowed, 0 blocked" in running.communicate(timeout=PATIENCE)[1]


def test_a_run_that_had_only_connected_begins_in_the_old_process_and_moves(gate, origin):
    gate.launch()
    with contextlib.ExitStack() as stack:
        old, listener = (stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
                         for _ in range(2))
        stack.enter_context(contextlib.chdir(gate.home))
        old.connect("run.sock")
        gate.hand_over_server()
        let_time_pass(1.1)  # An old process with nothing to do would end.

        # The run is put through to that connection.
        os.rename("run.sock", "real.sock")
        listener.bind("run.sock")
        listener.listen()
        listener.settimeout(PATIENCE)
        done = stack.enter_context(ThreadPoolExecutor()).submit(
            gate.cli, "run", "--no-jail", "--", "curl", "-fsS", "https://api.test/")
        run = stack.enter_context(listener.accept()[0])
        os.rename("real.sock", "run.sock")
        with contextlib.suppress(ConnectionError), run:
            while message := (source := select.select([old, run], [], [], PATIENCE)[0][0]).recv(1 << 20):
                (run if source is old else old).send(message)
    assert done.result() and len(origin.requests) == 1


def test_process_1_of_a_container_is_not_restarted(release_gate):
    if not has_user_namespaces():
        pytest.skip("needs unprivileged user namespaces, which are not available")
    gate = release_gate
    gate.server = Server(["unshare", "-rpf", "--kill-child", *gate.command("serve")], gate.env, gate.folder)
    gate.server.wait_until_ready()
    assert "process 1" in gate.cli("restart", status=1).stderr
    gate.cli("stop")
    gate.wait_for_exit()


def test_the_old_server_goes_on_if_the_new_one_cannot_start(gate, origin):
    real, gate.program = gate.program, gate.folder / "keygate"
    gate.program.symlink_to(real)
    agent, old = gate.launch(), gate.server.pid
    path, gate.program = gate.program, real

    def failure(*flags, status=1):
        message = gate.cli("restart", *flags, status=status).stderr
        assert "goes on as it was" in message and agent.call().status == 200
        return message

    gate.write_policy(api_with(rule="methd = GET"))
    assert "methd" in failure(status=2)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        gate.write_policy(API, listen=f"127.0.0.1:{taken.getsockname()[1]}")
        assert "cannot listen" in failure()
    gate.write_policy(API, listen="127.0.0.1:0")
    path.unlink()
    assert "cannot run" in failure()
    path.touch(0o755)
    path.write_text("#!/bin/sh\nkill -9 $$\n")
    assert "signal 9" in failure()
    # It takes the listeners, says that it is ready, and ends.
    path.write_text(f"#!{sys.executable}\nimport os\n"
                    "while os.read(3, 999)[:1] == b'L': pass\nos.write(3, b'R')\n")
    assert "ended before it could take over" in failure()

    # The timeout is not for the old server, which is held up for longer.
    path.write_text("#!/bin/sh\n: > $0.started\nexec sleep 600\n")
    with ThreadPoolExecutor() as pool:
        os.kill(old, signal.SIGSTOP)
        try:
            message = pool.submit(failure, "--timeout", "100ms")
            wait_for(lambda: message.done() or os.path.exists(f"{path}.started"), "the program to start")
            let_time_pass(0.2)
        finally:
            os.kill(old, signal.SIGCONT)
        assert "not ready within" in message.result()
    assert gate.json("status")["pid"] == old
    path.unlink()
    path.symlink_to(real)
    gate.hand_over_server()
    assert agent.call().status == 200


def test_connections_queue_while_processes_that_cannot_overlap_take_turns(gate, origin):
    feed, agent = origin.feed(), gate.launch()
    stream, sound = agent.listen(), gate.settings | {"audit": gate.home / "moved.jsonl"}
    with socket.create_server(("127.0.0.1", 0)) as other:
        taken, garbage = f"127.0.0.1:{other.getsockname()[1]}", gate.policy_file
        for fault in [dict(upstream_ca=garbage), dict(listen=taken), dict(admin_listen=taken),
                      dict(audit=gate.folder / "missing/log"),
                      dict(admin_listen="127.0.0.1:0", admin_cert=garbage, admin_key=garbage)]:
            gate.settings = sound | fault
            gate.write_policy(API)
            assert "goes on as it was" in gate.cli("restart", status=1, program=gate.quick_program).stderr
    with contextlib.closing(agent.tunnel()) as tunnel:
        assert tunnel.get("/", agent.auth()).status == 200 and not has_ended(gate.server.pid)

    gate.settings = sound
    gate.write_policy(API, admin_listen="127.0.0.1:0")
    opening = agent.connect()
    assert opening.request("CONNECT", "api.test:443", {"Host": "api.test:443", **agent.login}).status == 200
    with subprocess.Popen(gate.command("restart", "--json"), env=gate.env, stdout=subprocess.PIPE) as command:
        wait_for(lambda: "waiting up to" in gate.server.stderr, "the old one to begin stopping")
        opening.host = "api.test"
        opening.start_tls(agent.tls, "api.test")
        let_time_pass(0.3)  # A tick, which would close it as idle.
        assert says_close(opening, opening.get("/", agent.auth()))
        opening.close()
        queued = agent.connect()
        queued.send_request("CONNECT", "api.test:443", {"Host": "api.test:443", **agent.login})
        feed.send(b"the rest")
        feed.finish()
        assert stream.body == b"the rest"
        stream.connection.close()
        report = json.loads(command.communicate(timeout=PATIENCE)[0])
    gate.server.follow(report["pid"])
    assert not report["overlapped"] and queued.response("CONNECT").status == 200
    assert agent.call().status == 200
    gate.stop()
    (gate.home / "moved.jsonl").rename(gate.folder / "moved")
    with gate.audit.path.open("ab") as log:
        log.write((gate.folder / "moved").read_bytes())
    del gate.settings["audit"]


@pytest.mark.parametrize("victim", ["old", "new"])
def test_the_log_verifies_after_either_process_is_killed(gate, origin, victim, thorough):
    agent = gate.launch()
    for attempt in range(15 if thorough else 1):
        old, tunnels = gate.server.pid, [agent.tunnel() for _ in range(8)]
        gate.hand_over_server()
        for number, tunnel in enumerate(itertools.chain(*zip(tunnels, [agent.tunnel() for _ in tunnels]))):
            tunnel.send_request("GET", f"/{attempt}/{number}", agent.auth())
        let_time_pass(random.uniform(0, 0.005))
        if victim == "old":
            os.kill(old, signal.SIGKILL)
            assert agent.call().status == 200
        gate.kill()
        gate.hang_up()
        gate.serve()
    assert agent.call().status == 200
    assert set(origin.targets) <= {line["path"] for line in gate.audit.lines(event="request")}


def test_half_a_line_from_a_process_that_died_is_dropped(gate, origin):
    agent = gate.launch()
    kept = agent.tunnel()
    gate.hand_over_server()
    with gate.audit.path.open("a") as log:
        log.write('{"time":"20')
    assert agent.call().status == kept.get("/").status == 200


def test_the_log_can_be_rotated_while_two_processes_write_it(gate, origin):
    agent = gate.launch()
    tunnels = [agent.tunnel() for _ in range(3)]
    gate.hand_over_server()
    assert tunnels[0].get("/", agent.auth()).status == 200
    gate.audit.path.rename(f"{gate.audit.path}.1")
    assert [each.status for each in [tunnels[1].get("/"), agent.call(), tunnels[2].get("/")]] == [200] * 3
    gate.stop()
    assert gate.audit.lines()[0]["opens_file"] and len(gate.audit.lines(event="request")) == 3
    assert gate.json("log", "verify")["last_seq"] == gate.audit.last()["seq"]


def test_an_old_process_is_bounded_in_time_and_stops_with_the_server(gate, origin):
    origin.feed()
    agent = gate.launch(restart_timeout="1s", shutdown_timeout="1s")
    stream = agent.listen()
    gate.hand_over_server()
    assert stream.ends_with_error()
    gate.reload(API, restart_timeout="1h")
    stream, old = agent.listen(), gate.server.pid
    gate.hand_over_server()
    gate.cli("stop")
    assert stream.ends_with_error() and has_ended(old) and not (gate.home / "restart.sock").exists()
    gate.wait_for_exit()


def test_a_store_and_log_of_the_released_format_are_taken_over_whole(gate, origin):
    known = json.loads((STORES / "format-6.json").read_text())
    # This version cannot serve that store without migrating it. So the old server has another store and log,
    # and the restart is what migrates. The link keeps the two stores' journals apart.
    store = gate.home / "store.db"
    store.symlink_to(store.rename(gate.home / "other.db"))
    gate.write_policy(TWO_APIS, audit=gate.home / "other.jsonl")
    gate.serve()
    store.unlink()
    load_dump("format-6", store)
    (gate.home / "master.key").write_text("A" * 43 + "=\n")
    shutil.copy(STORES / "format-6.jsonl", gate.audit.path)
    gate.write_policy(TWO_APIS, audit=gate.audit.path)
    report = gate.json("restart", program=gate.quick_program)
    gate.server.follow(report["pid"])
    assert not report["overlapped"]
    assert {name: Agent(gate, name, env).call().refusal for name, env in known["sandboxes"].items()} == {
        "live": None, "paused": (403, "paused"), "revoked": (403, "sandbox_revoked"),
        "stripped": (403, "credential_revoked")}
    assert origin.last.holds(known["keys"]["api"])
    assert gate.json("identify", stdin=known["keys"]["other"])["name"] == "other"
    assert gate.listed("secret", "other")["state"] == "revoked"
    gate.stop()
    assert gate.audit.path.read_bytes().startswith((STORES / "format-6.jsonl").read_bytes())
    verdict = gate.json("log", "verify")
    assert (verdict["result"], verdict["last_seq"]) == ("intact", len(gate.audit.lines()))


def test_a_server_that_cannot_hand_over_is_stopped_and_started(gate):
    assert "not running" in gate.cli("restart", status=1).stderr
    gate.serve()
    (gate.home / "restart.sock").unlink()
    done = gate.cli("restart", "--json")
    gate.wait_for_exit()
    assert "stopped and started" in done.stderr
    assert json.loads(done.stdout)["pid"] == gate.json("status")["pid"]
    gate.cli("stop")


def test_a_server_that_removes_its_restart_socket_cannot_choose_the_next_policy(gate):
    planted = shutil.copy(gate.policy_file, gate.home / "planted.ini")
    gate.serve("--config", planted)  # So it names that one in its status.
    (gate.home / "restart.sock").unlink()
    assert "--config" in gate.cli("restart", status=1).stderr
    assert gate.json("status")["pid"] == gate.server.pid
