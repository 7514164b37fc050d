// Conversations in worktrees, subfolders and sandboxes, and their commits.

import assert from "node:assert/strict";

/** @import { Agent } from "../agent.js" */
/** @import { Scenario } from "./index.js" */

/**
 * The agent commits its own work, but not src/b.txt, which the rival holds in another checkout.
 * @param {Agent} agent
 */
async function commitsOnlyItsOwn(agent) {
  await agent.edits("src/a.txt");
  await agent.cannotEdit("src/b.txt");
  await agent.claims("src/c.txt");
  await agent.edits("src/c.txt");
  await agent.commits();
  agent.world.sh("sed -i s/first/changed/ src/b.txt", agent.cwd);
  assert.match(await agent.cannotCommit(), /rival/);
}

/**
 * A commit is checked even where the editor switches git's hooks off, as Gemini CLI does.
 * @type {Scenario}
 */
export const commits = {
  quick: true,
  async play(world) {
    world.rivalClaims("src/b.txt", world.addWorktree());
    const agent = await world.start("a");
    await commitsOnlyItsOwn(agent);
    await agent.finishes();
  },
};

/**
 * The editor starts in a worktree that it has made.
 * @type {Scenario}
 */
export const worktree = {
  only: ["claude", "codex", "gemini"],
  async play(world) {
    world.rivalClaims("src/b.txt");
    const agent = await world.start("a", { worktree: true });
    agent.cwd = world.newestWorktree();
    await commitsOnlyItsOwn(agent);
    await agent.finishes();
    await world.untilFree("src/a.txt");
  },
};

/**
 * A subagent gets a worktree, and then its parent enters one. The MCP server stays behind, but their claims go with them.
 * @type {Scenario}
 */
export const moved = {
  only: ["claude"],
  async play(world) {
    /** @type {(agent: Agent, path: string) => Promise<void>} */
    async function worksThere(agent, path) {
      agent.cwd = world.newestWorktree();
      await agent.claims(path);
      await agent.edits(path);
      await agent.commits();
      await agent.tool("release");
      assert.doesNotMatch(await agent.claims(path), /stale/);
      await agent.finishes();
    }
    const parent = await world.start("parent");
    const [subagent] = await parent.spawns(["s"], { isolation: "worktree" });
    await worksThere(subagent, "src/a.txt");
    await parent.call({ name: "ToolSearch", input: { query: "select:EnterWorktree" } }, { name: "EnterWorktree", input: { name: "w" } });
    await worksThere(parent, "src/b.txt");
  },
};

/**
 * In the editor's sandbox the command line either works or names the sandbox, and a commit is still checked.
 * @type {Scenario}
 */
export const sandbox = {
  only: ["claude", "codex"],
  needs: ["bwrap", "socat"],
  async play(world) {
    world.rivalClaims("src/b.txt", world.addWorktree());
    const agent = await world.start("a", { sandbox: "offline" });
    assert.match(await agent.shell('touch "$LEASEHOLD_HOME/probe"'), /Read-only/);
    assert.match(await agent.shell("leasehold claims"), /rival|seems to run in .*sandbox/);
    await agent.claims("src/a.txt");
    await agent.edits("src/a.txt");
    await agent.cannotEdit("src/b.txt");
    world.sh("sed -i s/first/changed/ src/b.txt");
    assert.match(await agent.cannotCommit(), /rival/);
    await agent.finishes();
  },
};

/**
 * Given the network, the command line works although the home folder is read-only.
 * @type {Scenario}
 */
export const sandbox_online = {
  only: ["codex"],
  async play(world) {
    const agent = await world.start("a", { sandbox: "online" });
    assert.match(await agent.shell('touch "$LEASEHOLD_HOME/probe"'), /Read-only/);
    assert.match(await agent.shell("leasehold claim src/a.txt"), /ok: /);
    await agent.edits("src/a.txt");
    assert.match(await agent.shell("leasehold run --lock db -- expr 4000 + 242"), /4242/);
    await agent.finishes();
  },
};
