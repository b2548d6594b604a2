"""A company's side of `keygate run --server`: a balancer, and pointing a laptop at it."""

import contextlib
import itertools
import shutil
import socket
import threading

from .acceptor import Acceptor
from .admin import new_token
from .wire import Wire


class Balancer(Acceptor):
    """Gives each connection to the next of `nodes`, which are addresses. It passes a reset on as one."""

    def __init__(self, nodes, host="127.0.0.1", port=0):
        self.nodes, self._turns = list(nodes), itertools.count()
        super().__init__(host, port)

    def _serve(self, wire, _number):
        try:
            far = Wire(socket.create_connection(self.nodes[next(self._turns) % len(self.nodes)]))
        except (OSError, ZeroDivisionError):
            wire.reset()
            return
        threading.Thread(target=self._copy, args=(wire, far), daemon=True).start()
        self._copy(far, wire)

    @staticmethod
    def _copy(source, sink):
        try:
            while data := source.read_some():
                sink.send(data)
            sink.sock.shutdown(socket.SHUT_WR)
        except (OSError, ValueError):
            for wire in source, sink:
                with contextlib.suppress(OSError, ValueError):
                    wire.sock.shutdown(socket.SHUT_RD)  # which wakes the other thread
                with contextlib.suppress(OSError, ValueError):
                    wire.reset()


def developer_token(gate, owner):
    return new_token(gate, owner, "--role", "developer", "--owner", owner, "--profile", "default")


def forget_init(laptop):
    """Takes away all that `keygate init` gave the laptop."""
    for folder in laptop.home, laptop.policy_file.parent:
        shutil.rmtree(folder, ignore_errors=True)


def point(laptop, url, token, authority=None):
    """Has the laptop's commands use that server, and none of its own."""
    forget_init(laptop)
    laptop.env.update(KEYGATE_SERVER=url, KEYGATE_TOKEN=token)
    if authority:
        roots = laptop.write(laptop.disk / "company.pem", authority.root_file.read_text())
        laptop.env["KEYGATE_SERVER_CA"] = str(roots)
