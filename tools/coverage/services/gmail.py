"""The Gmail API, from Google's Node client."""
from collections.abc import Iterator

from googleapis import read_google_client
from sources import Operation, Source, npm_package

PACKAGE, VERSION = "@googleapis/gmail", "22.0.1"
POLICY = "[service gmail]\n[profile default]\nrules = gmail.*\n"
# What a draft, a label and a filter must each have.
BODY = {"message": {}, "name": "Bills", "action": {"addLabelIds": ["STARRED"]}}


def operations() -> Iterator[Operation]:
    return read_google_client(npm_package(PACKAGE, VERSION) / "v1.ts", BODY)


SOURCES = [Source("gmail", f"`{PACKAGE}` {VERSION}", POLICY, operations)]
