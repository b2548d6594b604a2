"""Compressed responses: scanned, forwarded as they came, and ended if they hold a key."""

import base64
import contextlib
import random
import struct
import zlib

import pytest

from harness import API, LAST_CHUNK, chunk, head
from harness.client import BROKEN
from harness.codings import CODINGS, Packer, pack, unpacker

WITH_AN_OPEN_HOST = API + "[rule open]\nhost = other.test"
MIB = 1 << 20

every_coding = pytest.mark.parametrize("coding", CODINGS)


def coded_head(coding):
    return head("HTTP/1.1 200 OK", {"Content-Encoding": coding, "Transfer-Encoding": "chunked"})


def serve(origin, coding, packed, path="/"):
    origin.on(path, lambda request: request.reply(packed, headers={"Content-Encoding": coding}))


def open_stream(agent, origin, coding):
    """Returns the origin's feed, and the sandbox's response with its head read."""
    feed = origin.feed(silent=True)
    tunnel = agent.tunnel()
    tunnel.send_request("GET", "/events", agent.auth())
    feed.wait_until_open(1)
    feed.send_raw(coded_head(coding))
    return feed, tunnel.response(stream=True)


def read_decoded(stream, decode, count):
    text = b""
    while len(text) < count:
        text += decode(next(stream.pieces))
    return text


def received_before_the_break(agent):
    """The body's bytes, of a response that must not end well. The head may be lost with the rest."""
    pieces = []
    with pytest.raises(BROKEN):
        for piece in agent.get("https://api.test/", agent.auth(), stream=True).pieces:
            pieces.append(piece)
    return b"".join(pieces)


def outcome(gate, path="/"):
    line = gate.audit.response_to(path=path)
    return line["end"], line["code"]


@every_coding
def test_compressed_bytes_are_forwarded_as_they_came(gate, origin, coding):
    dice = random.Random(1)
    packed = pack(coding, dice.randbytes(MIB) + dice.randbytes(MIB // 2).hex().encode() + b"so on " * MIB)
    serve(origin, coding, packed)
    response = gate.launch().call()
    assert response.headers["Content-Encoding"] == coding
    assert response.headers["Content-Length"] == str(len(packed))
    assert response.body == packed
    assert gate.audit.lines(event="alarm") == []


@every_coding
def test_a_key_in_compressed_bytes_ends_the_response_with_an_alarm(gate, origin, coding):
    agent = gate.launch()
    before = random.Random(1).randbytes(200_000).hex(" ").encode()
    serve(origin, coding, pack(coding, before + gate.keys["api"].encode() + b" and more"))
    received = received_before_the_break(agent)
    assert before.startswith(unpacker(coding)(received))
    assert outcome(gate) == ("upstream_failed", "key_echoed")
    [alarm] = gate.audit.lines(event="alarm")
    assert (alarm["code"], alarm["credential"]) == ("key_echoed", "api")


def test_a_key_in_the_header_of_a_gzip_file_or_in_a_later_member_ends_the_response(gate, origin):
    agent, key = gate.launch(), gate.keys["api"].encode()
    harmless = pack("gzip", b"harmless\n")
    named = harmless[:3] + b"\x08" + harmless[4:10] + key + b"\0" + harmless[10:]
    assert zlib.decompress(named, 31) == b"harmless\n"
    for packed in [named, harmless + pack("gzip", key)]:
        serve(origin, "gzip", packed)
        assert len(received_before_the_break(agent)) <= len(harmless)
        assert outcome(gate) == ("upstream_failed", "key_echoed")


def test_a_key_in_a_gzip_header_that_arrives_in_two_parts_does_not_get_through(gate, origin):
    agent, key = gate.launch(), gate.keys["api"].encode()
    feed, stream = open_stream(agent, origin, "gzip")
    second = pack("gzip", b"second\n")
    feed.send(pack("gzip", b"first\n") + second[:3] + b"\x08" + second[4:10] + key[:-1])
    received = next(stream.pieces)
    feed.send_raw(chunk(key[-1:] + b"\0" + second[10:]) + LAST_CHUNK)
    with contextlib.suppress(*BROKEN):
        for piece in stream.pieces:
            received += piece
    assert key[:12] not in received
    assert outcome(gate, "/events") == ("upstream_failed", "key_echoed")


@every_coding
def test_a_flushed_event_is_delivered_at_once_but_not_the_start_of_a_key(gate, origin, coding):
    agent, key = gate.launch(), gate.keys["api"].encode()
    feed, stream = open_stream(agent, origin, coding)
    packer, decode = Packer(coding), unpacker(coding)
    for number in range(20):
        event = b'data: {"number":%d}\n\n' % number
        feed.send(packer.flush(event))
        assert read_decoded(stream, decode, len(event)) == event
    feed.send(packer.flush(key[:-1]))
    agent.call()  # Time for the first part to be handled alone.
    feed.send(packer.flush(key[-1:] + b"\n\n"))
    with pytest.raises(BROKEN):
        read_decoded(stream, decode, 1)
    assert outcome(gate, "/events") == ("upstream_failed", "key_echoed")


@every_coding
def test_bytes_that_are_not_in_their_coding_are_not_forwarded(gate, origin, coding):
    agent = gate.launch()
    serve(origin, coding, b"\xff" * 100)
    assert received_before_the_break(agent) == b""
    assert outcome(gate) == ("upstream_failed", "upstream_protocol")


def test_an_empty_body_passes_under_any_coding(gate, origin):
    agent = gate.launch()
    for coding in CODINGS:
        serve(origin, coding, b"")
        response = agent.call()
        assert (response.status, response.body) == (200, b"")


def test_origins_are_offered_only_codings_that_can_be_read(gate, origin):
    agent = gate.launch(WITH_AN_OPEN_HOST)
    for name, offer, kept in [
        ("Accept-Encoding", "gzip, deflate, br, zstd", ["gzip", "deflate", "br", "zstd"]),
        ("Accept-Encoding", "dcb, GZIP;q=0.5, compress, br", ["GZIP;q=0.5", "br"]),
        ("Accept-Encoding", "gzip, *", ["gzip"]),
        ("Accept-Encoding", "compress", ["identity"]),
        ("grpc-accept-encoding", "identity,snappy,gzip", ["identity", "gzip"]),
    ]:
        agent.get("https://api.test/", {name: offer})
        assert [item.strip() for item in origin.last.headers[name].split(",")] == kept
        agent.get("https://other.test/", {name: offer})
        assert origin.last.headers[name] == offer


def test_a_coding_that_cannot_be_read_is_refused_only_where_a_key_could_be_in_it(gate, origin):
    agent = gate.launch(WITH_AN_OPEN_HOST)
    for codings in [["compress"], ["gzip, br"], ["gzip", "gzip"]]:
        fields = [("Content-Encoding", coding) for coding in codings]
        origin.on("/", lambda request: request.reply(b"opaque", headers=fields))
        assert agent.call().refusal == (502, "upstream_protocol")
        assert agent.request("HEAD", "https://api.test/").status == 200
        assert agent.get("https://other.test/").body == b"opaque"


def test_a_body_labelled_with_no_compression_is_scrubbed_as_plain(gate, origin):
    agent, key = gate.launch(), gate.keys["api"]
    for label in ["none", "aws-chunked", "UTF-8", "binary", "identity, aws-chunked"]:
        origin.on("/", lambda request: request.reply(f"key {key}", headers={"Content-Encoding": label}))
        assert agent.call().body == b"key " + b"*" * len(key)
    packed = Packer("gzip").finish(b"stored")
    origin.on("/", lambda request: request.reply(packed, headers={"Content-Encoding": "gzip,aws-chunked"}))
    assert agent.call().body == packed


def test_a_grpc_content_type_does_not_hide_a_key_that_is_not_in_frames(gate, origin):
    agent, key = gate.launch(), gate.keys["api"].encode()
    for body in [key, b"\0" + key, struct.pack(">BI", 0, 10) + key]:
        origin.on("/", lambda request: request.reply(body, headers={"Content-Type": "application/grpc"}))
        assert key[:12] not in received_before_the_break(agent)


def bomb(coding):
    """256 MiB of zeros. gzip and zstd streams can be joined."""
    packer = Packer(coding)
    if coding == "br":
        return b"".join(packer.add(bytes(MIB)) for _ in range(256)) + packer.finish()
    return packer.finish(bytes(8 * MIB)) * 32


@pytest.mark.parametrize("coding", ["gzip", "br", "zstd"])
def test_a_compression_bomb_costs_bounded_memory(release_gate, origin, coding):
    agent, packed = release_gate.launch(workers=1), bomb(coding)
    serve(origin, coding, packed, "/bomb")
    agent.call()
    before = release_gate.server.memory("VmHWM")
    assert agent.call(path="/bomb").body == packed
    assert release_gate.server.memory("VmHWM") - before < 32 * MIB


def test_a_worker_serves_others_while_it_unpacks_a_bomb(release_gate, origin):
    agent = release_gate.launch(workers=1)
    feed, stream = open_stream(agent, origin, "zstd")
    feed.send(pack("zstd", b"z" * 16 * MIB) * 256)  # 4 GiB of text, in a few TLS records.
    feed.finish()
    next(stream.pieces)
    for _ in range(3):
        assert agent.call().body == b"ok"
    assert release_gate.json("sandbox", "revoke", "agent")["streams_cut"] == 1
    assert stream.ends_with_error()


def test_a_zstd_response_of_many_full_blocks_arrives_whole(gate, origin):
    packed = pack("zstd", random.Random(1).randbytes(2 * MIB).hex(" ", 4).encode())
    assert len(packed) > 2 * MIB
    serve(origin, "zstd", packed)
    assert gate.launch().call().body == packed


def test_grpc_web_in_text_is_neither_offered_nor_passed_compressed(gate, origin):
    agent, in_text = gate.launch(), {"Content-Type": "application/grpc-web-text"}
    assert agent.get("https://api.test/", {**in_text, "grpc-accept-encoding": "gzip"}).status == 200
    assert "grpc-accept-encoding" not in origin.last.headers
    message = pack("gzip", gate.keys["api"].encode())
    body = base64.b64encode(struct.pack(">BI", 1, len(message)) + message)
    origin.on("/", lambda request: request.reply(body, headers={**in_text, "grpc-encoding": "gzip"}))
    assert agent.call().refusal == (502, "upstream_protocol")


def test_a_worker_serves_others_between_the_small_chunks_of_a_bomb(release_gate, origin):
    agent = release_gate.launch(workers=1)
    neighbour = agent.tunnel()
    assert neighbour.get("/").status == 200
    feed, stream = open_stream(agent, origin, "zstd")
    frame_head, run_of_128_kib = b"\x28\xb5\x2f\xfd\x00\x38", b"\x02\x00\x10A"
    last_block = b"\x01\x00\x00"
    feed.send_raw(chunk(frame_head) + chunk(run_of_128_kib * 3) * 3000 + chunk(last_block) + LAST_CHUNK)
    next(stream.pieces)
    for _ in range(10):
        assert neighbour.get("/").status == 200
    assert release_gate.json("sandbox", "revoke", "agent")["streams_cut"] == 1
    assert stream.ends_with_error()


def test_a_key_in_brotli_metadata_that_arrives_in_two_parts_does_not_get_through(gate, origin):
    agent = gate.launch()
    key = gate.keys["api"].encode()
    feed, stream = open_stream(agent, origin, "br")
    packer = Packer("br")
    metadata_header = (6 | 1 << 4 | (len(key) - 1) << 6).to_bytes(2, "little")
    feed.send(packer.flush(b"first\n") + metadata_header + key[:-1])
    feed.send(key[-1:] + packer.finish())
    feed.finish()

    received = bytearray()
    with contextlib.suppress(*BROKEN):
        for piece in stream.pieces:
            received += piece
    assert key[:16] not in received
    assert gate.audit.wait_for(event="alarm", code="key_echoed")
