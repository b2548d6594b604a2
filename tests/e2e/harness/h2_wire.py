"""HTTP/2 on a TLS socket, for both the client and the origin. It reads strictly and writes anything."""

import collections
import contextlib
import select
import socket
import ssl
import threading

import hpack
from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.exceptions import StreamClosedError
from hyperframe.frame import Frame, GoAwayFrame

from .waiting import PATIENCE
from .wire import Fields, Truncated, as_bytes, pairs

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
FRAME_HEAD = 9
HEADS = (events.RequestReceived, events.ResponseReceived, events.InformationalResponseReceived)


class PlainEncoder(hpack.Encoder):
    """Huffman coding is slow in Python, and would make a head's size on the wire hard to choose."""

    def encode(self, headers, huffman=False):
        return super().encode(headers, huffman=False)


def encoded(fields):
    return [(name.lower().encode(), value if isinstance(value, bytes) else str(value).encode())
            for name, value in pairs(fields)]


def decoded(block):
    """The block as Fields, whose `never_indexed` names those that were sent so."""
    fields = Fields()
    fields.items = [(name.decode(), value.decode("latin-1")) for name, value in block]
    fields.never_indexed = {field[0].decode() for field in block if not field.indexable}
    return fields


class Stream:
    """Its window is returned only as `pieces` are read, so a stream that nobody reads stalls."""

    def __init__(self, peer, number):
        self.peer, self.id = peer, number
        self.heads, self.data = collections.deque(), collections.deque()
        self.trailers = Fields()
        self.ended = False
        self.reset_code = None
        self.written = 0

    def _wait_for(self, condition):
        self.peer.wait_for(lambda: condition() or self.reset_code is not None or self.peer.closed)
        if not condition():
            raise Truncated(f"stream {self.id}: reset {self.reset_code}, GOAWAY {self.peer.goaway}")

    def read_head(self):
        self._wait_for(lambda: self.heads)
        return self.heads.popleft()

    def pieces(self):
        while True:
            self._wait_for(lambda: self.data or self.ended)
            if not self.data:
                return
            piece = self.data.popleft()
            with self.peer.sending() as h2, contextlib.suppress(StreamClosedError, KeyError):
                h2.increment_flow_control_window(len(piece), self.id)
            yield piece

    def wait_for_reset(self):
        self._wait_for(lambda: self.reset_code is not None)
        return self.reset_code

    @contextlib.contextmanager
    def _sending(self):
        with self.peer.sending() as h2:
            if self.reset_code is not None or self.peer.closed:
                raise Truncated(f"stream {self.id} is gone")
            yield h2

    def send_head(self, fields, end=False):
        with self._sending() as h2:
            h2.send_headers(self.id, encoded(fields), end_stream=end)

    def _room(self):
        if self.reset_code is not None or self.peer.closed:
            return 0
        return min(self.peer.h2.local_flow_control_window(self.id), self.peer.h2.max_outbound_frame_size)

    def write(self, data):
        rest = memoryview(as_bytes(data))
        while rest:
            with self._sending() as h2:
                self._wait_for(self._room)
                piece, rest = rest[:self._room()], rest[self._room():]
                h2.send_data(self.id, bytes(piece))
                self.written += len(piece)

    def finish(self, trailers=()):
        if trailers:
            self.send_head(trailers, end=True)
        else:
            with self._sending() as h2:
                h2.end_stream(self.id)

    def reset(self, code):
        with self._sending() as h2:
            h2.reset_stream(self.id, code)
            self.reset_code = code


class Peer:
    """One end of a connection, with a thread that reads. `accept(stream)` makes it a server."""

    def __init__(self, sock, accept=None, settings=None):
        assert sock.selected_alpn_protocol() == "h2"
        self.sock, self.streams = sock, {}
        self.closed, self.goaway = False, None
        self.h2 = H2Connection(H2Configuration(
            client_side=accept is None, validate_outbound_headers=False, normalize_outbound_headers=False,
            normalize_inbound_headers=False))
        self.h2.encoder = PlainEncoder()
        self._accept = accept
        self._preface = len(PREFACE) if accept else 0
        self._unread, self._unsent = bytearray(), bytearray()
        self._changed = threading.Condition()
        sock.setblocking(False)
        with self.sending() as h2:
            for name, value in (settings or {}).items():
                h2.local_settings[name] = value
            h2.local_settings.acknowledge()
            h2.initiate_connection()
            h2.increment_flow_control_window(1 << 30)
        self.reader = threading.Thread(target=self._run, daemon=True)
        self.reader.start()

    @contextlib.contextmanager
    def sending(self):
        """Lends the h2 library's connection, and sends what it was given."""
        with self._changed:
            yield self.h2
            self._flush()

    def send_raw(self, data):
        """Bytes that the h2 library does not get to see."""
        with self.sending() as h2:
            self._unsent += h2.data_to_send() + data

    def wait_for(self, condition):
        with self._changed:
            # A server's streams wait for as long as their connection lasts.
            assert self._changed.wait_for(condition, None if self._accept else PATIENCE), "HTTP/2 hangs"

    def wait_for_goaway(self):
        self.wait_for(lambda: self.goaway or self.closed)
        assert self.goaway, "closed without GOAWAY"
        return self.goaway

    def wait_for_close(self):
        self.wait_for(lambda: self.closed)

    def hang_up(self):
        with contextlib.suppress(OSError):
            socket.socket.shutdown(self.sock, socket.SHUT_RDWR)

    def _flush(self):
        self._unsent += self.h2.data_to_send()
        try:
            while self._unsent:
                del self._unsent[:self.sock.send(self._unsent[:1 << 14])]
        except (ssl.SSLWantReadError, ssl.SSLWantWriteError):
            pass
        except OSError:
            self._unsent.clear()  # What the other end said before it left can still be read.

    def _run(self):
        try:
            while self._turn():
                pass
        except OSError:
            pass
        finally:
            with self._changed:
                self.closed = True
                self._changed.notify_all()
            self.hang_up()

    def _turn(self):
        poller = select.poll()
        poller.register(max(self.sock.fileno(), 0), select.POLLIN | (select.POLLOUT if self._unsent else 0))
        poller.poll(50)  # Meanwhile another thread may leave bytes unsent, or close the socket.
        with self.sending(), contextlib.suppress(ssl.SSLWantReadError, ssl.SSLWantWriteError):
            data = self.sock.recv(1 << 16)
            self._unread += data
            self._take_frames()
            self._changed.notify_all()
            return bool(data)
        return True

    def _take_frames(self):
        """GOAWAY is kept from the h2 library, which would not let the open streams finish."""
        if self._preface and len(self._unread) >= self._preface:
            self.h2.receive_data(bytes(self._unread[:self._preface]))
            del self._unread[:self._preface]
            self._preface = 0
        while not self._preface and len(self._unread) >= FRAME_HEAD:
            frame, length = Frame.parse_frame_header(memoryview(bytes(self._unread[:FRAME_HEAD])))
            if len(self._unread) < FRAME_HEAD + length:
                return
            whole = bytes(self._unread[:FRAME_HEAD + length])
            del self._unread[:len(whole)]
            if isinstance(frame, GoAwayFrame):
                frame.parse_body(memoryview(whole)[FRAME_HEAD:])
                self.goaway = frame
            else:
                self._receive(whole)

    def _receive(self, frame):
        for event in self.h2.receive_data(frame):
            if isinstance(event, events.RequestReceived):
                self.streams[event.stream_id] = Stream(self, event.stream_id)
            stream = self.streams.get(getattr(event, "stream_id", None))
            if stream is None:
                continue
            if isinstance(event, HEADS):
                stream.heads.append(decoded(event.headers))
            elif isinstance(event, events.TrailersReceived):
                stream.trailers = decoded(event.headers)
            elif isinstance(event, events.DataReceived) and event.data:
                stream.data.append(event.data)
            elif isinstance(event, events.StreamEnded):
                stream.ended = True
            elif isinstance(event, events.StreamReset):
                stream.reset_code = event.error_code
            if isinstance(event, events.RequestReceived):
                self._accept(stream)
