// What the hooks tell a model that calls none of Leasehold's tools.

import assert from "node:assert/strict";

import { until } from "../until.js";

/** @import { Scenario } from "./index.js" */

/**
 * It hears of a stale copy, of mail, of a waiter and of a lost lease, once each, and also after a command that fails.
 * @type {Scenario}
 */
export const news = {
  quick: true,
  records: /Failure/,
  async play(world) {
    const other = world.addWorktree();
    world.rivalClaims("src/a.txt", other);
    world.sh("sed -i s/first/changed/ src/a.txt && git commit -qam changed && leasehold --agent rival release", other);
    // Only a change on its upstream or base branch makes a copy stale in every mode.
    world.sh("git branch -q --set-upstream-to other");
    const agent = await world.start("a");
    assert.match(await agent.edits("src/a.txt"), /rival/);

    await agent.edits("src/b.txt");
    world.sh(`leasehold --agent rival send '${world.holderOf("src/b.txt")}' 'Lunch is ready.'`);
    assert.match(await agent.shell("ls no-such-file"), /Lunch is ready/);

    world.background("leasehold --agent waiter claim --wait src/b.txt");
    await until("the waiter has queued", () => world.listing().waiters.length > 0);
    const heard = await agent.edits("src/c.txt");
    assert.match(heard, /waiter/);
    assert.doesNotMatch(heard, /Lunch is ready/);

    world.sh(`leasehold break ${world.claimOn("src/c.txt")?.id} -m 'It is needed.'`);
    const last = await agent.edits("src/d.txt");
    assert.match(last, /src\/c\.txt/);
    assert.doesNotMatch(last, /waiter/);
    await agent.finishes();
  },
};

/**
 * Agents in two worktrees edit the same lines. Neither is stopped, and each hears of it once.
 * @type {Scenario}
 */
export const branches = {
  async play(world) {
    const first = await world.start("a");
    const second = await world.start("b", { cwd: world.addWorktree() });
    assert.doesNotMatch(await first.edits("src/a.txt"), /CONFLICT/);
    assert.match(await second.edits("src/a.txt"), /CONFLICT in src\/a\.txt line 5.* on branch main[^]*edit \d+ by a/);
    assert.match(await first.edits("src/b.txt"), /CONFLICT in src\/a\.txt line 5.* on branch other/);
    assert.doesNotMatch(await second.edits("src/c.txt"), /CONFLICT/);
    await first.finishes();
    await second.finishes();
  },
};
