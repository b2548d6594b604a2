"""Anthropic's API, from its TypeScript SDK."""
from collections.abc import Iterator

from model_sdks import ANTHROPIC, anthropic_tools, operation, policy, routes, title
from sources import Operation, Source

BASE = "https://api.anthropic.com"


def operations() -> Iterator[Operation]:
    for method, path in routes(ANTHROPIC):
        yield operation(method, path, BASE + path)


def tools() -> Iterator[Operation]:
    yield from anthropic_tools(f"{BASE}/v1/messages")
    yield from anthropic_tools(f"{BASE}/v1/messages/batches", "a batch",
                               lambda body: {"requests": [{"params": body}]})


SOURCES = [Source("anthropic", title(ANTHROPIC, "calls"), policy("anthropic"), operations),
           Source("anthropic", title(ANTHROPIC, "tools"), policy("anthropic"), tools)]
