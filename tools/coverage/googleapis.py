"""The operations in one of Google's Node clients, which are generated from its discovery documents."""
import json
import re
from collections.abc import Iterator
from pathlib import Path

from sources import Operation

CALL = re.compile(r"url: \(\s*rootUrl \+\s*'([^']+)'.*?method: '(\w+)'(.*?)requiredParams", re.DOTALL)


def read_google_client(file: Path, body: object) -> Iterator[Operation]:
    """Each write is sent with `body`. An upload is an operation of its own, and carries a mail message."""
    code = file.read_text()
    root = re.findall(r"rootUrl \|\| '(https://[^/']+)", code)[0]
    calls = CALL.findall(code)
    if len(calls) != code.count("requiredParams:"):
        raise SystemExit(f"{file}: some requests cannot be read")
    for path, method, rest in calls:
        url = root + re.sub(r"\{\w+\}", "a1", path)
        if method in ("GET", "DELETE"):
            yield Operation(f"{method} {path}", method, url)
        else:
            yield Operation(f"{method} {path}", method, url, json.dumps(body),
                            ("Content-Type: application/json",))
        for upload in re.findall(r"'(/upload/[^']+)'", rest):
            url = root + re.sub(r"\{\w+\}", "a1", upload) + "?uploadType=media"
            yield Operation(f"{method} {upload}", method, url, "To: ann@acme.example\r\n\r\nHello",
                            ("Content-Type: message/rfc822",))
