"""The far end of a tunnel: a port whose connections the test itself accepts and speaks on."""

import contextlib
import fcntl
import select
import socket
import sys
import termios
from concurrent.futures import ThreadPoolExecutor

from .waiting import PATIENCE, wait_until_steady
from .wire import Wire


def read_exactly(wire, count):
    return b"".join(wire.read_body({"Content-Length": count}))


def read_to_end(wire):
    """Everything up to an orderly end. A reset raises."""
    return b"".join(iter(wire.read_some, b""))


def leftovers(wire):
    """Everything that arrives until the connection ends, in any way."""
    data = b""
    with contextlib.suppress(ConnectionError):
        while more := wire.read_some():
            data += more
    return data


def wait_until_backed_up(sock):
    """Waits until bytes lie unread in the socket, and its peer can send no more."""
    def unread():
        return int.from_bytes(fcntl.ioctl(sock, termios.FIONREAD, bytes(4)), sys.byteorder)

    wait_until_steady(unread, "the socket's buffer to fill")


def passes(one, other):
    """True if bytes still get through in both directions."""
    one.send(b"there")
    other.send(b"back")
    return (read_exactly(other, 5), read_exactly(one, 4)) == (b"there", b"back")


@contextlib.contextmanager
def meanwhile(function, *arguments):
    """Runs a call that blocks until the body of the `with` has played the other side."""
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(function, *arguments)
        yield result
        result.result()


class Listener:
    def __init__(self):
        self._sock = socket.create_server(("127.0.0.1", 0))
        self._sock.settimeout(PATIENCE)
        self.port = self._sock.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        self._wires = []

    def accept(self) -> Wire:
        sock, _ = self._sock.accept()
        sock.settimeout(PATIENCE)
        self._wires.append(Wire(sock))
        return self._wires[-1]

    @property
    def has_caller(self):
        """Whether a connection waits to be accepted."""
        poller = select.poll()
        poller.register(self._sock, select.POLLIN)
        return bool(poller.poll(0))

    def close(self):
        for each in [self._sock, *self._wires]:
            each.close()
