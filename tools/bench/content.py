"""Bodies like those that agents send and fetch. Their text is the source of this Python's own library."""

import base64
import functools
import gzip
import itertools
import json
import os
import random
import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

Json = dict[str, object]

DOWNLOAD_BYTES = 4 << 20
TOOLS = 20
FILE_CHARACTERS = 3000  # What one call of a tool brings back.
IMAGE_BYTES = 750_000  # 1 MB in base64.
REMARK = "I will read the next file."


@functools.cache
def _source() -> str:
    files = sorted(Path(os.__file__).parent.glob("*.py"))
    return "".join(file.read_text(encoding="utf-8") for file in files)


def _excerpts(length: int) -> Iterator[str]:
    text = _source()
    return (text[start:start + length] for start in itertools.cycle(range(0, len(text) - length, length)))


def _encode(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def _tools(schema_key: str) -> list[Json]:
    parameter = {"type": "string", "description": "The absolute path of the file, which must exist."}
    schema = {"type": "object", "properties": {f"p{number}": parameter for number in range(6)}}
    return [{"name": f"tool{number}", "description": text, schema_key: schema}
            for number, text in zip(range(TOOLS), _excerpts(1500))]


def _conversation(frame: Json, key: str, turn: Callable[[str, Json, str], list[Json]], size: int) -> bytes:
    """Adds turns under `key` until the body has `size` bytes. In each, the model reads one file."""
    turns: list[Json] = []
    length = len(_encode(frame))
    for number, text in enumerate(_excerpts(FILE_CHARACTERS)):
        if length >= size:
            break
        added = turn(f"call_{number:024}", {"file_path": f"/app/src/module{number}.py"}, text)
        turns += added
        length += len(_encode(added))
    return _encode(frame | {key: turns})


def _instructions() -> str:
    return _source()[-12_000:]


def _anthropic_frame() -> Json:
    system = [{"type": "text", "text": _instructions(), "cache_control": {"type": "ephemeral"}}]
    return {"model": "claude-test", "max_tokens": 32000, "stream": True, "system": system,
            "tools": _tools("input_schema")}


def anthropic_call(size: int) -> bytes:
    """For the Messages API."""
    def turn(call: str, arguments: Json, text: str) -> list[Json]:
        use = {"type": "tool_use", "id": call, "name": "tool0", "input": arguments}
        return [{"role": "assistant", "content": [{"type": "text", "text": REMARK}, use]},
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call, "content": text}]}]

    return _conversation(_anthropic_frame(), "messages", turn, size)


def openai_call(size: int) -> bytes:
    """For the Responses API."""
    def turn(call: str, arguments: Json, text: str) -> list[Json]:
        return [
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": REMARK}]},
            {"type": "function_call", "call_id": call, "name": "tool0", "arguments": json.dumps(arguments)},
            {"type": "function_call_output", "call_id": call, "output": text},
        ]

    tools = [tool | {"type": "function"} for tool in _tools("parameters")]
    frame = {"model": "gpt-test", "stream": True, "store": False, "instructions": _instructions(),
             "tools": tools}
    return _conversation(frame, "input", turn, size)


def gemini_call(size: int) -> bytes:
    """For streamGenerateContent."""
    def turn(call: str, arguments: Json, text: str) -> list[Json]:
        use = {"functionCall": {"id": call, "name": "tool0", "args": arguments}}
        result = {"functionResponse": {"id": call, "name": "tool0", "response": {"output": text}}}
        return [{"role": "model", "parts": [{"text": REMARK}, use]}, {"role": "user", "parts": [result]}]

    frame: Json = {"systemInstruction": {"parts": [{"text": _instructions()}]},
                   "tools": [{"functionDeclarations": _tools("parametersJsonSchema")}],
                   "generationConfig": {"temperature": 0, "topP": 1}}
    return _conversation(frame, "contents", turn, size)


def image_call(size: int) -> bytes:
    """For Anthropic's Messages API. Compressed images are much like random bytes."""
    def image(seed: int) -> Json:
        data = base64.b64encode(random.Random(seed).randbytes(IMAGE_BYTES)).decode()
        return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}

    images = [image(seed) for seed in range(size * 3 // 4 // IMAGE_BYTES)]
    return _encode(_anthropic_frame() | {"messages": [{"role": "user", "content": images}]})


def with_tool(call: bytes, tool: Json) -> bytes:
    """The same model call, with one more tool at the very end of its body."""
    fields = json.loads(call)
    tools = fields.pop("tools")
    return _encode({**fields, "tools": [*tools, tool]})


def source_download() -> bytes:
    return "".join(itertools.islice(_excerpts(4096), DOWNLOAD_BYTES // 4096)).encode()[:DOWNLOAD_BYTES]


def json_download() -> bytes:
    """Like a code host's list of issues."""
    def issue(number: int, text: str) -> Json:
        return {"id": 1_000_000 + number, "url": f"https://code.test/repos/acme/app/issues/{number}",
                "sha": random.Random(number).randbytes(20).hex(), "state": "open", "locked": False,
                "user": {"login": f"user{number % 97}", "type": "User"}, "labels": [{"name": "bug"}],
                "created_at": "2024-05-01T12:00:00Z", "body": text}

    return _encode([issue(*each) for each in zip(range(DOWNLOAD_BYTES // 512), _excerpts(240))])


def base64_download() -> bytes:
    return base64.b64encode(random.Random(0).randbytes(DOWNLOAD_BYTES * 3 // 4))


@functools.cache
def gzip_download() -> bytes:
    return gzip.compress(source_download(), compresslevel=6, mtime=0)


def inflating_seconds(compressed: bytes) -> float:
    """The CPU time that zlib takes over a gzip file, in pieces that stay in the cache."""
    inflater, started = zlib.decompressobj(wbits=31), time.thread_time()
    for start in range(0, len(compressed), 16 << 10):
        inflater.decompress(compressed[start:start + (16 << 10)])
    return time.thread_time() - started
