"""Reads the operations and the kinds of tool from the SDKs that several model presets are compared with."""
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from sources import Operation, npm_package

ANTHROPIC = ("@anthropic-ai/sdk", "1.25.0")
OPENAI = ("openai", "7.83.0")
GOOGLE = ("@google/genai", "2.32.0")


def title(package: tuple[str, str], part: str) -> str:
    return f"`{package[0]}` {package[1]}, {part}"


def policy(preset: str, *lines: str) -> str:
    """With every group, but with `server_tools` at its default, so that what needs it shows as left out."""
    return "\n".join([f"[service {preset}]", *lines, "[profile default]", f"rules = {preset}.*", ""])


def call(name: str, url: str, body: object) -> Operation:
    return Operation(name, "POST", url, json.dumps(body), ("Content-Type: application/json",))


def operation(method: str, path: str, url: str) -> Operation:
    """`url` may have {parameters}. Whatever can have a body gets an empty object."""
    url = re.sub(r"\{\w+\}", "a1", url)
    if method in ("GET", "DELETE"):
        return Operation(f"{method} {path}", method, url)
    return Operation(f"{method} {path}", method, url, "{}", ("Content-Type: application/json",))


def found(items: list[str], what: str) -> list[str]:
    if not items:
        raise SystemExit(f"the SDK has no {what} where they are looked for")
    return sorted(set(items))


def routes(package: tuple[str, str]) -> list[tuple[str, str]]:
    """The method and path of each call in Anthropic's or OpenAI's SDK, which one generator made."""
    request = re.compile(r"client\s*\.(get|post|put|patch|delete|getAPIList)"
                         r"\(\s*(?:path\s*)?[`'\"]([^`'\"?]+)([^;]*)")
    pairs = set()
    folder = npm_package(*package)
    for file in [*(folder / "resources").rglob("*.mjs"), *(folder / "lib").rglob("*.mjs")]:
        for verb, path, options in request.findall(file.read_text()):
            if verb == "getAPIList":
                verb = "post" if "method: 'post'" in options else "get"
            pairs.add((verb.upper(), re.sub(r"\$\{.*?\}", "{id}", path)))
    return sorted(pairs)


def union_types(file: Path, union: str) -> list[str]:
    """Each value of `type` among the members of a union in a TypeScript declaration file."""
    text = re.sub(r"/\*\*.*?\*/", "", file.read_text(), flags=re.S)
    types = []
    for member in found(re.findall(rf"type {union} = ([^;]+);", text), union)[0].split(" | "):
        name = member.rpartition(".")[2]
        shape = re.search(rf"^( *)(?:export |declare )?(?:interface {name}|type {name} =) \{{\n(.*?)^\1\}}",
                          text, re.M | re.S)
        lines = re.findall(rf"^{shape[1]}    type\??: (.*);", shape[2], re.M) if shape else []
        types += found(re.findall(r"['\"](\w+)['\"]", " ".join(lines)), f"types of {member}")
    return sorted(set(types))


def anthropic_tools(url: str, place: str = "a message",
                    wrap: Callable[[object], object] = lambda body: body) -> Iterator[Operation]:
    resources = npm_package(*ANTHROPIC) / "resources"
    for kind in (union_types(resources / "messages/messages.d.ts", "ToolUnion")
                 + union_types(resources / "beta/messages/messages.d.ts", "BetaToolUnion")):
        tool = {"type": kind}
        yield call(f"tool {kind} in {place}", url, wrap({"tools": [tool]}))
        yield call(f"tool {kind} added within {place}", url,
                   wrap({"messages": [{"content": [{"tool": {"definition": tool}}]}]}))


def openai_tools(base: str) -> Iterator[Operation]:
    resources = npm_package(*OPENAI) / "resources"
    for kind in (union_types(resources / "responses/responses.d.ts", "Tool")
                 + union_types(resources / "beta/responses/responses.d.ts", "BetaTool")):
        tool = {"type": kind}
        yield call(f"tool {kind} in a response", f"{base}/responses", {"tools": [tool]})
        yield call(f"tool {kind} added by an item", f"{base}/responses", {"input": [{"tools": [tool]}]})
        yield call(f"tool {kind} added by an update", f"{base}/responses",
                   {"input": [{"tools": {"add": [{"definition": tool}]}}]})
    for kind in union_types(resources / "chat/completions/completions.d.ts", "ChatCompletionTool"):
        yield call(f"tool {kind} in a chat", f"{base}/chat/completions", {"tools": [{"type": kind}]})


def openai_operations(base: str) -> Iterator[Operation]:
    for method, path in routes(OPENAI):
        yield operation(method, path, base + path.replace("/completions/{id}", "/completions/chatcmpl-1"))


def google_tools(content_url: str, interactions_url: str) -> Iterator[Operation]:
    file = npm_package(*GOOGLE) / "dist/genai.d.ts"
    shapes = re.findall(r"^export declare interface Tool \{\n(.*?)^\}", file.read_text(), re.M | re.S)
    for kind in found(re.findall(r"^    (\w+)\?:", "".join(shapes), re.M), "tools"):
        yield call(f"tool {kind} in generateContent", content_url, {"tools": [{kind: {}}]})
    for kind in union_types(file, "Tool_2"):
        yield call(f"tool {kind} in an interaction", interactions_url, {"tools": [{"type": kind}]})


def google_routes(backend: str, resources: dict[str, str]) -> Iterator[tuple[str, str]]:
    """The method and path of each call that the SDK makes to "Mldev" or to "Vertex".

    Many paths start with a resource's whole name. `resources` has one for a word of each such call's name.
    """
    text = (npm_package(*GOOGLE) / "dist/node/index.mjs").read_text()
    request = (rf"const body = (\w+)To{backend}\((?:(?!const body =).)*?"
               r"(?:const endpointUrl = ([^;]+);\s*)?path = formatMap\(([^,]+),.*?httpMethod: '(\w+)'")
    for name, choices, argument, method in re.findall(request, text, re.S):
        for path in found(re.findall(r"'([^'?]+)[^']*'", choices or argument), f"path of {name}"):
            if "{" in path.partition("/")[0] or path.startswith("upload/v1beta/{"):
                resource = next(value for word, value in resources.items() if word in name)
                path = re.sub(r"\{\w+\}", resource, path, count=1)
            yield method, path


def google_newer_routes() -> Iterator[tuple[str, str]]:
    """Those of the SDK's second half, which has interactions, and is the same for both backends."""
    text = (npm_package(*GOOGLE) / "dist/node/index.mjs").read_text()
    pairs = re.findall(r'pathToFunc\("/\{api_version\}/([^"]+)"\).*?method: "(\w+)"', text, re.S)
    found([path for path, _ in pairs], "interactions")
    for path, method in pairs:
        yield method, path
