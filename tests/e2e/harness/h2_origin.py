"""A scriptable origin that speaks only HTTP/2. Each request is recorded, and handled in its own thread."""

import contextlib
import threading
from urllib.parse import parse_qs

from h2.errors import ErrorCodes
from h2.settings import SettingCodes
from hyperframe.frame import GoAwayFrame

from .h2_wire import Peer
from .origin import Origin, Request, client_name
from .wire import Fields, as_bytes, pairs

NAMES = ("api.test", "other.test", "denied.test")


class H2Request(Request):
    def __init__(self, stream, connection):
        self.stream, self.connection, self.version = stream, connection, "HTTP/2"
        self.headers = stream.read_head()
        self.method, self.target = self.headers[":method"], self.headers[":path"]
        self.path, _, query = self.target.partition("?")
        self.query = parse_qs(query, keep_blank_values=True)
        self.body, self.trailers, self.complete = b"", Fields(), False
        self.write, self.finish = stream.write, stream.finish

    def pieces(self):
        yield from self.stream.pieces()
        self.trailers = self.stream.trailers
        self.complete = True

    def start(self, status=200, headers=(), end=False):
        self.stream.send_head([(":status", status)] + pairs(headers), end)

    def reply(self, body=b"ok", status=200, headers=()):
        body, bodiless = as_bytes(body), self.method == "HEAD"
        self.start(status, pairs(headers) + [("Content-Length", len(body))], end=bodiless)
        if not bodiless:
            self.write(body)
            self.finish()

    def fail(self, code=ErrorCodes.INTERNAL_ERROR):
        self.stream.reset(code)

    def hang_up(self):
        self.stream.peer.hang_up()

    def wait_for_cut(self):
        """Blocks until keygate resets the stream or hangs up."""
        with contextlib.suppress(ConnectionError):
            self.stream.wait_for_reset()

    def go_away(self, last_stream):
        self.stream.peer.send_raw(GoAwayFrame(last_stream_id=last_stream).serialize())


class H2Origin(Origin):
    def __init__(self, authority, max_streams=256):
        context = authority.server_context(*NAMES)
        context.set_alpn_protocols(["h2"])
        self._settings = {SettingCodes.MAX_CONCURRENT_STREAMS: max_streams}
        super().__init__(authority, context=context)

    def _serve(self, wire, number):
        def accept(stream):
            request = H2Request(stream, number)
            request.client_name = name
            self.requests.append(request)
            threading.Thread(target=self._answer, args=(request,), daemon=True).start()

        with contextlib.suppress(OSError):
            wire.sock = self._context.wrap_socket(wire.sock, server_side=True)
            name = client_name(wire.sock)
            Peer(wire.sock, accept, self._settings).reader.join()
        wire.close()
        self.closed_connections.add(number)

    def _answer(self, request):
        handler, read_body = self._scripts.get(request.path, self._fallback)
        with contextlib.suppress(OSError):
            if read_body:
                for piece in request.pieces():
                    request.body += piece
            handler(request)
