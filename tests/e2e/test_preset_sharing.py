"""What presets have in common: included files and lists, and the guards on model calls."""

import json
import re

import pytest

from harness.rules import body_flag, profile
from test_presets import SOURCES, service

EXAMPLE = "[service x]\n[profile default]\nrules = x\n"
URL = "https://a.example/a"
AT_VERTEX = "https://aiplatform.googleapis.com/v1/projects/acme/locations/global/"
AT_BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com/"
SERVICES = {"anthropic": "", "openai": "", "gemini": "", "openrouter": "", "huggingface": "",
            "aws-bedrock": "", "vertex-ai": "project = acme", "azure-openai": "host = azure.test",
            "openai-compatible": "host = models.test"}

# For each form of call: where it is taken, a body that must pass, and bodies that reach other hosts.
FORMS = {
    "messages": (
        ["https://api.anthropic.com/v1/messages", "https://openrouter.ai/api/v1/messages",
         AT_BEDROCK + "model/m/invoke", AT_BEDROCK + "anthropic/v1/messages",
         AT_VERTEX + "publishers/anthropic/models/m:rawPredict", "https://azure.test/anthropic/v1/messages"],
        {"mcp_servers": None, "tools": [{"name": "add"}],
         "messages": [{"content": [{"input": {"url": URL}}]}]},
        [{"tools": [{"type": "web_search_20250305"}]}, {"mcp_servers": [{"url": URL}]},
         {"messages": [{"content": [{"tool_changes": [{"tool": {"definition": {"type": "new"}}}]}]}]},
         {"messages": [{"content": [{"content": [{"source": {"type": "url"}}]}]}]}]),
    "responses": (
        ["https://jp.api.openai.com/v1/responses", "https://openrouter.ai/api/v1/responses",
         "https://router.huggingface.co/v1/responses", AT_BEDROCK + "openai/v1/responses",
         "https://azure.test/openai/v1/responses", "https://models.test/v1/responses"],
        {"web_search_options": None, "prompt": None, "tools": [{"type": "clock"}], "input": URL},
        [{"tools": [{"type": "web_search"}]}, {"input": [{"content": [{"file_url": URL}]}]},
         {"input": [{"tools": {"add": [{"definition": {"type": "mcp"}}]}}]},
         {"input": [{"output": {"audio": {"audio_url": URL}}}]}]),
    "content": (
        ["https://generativelanguage.googleapis.com/v1beta/models/m:generateContent",
         AT_VERTEX + "publishers/google/models/m:generateContent"],
        {"cached_content": None, "tools": [{"codeExecution": {}, "googleSearch": None}]},
        [{"tools": [{"new": {}}]}, {"cachedContent": "a"},
         {"system_instruction": {"parts": [{"file_data": {"fileUri": URL}}]}}]),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_of_call_is_guarded_alike_wherever_it_is_taken(gate, form):
    urls, plain, reaching = FORMS[form]
    cases = [(url, body) for url in urls for body in [plain, *reaching]]
    gate.write_policy("".join(service(*each) for each in SERVICES.items())
                      + profile("default", "rules = " + ", ".join(SERVICES)))
    tests = gate.folder / "tests.ini"
    tests.write_text("".join(
        f"[test t{i}]\nrequest = POST {url}\nbody = {json.dumps(body)}\n"
        + ("expect = allow\n" if body is plain else "expect = deny\ncode = denied\n")
        for i, (url, body) in enumerate(cases)))
    assert gate.json("test", tests)["passed"] == len(cases)


def test_each_gemini_tool_that_may_be_null_has_a_guard():
    text = (SOURCES / "shared/model-calls.ini").read_text()
    named = re.search(r"\[list gemini-known-server-tools\]\nitem = (.*)", text)[1].split(", ")
    assert named == re.findall(r"^item = /tools/(\w+) not in null$", text, re.M)


def test_a_message_that_continues_a_thread_is_private(gate):
    gate.write_policy(service("anthropic") + profile("default", "rules = anthropic"))
    for thread, marks in [({"type": "create"}, []), ({"previous_message_id": "msg_1"}, ["private"])]:
        body = body_flag(gate, json.dumps({"thread": thread}))
        assert gate.explain(*body, "POST", "https://api.anthropic.com/v1/messages")["exposes"] == marks


def test_a_shared_file_prints_as_its_source(gate):
    assert gate.cli("presets", "model-calls").stdout == (SOURCES / "shared/model-calls.ini").read_text()


def test_a_rule_is_repeated_for_each_item_of_its_lists(gate):
    cases = {"a/1/a": "allow", "a/2/a": "allow", "b3/1/b3": "allow", "a/1/b3": "deny", "c/1/c": "deny"}
    preset = gate.folder / "x.ini"
    preset.write_text(
        "[preset]\nsummary = s\n[parameter p]\nhelp = h\ndefault = 3\n"
        "[list letter]\nitem = a\nitem = {each:more}\n[list more]\nitem = b{p}\n"
        "[list digit]\nitem = 1\nitem = 2\n"
        "[rule read]\nhost = a.test\nmethod = GET\npath = /{each:letter}/{each:digit}/{each:letter}\n"
        + EXAMPLE
        + "".join(f"[test t{i}]\nrequest = GET https://a.test/{path}\nexpect = {decision}\n"
                  for i, (path, decision) in enumerate(cases.items())))
    assert gate.json("test", preset)["passed"] == len(cases)


def test_a_wrong_list_or_include_is_an_error(gate):
    preset = gate.folder / "x.ini"
    for lines, hint in [("", "no [list a]"), ("[list a]\n", "no [list a]"),
                        ("[list a]\nitem = {each:a}{each:a}\n", "name itself"),
                        ("[list a]\nitme = b\n", "only 'item'"),
                        ("include = model-cals\n[list a]\nitem = b\n", "no shared file 'model-cals'")]:
        preset.write_text(f"[preset]\nsummary = s\n{lines}"
                          f"[rule read]\nhost = a.test\npath = /{{each:a}}\n{EXAMPLE}")
        errors = gate.json("--config", preset, "check", status=2)["errors"]
        assert any(hint in error["message"] for error in errors), (lines, errors)
