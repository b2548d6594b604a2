"""Revocation under load, and memory under big transfers."""

import resource
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import TWO_APIS, head, let_time_pass, wait_for
from harness.client import BROKEN

MIB, GIB = 1 << 20, 1 << 30


class Flood:
    """Clients that send flat out. Each request's path is the `phase` in which it started."""

    CLIENTS = 2

    def __init__(self, agent):
        self.agent, self.phase, self.answers = agent, "/before", []
        self._stop = threading.Event()
        self._threads = [threading.Thread(target=self._send, daemon=True) for _ in range(self.CLIENTS)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def wait_for_answers(self, phase, count):
        """Returns the set of statuses that this phase got."""
        def statuses():
            return [status for path, status in list(self.answers) if path == phase]
        wait_for(lambda: len(statuses()) >= count, f"{count} answers {phase}")
        return set(statuses())

    def _send(self):
        while not self._stop.is_set():
            tunnel = self.agent.tunnel()
            try:
                while not self._stop.is_set():
                    phase = self.phase
                    self.answers.append((phase, tunnel.get(phase, self.agent.auth()).status))
            except BROKEN:
                pass  # A request in flight is cut like any other.
            tunnel.close()


@pytest.mark.parametrize("crashed_before", [False, True], ids=["fresh", "after kill -9"])
def test_revocation_with_1000_open_streams_and_a_client_sending_flat_out(gate, origin, crashed_before,
                                                                         thorough):
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] < 4096:
        pytest.skip("needs a limit of 4096 open files")
    feed, count = origin.feed(), 100 if crashed_before and not thorough else 1000
    agents = [gate.launch(TWO_APIS), gate.sandbox("second")]
    if crashed_before:
        gate.crash_and_restart()
    with ThreadPoolExecutor(4) as pool:
        doomed = list(pool.map(lambda n: agents[n % 2].listen("api"), range(count)))
    spared = [agents[n % 2].listen("other") for n in range(20)]

    with Flood(agents[0]) as flood:
        assert flood.wait_for_answers("/before", 200) == {200}
        report = gate.json("secret", "revoke", "api")
        flood.phase = "/after"
        assert flood.wait_for_answers("/after", 200) == {403}
    assert count <= report["streams_cut"] <= count + Flood.CLIENTS
    assert all(stream.ends_with_error() for stream in doomed)
    feed.wait_until_open(len(spared))
    feed.send(b"more")
    feed.finish()
    assert [stream.body for stream in spared] == [b"more"] * len(spared)

    gate.crash_and_restart()
    assert [agent.call(path="/after").refusal for agent in agents] == [(403, "credential_revoked")] * 2
    assert agents[0].call("other").status == 200
    assert "/after" not in origin.targets


def test_concurrent_sandboxes_each_get_their_own_answers_while_keys_rotate(gate, origin):
    origin.on("/echo", lambda request: request.reply(request.body))
    agents = [gate.launch(workers=4)] + [gate.sandbox(f"agent-{n}") for n in range(3)]

    def converse(agent):
        tunnel = agent.tunnel()
        sent = [f"{agent.name} {n}".encode() * n for n in range(200)]
        return [tunnel.request("POST", "/echo", agent.auth(), body).body for body in sent] == sent

    with ThreadPoolExecutor(8) as pool:
        results = pool.map(converse, agents * 2)
        for _ in range(3):
            gate.rotate_secret()
            gate.cli("reload")
        assert all(results)
    assert {request.headers["Authorization"].split()[1] for request in origin.requests} <= gate.every_key
    assert len({line["id"] for line in gate.audit.lines(event="request")}) == 1600


def read_slowly(pieces):
    """Counts a body's bytes, stopping often enough that a sender that does not wait gets far ahead."""
    total, next_pause = 0, 0
    for piece in pieces:
        if total >= next_pause:
            let_time_pass(1 if total == 0 else 0.05)
            next_pause += 32 * MIB
        total += len(piece)
    return total


def send_a_gib(send):
    block = bytes(MIB)
    for _ in range(GIB // MIB):
        send(block)


def warmed_up(gate):
    """A tunnel that has served one request, its sandbox's key, and the server's memory at that point."""
    agent = gate.launch()
    tunnel = agent.tunnel()
    assert tunnel.get("/", agent.auth()).status == 200
    return tunnel, agent.auth(), gate.server.memory("VmRSS")


def test_a_gib_downloaded_by_a_slow_reader_costs_under_8_mib(release_gate, origin):
    def download(request):
        request.send(head("HTTP/1.1 200 OK", {"Content-Length": GIB}))
        send_a_gib(request.send)

    origin.on("/download", download)
    tunnel, auth, before = warmed_up(release_gate)
    assert read_slowly(tunnel.get("/download", auth, stream=True).pieces) == GIB
    assert release_gate.server.memory("VmHWM") - before < 8 * MIB


def test_a_gib_uploaded_to_a_slow_origin_costs_under_8_mib(release_gate, origin):
    origin.on("/upload", lambda request: request.reply(str(read_slowly(request.pieces()))), read_body=False)
    tunnel, auth, before = warmed_up(release_gate)
    tunnel.send_request("PUT", "/upload", {**auth, "Content-Length": GIB})
    send_a_gib(tunnel.send)
    assert int(tunnel.response().body) == GIB
    assert release_gate.server.memory("VmHWM") - before < 8 * MIB
