// What `init --user` adds, and what `doctor` knows.

import assert from "node:assert/strict";

/** @import { Scenario } from "./index.js" */

/**
 * With `init --user`, a conversation that starts in a subfolder is protected.
 * @type {Scenario}
 */
export const subfolder = {
  async play(world) {
    world.sh(`leasehold init --user ${world.editor.name}`);
    world.rivalClaims("src/b.txt");
    const agent = await world.start("a", { cwd: `${world.repo}/src` });
    await agent.cannotEdit("b.txt");
    await agent.edits("a.txt");
    assert.deepEqual(world.heldPaths(), ["src/a.txt", "src/b.txt"]);
    await agent.finishes();
  },
};

/**
 * The user's hooks say nothing twice beside the project's, and do nothing in a repository that was never set up.
 * @type {Scenario}
 */
export const user_hooks = {
  async play(world) {
    world.sh(`leasehold init --user ${world.editor.name}`);
    world.rivalClaims("src/b.txt");
    const agent = await world.start("a");
    assert.equal((await agent.cannotEdit("src/b.txt")).match(/Leasehold stopped this edit/g)?.length, 1);
    await agent.finishes();

    const cwd = `${world.repo}/stranger`;
    world.sh("git init -q stranger && cp src/a.txt stranger");
    const stranger = await world.start("b", { cwd });
    assert.doesNotMatch(await stranger.edits("a.txt"), /Leasehold/);
    assert.deepEqual(JSON.parse(world.sh("leasehold claims --json", cwd)).claims, []);
    await stranger.finishes();
  },
};

/**
 * Claude Code makes its worktree from origin, which lacks the commit of `init`. The user's hooks still protect it.
 * @type {Scenario}
 */
export const unpushed = {
  only: ["claude"],
  async play(world) {
    world.sh("git init -q --bare ../origin && git remote add origin ../origin");
    world.sh("git reset -q --hard HEAD~ && git push -q origin main && git remote set-head origin main");
    world.sh("leasehold init claude && git add -A && git commit -qm init && leasehold init --user claude");
    world.rivalClaims("src/b.txt");
    const agent = await world.start("a", { worktree: true });
    agent.cwd = world.newestWorktree();
    world.sh("test ! -e .claude/settings.json", agent.cwd);
    await agent.cannotEdit("src/b.txt");
    await agent.finishes();
  },
};

/**
 * Copilot CLI also runs the hooks that are set up for Claude Code, beside its own or alone. They know its claims as its own.
 * @type {Scenario}
 */
export const borrowed_hooks = {
  only: ["copilot"],
  async play(world) {
    world.rivalClaims("src/b.txt");
    const setups = { a: "leasehold init claude", c: "leasehold init --remove copilot && leasehold init claude" };
    for (const [name, setup] of Object.entries(setups)) {
      world.sh(setup);
      const agent = await world.start(name);
      await agent.claims(`src/${name}.txt`);
      await agent.edits(`src/${name}.txt`);
      await agent.cannotEdit("src/b.txt");
      await agent.finishes();
    }
  },
};
