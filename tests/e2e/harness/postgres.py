"""Debian's PostgreSQL in a temporary folder, and a way to it that can be cut."""

import contextlib
import itertools
import os
import select
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

from . import namespace
from .acceptor import Acceptor
from .waiting import PATIENCE, wait_for


def reserve_port():
    """A socket that stays bound, so that nothing else is given the port before a server takes it."""
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind(("127.0.0.1", 0))
    return reservation


class Postgres:
    def __init__(self, script):
        self.script = script
        self.folder = Path(tempfile.mkdtemp(prefix="keygate-postgres-"))  # pytest's own is closed to its user
        self.log = tempfile.TemporaryFile()
        self.numbers = itertools.count()
        self.reservation = reserve_port()
        self.port = self.reservation.getsockname()[1]
        self.process, self.cables = None, []
        self.start()

    def url(self, database="postgres", port=None):
        return f"postgresql://keygate@127.0.0.1:{port or self.port}/{database}"

    def start(self):
        if self.process:
            return
        prefix = namespace.AS_ORDINARY_USER if namespace.inside() else []
        command = [*prefix, self.script, self.folder, str(self.port), "-c", "fsync=off"]
        self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=self.log, stderr=self.log)
        ready = ["pg_isready", "--quiet", "--dbname", self.url()]
        wait_for(lambda: self.process.poll() is not None or subprocess.run(ready).returncode == 0,
                 "PostgreSQL")
        if self.process.poll() is not None:
            self.log.seek(0)
            raise AssertionError(self.log.read().decode())

    def stop(self, crash=False):
        process, self.process = self.process, None
        process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
        process.wait(PATIENCE)

    def close(self):
        self.stop(crash=True)
        for cable in self.cables:
            cable.close()
        self.reservation.close()
        self.log.close()
        shutil.rmtree(self.folder)

    def sql(self, statement, url=None):
        command = ["psql", "-XAtq", "--dbname", url or self.url(), "--command", statement]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()

    def new_database(self):
        """Returns its URL."""
        name = f"test{next(self.numbers)}"
        self.sql(f"CREATE DATABASE {name}")
        return self.url(name)

    def new_cable(self):
        self.cables.append(Cable(self.port))
        return self.cables[-1]


class PgBouncer:
    """The real one, in front of a Postgres. `settings` are lines of its configuration."""

    def __init__(self, postgres, **settings):
        self.reservation = reserve_port()
        self.port = self.reservation.getsockname()[1]
        settings.update(listen_addr="127.0.0.1", listen_port=self.port, unix_socket_dir="", auth_type="any")
        if os.geteuid() == 0:  # which it refuses to stay
            settings.update(user="nobody")
        self.file = tempfile.NamedTemporaryFile("w", suffix=".ini")
        print("[databases]", f"* = host=127.0.0.1 port={postgres.port} user=keygate", "[pgbouncer]",
              *(f"{key} = {value}" for key, value in settings.items()), sep="\n", file=self.file, flush=True)
        program = shutil.which("pgbouncer", path=os.environ["PATH"] + ":/usr/sbin")
        self.process = subprocess.Popen([program, "--quiet", self.file.name], stdin=subprocess.DEVNULL)
        ready = ["pg_isready", "--quiet", "--dbname", postgres.url(port=self.port)]
        wait_for(lambda: subprocess.run(ready).returncode == 0, "PgBouncer")

    def close(self):
        self.process.kill()
        self.process.wait()
        self.file.close()
        self.reservation.close()


class Cable(Acceptor):
    """Carries connections to a port. While it is cut nothing passes, and neither end is told."""

    def __init__(self, to_port):
        self.to_port = to_port
        self.cut_after = None  # Bytes that are the last to pass.
        self.whole = threading.Event()
        self.whole.set()
        super().__init__()

    def _serve(self, wire, _number):
        near = wire.sock
        with contextlib.suppress(OSError), near, socket.create_connection(("127.0.0.1", self.to_port)) as far:
            waiting = select.poll()
            for end in near, far:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                waiting.register(end, select.POLLIN)
            while True:
                source, sink = (near, far) if waiting.poll()[0][0] == near.fileno() else (far, near)
                data = source.recv(1 << 16)
                self.whole.wait()
                if not data:
                    return
                if self.cut_after and self.cut_after in data:
                    self.cut_after = None
                    self.cut()
                sink.sendall(data)

    def cut(self):
        self.whole.clear()

    def mend(self):
        self.whole.set()
