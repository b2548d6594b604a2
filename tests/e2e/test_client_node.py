"""Node, npm and the official SDKs, as tools/install-test-clients leaves them in build/clients."""

import base64
import gzip
import hashlib
import io
import json
import shutil
import tarfile

import pytest

from harness import LAST_CHUNK, api_with, chunk, head, wait_for
from harness.models import INPUT_TOKENS, OUTPUT_TOKENS, Models
from harness.node import run_script, use_node

SYSTEM_NODE = shutil.which("node")


@pytest.fixture(autouse=True)
def installed_clients(monkeypatch, tmp_path):
    use_node(monkeypatch, tmp_path)


def logins(origin):
    return {request.headers["Authorization"] for request in origin.requests}


def test_fetch_gets_its_key_swapped(gate, origin):
    output = run_script(gate.launch(), """
        const headers = { Authorization: `Bearer ${process.env.API}` };
        const response = await fetch("https://api.test/", { method: "POST", headers, body: "one" });
        console.log(await response.text());
        console.log((await (await fetch("https://denied.test/")).json()).code);
    """)
    assert output.split() == ["ok", "no_rule"]
    assert origin.last.body == b"one"
    assert logins(origin) == {f"Bearer {gate.keys['api']}"}


def test_the_https_module_gets_its_key_swapped(gate, origin):
    output = run_script(gate.launch(), """
        import https from "node:https";
        const headers = { Authorization: `Bearer ${process.env.API}` };
        https.get("https://api.test/", { headers }, (response) => response.pipe(process.stdout));
    """)
    assert output == "ok"
    assert logins(origin) == {f"Bearer {gate.keys['api']}"}


def test_fetch_without_node_use_env_proxy_works_through_undici(gate, origin):
    done = gate.launch().run("env", "-u", "NODE_USE_ENV_PROXY", SYSTEM_NODE or "node", "--eval", """
        const { EnvHttpProxyAgent, setGlobalDispatcher } = require("undici");
        setGlobalDispatcher(new EnvHttpProxyAgent());
        fetch("https://api.test/", { headers: { Authorization: `Bearer ${process.env.API}` } })
            .then((response) => response.text()).then(console.log);
    """)
    assert done.stdout == "ok\n"
    assert logins(origin) == {f"Bearer {gate.keys['api']}"}


def publish(origin, name):
    """Serves a package that exports its own name, with gzipped metadata as registries send it."""
    manifest = {"name": name, "version": "1.0.0"}
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for file, text in ("package.json", json.dumps(manifest)), ("index.js", f"exports.name = '{name}';"):
            member = tarfile.TarInfo(f"package/{file}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    tarball, path = content.getvalue(), f"/{name}/-/greeting-1.0.0.tgz"
    digest = base64.b64encode(hashlib.sha512(tarball).digest()).decode()
    manifest["dist"] = {"tarball": f"https://api.test{path}", "integrity": f"sha512-{digest}"}
    metadata = json.dumps({"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}})
    fields = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
    origin.on("/" + name.replace("/", "%2f"),
              lambda request: request.reply(gzip.compress(metadata.encode()), headers=fields))
    origin.on(path, lambda request: request.reply(tarball))


@pytest.mark.parametrize("name", ["greeting", "@team/greeting"], ids=["plain", "scoped"])
def test_npm_installs_from_a_private_registry(gate, origin, name):
    publish(origin, name)
    done = gate.launch().run("sh", "-ec", """
        echo '//api.test/:_authToken=${API}' > .npmrc
        echo '{}' > package.json
        npm install --registry https://api.test/ --no-audit --no-fund --no-update-notifier "$0" >&2
        node --print "require('$0').name"
    """, name)
    assert done.stdout == f"{name}\n"
    assert logins(origin) == {f"Bearer {gate.keys['api']}"}
    assert gate.audit.lines(decision="deny") == []


def event(data, name=None):
    return ((f"event: {name}\n" if name else "") + f"data: {json.dumps(data)}\n\n").encode()


def stream_in_step(origin, path, first, rest):
    """Sends `rest` only once the client has asked for /seen, which shows that `first` was not held back."""
    def handler(request):
        fields = {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"}
        request.send(head("HTTP/1.1 200 OK", fields) + chunk(first))
        wait_for(lambda: "/seen" in origin.targets, "the client to see the first event")
        request.send(chunk(rest) + LAST_CHUNK)

    origin.on(path, handler)


def test_the_openai_sdk_streams(gate, origin):
    def delta(text):
        return event({"choices": [{"index": 0, "delta": {"content": text}}]})

    stream_in_step(origin, "/v1/chat/completions", delta("one"), delta("two") + b"data: [DONE]\n\n")
    output = run_script(gate.launch(api_with("env = OPENAI_API_KEY")), """
        import OpenAI from "openai";
        const client = new OpenAI({ baseURL: "https://api.test/v1", maxRetries: 0 });
        const request = { model: "made-up", messages: [{ role: "user", content: "Count." }], stream: true };
        for await (const part of await client.chat.completions.create(request)) {
            console.log(part.choices[0].delta.content);
            await fetch("https://api.test/seen");
        }
    """)
    assert output.split() == ["one", "two"]
    assert origin.requests[0].headers["Authorization"] == f"Bearer {gate.keys['api']}"


def test_the_anthropic_sdk_streams(gate, origin):
    def typed(kind, **members):
        return event({"type": kind, **members}, kind)

    def delta(text):
        return typed("content_block_delta", index=0, delta={"type": "text_delta", "text": text})

    opening = typed("message_start", message={"role": "assistant", "content": [], "usage": {}})
    opening += typed("content_block_start", index=0, content_block={"type": "text", "text": ""})
    closing = typed("content_block_stop", index=0) + typed("message_stop")
    stream_in_step(origin, "/v1/messages", opening + delta("one"), delta("two") + closing)
    policy = api_with("env = ANTHROPIC_API_KEY\nin = header:x-api-key, header:Authorization")
    output = run_script(gate.launch(policy), """
        import Anthropic from "@anthropic-ai/sdk";
        const client = new Anthropic({ baseURL: "https://api.test", maxRetries: 0 });
        const request = { model: "made-up", max_tokens: 9, messages: [{ role: "user", content: "Count." }] };
        const stream = client.messages.stream(request).once("text", () => fetch("https://api.test/seen"));
        console.log(await stream.finalText());
    """)
    assert output == "onetwo\n"
    assert origin.requests[0].headers["Authorization"] == f"Bearer {gate.keys['api']}"


# Each defines ask(stream), and keeps its default of retries.
OPENAI = 'import OpenAI from "openai"; const client = new OpenAI();'
SDKS = {
    "anthropic": """
        import Anthropic from "@anthropic-ai/sdk";
        const client = new Anthropic();
        const ask = (stream) => client.messages.create({ model, max_tokens: 9, messages, stream });""",
    "openai responses": OPENAI + """
        const ask = (stream) => client.responses.create({ model, input: messages, stream });""",
    "openai chat": OPENAI + """
        const ask = (stream) => client.chat.completions.create(
            { model, messages, stream, ...(stream && { stream_options: { include_usage: true } }) });""",
    "gemini": """
        import { GoogleGenAI } from "@google/genai";
        const { models } = new GoogleGenAI({});
        const ask = (stream) => models[stream ? "generateContentStream" : "generateContent"](
            { model, contents: "Hello" });""",
}


@pytest.mark.parametrize("sdk", SDKS)
def test_an_sdks_calls_are_counted_and_it_stops_at_the_budget(gate, origin, sdk):
    service, models = sdk.split()[0], Models(origin, {})
    for host in "api.anthropic.com", "api.openai.com", "generativelanguage.googleapis.com":
        gate.hosts[host] = origin.address
    gate.write_policy(f"[service {service}]\n[profile default]\nrules = {service}\n"
                      f"budget = {2 * (INPUT_TOKENS + OUTPUT_TOKENS)} tokens")
    gate.add_secret(service)
    gate.serve()
    output = run_script(gate.sandbox(), SDKS[sdk] + """
        const model = "made-up", messages = [{ role: "user", content: "Hello" }];
        await ask(false);
        for await (const part of await ask(true));
        for (const stream of [false, true])
            await ask(stream).catch((error) => console.log(error.status, /budget/.test(error.message)));
    """)
    assert output.splitlines() == ["403 true"] * 2
    gate.stop()
    [used] = gate.json("report", "--by", "model")
    assert (used["name"], used["calls"], used["estimated"]) == ("made-up", len(models.calls), 0)
    assert (used["input_tokens"], used["output_tokens"]) == (2 * INPUT_TOKENS, 2 * OUTPUT_TOKENS)
    assert len(gate.audit.lines(event="request", code="budget_exhausted")) == 2
