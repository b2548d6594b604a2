"""Failures that end a run with a message instead of a traceback."""

import contextlib
from collections.abc import Iterator


class BenchmarkError(Exception):
    """Something went wrong that would make the figures meaningless."""


@contextlib.contextmanager
def blaming(culprit: str) -> Iterator[None]:
    """Puts a name in front of any failure in the block."""
    try:
        yield
    except BenchmarkError as error:
        raise BenchmarkError(f"{culprit}: {error}") from error
