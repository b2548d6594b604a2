"""A real gRPC server over TLS, whose messages are plain bytes."""

from concurrent.futures import ThreadPoolExecutor

import grpc


class GrpcOrigin(grpc.GenericRpcHandler):
    """Serves what `on` gives it, as api.test and other.test. `calls` has each call's method and metadata."""

    def __init__(self, authority):
        self.calls = []
        self._handlers = {}
        key_and_chain = authority.mint(("api.test", "other.test"), 30).read_bytes()
        self._threads = ThreadPoolExecutor(16)
        self._server = grpc.server(self._threads, [self], options=[("grpc.so_reuseport", 0)])
        port = self._server.add_secure_port(
            "127.0.0.1:0", grpc.ssl_server_credentials([(key_and_chain, key_and_chain)]))
        self.address = f"127.0.0.1:{port}"
        self._server.start()

    def on(self, name, style, handler):
        """Answers /test.Service/NAME with `handler(request or requests, context)`."""
        self._handlers[f"/test.Service/{name}"] = getattr(grpc, f"{style}_rpc_method_handler")(handler)

    def service(self, details):
        self.calls.append((details.method, dict(details.invocation_metadata)))
        return self._handlers.get(details.method)

    def close(self):
        self._server.stop(0).wait()
        self._threads.shutdown()
