"""Loopback ports that a test owns."""

import socket

import pytest


def closed_port(host="127.0.0.1", port=0):
    """A bound socket that does not listen: connections are refused, and nobody else can take the port."""
    sock = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        sock.bind((host, port))
    except OSError:
        sock.close()
        raise
    return sock


def has_ipv6():
    try:
        closed_port("::1").close()
    except OSError:
        return False
    return True


needs_ipv6 = pytest.mark.skipif(not has_ipv6(), reason="this machine has no IPv6 loopback address")
