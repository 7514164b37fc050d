// The MCP side of devices.sh, which starts the devices, servers and relays.
// Usage: node devices.js check BINARY SOURCE ROUTE ID/PROTOCOL/OCCUPANCY/PORT...
//        node devices.js latency BINARY GATEWAY WORKER_HOME DIRECT_HOME
//        node devices.js memory BINARY COUNT RELAY_PID
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { createConnection } from "node:net";
import { availableParallelism, loadavg } from "node:os";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const [mode, binary, ...parameters] = process.argv.slice(2);
const PATIENCE_MS = 60_000;
const [ROUNDS, WARM_UP_CALLS, TIMED_CALLS] = [30, 5, 50];
// A slow machine does fewer rounds.
const ROUNDS_MS = 25_000;
const DEVICES_PER_CALL = 32;
const MEMORY_TARGET_MB = 100;
const clients = [];

async function connect(command, args, variables, stderr) {
  const client = new Client({ name: "interop", version: "1" });
  clients.push(client);
  await client.connect(new StdioClientTransport({ command, args, stderr, env: { ...process.env, ...variables } }));
  return client;
}

const shim = (variables) => connect(binary, ["mcp"], variables, "inherit");

/** Calls a tool, which must succeed, or else fail with `code`. */
async function call(client, name, args, code) {
  const reply = await client.callTool({ name, arguments: args });
  const result = reply.structuredContent ?? JSON.parse(reply.content[0].text);
  if (result.ok !== (code === undefined) || result.code !== code) {
    assert.fail(`${name} ${JSON.stringify(args)} should give ${code ?? "ok"}: ${JSON.stringify(result)}`);
  }
  return result;
}

/** Waits until `count` devices are online, and returns them. */
async function online(client, count) {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    let page = await call(client, "bmahs_devices", {});
    const devices = [...page.devices];
    while (page.next_after) {
      page = await call(client, "bmahs_devices", { after: page.next_after });
      devices.push(...page.devices);
    }
    const found = devices.filter((device) => device.online);
    if (found.length >= count) return found;
    assert.ok(Date.now() < deadline, `${found.length} of ${count} devices are online: ${found.map(({ id }) => id)}`);
    await sleep(500);
  }
}

/** Asks a device itself, as a neighbour would. Fails if its hello is not in the expected wire form. */
async function ask({ port, protocol }, action, args = {}) {
  const socket = createConnection(Number(port), "127.0.0.1").setTimeout(PATIENCE_MS, () => socket.end());
  const lines = createInterface(socket)[Symbol.asyncIterator]();
  const next = async () => JSON.parse((await lines.next()).value);
  const isRpc = "jsonrpc" in (await next());
  assert.equal(isRpc, protocol === "1.2");
  const params = { agent: "outsider", ...args };
  socket.write(`${JSON.stringify(isRpc ? { jsonrpc: "2.0", id: 1, method: action, params } : { action, ...params })}\n`);
  const reply = await next();
  socket.destroy();
  assert.ok(reply.result ?? reply.ok, JSON.stringify(reply));
  return reply.result ?? reply;
}

async function checkDevice(owner, rival, expected, route) {
  const { id: device, occupancy } = expected;
  const isExclusive = occupancy === "exclusive";
  // Only an agent on the site can reach the devices, or the relay.
  const isOnSite = route === "direct";
  const act = (client, action, args, code) => call(client, "bmahs_call", { device, action, args }, code);

  const described = await call(rival, "bmahs_describe", { device });
  assert.ok(described.operations.some(({ name }) => name === "on"));

  const first = await act(owner, "off");
  assert.equal("until" in first, isExclusive, "a call takes a lease only if the device needs one");
  const lease = await call(owner, "bmahs_occupy", { device, ttl: 9999 });
  assert.ok(Math.abs(lease.until - Date.now() / 1000 - 3600) < 10, "the lease is cut to the cap");
  assert.equal((await act(rival, "on", {}, "occupied")).holder, lease.holder);

  const switched = await act(owner, "on");
  assert.equal(switched.via ?? "worker", route);
  assert.ok([undefined, "[redacted]"].includes(switched.token), "the token stays at the relay");
  if (device.startsWith("light")) {
    const level = isOnSite ? 41 : 42;
    await call(owner, `${device}__brightness`, { level });
    assert.equal((await act(rival, "status")).level, level);
    await act(owner, "brightness", { level: "dim" }, "bad-arg");
  }
  await act(owner, "of", {}, "bad-arg");
  if (isOnSite) {
    const who = await ask(expected, "who");
    if (isExclusive) assert.ok(who.until >= lease.until && who.until < lease.until + 20, "the device has a finite lease");
  }

  const waiting = call(rival, "bmahs_occupy", { device, wait_secs: 20 });
  await call(owner, "bmahs_release", { device });
  assert.ok((await waiting).fence > lease.fence);
  await act(owner, "on", {}, "occupied");
  await act(rival, "off");
  await call(rival, "bmahs_release", { device });

  if (isOnSite && isExclusive) {
    // This works only if the release reached the device.
    const { token } = await ask(expected, "occupy", { ttl: 60 });
    assert.equal((await call(owner, "bmahs_occupy", { device }, "occupied")).holder, "outsider");
    await ask(expected, "release", { token });
  }
}

async function check(source, route, ...specifications) {
  const expected = specifications.map((specification) => {
    const [id, protocol, occupancy, port] = specification.split("/");
    return { id, protocol, occupancy, port };
  });
  const [owner, rival] = [await shim(), await shim()];
  const found = await online(owner, expected.length);
  assert.deepEqual(
    found.map((device) => [device.id, device.protocol, device.occupancy, device.source]).sort(),
    expected.map(({ id, protocol, occupancy }) => [id, `bmahs/${protocol}`, occupancy, source]).sort(),
  );
  for (const device of expected) await checkDevice(owner, rival, device, route);
  console.log(`  ok: ${expected.length} devices, ${route === "direct" ? "on the direct path" : "through the Worker"}`);
}

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

function judge(isMet, target) {
  if (!isMet) process.exitCode = 1;
  return `target ${target}: ${isMet ? "met" : "MISSED"}`;
}

async function latency(gateway, workerHome, directHome) {
  const device = "light";
  const routes = [
    { name: "gateway", client: await connect(gateway, ["serve"], {}, "ignore"), rounds: [] },
    { name: "worker", client: await shim({ LEASEHOLD_HOME: workerHome }), rounds: [], target: 1 },
    { name: "direct", client: await shim({ LEASEHOLD_HOME: directHome }), rounds: [], target: 2 },
  ];
  for (const { client } of routes) {
    await online(client, 1);
    await call(client, "bmahs_refresh", {});
  }
  // The routes take turns at the one device, and at going first, so that load falls on all alike.
  const deadline = performance.now() + ROUNDS_MS;
  let round = 0;
  for (; round < ROUNDS && performance.now() < deadline; round++) {
    for (const turn of routes.keys()) {
      const { name, client, rounds } = routes[(round + turn) % routes.length];
      await call(client, "bmahs_occupy", { device });
      const times = [];
      for (let level = 1; level <= WARM_UP_CALLS + TIMED_CALLS; level++) {
        const start = performance.now();
        const result = await call(client, "bmahs_call", { device, action: "brightness", args: { level } });
        times.push(performance.now() - start);
        assert.equal(result.level, level);
        assert.equal(result.via === "direct", name === "direct");
      }
      rounds.push(times.slice(WARM_UP_CALLS));
      await call(client, "bmahs_release", { device });
    }
  }
  const machine = `${availableParallelism()} cores, load ${loadavg()[0].toFixed(1)}`;
  console.log(`Median bmahs_call, in ${round} rounds of ${TIMED_CALLS}; ${machine}`);
  for (const { name, rounds, target } of routes) {
    const [ms, byRound] = [median(rounds.flat()), rounds.map(median)];
    const speed = median(routes[0].rounds.flat()) / ms;
    const range = `rounds ${Math.min(...byRound).toFixed(2)} to ${Math.max(...byRound).toFixed(2)}`;
    const verdict = target ? `, ${speed.toFixed(2)}x the gateway's speed; ${judge(speed >= target, `${target}x`)}` : "";
    console.log(`  ${name}: ${ms.toFixed(2)} ms (${range})${verdict}`);
  }
}

async function memory(count, relayPid) {
  const client = await shim();
  const ids = (await online(client, Number(count))).map(({ id }) => id);
  while (ids.length > 0) {
    const devices = ids.splice(0, DEVICES_PER_CALL);
    await call(client, "bmahs_occupy", { devices, ttl: 600 });
    await Promise.all(devices.map((device) => call(client, "bmahs_call", { device, action: "on" })));
  }
  // The relay polls each device once, with every lease held.
  await sleep(6_000);
  const status = readFileSync(`/proc/${relayPid}/status`, "utf8");
  const [now, peak] = ["VmRSS", "VmHWM"].map((field) => (status.match(`${field}:\\s+(\\d+)`)[1] * 1024) / 1e6);
  const verdict = judge(peak < MEMORY_TARGET_MB, `under ${MEMORY_TARGET_MB} MB`);
  console.log(`Relay with ${count} leased devices: ${now.toFixed(1)} MB resident, peak ${peak.toFixed(1)}; ${verdict}`);
}

try {
  await { check, latency, memory }[mode](...parameters);
} finally {
  await Promise.all(clients.map((client) => client.close()));
}
