"""Every way in which a test may wait. No other file sleeps, which test_suite_rules.py checks."""

import time

# Seconds after which a wait is a hang. No passing test waits this long, so it can be generous.
PATIENCE = 20


def wait_for(condition, what, patience=PATIENCE, interval=0.02):
    """Polls until `condition()` is true and returns its value. `what` may be a function."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what() if callable(what) else what}"
        time.sleep(interval)
    return value


def wait_until_steady(measure, what, interval=0.1):
    """Polls until `measure()` gives the same true value twice running, and returns it.

    It is for a flow that is held back, which shows only by no longer moving.
    """
    readings = [None]

    def is_steady():
        readings.append(measure())
        return readings[-1] == readings[-2] and readings[-1]

    return wait_for(is_steady, what, interval=interval)


def let_time_pass(seconds):
    """For time that is itself the scenario: a timeout that must run out, or the pace of a stream.

    To wait until something is ready, use `wait_for`.
    """
    time.sleep(max(0, seconds))
