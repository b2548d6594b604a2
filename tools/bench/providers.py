"""The APIs that the origin stands in for. Every key is made up, and has the length of a real one."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field

import content


@dataclass(frozen=True)
class Api:
    name: str  # Of its credential in keygate's policy.
    host: str
    variable: str  # Where a sandbox finds its placeholder.
    key: str
    header: str = "Authorization"
    scheme: str = "Bearer "  # What stands before the key in that header.


@dataclass(frozen=True)
class Provider:
    """An API for a model, with a preset in keygate's starter policy."""

    label: str
    api: Api
    path: str
    call: Callable[[int], bytes]  # Makes a request's body of about that size.
    event: str  # One of the many in a streamed reply.
    forbidden_tool: content.Json = field(compare=False)  # The preset refuses a call that has it.


def made_up_key(prefix: str, length: int) -> str:
    alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
    noise = hashlib.shake_128(prefix.encode()).digest(length - len(prefix))
    return prefix + "".join(alphabet[byte % len(alphabet)] for byte in noise)


PLAIN_API = Api("api", "api.bench.test", "API_KEY", "sk-made-up-0123456789abcdef0123456789abcdef")

ANTHROPIC = Provider(
    "Anthropic",
    Api("anthropic", "api.anthropic.com", "ANTHROPIC_API_KEY", made_up_key("sk-ant-made-up-", 108),
        "x-api-key", ""),
    "/v1/messages",
    content.anthropic_call,
    'event: content_block_delta\ndata: {"type":"content_block_delta","index":0,'
    '"delta":{"type":"text_delta","text":" a few more words"}}\n\n',
    {"type": "web_search_20250305", "name": "web_search"},
)
OPENAI = Provider(
    "OpenAI",
    Api("openai", "api.openai.com", "OPENAI_API_KEY", made_up_key("sk-proj-made-up-", 164)),
    "/v1/responses",
    content.openai_call,
    'event: response.output_text.delta\ndata: {"type":"response.output_text.delta","sequence_number":17,'
    '"item_id":"msg_0123456789abcdef0123456789abcdef","output_index":0,"content_index":0,'
    '"delta":" words"}\n\n',
    {"type": "mcp", "server_url": "https://mcp.test"},
)
GEMINI = Provider(
    "Gemini",
    Api("gemini", "generativelanguage.googleapis.com", "GEMINI_API_KEY", made_up_key("AIza-made-up-", 39),
        "x-goog-api-key", ""),
    "/v1beta/models/gemini-test:streamGenerateContent?alt=sse",
    content.gemini_call,
    'data: {"candidates": [{"content": {"parts": [{"text": " a few more words, and then a few more"}],'
    '"role": "model"},"index": 0}],"usageMetadata": {"promptTokenCount": 100000,"totalTokenCount": 100017},'
    '"modelVersion": "gemini-test"}\n\n',
    {"googleSearch": {}},
)
PROVIDERS = (ANTHROPIC, OPENAI, GEMINI)
