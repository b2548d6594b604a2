"""A full disk, no descriptors, and a sandbox that takes all it can: refusals, and then recovery."""

import contextlib
import os
import re
import resource
import select
import ssl
import subprocess
import threading

import pytest

from harness import API, api_with, chunk, head, wait_for
from harness.admin import open_admin
from harness.bodies import JSON
from harness.client import BROKEN
from harness.codings import Packer
from harness.h2_client import H2Client
from harness.h2_origin import H2Origin
from harness.rules import rule

MIB = 1 << 20
CAP = 64 * MIB


@pytest.mark.namespace
def test_a_full_disk_gives_refusals_and_then_recovery(homes, origin):
    gate = homes()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "disk", gate.folder], check=True)
    gate.init()
    origin.feed()
    agent, doomed = gate.launch(), gate.sandbox("doomed")
    stream = doomed.listen()
    with contextlib.suppress(OSError), open(gate.folder / "filler", "wb", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))

    wait_for(lambda: agent.call().status == 503, "the log's last block to fill")
    assert agent.call(path="/refused").refusal == (503, "audit_unavailable")
    # The store or the log fails first, as the store's last block has room or not.
    assert re.search("No space left|disk is full", gate.cli("sandbox", "create", "late", status=1).stderr)
    gate.cli("sandbox", "revoke", "doomed", status=1)
    assert stream.ends_with_error()

    (gate.folder / "filler").unlink()
    wait_for(lambda: agent.call().status == 200, "requests to pass again")
    assert doomed.call().refusal == (403, "sandbox_revoked")
    gate.cli("sandbox", "revoke", "doomed")
    gate.crash_and_restart()
    assert {each["name"]: each["state"] for each in gate.json("sandbox", "list")} == {
        "agent": "active", "doomed": "revoked"}
    assert len(gate.audit.lines(event="request", decision="allow")) == len(origin.requests)
    assert "/refused" not in origin.targets


def test_with_no_descriptors_left_requests_are_refused_and_a_revocation_works(gate, origin):
    origin.feed()
    agent, doomed = gate.launch(), gate.sandbox("doomed")
    tunnel, stream = agent.tunnel(), doomed.listen()
    before = gate.server.descriptors()
    gate.server.limit(resource.RLIMIT_NOFILE, 100)
    crowd = [gate.connect() for _ in range(150)]
    wait_for(lambda: crowd[-1].poll(select.POLLIN | select.POLLERR, 0) or gate.server.descriptors() >= 76,
             "the crowd to fill it")
    assert tunnel.get("/", agent.auth()).refusal == (503, "overloaded")
    assert gate.json("sandbox", "revoke", "doomed")["streams_cut"] == 1 and stream.ends_with_error()

    for connection in crowd:
        connection.close()
    wait_for(lambda: gate.server.descriptors() <= before, "the crowd to be gone")
    gate.server.limit(resource.RLIMIT_NOFILE)
    assert agent.call().status == 200


def pour(request):
    if request.version == "HTTP/2":
        request.start()
    else:
        request.send(head("HTTP/1.1 200 OK", {"Content-Length": 1 << 40}))
    while True:
        (request.write if request.version == "HTTP/2" else request.send)(bytes(1 << 16))


def swell(request):
    """A few bytes that take a decoder's whole window."""
    fields = {"Transfer-Encoding": "chunked", "Content-Encoding": "br"}
    request.send(head("HTTP/1.1 200 OK", fields) + chunk(Packer("br").flush(bytes(4 * MIB))))
    request.stall()


def never_reads(hog):
    hog.tunnel().send_request("GET", "/pour")


def never_reads_many_streams(hog, host="api.test", path="/pour", streams=8):
    client = H2Client(hog, host)
    for _ in range(streams):
        client.open("GET", path, end=True)


def never_ends_a_body(hog):
    hog.tunnel().send_request("POST", "/held", {**JSON, "Content-Length": 2 * MIB}, b" " * MIB)


def never_ends_a_head(hog):
    hog.tunnel().send(b"GET / HTTP/1.1\r\nX: " + b"x" * 60000)


def never_ends_a_record(hog):
    tunnel, written = hog.tunnel(tls=False), ssl.MemoryBIO()
    tls = hog.tls.wrap_bio(read := ssl.MemoryBIO(), written, server_hostname="api.test")
    while not tls.version():
        with contextlib.suppress(ssl.SSLWantReadError):
            tls.do_handshake()
        tunnel.send(written.read())
        read.write(b"" if tls.version() else tunnel.read_some() or b"the end")
    tls.write(b"\r\n" * 31000)
    tunnel.send(written.read()[:-1])


def never_logs_in(hog):
    hog.connect().send(b"GET / HTTP/1.1\r\nX: " + b"x" * 60000)


def sends_large_heads(hog):
    client = H2Client(hog)
    for _ in range(50):
        client.open("GET", "/silent", [("x", "x" * 3900)] * 15, end=True)


def has_taken_its_share(metrics):
    return metrics["memory_overdrafts_total"] > 0 or metrics["traffic_memory_bytes"] > CAP / 8


# Each way, with how often it is tried.
HOGS = {
    "never reads": (never_reads, 200),
    "never reads HTTP/2": (never_reads_many_streams, 40),
    "never reads from HTTP/2": (lambda hog: never_reads_many_streams(hog, "other.test", streams=100), 6),
    "has responses decoded": (lambda hog: never_reads_many_streams(hog, path="/swell"), 5),
    "never ends a body": (never_ends_a_body, 100),
    "never ends a head": (never_ends_a_head, 400),
    "never ends a record": (never_ends_a_record, 400),
    "never logs in": (never_logs_in, 600),
    "sends large heads": (sends_large_heads, 20),
}


@pytest.mark.parametrize("way, build", [(way, "release_gate") for way in HOGS] + [
    ("never reads HTTP/2", "gate"), ("has responses decoded", "gate")])
def test_everything_is_bounded_a_sandbox_that_holds_all_it_can_leaves_the_others_served(
        request, origin, origins, way, build):
    gate, (hold, tries), second = request.getfixturevalue(build), HOGS[way], origins(H2Origin)
    gate.hosts["other.test"] = second.address
    origin.feed("/silent", silent=True)
    feed = origin.feed()
    for each, path, handler in [(origin, "/pour", pour), (second, "/pour", pour), (origin, "/swell", swell)]:
        each.on(path, handler)
    policy = rule("read", "path = /held", "json = /a present") + API + rule("other", host="other.test")
    admin = open_admin(gate, policy, max_memory="64m")
    neighbour, hog = gate.launch(policy), gate.sandbox("hog")
    stream, before = neighbour.listen(), gate.server.memory("VmRSS")

    for number in range(tries):
        with contextlib.suppress(*BROKEN, AssertionError):
            hold(hog)
        if number % 20 == 0:
            assert neighbour.call().status == 200
    wait_for(lambda: has_taken_its_share(admin.metrics()), "the sandbox to take its share")
    assert neighbour.post("https://api.test/", neighbour.auth(), bytes(4 * MIB)).status == 200
    feed.send(b"more")
    feed.finish()
    assert stream.body == b"more"
    assert admin.metrics()["traffic_memory_bytes"] < CAP / 3
    print(f"{way}: {(gate.server.memory('VmHWM') - before) / MIB:.0f} MiB at the peak")
    assert build != "release_gate" or gate.server.memory("VmHWM") - before < 36 * MIB

    admin.drain()
    assert hog.call().status == 200


def test_a_crowd_that_never_logs_in_keeps_no_worker_from_taking_a_newcomer(gate):
    neighbour, hog = gate.launch(max_memory="64m", workers=8), gate.sandbox("hog")
    seated = [hog.tunnel("api.test", 80, tls=False) for _ in range(200)]
    for crowd in [gate.connect() for _ in range(300)], seated:
        for connection in crowd:
            with contextlib.suppress(*BROKEN):
                connection.send(b"GET / HTTP/1.1\r\nX: x")
        gate.json("status")  # which waits for every worker
    assert [neighbour.call().status for _ in range(16)] == [200] * 16


@pytest.mark.parametrize("speaks_h2", [False, True], ids=["HTTP/1.1", "HTTP/2"])
def test_a_stalled_download_that_outgrows_the_share_is_cut_and_logged(gate, origin, origins, speaks_h2):
    source = origins(H2Origin) if speaks_h2 else origin
    start = threading.Event()
    source.on("/pour", lambda request: start.wait() and pour(request))
    gate.hosts["api.test"] = source.address
    client = H2Client(gate.launch(max_memory="16m"))
    for number in range(25):
        client.open("GET", "/pour", end=True)
        wait_for(lambda: len(source.requests) > number, "it to reach the origin")
    start.set()
    wait_for(lambda: client.closed or gate.audit.lines(event="response", code="overloaded"), "a cut")
    assert gate.audit.wait_for(event="response")["end"] != "complete"


def test_a_zstd_stream_counts_for_what_it_has_filled_of_its_window(gate, origin):
    def trickle(request):
        frame = bytes.fromhex("28b52ffd0068") + (10 << 3).to_bytes(3, "little") + b"data: hi\n\n"  # 8 MiB
        request.send(head("HTTP/1.1 200 OK", {"Transfer-Encoding": "chunked", "Content-Encoding": "zstd"}))
        request.send(chunk(frame))
        request.stall()

    origin.on("/", trickle)
    agent = gate.launch(max_memory="64m")
    assert all(agent.get("https://api.test/", stream=True).read(1) for _ in range(30))
    assert len(origin.requests) == 30


def test_a_sandbox_at_its_share_is_told_why_and_a_reload_raises_it(gate, origin):
    origin.feed()
    agent = gate.launch(max_memory="16m")
    streams = []
    while (response := agent.get("https://api.test/events", stream=True)).status == 200:
        streams.append(response)
    assert response.refusal == (503, "overloaded") and "max_memory" in response.json()["detail"]
    assert 20 < len(streams) < 100 and len(origin.requests) == len(streams)
    gate.reload(API, max_memory="1g")
    assert agent.call().status == 200


def test_a_body_that_outgrows_the_share_is_refused(gate, origin):
    agent = gate.launch(api_with(rule="json = /a absent"), max_memory="16m")
    response = agent.post("https://api.test/", JSON, b"{}" + b" " * (8 * MIB))
    assert response.refusal == (503, "overloaded") and not origin.requests
    assert agent.post("https://api.test/", JSON, b"{}" + b" " * MIB).status == 200


def test_a_sandbox_that_floods_leaves_the_others_served(gate, origin):
    neighbour, hog = gate.launch(workers=1), gate.sandbox("hog")
    pipeline = head("GET / HTTP/1.1", {"Host": "denied.test"}) * 20_000
    floods = [hog.tunnel("denied.test", 80, tls=False) for _ in range(16)]
    for flood in floods:
        os.set_blocking(flood.sock.fileno(), False)
        os.write(flood.sock.fileno(), pipeline)
    tunnel = neighbour.tunnel()
    assert [tunnel.get("/", neighbour.auth()).status for _ in range(20)] == [200] * 20
    order = [line["sandbox"] for line in gate.audit.lines(event="request")]
    assert "hog" in order[order.index("agent"):], "the flood was served first"
