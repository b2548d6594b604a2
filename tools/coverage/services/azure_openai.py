"""Azure OpenAI, from OpenAI's SDK, which is its official client too."""
import re
from collections.abc import Iterator

from model_sdks import (OPENAI, anthropic_tools, found, openai_operations, openai_tools, operation, policy,
                        title)
from sources import Operation, Source, npm_package

HOST = "acme.openai.azure.com"
BASE = f"https://{HOST}/openai"
POLICY = policy("azure-openai", f"host = {HOST}")


def operations() -> Iterator[Operation]:
    yield from openai_operations(f"{BASE}/v1")
    listed = (npm_package(*OPENAI) / "azure.mjs").read_text().rpartition("_deployments_endpoints = ")[2]
    for ending in found(re.findall(r"'(/[\w/]+)'", listed), "paths of a deployment"):
        path = "/deployments/{id}" + ending
        yield operation("POST", path, f"{BASE}{path}?api-version=2024-10-21")


def tools() -> Iterator[Operation]:
    yield from openai_tools(f"{BASE}/v1")
    yield from anthropic_tools(f"https://{HOST}/anthropic/v1/messages")


SOURCES = [Source("azure-openai", title(OPENAI, "calls"), POLICY, operations),
           Source("azure-openai", "OpenAI's and Anthropic's tools", POLICY, tools)]
