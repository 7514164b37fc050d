// One conversation or subagent in a real editor, whose model the scenario plays a step at a time.

import assert from "node:assert/strict";
import { resolve } from "node:path";

import { promptFor } from "./model/request.js";
import { until } from "./until.js";

/** @import { ChildProcess } from "node:child_process" */
/** @import { Call } from "./model/wires.js" */
/** @import { World } from "./world.js" */

/** Every file ends with this line, and an edit adds a line before it. So any edit applies after any other. */
export const LAST_LINE = "END";

let edits = 0;

export class Agent {
  /**
   * @param {World} world
   * @param {string} name
   * @param {string} cwd Where the editor works now.
   * @param {ChildProcess} [child] The process of a headless editor.
   */
  constructor(world, name, cwd, child) {
    this.world = world;
    this.editor = world.editor;
    this.name = name;
    this.cwd = cwd;
    this.child = child;
  }

  /** Waits until the editor asks the model what to do next. */
  async question() {
    const look = () => {
      assert.ok(!this.#hasExited(), `the editor of ${this.name} has exited`);
      return this.world.model.openQuestion(this.name);
    };
    return until(`${this.name} asks the model`, look, 20);
  }

  async ready() {
    await this.question();
    return this;
  }

  /**
   * Has the model call tools in one reply, and does not wait for the results.
   * @param {Call[]} calls
   */
  async send(...calls) {
    for (const { name, input } of calls) console.log(`${this.name} calls ${name} ${JSON.stringify(input)}`);
    (await this.question()).answer(calls);
  }

  /**
   * Has the model call tools, one after the other. Returns all that it was told meanwhile.
   * @param {Call[]} calls
   */
  async call(...calls) {
    const heard = [];
    for (const call of calls) {
      await this.send(call);
      const { news } = await this.question();
      console.log(`${this.name} hears ${JSON.stringify(news.slice(0, 2000))}`);
      heard.push(news);
    }
    return heard.join("\n");
  }

  /**
   * Calls one of Leasehold's tools over MCP, and checks the status that the model is shown, as text or as JSON.
   * @param {string} tool
   * @param {object} [input]
   */
  async tool(tool, input = {}, status = "ok") {
    const heard = await this.call(this.editor.mcp(tool, input));
    assert.match(heard, new RegExp(`^${status}\\b|"status": ?"${status}"`, "m"));
    return heard;
  }

  /** @param {string} path */
  claims(path, status = "ok") {
    return this.tool("claim", { paths: [path] }, status);
  }

  /** @param {string} command */
  shell(command) {
    return this.call(this.editor.shell(command));
  }

  /**
   * Edits a file, which must change.
   * @param {string} path
   */
  async edits(path) {
    const { heard, changed } = await this.#edit(path);
    assert.ok(changed, `${this.name} could not edit ${path}: ${heard}`);
    return heard;
  }

  /**
   * Tries to edit a file. It must stay as it is, and the model must be told why.
   * @param {string} path
   */
  async cannotEdit(path) {
    const { heard, changed } = await this.#edit(path);
    assert.ok(!changed, `${this.name} changed ${path}`);
    assert.match(heard, /Leasehold stopped this edit/);
    return heard;
  }

  /** Commits all changes, which must succeed. */
  async commits() {
    const { heard, moved } = await this.#commit();
    assert.ok(moved, `${this.name} could not commit: ${heard}`);
    return heard;
  }

  /** Tries to commit all changes, which must fail. */
  async cannotCommit() {
    const { heard, moved } = await this.#commit();
    assert.ok(!moved, `${this.name} made a commit: ${heard}`);
    return heard;
  }

  /**
   * Starts subagents, all at once.
   * @param {string[]} names
   * @param {object} [options] More input for the editor's tool.
   */
  async spawns(names, options = {}) {
    const { subagent } = this.editor;
    assert.ok(subagent);
    await this.send(...names.map((name) => subagent(name, promptFor(name), options)));
    return Promise.all(names.map((name) => new Agent(this.world, name, this.cwd).ready()));
  }

  /** Ends the turn. A headless editor then exits. */
  async finishes() {
    console.log(`${this.name} ends its turn`);
    (await this.question()).answer("Done.");
    if (!this.child) return;
    await until(`the editor of ${this.name} exits`, () => {
      // An editor may ask again, as when a subagent's report arrives late.
      this.world.model.openQuestion(this.name)?.answer("Done.");
      return this.#hasExited();
    });
  }

  /**
   * Signals the editor and all that it has started, as a terminal does.
   * @param {NodeJS.Signals} signal
   */
  async kill(signal) {
    assert.ok(this.child?.pid);
    process.kill(-this.child.pid, signal);
    await until(`the editor of ${this.name} exits`, () => this.#hasExited());
  }

  /** @param {string} path */
  async #edit(path) {
    const file = resolve(this.cwd, path);
    const line = `edit ${++edits} by ${this.name}`;
    const heard = await this.call(...this.editor.edit(file, LAST_LINE, `${line}\n${LAST_LINE}`));
    return { heard, changed: this.world.read(file).includes(line) };
  }

  async #commit() {
    const head = () => this.world.sh("git rev-parse HEAD", this.cwd);
    const before = head();
    const heard = await this.shell("git commit -am work");
    return { heard, moved: head() !== before };
  }

  #hasExited() {
    return this.child !== undefined && (this.child.exitCode !== null || this.child.signalCode !== null);
  }
}
