// Shell commands that would take another conversation's work in the same checkout.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";

/** @import { Agent } from "../agent.js" */
/** @import { Scenario } from "./index.js" */

/**
 * Returns the refusal.
 * @param {Agent} agent
 * @param {string} command
 */
async function cannotRun(agent, command) {
  const heard = await agent.shell(command);
  assert.match(heard, /Leasehold stopped this command/);
  return heard;
}

/**
 * The line that a refusal gives for the caller's own file. Some editors show a refusal as JSON.
 * @param {string} refusal
 */
function suggestion(refusal) {
  const line = /alone have changed:(?:\n|\\n) *(git .*? src\/b\.txt)/.exec(refusal)?.[1];
  assert.ok(line, refusal);
  return line;
}

/**
 * Another conversation can neither wipe nor commit half-done work, and is told how to take only its own.
 * @type {Scenario}
 */
export const refusals = {
  async play(world) {
    world.sh("git branch old HEAD~");
    const a = await world.start("a");
    await a.edits("src/a.txt");
    await a.shell("echo draft > notes.txt");
    const [owner, halfDone] = [world.holderOf("src/a.txt"), world.read("src/a.txt")];
    assert.ok(owner);

    const b = await world.start("b");
    await b.edits("src/b.txt");
    for (const command of ["git clean -fd", "git stash", "git checkout old"]) {
      assert.ok((await cannotRun(b, command)).includes(owner));
    }
    await b.shell(suggestion(await cannotRun(b, "git reset --hard")));
    assert.equal(world.sh("git diff --name-only"), "src/a.txt");

    await b.edits("src/b.txt");
    const refusal = await cannotRun(b, "git add -A && git commit -m mine");
    assert.ok(refusal.includes(owner));
    await b.shell(suggestion(refusal));
    assert.equal(world.sh("git show --name-only --format=%s"), "mine\n\nsrc/b.txt");
    assert.equal(world.read("src/a.txt"), halfDone);
    assert.ok(existsSync(`${world.repo}/notes.txt`));

    await a.finishes();
    await world.untilFree("src/a.txt");
    assert.match(await b.shell("git stash"), /which is idle: src\/a\.txt/);
    assert.equal(world.sh("git diff --name-only"), "");
    await b.finishes();
  },
};

/**
 * An editor that was killed in mid-turn blocks nobody, though its edit's lease has yet to expire.
 * @type {Scenario}
 */
export const killed_owner = {
  async play(world) {
    const a = await world.start("a");
    await a.edits("src/a.txt");
    const b = await world.start("b");
    await cannotRun(b, "git reset --hard");
    await a.kill("SIGKILL");
    assert.match(await b.shell("git reset --hard"), /which is idle: src\/a\.txt/);
    assert.equal(world.sh("git diff --name-only"), "");
    await b.finishes();
  },
};
