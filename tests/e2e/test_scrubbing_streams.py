"""The scrubber holds back what could be the start of a key, but not a whole message, and not for ever."""

import base64
import struct
import zlib

import pytest

from harness import LAST_CHUNK, chunk, head
from harness.codings import Packer, unpacker

# With such a key nothing is released after a pause, so what arrives came at once.
SHORT_KEY = "made-up-12345"


def aws_event(payload):
    prelude = struct.pack(">II", 16 + len(payload), 0)
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + payload
    return message + struct.pack(">I", zlib.crc32(message))


def envelope(payload):
    return struct.pack(">BI", 0, len(payload)) + payload


WORDS = [b"hello" + b"o" * number for number in range(20)]
MESSAGES = {
    "application/vnd.amazon.eventstream": [aws_event(word) for word in WORDS],
    "application/connect+proto": [envelope(word) for word in [*WORDS, b""]],
    "application/x-git-upload-pack-result": [b"0008NAK\n", b"0000", b"0009hello", b"0001", b"0002"],
    "application/json": [b'[{"text":"Hi"}', b',{"text":"there"}', b"]", b'{"a":[1]}'],
    "text/plain": [b"Building..", b".", b".", b"\n", b"."],
}


def open_stream(agent, origin, fields, path="/events"):
    """Returns the origin's feed, and the sandbox's response with its head read."""
    feed, tunnel = origin.feed(path, silent=True), agent.tunnel()
    tunnel.send_request("GET", path, agent.auth())
    feed.wait_until_open(1)
    feed.send_raw(head("HTTP/1.1 200 OK", {**fields, "Transfer-Encoding": "chunked"}))
    return feed, tunnel.response(stream=True)


def test_a_whole_message_arrives_at_once(gate, origin):
    gate.add_secret(key=SHORT_KEY)
    agent = gate.launch()
    for number, (content_type, messages) in enumerate(MESSAGES.items()):
        feed, stream = open_stream(agent, origin, {"Content-Type": content_type}, f"/{number}")
        for message in messages:
            feed.send_raw(chunk(message[:-1]) + chunk(message[-1:]) if message[1:] else chunk(message))
            assert stream.read(len(message)) == message


@pytest.mark.parametrize("content_type", MESSAGES)
def test_a_key_is_masked_wherever_it_is_split_in_a_message_or_in_a_body_of_the_wrong_type(
        gate, origin, content_type):
    key = gate.add_secret(key="sk-made-up..0123]456}789").encode()
    tunnel = gate.launch().tunnel()
    start = head("HTTP/1.1 200 OK", {"Content-Type": content_type, "Transfer-Encoding": "chunked"})
    for sent in [key, envelope(key), aws_event(key), b"%04x%s" % (4 + len(key), key)]:
        origin.raw("/", start + b"".join(chunk(bytes([byte])) for byte in sent) + LAST_CHUNK)
        assert tunnel.get("/").body == sent.replace(key, b"*" * len(key))


def test_grpc_web_in_text_gives_no_key_away_when_its_parts_are_padded_apart(gate, origin):
    agent, key = gate.launch(), gate.keys["api"].encode()
    fields = {"Content-Type": "application/grpc-web-text", "Transfer-Encoding": "chunked"}
    start = head("HTTP/1.1 200 OK", fields)
    for text in [key, b"x" + key, b"xx" + key]:
        sent = base64.b64encode(envelope(text)[:5]) + base64.b64encode(text)
        origin.raw("/", start + b"".join(chunk(bytes([byte])) for byte in sent) + LAST_CHUNK)
        assert base64.b64decode(agent.get("https://api.test/").body[8:]).count(b"*") >= len(key) - 2


def test_a_pause_releases_a_word_but_no_more_than_the_very_start_of_a_key(gate, origin):
    agent, key = gate.launch(), gate.keys["api"].encode()
    long_feed, long_start = open_stream(agent, origin, {}, "/long")
    short_feed, short_start = open_stream(agent, origin, {}, "/short")
    packed_feed, packed = open_stream(agent, origin, {"Content-Encoding": "gzip"}, "/packed")
    long_feed.send(b"key " + key[:-1])
    assert long_start.read(4) == b"key "
    short_feed.send(b"key " + key[:7])
    packed_feed.send(Packer("gzip").flush(b"Password:"))

    assert short_start.read(11) == b"key " + key[:7]
    decode, text = unpacker("gzip"), b""
    while text != b"Password:":
        text += decode(next(packed.pieces))
    short_feed.send(key[7:] + b"\n")
    assert short_start.read(len(key) - 6) == b"*" * (len(key) - 7) + b"\n"
    long_feed.send(key[-1:] + b"\n")
    assert long_start.read(len(key) + 1) == b"*" * len(key) + b"\n"
