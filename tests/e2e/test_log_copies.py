"""`log`, `report`, `identify`, `explain` and `log verify` answer for a fleet, from copies of its logs."""

import gzip
import json
import lzma
import os
import random
import subprocess
import time

import pytest

from harness import API, wait_for
from harness.fleet import through


def lines_of(node):
    return node.audit.path.read_bytes().splitlines(keepends=True)


def save(node, name, lines):
    path = node.folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(lines))
    return path


@pytest.fixture
def nodes(fleet):
    """Two stopped nodes, which took turns to serve one sandbox."""
    a, b = fleet.launch()
    agent = a.sandbox()
    for number in range(6):
        node = [a, b][number % 2]
        assert through(node, agent).call(path=f"/{number}").status == 200
        node.audit.response_to(path=f"/{number}")
    through(b, agent).get("https://denied.test/")
    a.stop()
    b.stop()
    return a, b


def results(node, *flags, status=0):
    rows = node.json("log", "verify", "--shipped", *flags, status=status)["nodes"]
    return {row["node"]: row["result"] for row in rows}


def test_any_arrangement_of_the_lines_gives_the_same_answers(nodes):
    a, b = nodes
    every = lines_of(a) + lines_of(b)
    save(a, "folder/a/audit.jsonl", lines_of(a)[3:])
    save(a, "folder/a/audit.jsonl.1.gz", [gzip.compress(b"".join(lines_of(a)[:3]))])
    save(a, "folder/b.log", lines_of(b))
    windows = [b"\xef\xbb\xbf", b"\r\n\r\n".join(line.strip() for line in every)]
    for flags in [("--file", a.audit.path, "--file", b.audit.path), ("--file", "folder"),
                  ("--file", save(a, "collected", random.Random(1).sample(every * 2, len(every) * 2))),
                  ("--file", save(a, "windows", windows))]:
        shown = a.cli("log", "--json", *flags)
        assert sorted(shown.stdout.encode().splitlines(keepends=True)) == sorted(every) and not shown.stderr
        paths = [line.get("path") for line in map(json.loads, shown.stdout.splitlines())]
        assert [path for path in paths if path] == ["/0", "/1", "/2", "/3", "/4", "/5", "/"]
        assert [(row["completed"], row["denied"]) for row in a.json("report", *flags)] == [(0, 1), (6, 0)]
        assert results(a, *flags) == {"a": "intact", "b": "intact"}

    exported = [json.dumps({"received": 1, **json.loads(line)}).encode() + b"\n" for line in every]
    flags = "--file", "folder", "--file", save(a, "exported", exported)
    assert [(row["completed"], row["denied"]) for row in a.json("report", *flags)] == [(0, 1), (6, 0)]
    spaced = save(a, "spaced", [json.dumps(json.loads(line)).encode() + b"\n" for line in every])
    assert a.cli("log", "--json", "--host", "api.test", "--file", spaced).stdout.count('"response"') == 6

    flags = "--file", "collected"
    assert a.cli("log", "--json", "--host", "api.test", *flags).stdout.count('"event":"response"') == 6
    known = a.json("identify", *flags, stdin=a.keys["api"])
    assert [use["count"] for use in known["uses"]] == [6] and "uses_shortfall" not in known
    assert a.json("explain", b.audit.last(path="/3")["id"], *flags)["response"]["node"] == "b"
    assert "one file" in a.cli("log", "--follow", "--file", "folder", status=1).stderr


def test_a_partial_answer_says_so(nodes, fleet):
    a, b = nodes
    only_a = "--file", save(a, "only-a", lines_of(a))
    for flags, said in [((), "only this node's log; use --file to read it with those of b"),
                        (only_a, "no line, from the time asked about, of node b")]:
        assert said in a.cli("log", *flags).stderr and said in a.cli("report", "--json", *flags).stderr
        assert said in a.cli("explain", b.audit.last(path="/3")["id"], *flags, status=1).stderr
        assert said in a.cli("identify", *flags, stdin=a.keys["api"]).stdout
    assert "only this node's log" in a.cli("log", "verify").stderr
    assert results(a, *only_a, status=1) == {"a": "intact", "b": "lost"}
    assert results(a, *only_a, "--node", "a") == {"a": "intact"}
    assert "a node c" in a.cli("log", "verify", "--shipped", *only_a, "--node", "c", status=1).stderr
    assert "only this node's log" in a.cli("log", "verify", *only_a).stderr

    both = *only_a, "--file", b.audit.path
    assert "only a node can tell" in a.cli("report", "--home", "nowhere", *both).stderr
    fleet.postgres.sql("UPDATE checkpoints SET saved = saved + 120000 WHERE node = 'b'", fleet.url)
    assert "lack the newest lines of node b" in a.cli("report", *both).stderr
    fleet.postgres.sql("UPDATE checkpoints SET saved = saved - 86400000 WHERE node = 'b'", fleet.url)
    assert not a.cli("report", "--since", "1h").stderr + a.cli("report", "--since", "1h", *only_a).stderr
    assert results(a, *only_a, "--since", "1h") == {"a": "intact"}


def test_a_fault_in_one_chain_is_laid_at_that_node(nodes):
    a, b = nodes
    good = lines_of(b)
    for result, lines in [("removed", good[:2] + good[3:]), ("removed", good[1:]), ("lost", good[:-1]),
                          ("edited", good + [good[2].replace(b'"time":"2', b'"time":"3')])]:
        copy = save(a, "collected", lines_of(a) + lines)
        assert results(a, "--file", copy, status=1) == {"a": "intact", "b": result}
    ancient = save(a, "ancient", [*lines_of(a), *good, good[2].replace(b'"time":"2', b'"time":"1')])
    assert a.json("log", "verify", "--shipped", "--file", ancient, status=1)["result"] == "edited"
    said = a.cli("log", "verify", "--shipped", "--file", copy, status=1).stdout
    assert f"Node b: {copy}:{len(lines_of(a)) + len(lines)}: this line was edited" in said
    assert results(a, "--file", copy, "--node", "a", status=1) == {"a": "intact", "b": "edited"}

    copy = save(a, "collected", lines_of(a) + good[2:])
    assert results(a, "--file", copy, "--since", json.loads(good[-1])["time"])["b"] == "intact"
    assert results(a, "--file", copy, "--since", json.loads(good[0])["time"], status=1)["b"] == "removed"


def test_chains_are_told_apart_by_their_links_and_not_their_names(fleet):
    a, b = fleet.add(), fleet.add()
    b.env["KEYGATE_NODE"] = "a"
    for number in range(2):
        a.sandbox(f"a{number}"), b.sandbox(f"b{number}")
    a.env["KEYGATE_NODE"] = "renamed"
    a.sandbox()
    assert results(a, "--file", a.audit.path, "--file", b.audit.path) == {"a": "intact", "renamed": "intact"}
    assert results(a, "--file", a.audit.path, status=1)["a"] == "lost"


def test_only_a_shipped_copy_may_be_out_of_order(gate):
    gate.sandbox("one"), gate.sandbox("two")
    lines = lines_of(gate)
    for changed in [lines[::-1], lines + lines[:1]]:
        copy = "--file", save(gate, "copy", changed)
        said = gate.cli("log", "verify", "--json", *copy, status=1)
        assert json.loads(said.stdout)["result"] == "moved" and "--shipped" in said.stderr
        assert list(results(gate, *copy).values()) == ["intact"]
    assert "need --shipped" in gate.cli("log", "verify", *copy, *copy, status=2).stderr


def test_a_shipped_copy_may_start_at_a_rotation_only_before_since(gate):
    gate.sandbox("one")
    gate.audit.path.rename(f"{gate.audit.path}.1")
    gate.sandbox("two")
    [first] = lines_of(gate)
    assert json.loads(first)["opens_file"]
    copy = "--file", save(gate, "copy", [first])
    assert list(results(gate, *copy, "--since", "1d", status=1).values()) == ["removed"]
    *_, flag, when = gate.cli("log", "verify", "--shipped", *copy, status=1).stdout.split()
    assert list(results(gate, *copy, flag, when).values()) == ["intact"]


def test_a_line_cannot_be_hidden_behind_the_index_of_a_collectors_file(gate):
    tunnel = gate.launch().tunnel("denied.test")
    for _ in range(13):
        tunnel.get("/" + "p" * 6000)
    gate.stop()
    indexed = next(line for line in lines_of(gate) if b'"index"' in line)
    _, end, _, latest, *_ = json.loads(indexed)["index"]
    wait_for(lambda: int(time.strftime("%Y%m%d%H%M%S", time.gmtime())) > latest + 1, "a later second")
    gate.sandbox("hidden")
    *others, hidden = lines_of(gate)
    copy = save(gate, "folder/copy", [hidden.ljust(end, b"\n"), indexed, *others])
    assert list(results(gate, "--file", copy).values()) == ["intact"]
    for path in [copy, copy.parent]:
        shown = gate.cli("log", "--json", "--since", json.loads(hidden)["time"], "--file", path)
        assert shown.stdout == hidden.decode()


def test_a_forged_line_cannot_displace_a_real_one_unnoticed(gate):
    gate.sandbox("real")
    real = lines_of(gate)[-1]
    copy = "--file", save(gate, "copy", [real.replace(b'"real"', b'"fake"'), real, real])
    for command in ["log", "report"]:
        said = gate.cli(command, *copy).stderr
        assert "their text differs: 2;" in said and f"{copy[1]}:2, which repeats {copy[1]}:1" in said
    verified = gate.cli("log", "verify", "--shipped", *copy, status=1)
    assert f"{copy[1]}:1: this line was edited" in verified.stdout


def test_a_forged_copy_cannot_reach_the_terminal_or_flood_it(gate):
    gate.sandbox()
    line = lines_of(gate)[0]
    forged = [line.replace(b'"node":"', b'"node":"' + name)
              for name in [b"\x1b[2J", b"\\u001b[2J", b"\xc2\x9b", *(b"%d" % n for n in range(500))]]
    copy = "--file", save(gate, "\x1b[2Jcopy", [line, *forged, b"x" * (2 << 20) + b"\n"])
    verified = gate.cli("log", "verify", "--shipped", *copy, status=1)
    assert len(verified.stdout.splitlines()) == 102  # 100 made-up names, the rest as one, and the real node
    for said in [verified, gate.cli("log", *copy), gate.cli("log", "--json", *copy)]:
        assert not {"\x1b", "\x9b"} & set(said.output)


def test_a_copy_that_is_no_log_is_not_taken_for_an_empty_one(gate):
    gate.sandbox()
    line = lines_of(gate)[0]
    for text in [line.decode().encode("utf-16"), b"<13>keygate: " + line, b"[" + line.strip() + b"]",
                 json.dumps({"message": line.decode()}).encode() + b"\n"]:
        save(gate, "folder/copy", [text])
        assert "has no log line" in gate.cli("report", "--file", "folder/copy", status=1).stderr
    assert "is empty" in gate.cli("report", "--file", save(gate, "empty", [])).stderr
    assert "there is no log in folder" in gate.cli("log", "--file", "folder", status=1).stderr
    save(gate, "folder/good", [line, b"cut short\n", line[:40]])
    shown = gate.cli("log", "--json", "--file", "folder")
    assert shown.stdout == line.decode() and shown.stderr.count("warning") == 2 and "good:2 " in shown.stderr
    save(gate, "folder/good.1.xz", [lzma.compress(line)])
    assert "good.1.xz has no log line" in gate.cli("log", "--file", "folder/good").stderr


def test_memory_does_not_grow_with_the_copy(release_gate, thorough):
    release_gate.launch(API).call(path="/" + "x" * 4000)
    count = 200_000 if thorough else 12_000
    line = next(each for each in lines_of(release_gate) if b'"event":"request"' in each)
    backwards = (line.replace(b'"seq":', b'"seq":%d' % number) for number in range(count, 0, -1))
    copy = save(release_gate, "large", backwards)
    command = release_gate.command("report", "--json", "--file", copy)
    limited = ["prlimit", f"--data={32 << 20}", *command]
    assert copy.stat().st_size > 48 << 20
    assert json.loads(subprocess.check_output(limited, env=release_gate.env))[0]["sandbox"] == "agent"
    os.unlink(copy)
