"""Queries by time and by id read little of a long log, and miss nothing."""

import gzip
import json
import re
import time

from harness import API, let_time_pass
from harness.clocks import Clocks

PADDING = "/" + "p" * 6000


def refuse(tunnel, amount):
    return [tunnel.get(PADDING).json()["request_id"] for _ in range(amount)]


def logged(gate, *flags):
    return [json.loads(line) for line in gate.cli("log", "--json", *flags).stdout.splitlines()]


def moment(seconds_from_now):
    return time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(time.time() + seconds_from_now))


def fill_across_clock_jumps(gate):
    """Gives ids from each stretch of time. The clock goes forward, and back past where it began."""
    clocks = Clocks(gate)
    agent, ids = gate.launch(API), []
    for shift in (0, 7200, -7200, 0):
        clocks.hold_wrong_by(shift)
        ids.append(refuse(agent.tunnel("denied.test"), 60))
        if shift == 7200:
            clocks.hold_wrong_by(0)
            gate.crash_and_restart()
    gate.stop()
    return ids


def spoil(path, request_id):
    """In place, so that reading the line gives a warning."""
    text = path.read_bytes()
    start = text.rindex(b"\n", 0, text.index(request_id.encode())) + 1
    path.write_bytes(text[:start] + b"?" + text[start + 1:])


def test_queries_agree_with_a_reading_of_every_line(gate):
    ids = fill_across_clock_jumps(gate)
    lines = gate.audit.lines()
    assert sum("index" in line for line in lines) > 15
    # A copy that lacks a line has every later entry out of place.
    shifted = gate.folder / "shifted"
    shifted.write_bytes(gate.audit.path.read_bytes().partition(b"\n")[2])
    for flags, kept in [([], lines), (["--file", shifted], lines[1:])]:
        for since, until in [(-9000, -3600), (-3600, 3600), (3600, 9000), (-9000, 3600)]:
            since, until = moment(since), moment(until)
            wanted = [line for line in kept if since <= line["time"] <= until]
            assert len(wanted) >= 60 and logged(gate, "--since", since, "--until", until, *flags) == wanted
        for each in ids[0][0], ids[1][59], ids[2][30], ids[3][59]:
            assert logged(gate, "--id", each, *flags) == gate.audit.lines(id=each)

    original = gate.audit.path.read_bytes()
    spoil(gate.audit.path, ids[0][30])
    assert "is not a log line" in gate.cli("log").stderr
    assert gate.cli("log", "--since", moment(3600)).stderr == ""
    assert gate.cli("log", "--id", ids[2][30]).stderr == ""
    gate.audit.path.write_bytes(original)


def test_a_compressed_file_is_opened_only_for_its_own_times(gate):
    clocks = Clocks(gate)
    tunnel = gate.launch(API).tunnel("denied.test")
    old = refuse(tunnel, 30)
    gate.audit.path.rename(gate.folder / "old")
    clocks.hold_wrong_by(3600)
    [new] = refuse(gate.sandbox("later").tunnel("denied.test"), 1)
    packed = gzip.compress((gate.folder / "old").read_bytes())
    rotated = gate.audit.path.with_name("audit.jsonl.1.gz")
    rotated.write_bytes(packed)
    assert [line["id"] for line in logged(gate, "--decision", "deny")] == [*old, new]
    assert len(logged(gate, "--id", old[20])) == 1

    rotated.write_bytes(packed[:-8] + bytes(4) + packed[-4:])  # Only a full reading meets its checksum.
    assert "cannot read" in gate.cli("log", status=1).stderr
    assert [line["id"] for line in logged(gate, "--decision", "deny", "--since", "10m")] == [new]
    rotated.write_bytes(packed)


def test_a_log_with_no_index_is_read_whole_when_an_index_follows(gate):
    line = {"event": "request", "decision": "deny", "path": PADDING, "node": "old", "seq": 0, "chain": "0"}
    times = [moment(0 if number % 100 == 7 else -86400) for number in range(300)]
    gate.tampered = True
    with gate.audit.path.open("a") as file:
        for number, when in enumerate(times):
            print(json.dumps({"time": when, "id": f"{number:016x}", **line}, separators=",:"), file=file)
    gate.serve()
    new = refuse(gate.sandbox().tunnel("denied.test"), 40)
    found = [line["id"] for line in logged(gate, "--decision", "deny", "--since", "1h")]
    assert found == [f"{number:016x}" for number in (7, 107, 207)] + new
    assert len(logged(gate, "--id", f"{150:016x}")) == 1


def test_the_server_does_not_take_up_an_entry_that_was_altered_while_it_started(gate):
    [hidden] = refuse(gate.launch(API).tunnel("denied.test"), 1)
    let_time_pass(2.5)  # so that later ids are of another period
    refuse(gate.sandbox("more").tunnel("denied.test"), 13)
    gate.stop()
    *_, entry = re.finditer(rb'"index":\[\d+,\d+,(\d+,\d+,\d+,\d+)\]', gate.audit.path.read_bytes())

    def overwrite(numbers):
        with open(gate.audit.path, "r+b") as file:
            file.seek(entry.start(1))
            file.write(numbers)

    overwrite(re.sub(rb"\d", b"9", entry[1]))
    gate.serve()
    tunnel = gate.sandbox("later").tunnel("denied.test")
    overwrite(entry[1])
    refuse(tunnel, 30)
    assert "intact" in gate.cli("log", "verify").stdout
    assert [line["id"] for line in logged(gate, "--id", hidden)] == [hidden]
