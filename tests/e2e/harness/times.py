"""RFC 3339 times, as keygate prints and reads them."""

import datetime
import time

HOUR, DAY = 3600, 86400


def timestamp(text):
    parsed = datetime.datetime.fromisoformat(text.replace("Z", "+00:00"))
    assert parsed.tzinfo is not None, f"{text} has no time zone"
    return parsed.timestamp()


def is_about(text, seconds_from_now):
    """True if `text` is that far ahead, give or take the length of a test."""
    return abs(timestamp(text) - time.time() - seconds_from_now) < 180
