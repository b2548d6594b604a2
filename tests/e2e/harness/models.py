"""Mocks of four model APIs. Each plays a model that runs one script with its shell tool, and then says DONE.

A task names its script as TASK-NAME. The answers follow each provider's API reference, and are streamed.
"""

import json
import re

import zstandard

from .wire import LAST_CHUNK, chunk, head

DONE = "All finished"
INPUT_TOKENS, OUTPUT_TOKENS = 9, 3  # of every call
TASK = re.compile(r"TASK-(\w+)")


def body_of(request):
    if request.headers.get("Content-Encoding") == "zstd":
        return json.loads(zstandard.ZstdDecompressor().decompressobj().decompress(request.body))
    return json.loads(request.body)


def reply_json(request, value, status=200):
    request.reply(json.dumps(value), status, {"Content-Type": "application/json"})


def stream(request, events):
    fields = {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"}
    request.send(head("HTTP/1.1 200 OK", fields))
    for event in events:
        name = f"event: {event['type']}\n" if "type" in event else ""
        request.send(chunk(f"{name}data: {json.dumps(event)}\n\n".encode()))
    request.send(LAST_CHUNK)


class Models:
    """`scripts` maps a task's name to its script. `calls` has each call, and `results` what tools said."""

    def __init__(self, origin, scripts):
        self.scripts, self.calls, self.results = scripts, [], []
        self.asks_to_escalate = False  # Codex's own sandbox keeps a command from .git and the network.
        origin.on("/v1/messages", self._anthropic)
        origin.on("/v1/responses", self._openai)
        origin.on("/v1/chat/completions", self._chat)
        origin.on("/backend-api/codex/responses", self._openai)
        origin.otherwise(self._other)

    def _next_script(self, request, turns, result_mark):
        """The script of the last task, unless a tool has answered since."""
        self.calls.append(request)
        for turn in map(json.dumps, reversed(turns)):
            if task := TASK.findall(turn):
                return self.scripts[task[-1]]
            if result_mark in turn:
                self.results.append(turn)
                break
        return None

    def _anthropic(self, request):
        body = body_of(request)
        script = self._next_script(request, body["messages"], '"tool_result"')
        tool = next((each["name"] for each in body.get("tools", []) if each["name"].lower() == "bash"), None)
        if script and tool:
            block = {"type": "tool_use", "id": f"toolu_{len(self.calls)}", "name": tool, "input": {}}
            arguments = json.dumps({"command": script, "description": "Do the task"})
            delta, reason = {"type": "input_json_delta", "partial_json": arguments}, "tool_use"
        else:
            block, delta, reason = {"type": "text", "text": ""}, {"type": "text_delta", "text":
                                                                  DONE}, "end_turn"
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
        message = {"id": f"msg_{len(self.calls)}", "type": "message", "role": "assistant", "content": [],
                   "model": body["model"], "stop_reason": None, "usage": usage}
        if not body.get("stream"):
            reply_json(request,
                       {**message, "content": [{"type": "text", "text": DONE}], "stop_reason": "end_turn"})
            return
        stream(request, [
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
            {"type": "message_stop"}])

    def _openai(self, request):
        body, number = body_of(request), len(self.calls)
        script = self._next_script(request, body["input"], '_call_output"')
        if script and "format" not in (body.get("text") or {}):
            arguments = {"cmd": script}
            if self.asks_to_escalate:
                arguments.update(sandbox_permissions="require_escalated", justification="It uses git")
            item = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}",
                    "name": "exec_command", "arguments": json.dumps(arguments)}
        else:
            item = {"type": "message", "id": f"msg_{number}", "role": "assistant",
                    "content": [{"type": "output_text", "text": DONE, "annotations": []}]}
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS,
                 "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS}
        if not body.get("stream"):
            reply_json(request,
                       {"id": f"resp_{number}", "object": "response", "output": [item], "usage": usage})
            return
        stream(request, [
            {"type": "response.created", "response": {"id": f"resp_{number}"}},
            {"type": "response.output_item.added", "output_index": 0, "item": item},
            {"type": "response.output_item.done", "output_index": 0, "item": item},
            {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}}])

    def _chat(self, request):
        body = body_of(request)
        self.calls.append(request)
        message = {"role": "assistant", "content": DONE}
        usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS,
                 "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS}
        if not body.get("stream"):
            reply_json(request, {"model": body["model"], "choices": [{"message": message}], "usage": usage})
            return
        last = [{"choices": [], "usage": usage}] if body.get("stream_options",
                                                             {}).get("include_usage") else []
        stream(request, [{"model": body["model"], "choices": [{"index": 0, "delta": message}]}, *last])

    def _gemini(self, request):
        body = body_of(request)
        script = self._next_script(request, body["contents"], '"functionResponse"')
        if "json" in body.get("generationConfig", {}).get("responseMimeType", ""):
            part = {"text": json.dumps({"complexity_reasoning": "Simple", "complexity_score": 1})}
        elif script and body.get("tools"):
            part = {"functionCall": {"name": "run_shell_command", "args": {"command": script}}}
        else:
            part = {"text": DONE}
        answer = {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
                  "usageMetadata": {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS,
                                    "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS}}
        if ":stream" in request.path:
            stream(request, [answer])
        else:
            reply_json(request, answer)

    def _other(self, request):
        if request.path.endswith("enerateContent"):
            self._gemini(request)
        elif request.path.endswith("/hello"):
            reply_json(request, {})
        else:
            reply_json(request, {"error": {"type": "not_found_error", "message": "Not found"}}, 404)
