// Drives `leasehold mcp` with the official TypeScript client, which checks every result against
// its tool's output schema. Usage: node typescript-sdk.js BINARY CHECKOUT CHECKOUT
import assert from "node:assert/strict";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const [command, ...checkouts] = process.argv.slice(2);

async function connect(cwd) {
  const client = new Client({ name: "sdk-test", version: "1" });
  await client.connect(new StdioClientTransport({ command, args: ["mcp", "--tools", "all"], cwd, env: process.env }));
  return { client, tools: (await client.listTools()).tools.map((tool) => tool.name) };
}

const [a, b] = await Promise.all(checkouts.map(connect));
const called = new Set();
async function call({ client }, name, args, status, options) {
  const result = await client.callTool({ name, arguments: args }, undefined, options);
  assert.equal(result.structuredContent.status, status, result.content[0].text);
  called.add(name);
  return result.structuredContent;
}

assert.match(a.client.getInstructions(), /claim/);
const first = await call(a, "claim", { paths: ["src/a.rs"], reason: "edit" }, "ok");
const refusal = await call(b, "claim_files", { files: ["src/a.rs"] }, "conflict");
assert.equal(refusal.conflicts[0].owner, first.agent);
await call(a, "renew", {}, "ok");
await call(b, "claim_check", { claim_id: first.claim_id, fence: first.fence }, "ok");
await call(b, "claim_break", { claim_id: first.claim_id, reason: "stuck" }, "denied");
await call(b, "release", { path: "src/a.rs" }, "invalid");

let onprogress;
const progress = new Promise((resolve) => (onprogress = resolve));
const waiting = call(b, "claim", { paths: ["src"], wait_secs: 50 }, "ok", { onprogress });
assert.match((await progress).message, /number 1/);
assert.equal((await call(a, "claims_list", { all: true }, "ok")).waiters.length, 1);
await call(a, "release_files", {}, "ok");
const second = await waiting;
assert.ok(second.fence > first.fence);
await call(b, "claim_transfer", { claim_id: second.claim_id, to: first.agent }, "ok");
assert.equal((await call(a, "status", { verbose: true }, "ok")).agents[0].agent, first.agent);
assert.equal((await call(a, "claims_log", {}, "ok")).entries[0].event, "transferred");

const leaseTools = a.tools.filter((name) => /^(claim|release|renew|status)/.test(name));
assert.deepEqual([...called].sort(), leaseTools.sort());
await Promise.all([a.client.close(), b.client.close()]);
