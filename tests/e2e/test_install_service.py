"""What a system service relies on: notifications, log rotation, and a hardened program."""

import os
import platform
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import PATIENCE, wait_for
from harness.server import Server

CHECKOUT = Path(__file__).resolve().parents[2]


class Supervisor:
    """systemd's end of NOTIFY_SOCKET."""

    def __init__(self, sock, name):
        self.sock, self.env = sock, {"NOTIFY_SOCKET": name}
        sock.bind(re.sub("^@", "\0", name))
        sock.settimeout(PATIENCE)

    def hear(self):
        return dict(line.split("=") for line in self.sock.recv(4096).decode().splitlines())

    def heard_nothing(self):
        self.sock.setblocking(False)
        try:
            return not self.hear()
        except BlockingIOError:
            return True


@pytest.fixture(params=["path", "abstract"])
def supervisor(request, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("n") / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
        yield Supervisor(sock, path if request.param == "path" else f"@keygate-{secrets.token_hex(8)}")


def test_the_server_says_when_it_is_ready_reloading_and_stopping(gate, supervisor):
    gate.serve(env=supervisor.env)
    assert supervisor.hear() == {"READY": "1"}
    assert gate.json("status")["running"]

    for policy in ["", "[no such section]"]:
        gate.write_policy(policy, shutdown_timeout="5m")
        before = time.monotonic_ns() // 1000
        gate.server.signal(signal.SIGHUP)
        reloading = supervisor.hear()
        assert reloading["RELOADING"] == "1"
        assert before <= int(reloading["MONOTONIC_USEC"]) <= time.monotonic_ns() // 1000
        assert supervisor.hear() == {"READY": "1"}

    gate.stop()
    stopping = supervisor.hear()
    assert stopping["STOPPING"] == "1" and int(stopping["EXTEND_TIMEOUT_USEC"]) > 5 * 60 * 10**6


def test_the_server_names_its_successor(gate, supervisor):
    gate.serve(env=supervisor.env)
    assert supervisor.hear() == {"READY": "1"}
    gate.hand_over_server()
    assert [supervisor.hear(), supervisor.hear()] == [{"MAINPID": str(gate.server.pid)}, {"READY": "1"}]
    gate.stop()
    assert supervisor.hear()["STOPPING"] == "1" and supervisor.heard_nothing()


def test_a_successor_that_fails_after_it_was_named_leaves_its_status_to_the_supervisor(gate, origin):
    # Like systemd, this adopts orphans. It prints the status of each child that ends, until none is left.
    adopter = """if True:
        import contextlib, ctypes, os, sys
        PR_SET_CHILD_SUBREAPER = 36
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:])
        with contextlib.suppress(ChildProcessError):
            while True:
                print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)"""
    command = [sys.executable, "-c", adopter, *gate.command("serve")]
    server = gate.server = Server(command, gate.env, gate.folder)
    server.wait_until_ready()
    origin.feed()
    gate.launch().listen()
    gate.write_policy("", audit=gate.home / "moved.jsonl")
    with ThreadPoolExecutor() as pool:
        done = pool.submit(gate.cli, "restart", status=1)
        wait_for(lambda: "waiting up to" in server.stderr, "the old one to begin stopping")
        gate.write_policy("[no such section]")
        gate.hang_up()
    assert "none is running" in done.result().stderr
    gate.wait_for_exit()
    gate.write_policy("", audit=gate.audit.path)
    # Once it has said why, it is killed, unless it has exited by then.
    assert set(server.stdout.split()) - {"0"} in ({"2"}, {"-9"})


def test_a_server_that_cannot_start_is_never_ready(gate, supervisor):
    gate.write_policy("[no such section]")
    gate.env.update(supervisor.env)
    gate.cli("serve", status=2)
    assert supervisor.heard_nothing()


def test_a_server_that_run_starts_does_not_speak_for_its_parents_unit(gate, supervisor):
    gate.env.update(supervisor.env)
    try:
        gate.cli("run", "--no-jail", "--", "true")
    finally:
        os.kill(gate.json("status")["pid"], signal.SIGTERM)
        wait_for(lambda: not gate.json("status")["running"], "the server to stop")
    assert supervisor.heard_nothing()


def test_a_supervisor_that_is_gone_costs_only_a_warning(gate):
    gate.serve(env={"NOTIFY_SOCKET": str(gate.folder / "gone")[:100]})
    wait_for(lambda: "cannot notify" in gate.server.stderr, "the warning")
    assert gate.json("status")["running"]


def test_the_log_stays_whole_under_logrotate(gate):
    logrotate = shutil.which("logrotate", path=os.environ["PATH"] + ":/usr/sbin")
    if not logrotate:
        pytest.skip("needs logrotate")
    shipped = (CHECKOUT / "conf/keygate.logrotate").read_text()
    ours = shipped.replace("/var/lib/keygate", str(gate.home)).replace("su keygate keygate", "")
    ours = ours.replace("/var/log/keygate", str(gate.folder / "no-shipper"))
    settings = gate.folder / "logrotate.conf"
    settings.write_text("create\ncopytruncate\n" + ours)  # As a system's own defaults might be.
    settings.chmod(0o644)

    agent = gate.launch()
    for _ in range(4):
        assert agent.call().status == 200
        gate.audit.response_to()
        for _ in range(2):  # The second finds no log or an empty one, as on a day without traffic.
            subprocess.run([logrotate, "--force", "--state", gate.folder / "state", settings], check=True)
            assert gate.json("log", "verify")["result"] == "intact"

    rotated = {path.name: path.stat().st_mode & 0o777 for path in gate.home.glob("audit.jsonl.*")}
    assert rotated == {f"audit.jsonl.{end}": 0o600 for end in ["1", "2.gz", "3.gz", "4.gz"]}
    gate.crash_and_restart()
    assert agent.call().status == 200
    assert gate.cli("log", "--json").stdout.count('"event":"request"') == 5


def test_the_release_build_is_hardened(release_gate):
    def readelf(option):
        return subprocess.check_output(["readelf", "--wide", option, release_gate.program], text=True,
                                       env={"PATH": os.environ["PATH"]})

    dynamic, segments, symbols = readelf("--dynamic"), readelf("--segments"), readelf("--dyn-syms")
    assert re.search(r"FLAGS_1.* NOW PIE", dynamic) and "GNU_RELRO" in segments
    assert not re.search("TEXTREL|RPATH|RUNPATH", dynamic)
    assert re.search(r"GNU_STACK.* RW ", segments) and " RWE " not in segments
    assert "__stack_chk_fail" in symbols and re.search(r"__\w+printf_chk", symbols)

    # These leave no mark in the headers, but gcc records its flags, also for the code made when linking.
    compilations = re.findall(r"GNU (?:C11|GIMPLE) .*", readelf("--string-dump=.debug_str"))
    branches = {"x86_64": "-fcf-protection=full", "aarch64": "-mbranch-protection=standard"}
    assert any("-fstack-clash-protection" in flags for flags in compilations)
    assert all(branches.get(platform.machine(), "") in flags for flags in compilations)
