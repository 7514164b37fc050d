// What only the terminal UIs show.

import assert from "node:assert/strict";

import { promptFor } from "../model/request.js";
import { until } from "../until.js";

/** @import { Scenario } from "./index.js" */

/**
 * Two terminals are two agents, although Codex runs both in one daemon with one MCP server.
 * @type {Scenario}
 */
export const two_terminals = {
  only: ["codex"],
  needs: ["tmux"],
  quick: true,
  async play(world) {
    const { agent: a } = await world.startInTerminal("a");
    const { agent: b } = await world.startInTerminal("b");
    await a.tool("claim", { paths: ["src/a.txt", "src/b.txt"] });
    await a.edits("src/a.txt");
    await b.cannotEdit("src/a.txt");
    await b.claims("src/a.txt", "conflict");
    await b.claims("src/c.txt");
    await b.tool("release");
    assert.deepEqual(world.heldPaths(), ["src/a.txt", "src/b.txt"]);
    await a.edits("src/a.txt");
  },
};

/**
 * The end of a turn frees its files, while the editor stays open.
 * @type {Scenario}
 */
export const turn_end = {
  only: ["claude", "codex", "gemini"],
  needs: ["tmux"],
  async play(world) {
    const { agent } = await world.startInTerminal("a");
    await agent.edits("src/a.txt");
    await agent.claims("src/b.txt");
    assert.deepEqual(world.heldPaths(), ["src/a.txt", "src/b.txt"]);
    await agent.finishes();
    await world.untilFree("src/a.txt");
    assert.deepEqual(world.heldPaths(), ["src/b.txt"]);
  },
};

/**
 * So does a turn that the user ends with Esc.
 * @type {Scenario}
 */
export const escape = {
  only: ["codex"],
  needs: ["tmux"],
  records: /Interrupt/,
  async play(world) {
    const { agent, terminal } = await world.startInTerminal("a");
    await agent.edits("src/a.txt");
    assert.ok(world.holderOf("src/a.txt"));
    terminal.press("Escape");
    await world.untilFree("src/a.txt");
  },
};

/**
 * Where Esc runs no hook, the end of the next turn frees the files.
 * @type {Scenario}
 */
export const next_turn = {
  only: ["claude", "gemini"],
  needs: ["tmux"],
  async play(world) {
    const { agent, terminal } = await world.startInTerminal("a");
    await agent.edits("src/a.txt");
    assert.ok(world.holderOf("src/a.txt"));
    terminal.press("Escape");
    await until("the editor hangs up", () => !world.model.openQuestion("a"));
    terminal.press(`${promptFor("a")} on`);
    await terminal.answerDialogs([{ shows: /go on/, keys: ["Enter"] }], () => Boolean(world.model.openQuestion("a")));
    await agent.finishes();
    await world.untilFree("src/a.txt");
  },
};

/**
 * A turn that an error of the model's API ends frees its files too.
 * @type {Scenario}
 */
export const api_error = {
  only: ["claude"],
  needs: ["tmux"],
  records: /StopFailure/,
  async play(world) {
    const { agent } = await world.startInTerminal("a");
    await agent.edits("src/a.txt");
    assert.ok(world.holderOf("src/a.txt"));
    await until("src/a.txt is free", () => {
      // The editor tries again a few times before it gives up.
      world.model.openQuestion("a")?.refuse();
      return !world.holderOf("src/a.txt");
    });
  },
};
