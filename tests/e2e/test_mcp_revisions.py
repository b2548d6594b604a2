"""Mocks, subscriptions and tasks, with the official SDK of each MCP revision at both ends."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.bodies import JSON
from harness.node import run_script, use_node
from harness.rules import profile, rule

MOCKED = "keygate mocked this call; nothing was done."
AT = "path = /*/mcp"
POLICY = (
    rule("real", AT, "mcp_tool = count, index", "effect = read")
    + rule("some", AT, "mcp_tool = move", "json = /folder in public", "effect = read")
    + rule("written", AT, "mcp_tool = send", "action = mock", 'mock_body = {"notes": 7}')
    + rule("rest", AT, "mcp_tool = *")
    + profile("default", "rules = real, some, written, rest", "submit = mock"))

CALLS = """
    const { tools } = await client.listTools();
    const call = (name, folder) => client.callTool({ name, arguments: { folder } })
        .then((result) => result.structuredContent ?? result.content[0].text);
    const refusal = (error) => error.data?.code ?? error.message;
    const seen = {
        schemas: tools.filter((tool) => tool.outputSchema).map((tool) => tool.name),
        count: await call("count", "public"),
        erase: await call("erase", "public"),
        move: [await call("move", "public"), await call("move", "private")],
        send: await call("send", "public"),
    };
"""
RESULTS = {"schemas": ["count"], "count": {"notes": 3}, "erase": MOCKED, "move": [{"notes": 3}, MOCKED],
           "send": {"notes": 7}}


@pytest.fixture
def server(gate, authority, monkeypatch, tmp_path):
    use_node(monkeypatch, tmp_path)
    script = shutil.copy(Path(__file__).parent / "clients/mcp-revisions.mjs", tmp_path)
    command = ["node", script, authority.mint(["api.test"], 30)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as node:
        gate.hosts["api.test"] = f"127.0.0.1:{int(node.stdout.readline())}"
        yield node


def test_revision_2025_11_25(gate, server):
    seen = json.loads(run_script(gate.launch(POLICY), """
        import { Client } from "@modelcontextprotocol/sdk/client/index.js";
        import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
        const client = new Client({ name: "agent", version: "1.0.0" });
        await client.connect(new StreamableHTTPClientTransport(new URL("https://api.test/2025/mcp")));
    """ + CALLS + """
        for (const name of ["index", "rebuild"]) {
            for await (const step of client.experimental.tasks.callToolStream({ name }))
                seen[name] = step.result?.content[0].text ?? step.error?.message;
        }
        seen.everyones = await client.experimental.tasks.listTasks().catch(refusal);
        console.log(JSON.stringify(seen));
        await client.close();
    """))
    assert seen == {**RESULTS, "index": "indexed", "rebuild": MOCKED, "everyones": "no_rule"}
    assert server.communicate()[0].splitlines() == ["count public", "move public"]
    assert gate.audit.last(operation=["method:tasks/result"])["effect"] == "read"


def test_revision_2026_07_28(gate, server):
    seen = json.loads(run_script(gate.launch(POLICY), """
        import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
        import { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks";
        const tasks = new TasksClientExtension();
        const options = { extensions: [tasks], versionNegotiation: { mode: { pin: "2026-07-28" } } };
        const client = new Client({ name: "agent", version: "1.0.0" }, options);
        await client.connect(new StreamableHTTPClientTransport(new URL("https://api.test/2026/mcp")));
    """ + CALLS + """
        const changed = new Promise((resolve) =>
            client.setNotificationHandler("notifications/tools/list_changed", resolve));
        await client.listen({ toolsListChanged: true });
        const { task } = await tasks.callTool({ name: "index" });
        seen.index = (await tasks.waitFor(task.taskId)).result.content[0].text;
        await tasks.update(task.taskId, {});
        await tasks.cancel(task.taskId);
        seen.heard = (await changed).method;
        seen.resource = await client.listen({ resourceSubscriptions: ["notes://diary"] }).catch(refusal);
        console.log(JSON.stringify(seen));
        await client.close();
    """))
    assert seen == {**RESULTS, "index": "indexed", "heard": "notifications/tools/list_changed",
                    "resource": "no_rule"}
    assert server.communicate()[0].splitlines() == ["count public", "move public"]
    for method in "subscriptions/listen", "tasks/get", "tasks/update", "tasks/cancel":
        assert gate.audit.last(operation=[f"method:{method}"])["effect"] == "read"


def test_a_mock_body_that_is_a_whole_message_is_sent_as_written(gate):
    message = {"jsonrpc": "2.0", "id": 1, "error": {"code": -32000, "message": "Busy"}}
    body = f"mock_body = {json.dumps(message)}"
    agent = gate.launch(rule("busy", AT, "mcp_tool = *", "action = mock", body))
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "erase"}}
    assert agent.post("https://api.test/2026/mcp", JSON, json.dumps(call)).json() == message
