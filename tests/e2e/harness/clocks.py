"""Moving the clocks of a gate's server and commands; see tests/faulty/clocks.c."""

import ctypes
import mmap
import time

from .times import timestamp
from .waiting import wait_for


class Clocks:
    def __init__(self, gate):
        self.gate, path = gate, gate.folder / "clocks"
        path.write_bytes(bytes(8))
        with path.open("r+b") as file:
            self._shifts = (ctypes.c_int32 * 2).from_buffer(mmap.mmap(file.fileno(), 8))
        gate.env.update(LD_PRELOAD=str(gate.program.with_name("libclocks.so")), KEYGATE_TEST_CLOCKS=str(path),
                        ASAN_OPTIONS=gate.env.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0")

    def set_wrong_by(self, seconds):
        """keygate may not have noticed by the time that this returns."""
        self._shifts[0] = seconds

    def hold_wrong_by(self, seconds):
        """The same, and has keygate look at the clock."""
        self.set_wrong_by(seconds)
        self.gate.chore("status")

    def pass_time(self, seconds):
        """As when the machine is suspended."""
        self._shifts[1] += seconds
        self.gate.chore("status")

    def wait_for_renewal(self):
        """With PostgreSQL, until the node has renewed its lease by the clock as it is now."""
        since = time.time() + sum(self._shifts) - 5

        def has_renewed():
            status = self.gate.json("status")
            return status["has_lease"] and all(timestamp(node["seen"]) > since
                                               for node in status["nodes"] if node["self"])

        wait_for(has_renewed, "the lease to be renewed")

    def reboot(self):
        """With no server running. The state folder then knows the clocks of another boot."""
        path = self.gate.home / "clock"
        path.write_text("earlier-boot " + path.read_text().partition(" ")[2])


def pass_a_minute(*every_clock):
    """And a little more, in steps that lose no lease of 30 s."""
    for _ in range(10):
        for clocks in every_clock:
            clocks.pass_time(12)
            clocks.wait_for_renewal()
