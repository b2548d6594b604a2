"""The Google Calendar API, from Google's Node client."""
from collections.abc import Iterator

from googleapis import read_google_client
from sources import Operation, Source, npm_package

PACKAGE, VERSION = "@googleapis/calendar", "20.0.1"
POLICY = "[service google-calendar]\n[profile default]\nrules = google-calendar.*\n"
BODY = {"summary": "Lunch", "start": {"date": "2030-01-07"}}


def operations() -> Iterator[Operation]:
    return read_google_client(npm_package(PACKAGE, VERSION) / "v3.ts", BODY)


SOURCES = [Source("google-calendar", f"`{PACKAGE}` {VERSION}", POLICY, operations)]
