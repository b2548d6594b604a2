"""Slack's Web API, from the methods that its Node SDK binds."""
import re
from collections.abc import Iterator

from sources import Operation, Source, npm_package

PACKAGE, VERSION = "@slack/web-api", "8.8.0"
POLICY = "[service slack]\n[profile default]\nrules = slack.*\n"


def operations() -> Iterator[Operation]:
    code = (npm_package(PACKAGE, VERSION) / "dist/methods.js").read_text()
    for method in re.findall(r"bindApiCall\w*\(this, '([^']+)'", code):
        yield Operation(method, "POST", f"https://slack.com/api/{method}", "channel=C1",
                        ("Content-Type: application/x-www-form-urlencoded",))


SOURCES = [Source("slack", f"`{PACKAGE}` {VERSION}", POLICY, operations)]
