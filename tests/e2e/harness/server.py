"""One `keygate serve` process."""

import contextlib
import os
import re
import resource
import signal
import subprocess
import threading
from pathlib import Path

from .waiting import PATIENCE, wait_for

LISTENING = re.compile(r"listening on \[?([0-9a-f.:]+?)\]?:(\d+)\n")


def memory_holds(pid, text, locked=None):
    """Whether it is in a process's writable memory, which only root may read.

    With `locked`, only in the part that is kept out of swap, or only in the rest.
    """
    maps = Path(f"/proc/{pid}/smaps").read_text()
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for start, end, flags in re.findall(r"^(\w+)-(\w+) rw-p.*?^VmFlags:(.*?)$", maps, re.M | re.S):
            if locked not in (None, "lo" in flags.split()):
                continue
            memory.seek(int(start, 16))
            with contextlib.suppress(OSError):  # It has been unmapped meanwhile.
                if text.encode() in memory.read(int(end, 16) - int(start, 16)):
                    return True
    return False


def has_ended(pid):
    try:
        return ") Z " in Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


class Server:
    def __init__(self, command, env, folder):
        # A pipe, not a file, so that a limit on file size leaves the server's messages alone.
        self.process = subprocess.Popen(command, env=env, cwd=folder, stdin=subprocess.DEVNULL, text=True,
                                        errors="replace", stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.pid = self.process.pid
        self._stdout, self._stderr = [], []
        self._readers = [
            threading.Thread(target=self._collect, args=pipe_and_lines, daemon=True)
            for pipe_and_lines in [(self.process.stdout, self._stdout), (self.process.stderr, self._stderr)]]
        for reader in self._readers:
            reader.start()

    @staticmethod
    def _collect(pipe, lines):
        with pipe:
            for line in pipe:
                lines.append(line)

    @property
    def stdout(self):
        return "".join(self._stdout)

    @property
    def stderr(self):
        return "".join(self._stderr)

    @property
    def addresses(self):
        return [(host, int(port)) for host, port in LISTENING.findall(self.stderr)]

    def has_started(self):
        """Waits until it listens, or exits."""
        wait_for(lambda: self.addresses or self.process.poll() is not None, "the server to listen")
        return bool(self.addresses)

    def wait_until_ready(self):
        if not self.has_started():
            raise AssertionError(f"serve exited with {self.wait()}:\n{self.stderr}")

    def signal(self, number):
        if self.pid == self.process.pid:
            self.process.send_signal(number)
        elif not has_ended(self.pid):
            os.kill(self.pid, number)

    def follow(self, successor):
        """After a restart. The successor has the same output, but its exit status cannot be had."""
        self.pid = successor

    def wait(self):
        """Returns the exit status. A server that does not exit by itself is killed, and reports that."""
        try:
            self.process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            self.signal(signal.SIGKILL)
            self.process.wait()
        for reader in self._readers:
            reader.join(PATIENCE)
            assert not reader.is_alive(), "a process that the server started is still running"
        return self.process.returncode

    def memory(self, field):
        """VmRSS or VmHWM, in bytes."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) * 1024

    def holds(self, text, locked=None):
        return memory_holds(self.pid, text, locked)

    def children(self):
        """But for the starter, which every server has."""
        statuses = {}
        for path in Path("/proc").glob("[0-9]*/status"):
            with contextlib.suppress(OSError):
                statuses[int(path.parent.name)] = path.read_text()
        return [pid for pid, status in statuses.items()
                if f"\nPPid:\t{self.pid}\n" in status and "keygate-starter" not in status]

    def descriptors(self):
        """How many it has open. It cannot be traced, so only root could list them."""
        return os.stat(f"/proc/{self.pid}/fd").st_size or len(os.listdir(f"/proc/{self.pid}/fd"))

    def limit(self, which, soft=None):
        """Lowers a resource limit of the running server, or with no value lifts it again."""
        _, hard = resource.prlimit(self.pid, which)
        resource.prlimit(self.pid, which, (hard if soft is None else soft, hard))
