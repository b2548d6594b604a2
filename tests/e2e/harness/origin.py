"""A scriptable origin. One port takes both TLS and plain HTTP, and every request is recorded."""

import contextlib
import select
import socket
import threading
from urllib.parse import parse_qs

from .acceptor import Acceptor
from .waiting import wait_for
from .wire import LAST_CHUNK, Fields, as_bytes, chunk, head, pairs

TLS_HANDSHAKE = b"\x16"


def client_name(sock):
    """The common name in the certificate that the client has presented, or None."""
    certificate = sock.getpeercert()
    return certificate["subject"][0][0][1] if certificate else None


class Request:
    """A request as the origin saw it. A handler answers through it."""

    def __init__(self, wire, connection, sni, tls):
        self.wire, self.connection, self.sni, self.tls = wire, connection, sni, tls
        self.method, self.target, self.version = wire.read_line().split(" ")
        self.client_name = client_name(wire.sock) if tls else None
        self.headers = wire.read_fields()
        self.path, _, query = self.target.partition("?")
        self.query = parse_qs(query, keep_blank_values=True)
        self.body = b""
        self.trailers = Fields()
        self.complete = False

    def pieces(self):
        """Yields the body without keeping it."""
        yield from self.wire.read_body(self.headers)
        self.trailers = self.wire.trailers
        self.complete = True

    def holds(self, text):
        return text in f"{self.target} {self.headers} {self.trailers}" or text.encode() in self.body

    def send(self, data):
        self.wire.send(data)

    def reply(self, body=b"ok", status=200, headers=()):
        body = as_bytes(body)
        fields = pairs(headers) + [("Content-Length", len(body))]
        self.send(head(f"HTTP/1.1 {status} Scripted", fields) + (b"" if self.method == "HEAD" else body))

    def hang_up(self, close_notify=True):
        if self.tls and close_notify:
            with contextlib.suppress(OSError):
                self.wire.sock.setblocking(False)  # Send ours, and do not wait for the peer's.
                self.wire.sock.unwrap()
        self.wire.close()

    def reset(self):
        self.wire.reset()

    def wait_for_peer(self):
        """Blocks until keygate sends more or hangs up."""
        self.wire.poll(select.POLLIN)

    def stall(self):
        """Reads nothing more until the connection is reset or the origin closes."""
        self.wire.poll(select.POLLERR | select.POLLHUP)

    def __repr__(self):
        return f"<{self.method} {self.target[:200]} on connection {self.connection}>"


class Feed:
    """Responses that stay open until the test ends them. Each starts with FIRST, unless `silent`."""

    FIRST = b"data: first\n\n"

    def __init__(self, silent):
        self._silent = silent
        self._open = set()
        self._lock = threading.Lock()

    def __call__(self, request):
        with self._lock:
            if not self._silent:
                fields = {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"}
                request.send(head("HTTP/1.1 200 OK", fields) + chunk(self.FIRST))
            self._open.add(request)
        request.wait_for_peer()
        with self._lock:
            self._open.discard(request)

    def send(self, event):
        self.send_raw(chunk(event))

    def finish(self):
        self.send_raw(LAST_CHUNK)

    def send_raw(self, data):
        # In Python 3.13.5, a TLS write that fails makes its thread's next read fail too, on any connection.
        sender = threading.Thread(target=self._send_to_each, args=[data])
        sender.start()
        sender.join()

    def _send_to_each(self, data):
        with self._lock:
            for request in self._open:
                with contextlib.suppress(OSError):
                    request.send(data)

    def wait_until_open(self, count):
        wait_for(lambda: len(self._open) == count, f"the origin to have {count} open responses")


class Origin(Acceptor):
    """Answers 200 `ok` on any path that has no script, with a certificate for whatever name SNI asks for.

    Pass `context` to present one fixed certificate instead. Clear `accepting` to stall new connections
    before their handshake.
    """

    def __init__(self, authority, host="127.0.0.1", port=0, context=None):
        self.requests = []
        self.closed_connections = set()
        self.accepting = threading.Event()
        self.accepting.set()
        self._scripts, self._fallback = {}, (lambda request: request.reply(), True)
        self._authority = authority
        self._contexts = {}
        self._context = context or authority.server_context(host)
        if context is None:
            self._context.sni_callback = self._choose_certificate
        super().__init__(host, port)

    def on(self, path, handler, read_body=True):
        """Calls `handler(request)` for `path`. Without `read_body` it is called as soon as the head is in."""
        self._scripts[path] = (handler, read_body)

    def otherwise(self, handler):
        """Calls it for every path that has no script."""
        self._fallback = (handler, True)

    def raw(self, path, data, then_close=False):
        """Answers `path` with exactly these bytes."""
        def handler(request):
            request.send(data)
            if then_close:
                request.hang_up()
        self.on(path, handler)

    def feed(self, path="/events", silent=False):
        feed = Feed(silent)
        self.on(path, feed)
        return feed

    @property
    def last(self):
        assert self.requests, "no request reached the origin"
        return self.requests[-1]

    @property
    def targets(self):
        return [request.target for request in self.requests]

    def saw(self, text):
        return any(request.holds(text) for request in self.requests)

    def close(self):
        super().close()
        self.accepting.set()

    def _choose_certificate(self, sock, name, _context):
        sock.sni = name
        if name:
            if name not in self._contexts:
                self._contexts[name] = self._authority.server_context(name)
            sock.context = self._contexts[name]

    def _serve(self, wire, number):
        try:
            self.accepting.wait()
            tls = wire.sock.recv(1, socket.MSG_PEEK) == TLS_HANDSHAKE
            if tls:
                wire.sock = self._context.wrap_socket(wire.sock, server_side=True)
            while True:
                self._answer(Request(wire, number, getattr(wire.sock, "sni", None), tls))
        except OSError:
            pass  # Either side may hang up at any point; the tests judge by what was recorded.
        finally:
            wire.close()
            self.closed_connections.add(number)

    def _answer(self, request):
        self.requests.append(request)
        handler, read_body = self._scripts.get(request.path, self._fallback)
        if read_body:
            request.body = bytearray()
            for piece in request.pieces():
                request.body += piece
            request.body = bytes(request.body)
        handler(request)
