"""The test rig: one origin, and proxies that are put between it and the load."""

import contextlib
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import machine
from load import Route, Traffic
from origin import Origin, serving_origin
from peers import Job, Peer, Setup
from processes import Server, free_ports, output_of, serving
from subject import KEYGATE

# haproxy stops pooling connections to the origin once a fifth of its descriptors are in use.
SPARE_CONNECTIONS = 500


@dataclass(frozen=True)
class Proxy:
    """A peer that is running."""

    server: Server
    route: Route
    request_log: Path


@dataclass(frozen=True)
class Rig:
    folder: Path
    origin: Origin
    load_program: Path
    programs: Mapping[Peer, Path]
    load_core: int
    proxy_core: int
    connections: int

    def peers_for(self, traffic: Traffic) -> list[Peer]:
        return [peer for peer in self.programs if peer.can_carry(traffic)]

    def with_variants(self, variants: tuple[Peer, ...]) -> "Rig":
        """The same rig, with set-ups of keygate in place of the peers."""
        return replace(self, programs=dict.fromkeys(variants, self.programs[KEYGATE]))

    @contextlib.contextmanager
    def new_job(self, program: Path, http2: bool = False, origin_port: int | None = None) -> Iterator[Job]:
        """Its files go with it, because a log grows by megabytes a second."""
        with tempfile.TemporaryDirectory(prefix=f"{program.name}-", dir=self.folder) as folder:
            yield Job(
                program=program,
                folder=Path(folder),
                port=free_ports(1)[0],
                origin_port=origin_port or (self.origin.http2_port if http2 else self.origin.port),
                origin_ca_file=self.origin.ca_file,
                connections=self.connections,
                http2=http2,
            )

    @contextlib.contextmanager
    def serving(self, job: Job, setup: Setup) -> Iterator[Proxy]:
        cores = [self.proxy_core, self.load_core][:setup.cores]
        with serving(setup.command, cores, job.port, job.output) as server:
            yield Proxy(server, setup.route, setup.request_log)

    @contextlib.contextmanager
    def running(self, peer: Peer, traffic: Traffic, origin_port: int | None = None) -> Iterator[Proxy]:
        """Starts a peer from nothing."""
        with self.new_job(self.programs[peer], traffic.http2, origin_port) as job:
            with self.serving(job, peer.set_up(replace(job, resource=traffic.resource))) as proxy:
                for _ in range(peer.reloads):
                    output_of(*job.keygate, "reload")
                yield proxy


@contextlib.contextmanager
def assembled(programs: Mapping[Peer, Path], load_program: Path, connections: int) -> Iterator[Rig]:
    connections += SPARE_CONNECTIONS
    machine.claim_descriptors(3 * connections)  # A proxy needs two for each, and some of its own.
    load_core, proxy_core = machine.claim_cores()
    with tempfile.TemporaryDirectory(prefix="keygate-bench-") as name:
        folder = Path(name)
        folder.chmod(0o711)  # Started by root, squid and PostgreSQL become other users.
        with serving_origin(folder / "origin", load_core, connections) as api:
            yield Rig(folder, api, load_program, programs, load_core, proxy_core, connections)
