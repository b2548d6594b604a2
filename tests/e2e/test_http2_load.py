"""HTTP/2 with many streams, and with peers that do not read."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wait_for, wait_until_steady
from harness.h2_client import H2Client
from harness.h2_load import h2load, nginx
from harness.h2_origin import H2Origin

MIB = 1 << 20


@pytest.fixture
def origin(authority):
    started = H2Origin(authority)
    yield started
    started.close()


@pytest.mark.parametrize("protocol", ["HTTP/2.0", "HTTP/1.1"])
def test_100_streams_on_each_of_100_connections_end_with_no_error(
        release_gate, authority, tmp_path_factory, protocol):
    gate, requests = release_gate, 10_000
    with nginx(tmp_path_factory.mktemp("nginx"), authority, protocol, gate.add_secret()) as address:
        gate.hosts["api.test"] = address
        counts = h2load(gate.launch(), connections=100, streams=100, requests=requests)
        gate.stop()
    outcomes = Counter((line.get("status"), line.get("code")) for line in gate.audit.lines(event="response"))
    assert outcomes == {(200, None): requests}
    assert (counts["succeeded"], counts["2xx"], counts["errored"]) == (requests, requests, 0)


def wait_until_stalled(stream):
    wait_until_steady(lambda: stream.written, "the sender to be held back", interval=0.3)


def test_a_stalled_download_holds_back_its_origin_and_no_other_stream(release_gate, origin):
    origin.on("/big", lambda request: request.reply(bytes(32 * MIB)))
    client = H2Client(release_gate.launch())
    assert client.get("/").status == 200
    before = release_gate.server.memory("VmRSS")

    stalled = client.get("/big", stream=True)
    source = origin.last.stream
    wait_until_stalled(source)
    assert client.get("/").body == b"ok"
    assert source.written < 2 * MIB
    assert sum(map(len, stalled.pieces)) == 32 * MIB
    assert origin.connections == 1
    assert release_gate.server.memory("VmHWM") - before < 8 * MIB


def test_a_stalled_upload_holds_back_its_client_and_no_other_stream(release_gate, origin):
    origin.on("/big", lambda request: None, read_body=False)
    client = H2Client(release_gate.launch())
    call = client.open("PUT", "/big", {"Content-Length": 8 * MIB})
    with ThreadPoolExecutor(1) as pool:
        upload = pool.submit(lambda: (call.write(bytes(8 * MIB)), call.finish()))
        wait_until_stalled(call)
        sink = wait_for(lambda: origin.requests, "the upload to start")[0]
        assert client.request("POST", "/", body=bytes(200_000)).body == b"ok"
        assert call.written < 2 * MIB
        sink.reply(str(sum(map(len, sink.pieces()))))
        upload.result()
    assert int(call.response().body) == 8 * MIB
    assert origin.connections == 1
