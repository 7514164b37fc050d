// Edits and commits of one conversation.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";

/** @import { Scenario } from "./index.js" */

/**
 * A free file is claimed until the turn ends, and a held one is safe. The agent's own claims never stop it.
 * @type {Scenario}
 */
export const basics = {
  quick: true,
  recorded: true,
  async play(world) {
    world.rivalClaims("src/b.txt src/new.txt");
    const agent = await world.start("a");
    await agent.edits("src/a.txt");
    assert.ok(world.holderOf("src/a.txt"));

    assert.match(await agent.cannotEdit("src/b.txt"), /rival/);
    assert.match(await agent.call(world.editor.create(`${world.repo}/src/new.txt`)), /Leasehold stopped this edit/);
    assert.ok(!existsSync(`${world.repo}/src/new.txt`));

    await agent.claims("src/c.txt");
    await agent.edits("src/c.txt");
    assert.match(await agent.claims("src/b.txt", "conflict"), /rival/);
    await agent.tool("claim", { paths: ["src/d.txt"], agent: "ana" });
    assert.equal(world.holderOf("src/d.txt"), "ana");
    await agent.edits("src/d.txt");
    assert.match(await agent.shell("echo $((6 * 7))"), /42/);

    await agent.finishes();
    await world.untilFree("src/a.txt");
  },
};
