"""GitLab's REST API, from Gitbeaker. GitLab publishes no client or specification on npm."""
import re
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from urllib.parse import quote

from sources import Operation, Source, npm_package

PACKAGE, VERSION = "@gitbeaker/core", "43.8.0"
POLICY = "[service gitlab]\n[profile default]\nrules = gitlab.*\n"


def operations(project: str) -> Iterator[Operation]:
    command = ["node", "--no-deprecation", str(Path(__file__).with_name("gitlab_calls.cjs")),
               str(npm_package(PACKAGE, VERSION))]
    for name in subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines():
        method, path = name.split(" ")
        path = re.sub(r"^(/(projects|groups))/\{\w+\}", rf"\1/{quote(project, safe='')}", path)
        url = "https://gitlab.com/api/v4" + re.sub(r"\{\w+\}", "7", path)
        if method in ("GET", "DELETE"):
            yield Operation(name, method, url)
        else:
            yield Operation(name, method, url, '{"title": "a"}', ("Content-Type: application/json",))


SOURCES = [Source("gitlab", f"`{PACKAGE}` {VERSION} (not GitLab's own), with projects by {form}", POLICY,
                  partial(operations, project)) for form, project in (("number", "7"), ("path", "acme/app"))]
