// 1,000 projects over 50 tenants on one workerd, each with an open socket. Part of hosted.sh.
// Usage: URL=... KEY=ROOT_SECRET node scale.js WORKERD_PID
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, readdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

const [TENANTS, PROJECTS_EACH] = [50, 20];
/** Past the last usage report and the 10 s after which an object hibernates. */
const IDLE_MS = 30_000;
const { URL: url, KEY: root } = process.env;
const server = `/proc/${process.argv[2]}`;
const patiently = () => ({ signal: AbortSignal.timeout(120_000) });

function measure(stage) {
  const status = readFileSync(`${server}/status`, "utf8");
  const megabytes = (field) => Math.round(Number(status.match(new RegExp(`${field}:\\s*(\\d+)`))[1]) / 1024);
  const files = readdirSync(`${server}/fd`).length;
  console.log(`${stage}: ${megabytes("VmRSS")} MiB resident (peak ${megabytes("VmHWM")}), ${files} open files`);
}

async function request(key, method, path, body, more) {
  const headers = { authorization: `Bearer ${key}`, ...more };
  const result = await (await fetch(url + path, { method, headers, body: JSON.stringify(body) })).json();
  assert.equal(result.status, "ok", `${path}: ${JSON.stringify(result)}`);
  return result;
}

async function connect(key, project) {
  const headers = { authorization: `Bearer ${key}`, "leasehold-session": "scale" };
  const socket = new WebSocket(`${url.replace("http", "ws")}/v1/projects/${project}/socket`, { headers });
  socket.onclose = ({ code }) => assert.fail(`the socket of ${project} closed with ${code}`);
  await once(socket, "open", patiently());
  return async (tool, args) => {
    socket.send(JSON.stringify({ call: { id: 1, tool, args } }));
    const [{ data }] = await once(socket, "message", patiently());
    return JSON.parse(data).result?.result ?? assert.fail(data);
  };
}

/** Every tenant uses the same names, so one that saw another's leases would be refused. */
async function populate(name) {
  await request(root, "POST", "/v1/tenants", { name });
  const { key } = await request(root, "POST", "/v1/keys", { name, role: "admin" }, { "leasehold-tenant": name });
  const calls = [];
  for (let project = 0; project < PROJECTS_EACH; project++) {
    const call = await connect(key, `p${project}`);
    assert.equal((await call("claim", { agent: name, paths: ["src"], ttl_secs: 3600 })).status, "ok");
    calls.push(call);
  }
  return { name, key, calls };
}

async function contend({ name, key, calls }) {
  for (const call of calls) {
    assert.equal((await call("claim", { agent: "rival", paths: ["src/a.rs"] })).conflicts[0].owner, name);
    assert.deepEqual((await call("release", { agent: name })).released, ["src"]);
  }
  assert.equal((await request(key, "GET", "/v1/projects")).projects.length, PROJECTS_EACH);
}

measure("started");
const tenants = await Promise.all(Array.from({ length: TENANTS }, (_, number) => populate(`team-${number}`)));
measure(`${TENANTS * PROJECTS_EACH} projects and sockets`);
await sleep(IDLE_MS);
measure("idle");
await Promise.all(tenants.map(contend));
measure("each woken on its socket");
await sleep(IDLE_MS);
measure("idle again");
for (const { key } of tenants) {
  const { days } = await request(key, "GET", "/v1/usage");
  const billed = days.reduce((sum, day) => sum + day.calls, 0);
  assert.equal(billed, 3 * PROJECTS_EACH);
}
process.exit(0);
