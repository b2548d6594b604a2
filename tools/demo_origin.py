"""The made-up weather API that tools/demo talks to.

    demo_origin.py CERTIFICATE KEY LOG

It listens on a free loopback port, which it prints. LOG gets each request with the Authorization
that it arrived with. No response repeats that.
"""

import contextlib
import socketserver
import ssl
import sys
import time
from http.server import BaseHTTPRequestHandler

EVENT_COUNT = 40
EVENT_INTERVAL_SECONDS = 0.25


class WeatherApi(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        if self.path == "/v1/forecast":
            self.send_forecast()
        elif self.path == "/v1/live":
            self.send_events()
        else:
            self.send_error(404)

    def send_forecast(self) -> None:
        body = b'{"tomorrow": "sunny"}\n'
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def send_events(self) -> None:
        """Ends properly if left alone, so that curl fails only if the stream was cut."""
        self.send_response(200)
        self.send_header("Content-Type", "application/x-ndjson")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.close_connection = True
        with contextlib.suppress(OSError):
            for knots in range(1, EVENT_COUNT + 1):
                self.send_chunk(b'{"wind": %d}\n' % knots)
                time.sleep(EVENT_INTERVAL_SECONDS)
            self.send_chunk(b"")

    def send_chunk(self, data: bytes) -> None:
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        with open(sys.argv[3], "a") as log:
            print(self.command, self.path, "Authorization:", self.headers["Authorization"], file=log)


def main() -> None:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(sys.argv[1], sys.argv[2])
    # Not http.server's own class, which asks the system's resolver for its name.
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), WeatherApi) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        print(server.server_address[1], flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
