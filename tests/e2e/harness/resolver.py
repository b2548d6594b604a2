"""A DNS server that counts its queries. Names that it was not given do not exist."""

import ipaddress
import socket
import struct
import threading

RECORD_TYPES = {4: 1, 6: 28}
NO_SUCH_NAME = 3
# The root zone's SOA, which lets a cache keep an empty answer for an hour (RFC 2308, section 5).
AUTHORITY = b"\0" + struct.pack("!HHIH", 6, 1, 3600, 22) + b"\0\0" + struct.pack("!5I", 1, *[3600] * 4)


def read_question(query):
    """Returns the name, the record type and the question's own bytes (RFC 1035, 4.1.2)."""
    labels, at = [], 12
    while query[at]:
        labels.append(query[at + 1:at + 1 + query[at]].decode("latin-1"))
        at += 1 + query[at]
    return ".".join(labels).lower(), struct.unpack_from("!H", query, at + 1)[0], query[12:at + 5]


class Resolver:
    """`queries` lists the names asked for. Clear `answering` to hold the answers back."""

    def __init__(self):
        self._sock = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._sock.bind(("127.0.0.1", 0))
        self.address = "%s:%d" % self._sock.getsockname()
        self.queries = []
        self.answering = threading.Event()
        self.answering.set()
        self._names = {}
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def add(self, name, *addresses, ttl=0):
        parsed = [ipaddress.ip_address(address) for address in addresses]
        assert all(address.is_loopback for address in parsed), "tests never send keygate off loopback"
        self._names[name] = (parsed, ttl)

    def close(self):
        self.answering.set()
        while self._thread.is_alive():  # A full queue drops the empty datagram that ends it.
            self._sock.sendto(b"", self._sock.getsockname())
            self._thread.join(0.1)
        self._sock.close()

    def _serve(self):
        while True:
            query, sender = self._sock.recvfrom(4096)
            if not query:
                return
            name, record_type, question = read_question(query)
            self.queries.append(name)
            self.answering.wait()
            addresses, ttl = self._names.get(name, ([], 0))
            records = [struct.pack("!HHHIH", 0xC00C, record_type, 1, ttl, len(ip.packed)) + ip.packed
                       for ip in addresses if RECORD_TYPES[ip.version] == record_type]
            flags = 0x8180 | (0 if name in self._names else NO_SUCH_NAME)
            header = query[:2] + struct.pack("!5H", flags, 1, len(records), not records, 0)
            self._sock.sendto(header + question + (b"".join(records) or AUTHORITY), sender)
