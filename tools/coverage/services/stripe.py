"""Stripe's API, from the requests in its Node SDK, which is generated from its OpenAPI specification."""
import re
from collections.abc import Iterator

from sources import Operation, Source, npm_package

PACKAGE, VERSION = "stripe", "23.4.0"
POLICY = "[service stripe]\n[profile default]\nrules = stripe.*\n"
HOSTS = {"files": "files", "connect": "connect", "meter_events": "meter-events"}
BODIES = {"form": ("description=a", "application/x-www-form-urlencoded"),
          "json": ('{"description": "a"}', "application/json")}


def operations() -> Iterator[Operation]:
    for file in sorted((npm_package(PACKAGE, VERSION) / "esm/resources").rglob("*.js")):
        for call in file.read_text().split("this._makeRequest(")[1:]:
            start = re.match(r"'(\w+)', ['`](/[^'`]+)", call)
            if not start:
                raise SystemExit(f"{file}: cannot read the request {call[:80]}")
            method, path = start[1], re.sub(r"\$\{[^}]*\}", "{id}", start[2])
            base = re.search(r"apiBase: '(\w+)'", call)
            url = f"https://{HOSTS[base[1]] if base else 'api'}.stripe.com{path.replace('{id}', 'id_1')}"
            if method == "POST":
                body, media = BODIES["json" if path.startswith("/v2/") else "form"]
                yield Operation(f"{method} {path}", method, url, body, (f"Content-Type: {media}",))
            else:
                yield Operation(f"{method} {path}", method, url)


SOURCES = [Source("stripe", f"`{PACKAGE}` {VERSION}", POLICY, operations)]
