"""What one sandbox takes of the processor, the descriptors and the kernel's buffers is not another's loss.

How much is left for a neighbour is the benchmark's to say. These check the order in which things happen.
"""

import contextlib
import gzip
import json
import re
import subprocess

import pytest

from harness import API, wait_for
from harness.agent import TunnelRefused
from harness.bodies import JSON
from harness.client import BROKEN
from harness.h2_client import H2Client
from harness.rules import profile, rule

MIB = 1 << 20
CONDITIONS = [f"json = /items/*/field{number}? in a" for number in range(8)]
COSTLY = (API + rule("costly", "path = /costly", *CONDITIONS, host="other.test")
          + profile("default", "rules = api, costly"))
COSTLY_BODY = gzip.compress(json.dumps({"items": [{"a": 1}] * 100_000}).encode())


def start_costly_requests(agent, count):
    client = H2Client(agent, "other.test")
    calls = [client.open("POST", "/costly", {**JSON, "Content-Encoding": "gzip"}) for _ in range(count)]
    for call in calls:
        call.write(COSTLY_BODY)
        call.finish()
    return client, calls


@pytest.mark.parametrize("build", ["gate", "race_gate"])
def test_costly_bodies_hold_up_neither_a_neighbour_nor_a_revocation(request, origin, build):
    gate = request.getfixturevalue(build)
    greedy, neighbour = gate.launch(COSTLY, workers=1), gate.sandbox("neighbour")
    client, calls = start_costly_requests(greedy, 120)
    assert calls[0].response().status == 200
    assert neighbour.call().status == 200
    gate.reload(COSTLY + rule("more", host="denied.test"), workers=1)
    gate.cli("sandbox", "revoke", "agent")
    assert origin.targets.count("/costly") < len(calls)
    gate.audit.wait_for(event="request", code="sandbox_revoked")
    client.close()


def test_the_server_stops_while_it_reads_costly_bodies(gate):
    client, calls = start_costly_requests(gate.launch(COSTLY, shutdown_timeout="1s"), 20)
    assert calls[0].response().status == 200
    client.close()
    gate.stop()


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
