"""HTTP/1.1 with the interface of the HTTP/2 client and origin, so that one scenario can drive either."""

import contextlib
import queue

from .h2_client import Client
from .origin import Origin
from .waiting import PATIENCE
from .wire import Fields, as_bytes, chunk, head, pairs


class H1Body:
    """Writes a message's body, in chunks unless its head gave a length."""

    def __init__(self, send):
        self._send, self._chunked = send, False

    def _framed(self, headers, end):
        self._chunked = not end and "Content-Length" not in dict(pairs(headers))
        return pairs(headers) + [("Transfer-Encoding", "chunked")] * self._chunked

    def write(self, data):
        self._send(chunk(as_bytes(data)) if self._chunked else data)

    def finish(self, trailers=()):
        if self._chunked:
            self._send(head("0", trailers))


class H1Response:
    def __init__(self, response):
        self._response = response

    def __getattr__(self, name):
        return getattr(self._response, name)

    @property
    def trailers(self):
        return self._response.connection.trailers


class H1Client(H1Body, Client):
    """One call at a time, on one tunnel."""

    def __init__(self, agent, host="api.test"):
        self._tunnel, self._method = agent.tunnel(host), None
        super().__init__(self._tunnel.send)

    def open(self, method, path, headers=(), end=False):
        self._method, self._tunnel.trailers = method, Fields()
        self._tunnel.send_request(method, path, self._framed(headers, end))
        return self

    def response(self):
        return H1Response(self._tunnel.response(self._method, stream=True))

    def close(self):
        self._tunnel.close()


class H1Request(H1Body):
    def __init__(self, request):
        super().__init__(request.send)
        self._request = request

    def __getattr__(self, name):
        return getattr(self._request, name)

    def start(self, status=200, headers=(), end=False):
        self._send(head(f"HTTP/1.1 {status} Scripted", self._framed(headers, end)))

    def fail(self):
        self._request.hang_up()

    def wait_for_cut(self):
        with contextlib.suppress(OSError):
            self._request.wait_for_peer()


class H1Origin(Origin):
    def on(self, path, handler, read_body=True):
        super().on(path, lambda request: handler(H1Request(request)), read_body)


class Events:
    """Responses at `path`, on an origin of either version, that the test writes while they are open."""

    FIRST = b"data: first\n\n"

    def __init__(self, origin, path="/events"):
        self.path, self.cut, self._opened = path, [], queue.Queue()
        origin.on(path, self._hold)

    def _hold(self, request):
        request.start(200, {"Content-Type": "text/event-stream"})
        request.write(self.FIRST)
        self._opened.put(request)
        request.wait_for_cut()
        self.cut.append(request)

    def listen(self, client, headers=()):
        """Returns both ends, once the first event has arrived: the response and the origin's request."""
        response = client.get(self.path, headers, stream=True)
        assert response.status == 200
        assert response.read(len(self.FIRST)) == self.FIRST
        return response, self._opened.get(timeout=PATIENCE)
