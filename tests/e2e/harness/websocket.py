"""WebSocket frames (RFC 6455) and an origin's endpoint. The test speaks for both ends."""

import base64
import hashlib
import queue
import struct
import threading
from typing import NamedTuple

from .tcp import read_exactly
from .waiting import PATIENCE
from .wire import as_bytes, head, pairs

CONTINUATION, TEXT, BINARY, CLOSE, PING, PONG = 0, 1, 2, 8, 9, 10
FINAL = MASKED = 0x80
CLIENT_MASK = b"\x37\xfa\x21\x3d"
ACCEPT_SUFFIX = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
UPGRADE = {"Upgrade": "websocket", "Connection": "Upgrade"}
HANDSHAKE = {**UPGRADE, "Sec-WebSocket-Version": "13",
             "Sec-WebSocket-Key": base64.b64encode(b"the sample nonce").decode()}


def accept_value(key):
    return base64.b64encode(hashlib.sha1((key + ACCEPT_SUFFIX).encode()).digest()).decode()


def apply_mask(payload, mask):
    pad = (mask * (len(payload) // 4 + 1))[:len(payload)]
    return (int.from_bytes(payload, "big") ^ int.from_bytes(pad, "big")).to_bytes(len(payload), "big")


def frame(payload, opcode=TEXT, final=True, mask=b""):
    payload, masked = as_bytes(payload), MASKED if mask else 0
    if len(payload) < 126:
        length = struct.pack("!B", masked | len(payload))
    elif len(payload) < 1 << 16:
        length = struct.pack("!BH", masked | 126, len(payload))
    else:
        length = struct.pack("!BQ", masked | 127, len(payload))
    first = bytes([opcode | (FINAL if final else 0)])
    return first + length + mask + (apply_mask(payload, mask) if mask else payload)


class Frame(NamedTuple):
    opcode: int
    final: bool
    payload: bytes


class End:
    """One end of an open WebSocket. It reads strictly, and keeps pings that interrupt a message."""

    def __init__(self, wire, is_client):
        self.wire = wire
        self.pings = []
        self._mask = CLIENT_MASK if is_client else b""

    def send(self, payload, opcode=TEXT, final=True):
        self.wire.send(frame(payload, opcode, final, self._mask))

    def read_frame(self):
        first, second = read_exactly(self.wire, 2)
        assert not first & 0x70, "a reserved bit is set"
        assert bool(second & MASKED) != bool(self._mask), "exactly the client's frames are masked"
        length = second & 0x7f
        if length >= 126:
            width, least = (2, 126) if length == 126 else (8, 1 << 16)
            length = int.from_bytes(read_exactly(self.wire, width), "big")
            assert length >= least, "the length is not in its shortest form"
        mask = read_exactly(self.wire, 4) if second & MASKED else b""
        payload = read_exactly(self.wire, length)
        return Frame(first & 0x0f, bool(first & FINAL), apply_mask(payload, mask) if mask else payload)

    def receive(self):
        """The next whole message, as (opcode, payload)."""
        fragments = []
        while not fragments or not fragments[-1].final:
            got = self.read_frame()
            if got.opcode == PING:
                self.pings.append(got.payload)
            else:
                assert (got.opcode == CONTINUATION) == bool(fragments), "the fragments are out of order"
                fragments.append(got)
        return fragments[0].opcode, b"".join(each.payload for each in fragments)


class Endpoint:
    """Agrees to upgrades on `path`. Its 101 has `fields`, and `greeting` follows in the same write."""

    def __init__(self, origin, path="/socket"):
        self.fields, self.greeting = {}, b""
        self._opened = queue.Queue()
        self._closed = threading.Event()
        origin.on(path, self._upgrade)

    def accept(self) -> End:
        return End(self._opened.get(timeout=PATIENCE), is_client=False)

    def open(self, agent, headers=(), url="https://api.test/socket"):
        """A handshake that must succeed. Returns the client's end and the origin's."""
        response = agent.get(url, pairs(HANDSHAKE) + pairs(headers))
        assert response.status == 101
        assert response.headers["Upgrade"] == "websocket" and response.headers["Connection"] == "Upgrade"
        assert response.headers["Sec-WebSocket-Accept"] == accept_value(HANDSHAKE["Sec-WebSocket-Key"])
        assert not response.headers.names() & {"content-length", "transfer-encoding"}
        client = End(response.connection, is_client=True)
        client.handshake = response
        return client, self.accept()

    def close(self):
        self._closed.set()

    def _upgrade(self, request):
        accept = {"Sec-WebSocket-Accept": accept_value(request.headers["Sec-WebSocket-Key"])}
        request.wire.sock.settimeout(PATIENCE)
        request.send(head("HTTP/1.1 101 Switching Protocols", {**UPGRADE, **accept, **self.fields})
                     + self.greeting)
        self._opened.put(request.wire)
        self._closed.wait()
        request.wire.close()
