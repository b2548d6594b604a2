"""Drives keygate-load, the client."""

import contextlib
import json
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Literal

from errors import BenchmarkError
from origin import KEY_EXCHANGE, Resource
from processes import ENVIRONMENT, PATIENCE_SECONDS


class RequestFailed(BenchmarkError):
    """The load met a wrong answer, or none."""


@dataclass(frozen=True)
class Route:
    """How a client reaches the origin."""

    port: int  # Where it connects.
    origin_port: int  # What it names in CONNECT and Host.
    ca_file: Path
    key: str
    login: str | None = None  # USER:PASSWORD. Without it there is no CONNECT.
    hosts: int | None = None  # The connections are spread over that many names under the origin's.


@dataclass(frozen=True)
class Traffic:
    resource: Resource
    connections: int = 1
    mode: Literal["reuse", "fresh", "idle", "events", "calls"] = "reuse"
    streams: int | None = None  # Requests at once on each connection. Without it there is no HTTP/2.

    @property
    def http2(self) -> bool:
        return self.streams is not None


@dataclass(frozen=True)
class Outcome:
    requests: int
    seconds: float
    median_latency: float


class Load:
    """A load generator whose connections are open. It bounds its own waits."""

    def __init__(self, process: Popen[str]) -> None:
        self._process = process
        self._read_line()

    def run(self) -> Outcome:
        """Sends the traffic. The connections stay open afterwards."""
        assert self._process.stdin
        print(file=self._process.stdin, flush=True)
        return Outcome(**json.loads(self._read_line()))

    def _read_line(self) -> str:
        assert self._process.stdout and self._process.stderr
        line = self._process.stdout.readline()
        if not line:
            raise RequestFailed(self._process.stderr.read().strip())
        return line


@contextlib.contextmanager
def connected(program: Path, route: Route, traffic: Traffic, seconds: float) -> Iterator[Load]:
    """Opens the connections, with one request on each, and closes them when the block ends."""
    with tempfile.NamedTemporaryFile(prefix="keygate-body-") as body:
        command = [str(program), *_arguments(route, traffic, seconds)]
        if call := traffic.resource.call:
            Path(body.name).write_bytes(call.body)
            command += [f"--body={body.name}", f"--event={call.provider.event}", f"--events={call.events}"]
        with Popen(command, env=ENVIRONMENT, stdin=PIPE, stdout=PIPE, stderr=PIPE, text=True) as process:
            try:
                yield Load(process)
                process.communicate(timeout=PATIENCE_SECONDS)
            finally:
                process.kill()


def send(program: Path, route: Route, traffic: Traffic, seconds: float) -> Outcome:
    with connected(program, route, traffic, seconds) as load:
        return load.run()


def _arguments(route: Route, traffic: Traffic, seconds: float) -> list[str]:
    api = traffic.resource.api
    options = {
        "port": route.port,
        "login": route.login,
        "ca": route.ca_file,
        "group": KEY_EXCHANGE,
        "authority": f"{api.host}:{443 if traffic.resource.call else route.origin_port}",
        "hosts": route.hosts,
        "key": route.key,
        "key-field": f"{api.header}: {api.scheme}",
        "coding": "gzip" if traffic.resource.gzipped else None,
        "path": traffic.resource.path,
        "request-bytes": traffic.resource.request_bytes,
        "response-bytes": traffic.resource.response_bytes,
        "connections": traffic.connections,
        "streams": traffic.streams,
        "mode": traffic.mode,
        "milliseconds": round(seconds * 1000),
    }
    return [f"--{name}={value}" for name, value in options.items() if value is not None]
