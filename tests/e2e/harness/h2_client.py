"""A sandbox's HTTP/2 connection to one host."""

from .client import Response, tls_context
from .h2_wire import Peer, Stream
from .wire import as_bytes, pairs


def h2_tunnel(agent, host="api.test"):
    """A tunnel whose TLS has settled on HTTP/2, with nothing sent in it yet."""
    context = tls_context(agent.gate.home / "public/ca.pem")
    context.set_alpn_protocols(["h2", "http/1.1"])
    tunnel = agent.tunnel(host, tls=False)
    tunnel.start_tls(context, host)
    assert tunnel.sock.selected_alpn_protocol() == "h2"
    return tunnel


class H2Response(Response):
    def __init__(self, stream):
        self.stream, self.reason = stream, ""
        self.headers = stream.read_head()
        self.status = int(self.headers[":status"])
        self.pieces = stream.pieces() if self.status >= 200 else iter(())

    @property
    def trailers(self):
        return self.stream.trailers


class H2Call(Stream):
    def response(self):
        return H2Response(self)


class Client:
    """What a client of either version can do, given its `open`."""

    def request(self, method, path, headers=(), body=None, stream=False):
        fields, body = pairs(headers), as_bytes(body)
        if body is not None:
            fields.append(("Content-Length", len(body)))
        call = self.open(method, path, fields, end=not body)
        if body:
            call.write(body)
            call.finish()
        response = call.response()
        if not stream:
            response.body
        return response

    def get(self, path, headers=(), stream=False):
        return self.request("GET", path, headers, stream=stream)


class H2Client(Peer, Client):
    def __init__(self, agent, host="api.test"):
        super().__init__(h2_tunnel(agent, host).sock)
        self.host = host
        agent.gate.connections.append(self)

    def open(self, method, path, headers=(), end=False):
        """Sends a head. `headers` may replace a pseudo-field, or with None leave it out."""
        pseudo = {":method": method, ":scheme": "https", ":authority": self.host, ":path": path}
        pseudo.update(field for field in pairs(headers) if field[0] in pseudo)
        fields = [field for field in pseudo.items() if field[1] is not None]
        fields += [field for field in pairs(headers) if field[0] not in pseudo]
        with self.sending() as h2:
            call = H2Call(self, h2.get_next_available_stream_id())
            self.streams[call.id] = call
            call.send_head(fields, end)
        return call

    def close(self):
        self.hang_up()
        self.reader.join()
