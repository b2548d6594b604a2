"""What the server gives up once it has started. tests/unit/test_confine.c tries each thing that is barred."""

import base64
import ctypes
import json
import os
import re
import shutil
import signal
import stat
import subprocess
from pathlib import Path

import pytest

from harness import API, api_with, wait_for
from harness.approvals import QUEUE, queue
from harness.server import memory_holds


LANDLOCK_CREATE_RULESET, ASK_FOR_VERSION = 444, 1
needs_landlock = pytest.mark.skipif(
    ctypes.CDLL(None).syscall(LANDLOCK_CREATE_RULESET, None, 0, ASK_FOR_VERSION) < 1, reason="needs Landlock")


def of_each_thread(gate, field):
    statuses = [path.read_text() for path in Path(f"/proc/{gate.server.pid}/task").glob("*/status")]
    assert len(statuses) > 1
    return {int(re.search(rf"{field}:\s*(\d+)", status)[1]) for status in statuses}


def own_filters():
    return int(re.search(r"Seccomp_filters:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def with_command(gate):
    (gate.folder / "key").write_text(gate.new_key())
    return api_with(credential=f"source = command:cat {gate.folder}/key")


@pytest.mark.parametrize("has_command", [False, True], ids=["sealed", "with a command"])
def test_every_thread_is_filtered_and_gains_no_privileges(release_gate, has_command):
    release_gate.write_policy(with_command(release_gate) if has_command else API)
    release_gate.serve()
    assert of_each_thread(release_gate, "NoNewPrivs") == {1}
    assert of_each_thread(release_gate, "Seccomp_filters") == {own_filters() + 1}
    assert len(release_gate.server.children()) == has_command


@needs_landlock
@pytest.mark.parametrize("confine, has_command", [("yes", False), ("yes", True), ("no", False)])
def test_it_writes_only_in_its_home_and_beside_its_log(release_gate, confine, has_command):
    gate, elsewhere = release_gate, release_gate.folder / "profile"
    (gate.folder / "logs").mkdir()
    gate.audit.path = gate.folder / "logs/audit.jsonl"
    gate.write_policy(with_command(gate) if has_command else API, audit=gate.audit.path, confine=confine)
    gate.serve()
    if not has_command:
        gate.add_secret()
    agent = gate.sandbox()
    gate.audit.path.rename(f"{gate.audit.path}.1")
    assert agent.call().status == 200

    gate.tampered = True
    elsewhere.touch()
    (gate.folder / "link").symlink_to(elsewhere)
    (gate.folder / "link").rename(gate.audit.path)
    assert agent.call().status == (503 if confine == "yes" else 200)
    assert (elsewhere.stat().st_size == 0) == (confine == "yes")


def test_it_can_make_its_public_folder_again_whatever_its_umask(gate):
    umask = os.umask(0o077)
    gate.serve()
    os.umask(umask)
    shutil.rmtree(gate.home / "public")
    gate.cli("reload")
    assert stat.S_IMODE((gate.home / "public").stat().st_mode) == 0o755


def calls_in(names):
    """What systemd means by these names of calls and of groups."""
    groups = [name for name in names if name.startswith("@")]
    listed = groups and subprocess.check_output(["systemd-analyze", "syscall-filter", *groups], text=True)
    members = re.findall(r"^ +([@\w-]+)$", listed, re.MULTILINE) if groups else []
    return set(names) - set(groups) | (calls_in(members) if members else set())


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_the_service_may_make_the_calls_by_which_it_confines_itself():
    unit, allowed = (Path(__file__).parents[2] / "conf/keygate.service").read_text(), set()
    for bars, names in re.findall(r"^SystemCallFilter=(~?)(.*)", unit, re.MULTILINE):
        allowed = allowed - calls_in(names.split()) if bars else allowed | calls_in(names.split())
    assert allowed >= {"prctl", "seccomp", "landlock_create_ruleset", "landlock_add_rule",
                       "landlock_restrict_self", "timerfd_create", "statx", "mlock", "socketpair"}


def test_a_log_that_is_a_link_at_the_start_is_followed(gate):
    (gate.folder / "disk").mkdir()
    gate.audit.path.unlink(missing_ok=True)
    gate.audit.path.symlink_to(gate.folder / "disk/log")
    assert gate.launch().call().status == 200


def test_the_first_command_source_needs_a_restart_and_says_so(gate):
    gate.write_policy("")
    gate.serve()
    assert "needs a restart" in gate.reload(with_command(gate)).output
    agent = gate.sandbox()
    assert agent.call().refusal == (502, "credential_unavailable")
    assert "needs a restart" in gate.cli("secret", "list").output
    gate.restart()
    wait_for(lambda: agent.call().status == 200, "the command to be run")


def test_a_changed_command_needs_a_restart_but_its_other_settings_do_not(gate):
    policy = with_command(gate)
    gate.write_policy(policy)
    gate.serve()
    agent = gate.sandbox()
    assert "restart" not in gate.reload(policy.replace("source =", "refresh = 1h\nsource =")).output
    assert agent.call().status == 200
    assert "needs a restart" in gate.reload(policy.replace("command:cat", "command:touch ../ran")).output
    assert agent.call().refusal == (502, "credential_unavailable") and not (gate.folder / "ran").exists()
    assert "restart" not in gate.reload(policy).output
    assert agent.call().status == 200


def test_a_command_can_write_outside_the_home_but_gains_no_privileges(gate):
    (gate.folder / "key").write_text(gate.new_key())
    gate.write_policy(api_with("source = command:sh -c 'cat /proc/self/status > ../status; cat ../key'"))
    gate.serve()
    assert gate.sandbox().call().status == 200
    status = (gate.folder / "status").read_text()
    assert "NoNewPrivs:\t1" in status and "SigBlk:\t0000000000000000" in status


@pytest.mark.parametrize("command", ["./script", "./absent", "sh script", "tool --config=script", "./link",
                                     "../link"])
def test_it_does_not_start_with_a_command_that_it_could_replace(gate, command):
    (gate.home / "script").write_text("#!/bin/sh\n")
    (gate.home / "link").symlink_to("/bin/true")
    (gate.folder / "link").symlink_to(gate.home / "script")
    gate.write_policy(api_with(f"source = command:{command}"))
    assert "which the server could replace" in gate.cli("serve", status=1).stderr


def test_the_runner_holds_no_key_and_outlasts_the_signals_that_are_for_the_server(release_gate):
    gate = release_gate
    gate.write_policy(with_command(gate) + "[credential other]\nhost = other.test\n")
    stored = gate.add_secret("other")
    gate.serve()
    [pid] = gate.server.children()
    for number in [signal.SIGHUP, signal.SIGINT, signal.SIGTERM]:
        os.kill(pid, number)
    gate.cli("secret", "rotate", "api")
    assert gate.sandbox().call().status == 200
    if os.geteuid() == 0:
        assert memory_holds(pid, f"{gate.folder}/key")
        assert not memory_holds(pid, stored) and not memory_holds(pid, (gate.folder / "key").read_text())


def test_a_runner_that_was_killed_is_reported(gate):
    gate.write_policy(with_command(gate))
    gate.serve()
    agent = gate.sandbox()
    assert agent.call().status == 200
    os.kill(*gate.server.children(), signal.SIGKILL)
    gate.cli("secret", "rotate", "api")
    wait_for(lambda: "restart the server" in gate.cli("secret", "list").output, "the problem to be named")
    assert agent.call().refusal == (502, "credential_unavailable")


def test_it_can_still_load_the_modules_that_decode_text(release_gate):
    gate = release_gate
    agent = gate.launch(QUEUE)
    assert of_each_thread(gate, "Seccomp_filters") == {own_filters() + 1}
    mail = "To: a@b.test\nContent-Type: text/plain; charset=windows-1252\n\nGrüße, 5 €".encode("cp1252")
    queue(agent, json.dumps({"raw": base64.urlsafe_b64encode(mail).decode()}))
    assert "Grüße, 5 €" in gate.cli("pending").stdout
    gate.policy_file.write_bytes(gate.policy_file.read_text().encode("utf-16"))
    gate.cli("reload")


def test_without_confinement_a_reload_can_add_a_command(gate):
    gate.write_policy("", confine="no")
    gate.serve()
    assert of_each_thread(gate, "Seccomp_filters") == {own_filters()}
    assert "restart" not in gate.reload(with_command(gate)).output
    assert gate.sandbox().call().status == 200
    assert "'confine' has changed" in gate.reload(API, confine="yes").output
