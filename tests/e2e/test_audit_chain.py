"""The chain that makes changes to the audit log evident."""

import contextlib
import gzip
import json
import os
import re
import shutil
import sqlite3

import pytest

from harness import API, wait_for


def make_history(agent, count=4):
    tunnel = agent.tunnel()
    for n in range(count):
        assert tunnel.get(f"/{n}", agent.auth()).status == 200
    agent.gate.audit.response_to(path=f"/{count - 1}")


def rewrite(gate, path, change):
    gate.tampered = True
    lines = path.read_bytes().splitlines(keepends=True)
    change(lines)
    path.write_bytes(b"".join(lines))


def verdict(gate):
    return gate.cli("log", "verify", status=1).output


def sequence(gate):
    return [json.loads(line)["seq"] for line in gate.cli("log", "--json").stdout.splitlines()]


def is_unbroken(numbers):
    return numbers == list(range(numbers[0], numbers[0] + len(numbers)))


@pytest.fixture
def history(gate):
    """A stopped gate whose log has ten lines or more."""
    make_history(gate.launch())
    gate.stop()
    return gate


def edit(lines):
    lines[4] = lines[4].replace(b'"event"', b'"evemt"')


def edit_the_chain(lines):
    previous, own = (json.loads(line)["chain"].encode() for line in lines[3:5])
    lines[4] = lines[4].replace(own, previous)


def garble(lines):
    lines[4] = b"\xff not JSON\n"


def remove(lines):
    del lines[4]


def swap(lines):
    lines[4], lines[5] = lines[5], lines[4]


def move_to_the_end(lines):
    lines.append(lines.pop(4))


def repeat(lines):
    lines.insert(4, lines[3])


@pytest.mark.parametrize("change, word", [
    (edit, "edited"), (edit_the_chain, "edited"), (garble, "edited"), (remove, "removed"), (swap, "moved"),
    (move_to_the_end, "moved"), (repeat, "moved"),
])
def test_verify_names_the_first_line_that_is_wrong(history, change, word):
    rewrite(history, history.audit.path, change)
    report = verdict(history)
    assert re.search(r"audit\.jsonl:5\b", report) and re.search(rf"\b{word}\b", report)


def test_verify_notices_an_edit_to_the_first_or_the_last_line(history):
    original = history.audit.path.read_bytes()
    for number in [1, original.count(b"\n")]:
        def change(lines):
            lines[number - 1] = lines[number - 1].replace(b'"time":"2', b'"time":"1')

        history.audit.path.write_bytes(original)
        rewrite(history, history.audit.path, change)
        assert re.search(rf"audit\.jsonl:{number}\b", verdict(history))


def test_verify_works_beside_a_running_server(gate):
    make_history(gate.launch())
    gate.cli("log", "verify")
    assert isinstance(gate.json("log", "verify"), dict)
    rewrite(gate, gate.audit.path, edit)
    assert "edited" in verdict(gate)


def test_verify_notices_a_lost_tail_even_after_the_log_has_grown_again(history):
    rewrite(history, history.audit.path, list.pop)
    assert "lost" in verdict(history)
    history.serve()
    make_history(history.sandbox())
    assert re.search("lost|removed", verdict(history))


def test_verify_notices_that_the_whole_log_is_gone(history):
    history.audit.path.unlink()
    assert "lost" in verdict(history)


def test_a_running_server_checkpoints_the_chain(gate):
    def is_checkpointed():
        with contextlib.closing(sqlite3.connect(gate.home / "store.db")) as store:
            [(seq,)] = store.execute("SELECT audit_seq FROM meta")
        return seq == gate.audit.lines()[-1]["seq"]

    make_history(gate.launch())
    gate.cli("reload")  # Its line is the last: no response's line is still to come.
    wait_for(is_checkpointed, "a checkpoint of the last line")
    gate.kill()
    rewrite(gate, gate.audit.path, list.pop)
    assert "lost" in verdict(gate)


def test_a_log_chained_under_another_master_key_does_not_verify(history, tmp_path):
    other = ["--home", tmp_path / "other"]
    history.cli("init", *other)
    shutil.copy(history.audit.path, tmp_path / "other/audit.jsonl")
    assert re.search(r"audit\.jsonl:1\b", history.cli("log", "verify", *other, status=1).output)


def test_the_chain_continues_across_restarts_crashes_and_offline_commands(gate):
    agent = gate.launch()
    make_history(agent)
    gate.restart()
    make_history(agent)
    gate.kill()
    gate.rotate_secret()
    gate.serve()
    make_history(agent)
    gate.cli("log", "verify")
    assert is_unbroken(sequence(gate)) and len(gate.audit.lines(event="request")) == 12


def test_a_line_torn_by_a_crash_does_not_spoil_the_next(gate):
    agent = gate.launch()
    gate.kill()
    gate.tampered = True
    with gate.audit.path.open("ab") as log:
        log.write(b'{"time":"2030-01-01T00:')
    gate.serve()
    assert agent.call(path="/next").status == 200
    [line] = [line for line in gate.audit.path.read_bytes().splitlines() if b"/next" in line]
    assert json.loads(line)["path"] == "/next"


def by_number(path, _turn):
    if os.path.exists(f"{path}.1"):
        os.rename(f"{path}.1", f"{path}.2")
    path.rename(f"{path}.1")


def by_date(path, turn):
    path.rename(f"{path}-2030010{turn + 1}")


def compressed(path, turn):
    rotated = path.rename(f"{path}.{2 - turn}")
    with gzip.open(f"{rotated}.gz", "wb") as archive:
        archive.write(rotated.read_bytes())
    rotated.unlink()


def copy_and_truncate(path, turn):
    shutil.copy(path, f"{path}.{2 - turn}")
    os.truncate(path, 0)


@pytest.mark.parametrize("rotate", [by_number, by_date, compressed, copy_and_truncate])
def test_the_chain_continues_across_rotation(gate, rotate):
    agent = gate.launch()
    make_history(agent)
    rotate(gate.audit.path, 0)
    make_history(agent)
    gate.stop()
    rotate(gate.audit.path, 1)
    gate.serve()
    make_history(agent)
    assert len(gate.audit.lines(event="request")) == 4
    gate.cli("log", "verify")
    numbers = sequence(gate)
    assert is_unbroken(numbers) and len(numbers) >= 24


@pytest.fixture
def three_files(gate):
    agent = gate.launch()
    for turn in range(2):
        make_history(agent)
        by_number(gate.audit.path, turn)
    make_history(agent)
    gate.stop()
    return gate


def test_verify_names_an_edit_in_a_rotated_file(three_files):
    rewrite(three_files, three_files.home / "audit.jsonl.1", edit)
    assert re.search(r"audit\.jsonl\.1:5\b", verdict(three_files))


def test_verify_notices_a_missing_file_in_the_middle(three_files):
    three_files.tampered = True
    (three_files.home / "audit.jsonl.1").unlink()
    assert "removed" in verdict(three_files)


def test_the_oldest_file_may_be_retired(three_files):
    (three_files.home / "audit.jsonl.2").unlink()
    assert three_files.cli("log", "verify").stdout


def test_a_wiped_log_is_not_taken_for_a_rotated_one(gate):
    agent = gate.launch()
    gate.tampered = True
    (gate.home / "audit.jsonl.0").touch()
    gate.audit.path.write_text("")
    agent.call()
    assert "removed" in gate.cli("log", "verify", status=1).output


def test_a_log_that_was_moved_to_another_folder_is_no_tampering(gate):
    agent = gate.launch()
    gate.audit.path.rename(gate.folder / "archived")
    gate.cli("status")  # Opens the new file, and writes nothing.
    agent.call()
    assert "intact" in gate.cli("log", "verify").output


def test_a_new_audit_path_is_no_tampering(gate):
    agent = gate.launch()
    gate.stop()
    gate.tampered = True  # The teardown would look at the old path.
    gate.write_policy(API, audit="new.jsonl")
    gate.serve()
    agent.call()
    assert "intact" in gate.cli("log", "verify").output


def test_a_reader_that_stalls_in_mid_batch_does_not_fork_the_chain(gate):
    os.mkfifo(gate.folder / "pipe")
    pipe = os.open(gate.folder / "pipe", os.O_RDWR | os.O_NONBLOCK)
    copy = bytearray()

    def drain():
        with contextlib.suppress(BlockingIOError):
            while True:
                copy.extend(os.read(pipe, 1 << 16))

    agent = gate.launch(audit=gate.folder / "pipe")
    codes = {agent.get("https://denied.test/" + "a" * 15000).refusal[1] for _ in range(8)}
    assert codes == {"no_rule", "audit_unavailable"}
    drain()
    assert agent.call().status == 200
    gate.stop()
    drain()
    os.close(pipe)
    (gate.folder / "copy").write_bytes(copy)
    assert "intact" in gate.cli("log", "verify", "--file", "copy").output


def test_the_chain_on_standard_output_outlasts_a_restart_and_a_kill(gate):
    agent = gate.launch(audit="stdout")
    gate.hand_over_server()
    killed = gate.server
    assert agent.call().status == 200
    wait_for(lambda: '"event":"response"' in killed.stdout, "the response's line")
    gate.cli("sandbox", "renew", "agent", "--ttl", "1h")  # When this returns, no write is under way.
    gate.crash_and_restart()
    successor = gate.server
    gate.cli("sandbox", "renew", "agent", "--ttl", "1h")
    gate.stop()
    (gate.folder / "copy").write_text(killed.stdout + successor.stdout)
    assert "intact" in gate.cli("log", "verify", "--file", "copy").output
