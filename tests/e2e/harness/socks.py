"""A SOCKS5 client (RFC 1928, RFC 1929), one message at a time."""

import ipaddress
import struct

from .tcp import read_exactly
from .wire import as_bytes

NO_LOGIN, GSSAPI, LOGIN, NO_METHOD = 0, 1, 2, 0xff
CONNECT, BIND, UDP_ASSOCIATE = 1, 2, 3
SUCCEEDED, FAILED, NOT_ALLOWED, UNREACHABLE, UNKNOWN_COMMAND = 0, 1, 2, 4, 7


def counted(data):
    return bytes([len(as_bytes(data))]) + as_bytes(data)


def greeting(*methods):
    return b"\x05" + counted(bytes(methods))


def login(user, password):
    return b"\x01" + counted(user) + counted(password)


def request(host, port, command=CONNECT):
    """A string goes out as a name, whatever it holds, and an `ipaddress` object as an address."""
    if isinstance(host, (ipaddress.IPv4Address, ipaddress.IPv6Address)):
        address = {4: b"\x01", 6: b"\x04"}[host.version] + host.packed
    else:
        address = b"\x03" + counted(host)
    return bytes([5, command, 0]) + address + struct.pack("!H", port)


def read_method(connection):
    version, method = read_exactly(connection, 2)
    assert version == 5
    return method


def read_login_accepted(connection):
    version, status = read_exactly(connection, 2)
    assert version == 1
    return status == 0


def read_reply(connection):
    reply = read_exactly(connection, 10)
    assert reply[0] == 5 and reply[2:4] == b"\x00\x01"
    return reply[1]


def logged_in(agent):
    """A connection that is ready for its request."""
    connection = agent.connect()
    connection.send(greeting(NO_LOGIN, LOGIN))
    assert read_method(connection) == LOGIN
    connection.send(login(agent.name, agent.token))
    assert read_login_accepted(connection)
    return connection


def ask(agent, host, port, command=CONNECT):
    """Returns the reply's code and the connection."""
    connection = logged_in(agent)
    connection.send(request(host, port, command))
    return read_reply(connection), connection


def connect(agent, host="api.test", port=443, tls=True):
    """What Agent.tunnel gives, by way of SOCKS."""
    reply, connection = ask(agent, host, port)
    assert reply == SUCCEEDED
    name = f"[{host}]" if ":" in str(host) else str(host)
    connection.host = name if port in (80, 443) else f"{name}:{port}"
    if tls:
        connection.start_tls(agent.tls, str(host))
    return connection
