// Drives /mcp with the official TypeScript client, beside a shim in the same project.
// Usage: LEASEHOLD_KEY=... LEASEHOLD_PROJECT=... node remote.js BINARY URL
import assert from "node:assert/strict";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [command, base] = process.argv.slice(2);
const { LEASEHOLD_KEY: key, LEASEHOLD_PROJECT: project } = process.env;
const [remote, local] = ["remote", "local"].map((name) => new Client({ name, version: "1" }));
const requestInit = { headers: { authorization: `Bearer ${key}` } };
await remote.connect(new StreamableHTTPClientTransport(new URL(`${base}/mcp?project=${project}&agent=far`), { requestInit }));
await local.connect(new StdioClientTransport({ command, args: ["mcp"], env: process.env }));

const names = async (client) => (await client.listTools()).tools.map((tool) => tool.name);
assert.deepEqual(await names(remote), await names(local));
const call = async (client, name, args, options) => (await client.callTool({ name, arguments: args }, undefined, options)).structuredContent;

assert.equal((await call(local, "claim", { agent: "near", paths: ["src"] })).status, "ok");
assert.equal((await call(remote, "claim", { paths: ["src/a.rs"] })).conflicts[0].owner, "near");
let onprogress;
const progress = new Promise((resolve) => (onprogress = resolve));
const waiting = call(remote, "claim", { paths: ["src/a.rs"], wait_secs: 50 }, { onprogress });
await progress;
await call(local, "release", { agent: "near" });
assert.equal((await waiting).status, "ok");
assert.equal((await call(local, "claim", { agent: "near", paths: ["src"] })).conflicts[0].owner, "far");
await Promise.all([remote.close(), local.close()]);
