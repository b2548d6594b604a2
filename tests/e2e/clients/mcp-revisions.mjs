// One set of tools, served by the official SDK of each revision: 2025-11-25 at /2025/mcp, 2026-07-28 at /2026/mcp.
// It prints its port and then each tool that runs, and stops when its input closes.
// Usage: node mcp-revisions.mjs KEY_AND_CERTIFICATE

import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import https from "node:https";
import { Readable } from "node:stream";
import { InMemoryTaskStore as OldTaskStore } from "@modelcontextprotocol/sdk/experimental/tasks";
import { McpServer as OldServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { InMemoryTaskStore, TasksExtension } from "@modelcontextprotocol/server/ext/tasks";
import { z } from "zod";

const INFO = { name: "notes", version: "1.0.0" };
const text = (words) => ({ content: [{ type: "text", text: words }] });

function addCountingTools(server) {
    const schemas = { inputSchema: z.object({ folder: z.string() }), outputSchema: z.object({ notes: z.number() }) };
    for (const name of ["count", "erase", "move", "send"]) {
        server.registerTool(name, schemas, ({ folder }) => {
            console.log(`${name} ${folder}`);
            return { ...text("3"), structuredContent: { notes: 3 } };
        });
    }
}

async function serveOldRevision() {
    const capabilities = { tasks: { list: {}, cancel: {}, requests: { tools: { call: {} } } } };
    const server = new OldServer(INFO, { capabilities, taskStore: new OldTaskStore() });
    addCountingTools(server);
    for (const name of ["index", "rebuild"]) {
        server.experimental.tasks.registerToolTask(name, { execution: { taskSupport: "required" } }, {
            async createTask({ taskStore }) {
                const task = await taskStore.createTask({ pollInterval: 10 });
                await taskStore.storeTaskResult(task.taskId, "completed", text("indexed"));
                return { task };
            },
        });
    }
    const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID });
    await server.connect(transport);
    return (request, response) => transport.handleRequest(request, response);
}

function serveNewRevision() {
    const store = new InMemoryTaskStore();
    const handler = createMcpHandler(() => {
        const tasks = new TasksExtension(store, { defaultPollIntervalMs: 10 });
        const server = new McpServer(INFO, { extensions: [tasks] });
        addCountingTools(server);
        server.registerTool("index", {}, async (context) => {
            const task = await tasks.create(context);
            await store.handle(task.taskId).complete(text("indexed"));
            handler.notify.toolsChanged();
            return task;
        });
        return server;
    }, { legacy: "reject" });
    return async (request, response) => {
        const { method, headers } = request;
        const body = Readable.toWeb(request);
        const answer = await handler.fetch(new Request("https://api.test/", { method, headers, body, duplex: "half" }));
        response.writeHead(answer.status, Object.fromEntries(answer.headers));
        Readable.from(answer.body ?? []).pipe(response);
    };
}

const routes = { "/2025/mcp": await serveOldRevision(), "/2026/mcp": serveNewRevision() };
const pem = readFileSync(process.argv[2]);
const server = https.createServer({ key: pem, cert: pem }, (request, response) => routes[request.url](request, response));
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
process.stdin.on("end", () => process.exit()).resume();
