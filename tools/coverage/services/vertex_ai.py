"""Vertex AI's model calls, from Google's TypeScript SDK."""
from collections.abc import Iterator

from model_sdks import (GOOGLE, anthropic_tools, google_newer_routes, google_routes, google_tools, operation,
                        policy, title)
from sources import Operation, Source

API = "https://us-central1-aiplatform.googleapis.com/v1beta1"
BASE = f"{API}/projects/acme/locations/us-central1"
POLICY = policy("vertex-ai", "project = acme")
MODEL = "publishers/google/models/{id}"
# The first word that a call's name has gives the resource that its path starts with.
RESOURCES = {"CachedContent": "cachedContents/{id}", "Tuning": "tuningJobs/{id}", "validateReward": "",
             "updateModel": "models/{id}", "deleteModel": "models/{id}",
             "getOperation": MODEL + "/operations/{id}", "listModels": "publishers/google/models", "": MODEL}


def operations() -> Iterator[Operation]:
    for method, path in [*google_routes("Vertex", RESOURCES), *google_newer_routes()]:
        path = path.lstrip("/")
        is_catalogue = method == "GET" and path in (MODEL, "publishers/google/models")
        yield operation(method, path, f"{API if is_catalogue else BASE}/{path}")


def tools() -> Iterator[Operation]:
    yield from google_tools(f"{BASE}/publishers/google/models/m:generateContent", f"{BASE}/interactions")
    yield from anthropic_tools(f"{BASE}/publishers/anthropic/models/m:rawPredict")


SOURCES = [Source("vertex-ai", title(GOOGLE, "calls"), POLICY, operations),
           Source("vertex-ai", "Google's and Anthropic's tools", POLICY, tools)]
