// One conversation is one agent, and two are never one.

import assert from "node:assert/strict";

import { until } from "../until.js";

/** @import { Scenario } from "./index.js" */

/**
 * A conversation is the same agent through its hooks, its MCP calls, its shell and its commits. Another in the same checkout is not.
 * @type {Scenario}
 */
export const two_sessions = {
  quick: true,
  async play(world) {
    const [a, b] = [await world.start("a"), await world.start("b")];
    const held = ["src/a.txt", "src/b.txt", "src/c.txt"];
    await a.edits("src/a.txt");
    await a.claims("src/b.txt");
    assert.match(await a.shell("leasehold claim src/c.txt"), /ok: /);
    await a.edits("src/c.txt");

    await b.claims("src/a.txt", "conflict");
    await b.cannotEdit("src/b.txt");
    assert.match(await b.shell("leasehold claim src/c.txt"), /conflict: /);
    await b.edits("src/d.txt");
    await b.tool("release");
    assert.deepEqual(world.heldPaths(), held);

    const listing = await a.tool("claims_list");
    for (const path of held) assert.ok(listing.includes(path), listing);
    await a.commits();
    await a.tool("release");
    assert.deepEqual(world.heldPaths(), []);
    await b.edits("src/b.txt");
    await Promise.all([a.finishes(), b.finishes()]);
  },
};

/**
 * Subagents are agents of their own, and one that has finished does not stop its parent.
 * @type {Scenario}
 */
export const subagents = {
  only: ["claude", "codex"],
  records: /in a subagent/,
  async play(world) {
    const parent = await world.start("parent");
    const [s, t] = await parent.spawns(["s", "t"]);
    await s.edits("src/a.txt");
    await s.claims("src/b.txt");
    await s.edits("src/b.txt");
    assert.match(await s.shell("leasehold claim src/c.txt"), /ok: /);
    await s.edits("src/c.txt");
    await t.cannotEdit("src/a.txt");
    await t.claims("src/b.txt", "conflict");
    await t.cannotEdit("src/c.txt");

    await s.finishes();
    await world.untilFree("src/a.txt");
    await t.edits("src/a.txt");
    await t.finishes();
    await world.untilFree("src/a.txt");
    await parent.edits("src/b.txt");
    await parent.claims("src/c.txt");
    await parent.finishes();
  },
};

/**
 * A conversation that was killed still owns its leases when it is resumed.
 * @type {Scenario}
 */
export const resume = {
  // After a kill, Copilot CLI's `--continue` starts a new conversation.
  only: ["claude", "codex", "gemini", "opencode"],
  async play(world) {
    const killed = await world.start("a");
    await killed.edits("src/a.txt");
    await killed.claims("src/b.txt");
    await killed.kill("SIGKILL");

    const resumed = await world.start("b", { resume: true });
    await resumed.edits("src/a.txt");
    await resumed.claims("src/b.txt");
    await resumed.edits("src/b.txt");
    await resumed.tool("release");
    assert.deepEqual(world.heldPaths(), []);
    await resumed.finishes();
  },
};

/**
 * An editor that is told to stop gives its files back.
 * @type {Scenario}
 */
export const signals = {
  only: ["claude", "codex", "gemini"],
  async play(world) {
    for (const signal of /** @type {const} */ (["SIGINT", "SIGTERM"])) {
      const agent = await world.start(signal);
      await agent.edits("src/a.txt");
      await agent.claims("src/b.txt");
      await agent.kill(signal);
      await until("all is free", () => world.heldPaths().length === 0);
    }
  },
};
