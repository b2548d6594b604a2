"""Reading a gate's audit log straight from its files."""

import contextlib
import json

from .waiting import wait_for


class Audit:
    def __init__(self, path):
        self.path = path

    def lines(self, **wanted):
        """The current file's whole lines, parsed, that have all the `wanted` values."""
        whole = self.path.read_bytes().split(b"\n")[:-1] if self.path.is_file() else []
        return [line for line in map(json.loads, whole) if wanted.items() <= line.items()]

    def last(self, **wanted):
        """For lines that must be there already."""
        found = self.lines(**wanted)
        assert found, f"no line with {wanted} in {self.lines()[-5:]}"
        return found[-1]

    def wait_for(self, **wanted):
        """For lines that may follow the client's answer, as `response` lines do."""
        return wait_for(lambda: self.lines(**wanted), f"an audit line with {wanted}")[-1]

    def response_to(self, **request):
        return self.wait_for(event="response", id=self.last(event="request", **request)["id"])

    @contextlib.contextmanager
    def unwritable(self):
        """Rotates the log and puts a folder in its place, which stops even root."""
        self.path.rename(f"{self.path}.1")
        self.path.mkdir()
        try:
            yield
        finally:
            self.path.rmdir()
