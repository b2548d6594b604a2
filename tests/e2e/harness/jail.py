"""Two ways to be inside `keygate run`: a shell that takes one script after another, and a terminal."""

import contextlib
import errno
import fcntl
import os
import re
import select
import shlex
import signal
import struct
import subprocess
import termios
import textwrap
import time
from pathlib import Path

from .waiting import PATIENCE

END_OF_SCRIPT = "-- script ended with"


def python(code):
    """A shell command that runs this code."""
    return f"python3 -Sc {shlex.quote(textwrap.dedent(code))}"


class Reader:
    """What comes out of a pipe or a terminal. `text` is all of it so far."""

    def __init__(self, file):
        self.file, self.text, self._matched = file, "", 0

    def _read(self, deadline):
        poller = select.poll()
        poller.register(self.file, select.POLLIN)
        ready = poller.poll(max(0, deadline - time.monotonic()) * 1000)
        assert ready, f"nothing more came after {self.text[-2000:]!r}"
        try:
            piece = os.read(self.file.fileno(), 1 << 16)
        except OSError as error:
            assert error.errno == errno.EIO  # A terminal's way to end.
            piece = b""
        self.text += piece.decode(errors="replace")
        return piece

    def expect(self, pattern):
        """Waits for a match that comes after the previous one."""
        deadline = time.monotonic() + PATIENCE
        while not (match := re.compile(pattern, re.DOTALL).search(self.text, self._matched)):
            assert self._read(deadline), f"ended without {pattern!r}: {self.text[-2000:]!r}"
        self._matched = match.end()
        return match

    def read_to_end(self):
        """Returns once no process has the other end open."""
        deadline = time.monotonic() + PATIENCE
        while self._read(deadline):
            pass
        return self.text


class Jail:
    """`keygate run -- sh`, kept open. After `end`, `messages` has what `run` itself said."""

    def __init__(self, laptop, flags, cwd):
        self.laptop, self.messages = laptop, None
        self.process = laptop.start(laptop.program, "run", *flags, "--", "sh", cwd=cwd, bufsize=0,
                                    stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                                    start_new_session=True)
        self.output = Reader(self.process.stdout)

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        if kind is None:
            self.end()

    def send(self, script):
        line = f"sh -ec {shlex.quote(script)} </dev/null 2>&1; echo {END_OF_SCRIPT} $?\n"
        self.process.stdin.write(line.encode())

    def receive(self):
        """The status and output of the script that was sent."""
        try:
            end = self.output.expect(rf"{END_OF_SCRIPT} (\d+)\n")
        except AssertionError as error:
            self.process.kill()
            raise AssertionError(f"{error}\n{Reader(self.process.stderr).read_to_end()}") from None
        return int(end[1]), end.string[end.pos:end.start()].strip()

    def attempt(self, script):
        self.send(script)
        return self.receive()

    def sh(self, script):
        """The output of a script that must succeed."""
        status, output = self.attempt(script)
        assert status == 0, f"{script}: {output}"
        return output

    def fails(self, script):
        """The complaint of a script that must fail, and not for want of a program."""
        status, output = self.attempt(script)
        assert status not in (0, 127), f"{script} ended with {status}: {output}"
        return output

    def can_read(self, path):
        return self.attempt(f"cat {path} > /dev/null")[0] == 0

    def can_write(self, path):
        return self.attempt(f"printf '' >> {path}")[0] == 0

    def is_read_only(self, path):
        return "Read-only file system" in self.attempt(f"printf '' >> {path}")[1]

    def curl(self, url, flags=""):
        """The status, followed by keygate's code if it refused."""
        return self.sh(f"curl -sS -o /dev/null -w '%{{http_code}} %header{{keygate-code}}' {flags} {url}")

    def call(self, path="/", flags="", key="$API"):
        return self.curl(f"https://api.test{path}", f'-H "Authorization: Bearer {key}" {flags}')

    def variables(self):
        return dict(each.split("=", 1) for each in self.sh("cat /proc/$PPID/environ").split("\0") if each)

    def kill_child(self, name):
        """Kills the one process of this name that `run` has started."""
        found = []
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                if re.match(rf"\d+ \({name}\) . {self.process.pid} ", stat.read_text()):
                    found.append(int(stat.parent.name))
        [child] = found
        os.kill(child, signal.SIGKILL)

    def end(self, status=0):
        """Returns once every process in the jail has gone, since they all hold its output open."""
        self.process.stdin.close()
        self.output.read_to_end()
        self.messages = Reader(self.process.stderr).read_to_end()
        self.laptop.outputs.append(self.output.text + self.messages)
        assert self.process.wait(PATIENCE) == status, self.messages
        return self.messages


class Terminal(Reader):
    """A pseudo-terminal that controls the command, as a terminal emulator's does."""

    def __init__(self, laptop, command, rows=24, columns=80):
        master, slave = os.openpty()
        super().__init__(open(master, "r+b", buffering=0))
        self.laptop = laptop
        self.resize(rows, columns)
        self.first_modes = self.modes
        self.process = laptop.start("setsid", "--ctty", *command, stdin=slave, stdout=slave, stderr=slave)
        os.close(slave)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.laptop.outputs.append(self.text)
        self.file.close()

    @property
    def modes(self):
        return termios.tcgetattr(self.file)

    def resize(self, rows, columns):
        fcntl.ioctl(self.file, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        self.file.write(keys.encode())

    def wait(self):
        self.read_to_end()
        return self.process.wait(PATIENCE)
