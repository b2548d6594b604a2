"""What one sandbox takes of the processor, the descriptors and the kernel's buffers is not another's loss.

How much is left for a neighbour is the benchmark's to say. These check the order in which things happen.
"""

import contextlib
import gzip
import json
import re
import signal
import subprocess

import pytest

from harness import API, api_with, chunk, head, wait_for
from harness.agent import TunnelRefused
from harness.approvals import waiting
from harness.bodies import FORM, JSON
from harness.client import BROKEN
from harness.codings import Packer
from harness.h2_client import H2Client
from harness.rules import profile, rule

MIB = 1 << 20
CONDITIONS = [f"json = /items/*/field{number}? in a" for number in range(8)]
COSTLY = (API + rule("costly", "path = /costly", *CONDITIONS, host="other.test")
          + profile("default", "rules = api, costly"))


def body_of(items):
    return gzip.compress(json.dumps({"items": [{"a": 1}] * items}).encode())


def start_costly_requests(agent, count, items):
    """The first is cheap, and has been answered, since on a busy machine a job's low priority makes it slow.

    For the same reason the rest are many, and each of them short: a server that stops waits for one.
    """
    def send(body):
        call = client.open("POST", "/costly", {**JSON, "Content-Encoding": "gzip"})
        call.write(body)
        call.finish()
        return call

    client, costly = H2Client(agent, "other.test"), body_of(items)
    first = send(body_of(1))
    wait_for(lambda: first.heads, "the first answer")
    calls = [first] + [send(costly) for _ in range(count - 1)]
    client.get("/").body  # It follows them on their connection, so by its answer they have all arrived.
    return client, calls


@pytest.mark.parametrize("build, items", [("gate", 100_000), ("race_gate", 20_000)],
                         ids=["gate", "race_gate"])
def test_costly_bodies_hold_up_neither_a_neighbour_nor_a_revocation(request, origin, build, items):
    gate = request.getfixturevalue(build)
    greedy, neighbour = gate.launch(COSTLY, workers=1), gate.sandbox("neighbour")
    client, calls = start_costly_requests(greedy, 120, items)
    assert calls[0].response().status == 200
    assert neighbour.call().status == 200
    gate.reload(COSTLY + rule("more", host="denied.test"), workers=1)
    gate.cli("sandbox", "revoke", "agent")
    assert origin.targets.count("/costly") < len(calls)
    gate.audit.wait_for(event="request", code="sandbox_revoked")
    client.close()


def test_the_server_stops_while_it_reads_costly_bodies(gate, origin):
    client, calls = start_costly_requests(gate.launch(COSTLY, shutdown_timeout="1s"), 120, 20_000)
    assert calls[0].response().status == 200
    client.close()
    gate.stop()
    assert origin.targets.count("/costly") < len(calls)


def test_a_reload_reads_no_costly_body(gate, origin):
    def policy(values):
        return rule("send", "action = ask", f"json = /to in {values}") + profile("default", "rules = send")

    def ask(count, headers, body):
        connection = agent.tunnel()
        connection.send_request("POST", "/send", {**JSON, **headers}, body)
        return connection, waiting(gate, count)[-1]["id"]

    agent, body, packed = gate.launch(policy("ann")), b'{"to": "ann"}', {"Content-Encoding": "gzip"}
    costly, item = ask(1, packed, gzip.compress(body))
    gate.reload(policy("ann") + rule("unrelated", host="other.test"))
    gate.cli("approve", item)
    assert costly.response().status == 200

    cheap, item = ask(1, {}, body)
    costly, _ = ask(2, packed, gzip.compress(body))
    gate.reload(policy("ann, bob"))
    assert costly.response().refusal == (503, "overloaded")
    gate.cli("approve", item)
    assert cheap.response().status == 200 and len(origin.requests) == 2


def send_large_form(agent):
    connection = agent.tunnel()
    connection.send_request("POST", "/", FORM, f"key={agent.placeholder()}&text={'a' * 100_000}")
    return connection


def test_a_reload_plans_no_costly_body(gate, origin):
    origin.accepting.clear()
    connection = send_large_form(gate.launch(api_with("in = form:key")))
    wait_for(lambda: origin.connections == 1, "the dial")
    gate.reload(api_with("in = form:key"))
    origin.accepting.set()
    assert connection.response().refusal == (503, "overloaded")
    assert not origin.requests


@pytest.mark.parametrize("place", ["key", "other"])
def test_a_costly_body_that_waited_through_a_reload_is_planned_by_the_new_policy(gate, origin, place):
    connection = send_large_form(gate.launch(api_with("in = form:key", rule="action = ask")))
    item = waiting(gate)[0]["id"]
    gate.reload(api_with(f"in = form:{place}", rule="action = ask"))
    gate.cli("approve", item)
    connection.response()
    assert bool(origin.saw(gate.keys["api"])) == (place == "key")


def test_a_compressed_push_that_trickles_in_does_not_hold_up_a_neighbour(gate, origin):
    greedy, neighbour = gate.launch(API, workers=1), gate.sandbox("neighbour")
    push, other = greedy.tunnel("denied.test"), neighbour.tunnel("denied.test")
    fields = {"Host": "denied.test", "Transfer-Encoding": "chunked", "Content-Encoding": "zstd",
              "Content-Type": "application/x-git-receive-pack-request", "Expect": "100-continue"}
    assert push.exchange(head("POST /app/git-receive-pack HTTP/1.1", fields)).status == 100
    packer = Packer("zstd")
    pieces = [packer.flush((b"0034shallow " + b"a" * 40) * 20_000)]
    while (size := sum(map(len, pieces))) < 8000:
        pieces.append(bytes(3 * (size // 24 + 1)))  # empty blocks, enough for it to be read again
    pieces[-1] += packer.flush(b"0000PACK")
    gate.server.signal(signal.SIGSTOP)  # so that it finds both in one turn
    try:
        push.send(b"".join(map(chunk, pieces)))
        other.send_request("GET", "/")
    finally:
        gate.server.signal(signal.SIGCONT)
    assert push.response().status == other.response().status == 403
    assert [line["sandbox"] for line in gate.audit.lines(event="request")] == ["neighbour", "agent"]


def test_a_sandbox_cannot_take_all_descriptors(gate, origin, tmp_path):
    origin.feed()
    gate.add_secret()
    limited = tmp_path / "limited"
    limited.write_text(f'#!/bin/sh\nulimit -n 256\nexec "{gate.program}" "$@"\n')
    limited.chmod(0o755)
    gate.program = limited
    gate.write_policy(API, workers=2)
    gate.serve()
    greedy, neighbour = gate.sandbox("greedy"), gate.sandbox("other")
    tunnels = []
    with contextlib.suppress(TunnelRefused, *BROKEN):
        while len(tunnels) < 256:
            tunnels.append(greedy.tunnel())
    assert 60 < len(tunnels) < 128
    assert [neighbour.listen().status for _ in range(10)] == [200] * 10
    for tunnel in tunnels:
        tunnel.close()
    wait_for(lambda: gate.json("status")["connections"] <= 10, "the connections to close")
    assert greedy.call().status == 200


def queued_in_kernel(gate):
    lines = subprocess.run(["ss", "-tnpH"], capture_output=True, text=True, check=True).stdout.splitlines()
    own = [line for line in lines if f"pid={gate.server.process.pid}," in line]
    return sum(int(count) for line in own for count in re.findall(r"\d+", line)[:2])


def test_a_stalled_download_leaves_little_in_the_kernel(gate, origin):
    def flood(request):
        request.send(b"HTTP/1.1 200 OK\r\n\r\n")
        with contextlib.suppress(OSError):
            while True:
                request.send(b" " * MIB)

    origin.on("/flood", flood)
    response = gate.launch().get("https://api.test/flood", stream=True)
    seen = [-1, -2]
    wait_for(lambda: seen.append(queued_in_kernel(gate)) or 0 < seen[-1] == seen[-2] == seen[-3], "a stall")
    assert response.status == 200 and seen[-1] < 2 * MIB
