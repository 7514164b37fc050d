// Runs jobs side by side, except that a job waits for earlier ones that touch the same files.

import { setTimeout as sleep } from "node:timers/promises";
import { Engine } from "leasehold-core";

const HOUR = 3_600_000;
const engine = new Engine();
/** @type {Map<number, (status: string) => void>} */
const waiting = new Map();
/** @type {NodeJS.Timeout | undefined} */
let alarm;

/**
 * Any command can end other jobs' waits, and move the next deadline.
 * @template {import("leasehold-core").Command} C
 * @param {C} command
 */
function apply(command) {
  const result = engine.apply(Date.now(), command);
  for (const { waiter, status } of result.answers) {
    waiting.get(waiter)?.(status);
    waiting.delete(waiter);
  }
  clearTimeout(alarm);
  if (result.wake_at !== null) alarm = setTimeout(() => apply({ op: "tick" }), result.wake_at - Date.now());
  return result;
}

/**
 * @param {string} agent
 * @param {import("leasehold-core").Resource[]} resources
 * @param {() => Promise<unknown>} work
 */
async function run(agent, resources, work) {
  const claim = apply({ op: "claim", agent, resources, ttl_ms: HOUR, wait_ms: HOUR });
  const status = claim.status === "queued" ? await new Promise((end) => waiting.set(claim.waiter, end)) : claim.status;
  if (status !== "granted") throw new Error(`${agent} was not started: ${status}`);
  console.log(`${agent} starts`);
  try {
    await work();
  } finally {
    console.log(`${agent} ends`);
    apply({ op: "release", agent });
  }
}

await Promise.all([
  run("format", ["src/**/*.rs"], () => sleep(20)),
  run("migrate", ["src/db/schema.rs", { lock: "database" }], () => sleep(20)),
  run("spellcheck", ["README.md"], () => sleep(20)),
]);
