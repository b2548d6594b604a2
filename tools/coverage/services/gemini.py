"""The Gemini API, from Google's TypeScript SDK."""
from collections.abc import Iterator

from model_sdks import GOOGLE, google_newer_routes, google_routes, google_tools, operation, policy, title
from sources import Operation, Source

HOST = "https://generativelanguage.googleapis.com"
# The first word that a call's name has gives the resource that its path starts with.
RESOURCES = {"CachedContent": "cachedContents/{id}", "listDocuments": "fileSearchStores/{id}",
             "Document": "fileSearchStores/{id}/documents/{id}", "FileSearchStore": "fileSearchStores/{id}",
             "importFile": "fileSearchStores/{id}", "Tuning": "tunedModels/{id}",
             "updateModel": "tunedModels/{id}", "deleteModel": "tunedModels/{id}",
             "getOperation": "models/{id}/operations/{id}", "listModels": "models", "": "models/{id}"}


def operations() -> Iterator[Operation]:
    for method, path in [*google_routes("Mldev", RESOURCES), *google_newer_routes()]:
        base = HOST if path.startswith("upload/") else f"{HOST}/v1beta"
        yield operation(method, path, f"{base}/{path}")


def tools() -> Iterator[Operation]:
    return google_tools(f"{HOST}/v1beta/models/m:generateContent", f"{HOST}/v1beta/interactions")


SOURCES = [Source("gemini", title(GOOGLE, "calls"), policy("gemini"), operations),
           Source("gemini", title(GOOGLE, "tools"), policy("gemini"), tools)]
