"""Failing each allocation of the faulty build in turn.

What was asked must then be done right or fail visibly, and the next try must work. The teardown adds that
nothing leaked: neither memory, nor a key.
"""

import itertools
import mmap
import os
import struct
import tempfile

import pytest

from .admin import open_admin
from .agent import TunnelRefused
from .client import BROKEN
from .hygiene import BUG_REPORT
from .policies import API
from .waiting import wait_for

NUMBERS = itertools.count()
NEVER = 1 << 62
SHARED = struct.Struct("qq")
SPARED_MAX = 256
FILE_SIZE = SHARED.size + 8 * SPARED_MAX

sweeps = [pytest.mark.sweep, pytest.mark.timeout(3600)]


def or_none(attempt):
    """What it gives, or None if its connection breaks or its CONNECT is refused."""
    def guarded():
        try:
            return attempt()
        except (*BROKEN, TunnelRefused):
            return None
    return guarded


def is_refused(response):
    return response is None or "Keygate-Code" in response.headers


def has_failed(done):
    """Whether a command gave up, and said why."""
    assert not BUG_REPORT.search(done.stderr), done.stderr
    return done.returncode > 0 and bool(done.stderr)


class Faults:
    """Run `program`, with `env` for the process whose allocations are to fail."""

    def __init__(self, program, thorough):
        self.program, self.thorough, self.number = program, thorough, 0
        self._file = tempfile.NamedTemporaryFile(prefix="keygate-faults-")
        self._file.truncate(FILE_SIZE)
        self._shared = mmap.mmap(self._file.fileno(), FILE_SIZE)
        self.env = {"KEYGATE_FAULT_FILE": self._file.name}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._file.close()

    def serve(self, gate, policy=API, **settings):
        """The server is faulty, and commands are not. Returns a client of its admin port."""
        gate.program = self.program
        admin = open_admin(gate, policy, self.env, workers=1, **settings)
        gate.program = gate.quick_program
        return admin

    def launch(self, gate, policy=API, **settings):
        admin = self.serve(gate, policy, **settings)
        return gate.launch(policy), admin

    def _swap(self, count):
        left, place = SHARED.unpack_from(self._shared)
        SHARED.pack_into(self._shared, 0, count, 0)
        if place and "KEYGATE_FAULT_PLACES" in os.environ:
            with open(os.environ["KEYGATE_FAULT_PLACES"], "a") as places:
                print(place, file=places)
        return left, place

    def _spare(self, places):
        self._shared[SHARED.size:] = struct.pack(f"{len(places)}q", *places).ljust(8 * SPARED_MAX, b"\0")

    def _wait_for_quiet(self):
        """What the last attempt left to be done would use up the count, and hide this one's allocations."""
        wait_for(lambda: self._swap(NEVER)[0] == NEVER, "it to stop allocating", interval=0.003)

    def _try(self, attempt, count, spared=()):
        """What it gives, what is left of the count, and the place whose call failed."""
        self._wait_for_quiet()
        self._spare(spared)
        self._swap(count)
        try:
            result = attempt()
        finally:
            left, place = self._swap(0)
            self._spare([])
        return result, left, place

    def sweep(self, attempt, brief=1, most=None):
        """Yields what `attempt()` gives while its first allocation fails, then its second, and so on.

        Unless the run is thorough, only one in `brief` fails. `most` ends a sweep whose attempts each leave
        more for the next to allocate. Caches and background work renumber allocations, so a thorough run
        first fails each place in the program once, and then counts through twice.
        """
        if self.thorough:
            yield from self._each_place(attempt)
        for _ in range(2 if self.thorough else 1):
            yield from self._each_number(attempt, brief, most)

    def _each_place(self, attempt):
        places, left = [], 0
        while left <= 0:
            result, left, place = self._try(attempt, 1, places)
            self.number = hex(place)
            places += [place] if place else []
            yield result

    def _each_number(self, attempt, brief, most):
        for self.number in itertools.count(1, 1 if self.thorough else brief):
            result, left, _ = self._try(attempt, self.number)
            yield result
            if left > 0 or (most and self.number >= most):
                assert self.number > 1, "nothing was allocated"
                return
