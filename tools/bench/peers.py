"""What a proxy is to the benchmark. Each is set up for the same job with one worker: know the client,
put the real key in, verify the origin, and log the request."""

import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from errors import BenchmarkError
from load import Route, Traffic
from origin import SMALL, Resource
from processes import Command, output_of

# keygate makes its own. These have the same shape.
PLACEHOLDER = "kg_placeholder0123456789abcdef0123456789abc"
USER, PASSWORD = "bench", "made-up-0123456789abcdef0123456789abcdef"


@dataclass(frozen=True)
class Job:
    """What a peer is set up to do."""

    program: Path
    folder: Path  # Empty, and the peer's own.
    port: int
    origin_port: int
    origin_ca_file: Path
    connections: int  # The most that it will be asked to hold.
    http2: bool  # On both sides. Otherwise it is HTTP/1.1 on both.
    resource: Resource = SMALL  # What it will be asked for.

    @property
    def output(self) -> Path:
        """Where its standard output and standard error go."""
        return self.folder / "output"

    @property
    def home(self) -> Path:
        return self.folder / "home"

    @property
    def keygate(self) -> Command:
        """The start of any command, if the program is keygate."""
        return [self.program, "--home", self.home]

    def write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.write_text(textwrap.dedent(text).strip() + "\n")
        return path


@dataclass(frozen=True)
class Setup:
    command: Command
    route: Route
    request_log: Path
    cores: int = 1


@dataclass(frozen=True)
class Peer:
    name: str
    description: str
    version_flag: str
    set_up: Callable[[Job], Setup]
    speaks_http2: bool = True
    carries_realistic: bool = True  # Whether it is measured on model calls and real files.
    program: str | None = None  # If that is not its name.
    decoys: int = 0  # The rules that come before the one that matches.
    connections: int | None = None  # In place of the workload's.
    reloads: int = 0  # How often keygate reads its policy again before it is measured.

    def traffic_for(self, traffic: Traffic) -> Traffic:
        return replace(traffic, connections=self.connections or traffic.connections)

    def can_carry(self, traffic: Traffic) -> bool:
        if traffic.resource.is_realistic and not self.carries_realistic:
            return False
        return self.speaks_http2 or not traffic.http2

    def version(self, program: Path) -> str:
        found = re.search(r"\d+(\.\d+)+", output_of(program, self.version_flag))
        if not found:
            raise BenchmarkError(f"{program} {self.version_flag} names no version")
        return found[0]
