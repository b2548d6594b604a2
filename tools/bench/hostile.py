"""The costly things that a sandbox can ask for, and a client that asks for one of them over and over."""

import base64
import contextlib
import gzip
import http.client
import itertools
import json
import multiprocessing
import os
import signal
import socket
import ssl
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import load
from errors import BenchmarkError
from load import RequestFailed, Route, Traffic
from origin import BOMB, HOST, LARGE, SMALL, UPLOAD, Origin, serving_origin
from processes import PATIENCE_SECONDS

MODEL_HOST = "api.anthropic.com"
JSON, GZIP = {"Content-Type": "application/json"}, {"Content-Encoding": "gzip"}
NAMES = itertools.count()


def _give_way(pid: int) -> None:
    """What it took from the neighbour's client and origin, on the same core, is not keygate's doing."""
    os.sched_setscheduler(pid, os.SCHED_IDLE, os.sched_param(0))
    group = Path(f"/proc/{pid}/autogroup")  # Where the kernel has these, sessions count before processes.
    if group.exists():
        group.write_text("19")


@contextlib.contextmanager
def serving_its_origin(folder: Path, core: int, connections: int) -> Iterator[Origin]:
    with serving_origin(folder, core, connections) as origin:
        _give_way(int((folder / "nginx.pid").read_text()))
        yield origin


def policy(port: int) -> str:
    """The end of [hosts], and what a hostile sandbox is allowed. Each of its hosts leads to the origin."""
    return f"""
{MODEL_HOST} = 127.0.0.1:{port}
form.{HOST}:{port} = 127.0.0.1
{HOST}:{port} = 127.0.0.1
[service anthropic]
[credential own]
host = {HOST}:{port}
env = API_KEY
[rule own]
host = {HOST}:{port}
credential = own
[credential form]
host = form.{HOST}:{port}
in = json:/token
[rule form]
host = form.{HOST}:{port}
[rule queued]
host = {HOST}:{port}
path = /queued
action = queue
[profile hostile]
rules = queued, own, form, anthropic
"""


@dataclass(frozen=True)
class Demand:
    """One request, which is repeated on each connection. `status` is its answer when it is made alone."""

    label: str
    status: int
    connections: int
    path: str = SMALL.path
    host: str = HOST
    headers: Mapping[str, str] = field(default_factory=dict)
    body: Callable[[], bytes] | None = None
    is_chunked: bool = False  # The body is given with its framing.
    pipelined: int = 1
    has_new_names: bool = False  # Each request has a connection of its own, to a name that is new.
    has_wrong_login: bool = False
    streams: int | None = None  # In HTTP/2, which the load generator speaks.


def _conversation(turns: int) -> bytes:
    content = [{"type": "tool_result", "content": [{"type": "text", "text": "ok"}]}]
    return json.dumps({"messages": [{"role": "user", "content": content}] * turns}).encode()


def _tiny_zstd_chunks() -> bytes:
    """Each chunk is one block of four bytes that stands for nearly 32 KiB."""
    start, block = b"\x28\xb5\x2f\xfd\x00\x38", (32767 << 3 | 2).to_bytes(3, "little") + b"&"
    return b"".join(b"%x\r\n%s\r\n" % (len(piece), piece)
                    for piece in [start, *[block] * 2000, b"\x01\x00\x00", b""])


DEMANDS = {
    "packed": Demand("Small compressed model calls that hold 9 MB", 403, 16, "/v1/messages", MODEL_HOST,
                     {**JSON, **GZIP}, lambda: gzip.compress(_conversation(100_000))),
    "large": Demand("Model calls of 9 MB", 403, 4, "/v1/messages", MODEL_HOST, JSON,
                    lambda: _conversation(100_000)),
    "medium": Demand("Model calls of 60 KB", 502, 64, "/v1/messages", MODEL_HOST,
                     JSON, lambda: _conversation(620)),
    "place": Demand("Bodies of 9 MB that may hold a key", 401, 4, host=f"form.{HOST}", headers=JSON,
                    body=lambda: _conversation(100_000)),
    "queued": Demand("Bodies of 9 MB for a person", 403, 4, "/queued", headers=JSON,
                     body=lambda: _conversation(100_000)),
    "upload": Demand("Uploads that expand a thousand times", 200, 16, UPLOAD.path, headers=GZIP,
                     body=lambda: gzip.compress(b"a" * (64 << 20))),
    "chunks": Demand("Such uploads, in chunks of four bytes", 200, 4, UPLOAD.path,
                     headers={"Content-Encoding": "zstd"}, body=_tiny_zstd_chunks, is_chunked=True),
    "bomb": Demand("Downloads that expand a thousand times", 200, 16, BOMB.path),
    "download": Demand("Large downloads", 200, 16, LARGE.path),
    "pipelined": Demand("Small requests, pipelined", 200, 200, pipelined=100),
    "http2": Demand("Small requests, in HTTP/2", 200, 8, streams=100),
    "refused": Demand("Refused requests, pipelined", 403, 200, host="denied.test", pipelined=100),
    "names": Demand("Certificates for new names", 403, 32, has_new_names=True),
    "logins": Demand("Wrong logins", 407, 32, has_wrong_login=True),
}


class Client:
    def __init__(self, route: Route, demand: Demand) -> None:
        self._route, self._demand = route, demand
        self._tls = ssl.create_default_context(cafile=route.ca_file)
        self._body = demand.body() if demand.body else b""

    def _request(self, authority: str) -> bytes:
        demand = self._demand
        framing = ({"Transfer-Encoding": "chunked"} if demand.is_chunked
                   else {"Content-Length": str(len(self._body))})
        fields = {"Host": authority, **framing, **demand.headers}
        if demand.host == HOST:
            fields["Authorization"] = f"Bearer {self._route.key}"
        lines = [f"{'POST' if self._body else 'GET'} {demand.path} HTTP/1.1"]
        lines += [f"{name}: {value}" for name, value in fields.items()]
        return ("\r\n".join([*lines, "", ""]).encode() + self._body) * demand.pipelined

    @contextlib.contextmanager
    def _connection(self) -> Iterator[tuple[socket.socket, bytes]]:
        """A connection, and what to send on it."""
        demand = self._demand
        host = f"name-{next(NAMES)}.test" if demand.has_new_names else demand.host
        authority = f"{host}:{443 if host == MODEL_HOST else self._route.origin_port}"
        login = base64.b64encode(f"{self._route.login}{'x' * demand.has_wrong_login}".encode()).decode()
        connect = f"CONNECT {authority} HTTP/1.1\r\nProxy-Authorization: Basic {login}\r\n\r\n".encode()
        with socket.create_connection(("127.0.0.1", self._route.port), PATIENCE_SECONDS) as plain:
            if demand.has_wrong_login:
                yield plain, connect * 100
                return
            plain.sendall(connect)
            plain.recv(4096)
            with self._tls.wrap_socket(plain, server_hostname=host) as stream:
                yield stream, self._request(authority)

    def check(self) -> None:
        with self._connection() as (stream, request):
            stream.sendall(request)
            response = http.client.HTTPResponse(stream)
            response.begin()
            if response.status != self._demand.status:
                raise BenchmarkError(f"it got {response.status}: {response.read(300)!r}")

    def _ask(self, stream: socket.socket, request: bytes) -> bool:
        """Reads as little as it can get away with. False once the connection has ended."""
        stream.sendall(request)
        if self._demand.pipelined > 1 or self._demand.has_wrong_login:
            answered = 0
            while answered < 99 and (piece := stream.recv(1 << 18)):
                answered += piece.count(b"HTTP/1.1 ")
            return answered >= 99
        with http.client.HTTPResponse(stream) as response:
            response.begin()
            while response.read1(1 << 18):
                pass
        return not self._demand.has_new_names

    def _repeat(self) -> None:
        while True:
            with contextlib.suppress(OSError, http.client.HTTPException), self._connection() as connection:
                while self._ask(*connection):
                    pass

    def run(self, load_program: Path) -> None:
        os.setsid()
        _give_way(os.getpid())
        if self._demand.streams:
            with contextlib.suppress(RequestFailed):
                traffic = Traffic(SMALL, self._demand.connections, streams=self._demand.streams)
                load.send(load_program, self._route, traffic, PATIENCE_SECONDS)
            return
        for _ in range(self._demand.connections):
            threading.Thread(target=self._repeat, daemon=True).start()
        threading.Event().wait()


@contextlib.contextmanager
def running(client: Client, load_program: Path) -> Iterator[None]:
    process = multiprocessing.get_context("fork").Process(target=client.run, args=(load_program,))
    process.start()
    try:
        yield
    finally:
        assert process.pid
        os.killpg(process.pid, signal.SIGKILL)
        process.join()
