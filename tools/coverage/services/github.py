"""GitHub's REST description, its GraphQL schema, and what the gh program asks of GraphQL."""
import json
import re
import shutil
import subprocess
from collections.abc import Iterator
from typing import Any

from sources import INSTALLED, Operation, Source, npm_package

OPENAPI, SCHEMA, GH = "24.0.0", "16.0.0", "2.102.0"
POLICY = "[service github]\n[profile default]\nrules = github.*\n"
JSON = ("Content-Type: application/json",)
SAMPLES = {"owner": "acme", "repo": "app"}
REPOSITORY = "/repos/{owner}/{repo}/"


def rest_spec() -> Any:
    package = npm_package("@octokit/openapi", OPENAPI)
    return json.loads((package / "generated" / "api.github.com.json").read_text())


def fill(template: str) -> str:
    return re.sub(r"\{(.*?)\}", lambda parameter: SAMPLES.get(parameter[1], "7"), template)


def rest() -> Iterator[Operation]:
    spec = rest_spec()
    for template, methods in spec["paths"].items():
        for method, details in methods.items():
            url = details.get("servers", spec["servers"])[0]["url"] + fill(template)
            body = "{}" if "requestBody" in details else None
            yield Operation(f"{method.upper()} {template}", method.upper(), url, body, JSON)


def later_pages() -> Iterator[Operation]:
    """GitHub links to the later pages of a repository's lists by the repository's number."""
    spec = rest_spec()
    for template, methods in spec["paths"].items():
        is_paged = re.search("per.page", json.dumps(methods.get("get", {}).get("parameters", [])))
        if is_paged and template.startswith(REPOSITORY):
            path = fill(template.replace(REPOSITORY, "/repositories/{id}/"))
            yield Operation(f"GET {template}?page=2", "GET", f"{spec['servers'][0]['url']}{path}?page=2")


def graphql(name: str, document: str) -> Operation:
    return Operation(name, "POST", "https://api.github.com/graphql", json.dumps({"query": document}), JSON)


def root_field(kind: str, field: str) -> Operation:
    return graphql(f"{kind} {field}", f"{kind} {{ {field} {{ __typename }} }}")


def schema() -> Iterator[Operation]:
    package = npm_package("@octokit/graphql-schema", SCHEMA)
    for root in json.loads((package / "schema.json").read_text())["__schema"]["types"]:
        if root["name"] in ("Query", "Mutation"):
            yield from (root_field(root["name"].lower(), field["name"]) for field in root["fields"])


def gh_program() -> str:
    """The program's bytes, as text. It is not run."""
    folder = INSTALLED / f"gh@{GH}"
    if not (folder / "bin" / "gh").exists():
        if not shutil.which("micromamba"):
            raise SystemExit(f"Install micromamba, or put gh {GH} at {folder / 'bin' / 'gh'}")
        subprocess.run(["micromamba", "create", "--quiet", "--yes", "--prefix", folder,
                        "--channel", "conda-forge", f"gh={GH}"], check=True)
    return (folder / "bin" / "gh").read_bytes().decode("latin-1")


def document_at(text: str, start: int) -> str:
    """One that gh goes on with as it runs ends at an empty line, and is closed there."""
    depth = 0
    for mark in re.compile(r"[{}]|\n\s*\n").finditer(text, start):
        depth += {"{": 1, "}": -1}.get(mark[0], 0)
        if depth == 0 or mark[0].isspace():
            return text[start:mark.end()] + " __typename }" * depth
    raise SystemExit("a query in gh has no end")


def gh() -> Iterator[Operation]:
    """gh has some documents as text, and builds the rest from the tags of Go structs as it runs."""
    program = gh_program()
    for field in re.findall(r'(?:graphql:"|mutation \w+\([^)]*\)\s*\{\s*)(\w+)\(input:', program):
        yield root_field("mutation", field)
    for heading in re.finditer(r"query ([A-Z]\w+)\s*(\([^)]*\))?\s*\{", program):
        document = document_at(program, heading.start())
        # What gh fills in or appends as it runs: arguments, variables, selections and fragments.
        document = re.sub(r"\([^()]*%[^()]*\)", "", document)
        document = re.sub(r"%(\[\d\])?s|\.\.\.\s*(?!on\b)\w+", " __typename ", document)
        yield graphql(f"query {heading[1]}", document)


SOURCES = [
    Source("github", f"REST, in `@octokit/openapi` {OPENAPI}", POLICY, rest),
    Source("github", "Page 2 of a repository's lists, in the same", POLICY, later_pages),
    Source("github", f"GraphQL's root fields, in `@octokit/graphql-schema` {SCHEMA}", POLICY, schema),
    Source("github", f"The mutations and written-out queries of gh {GH}", POLICY, gh),
]
