"""Waiting for something to happen, without guessing how long it takes."""

import time

# Seconds after which a wait is a hang. No passing test waits this long, so it can be generous.
PATIENCE = 20


def wait_for(condition, what):
    """Polls until `condition()` is true and returns its value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value
