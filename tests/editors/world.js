// A scratch home and repository that are set up for one editor, with a scripted model.

import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";

import { Agent, LAST_LINE } from "./agent.js";
import { WORKERD, folderOf } from "./install.js";
import { promptFor } from "./model/request.js";
import { Model } from "./model/server.js";
import { recorder } from "./payloads.js";
import { Terminal } from "./terminal.js";
import { until } from "./until.js";

/** @import { Editor, Launch } from "./editors/index.js" */

/**
 * @typedef {object} Places
 * @property {string} root An empty folder.
 * @property {string} store Where the packages are installed.
 * @property {string} binary The `leasehold` under test.
 */

export class World {
  model = new Model();

  /**
   * @param {Editor} editor
   * @param {Places} places
   */
  constructor(editor, { root, store, binary }) {
    this.editor = editor;
    this.root = root;
    this.binary = binary;
    this.home = join(root, "home");
    this.repo = join(root, "shop");
    this.program = join(folderOf(store, editor.package), "node_modules/.bin", editor.name);
    /** @type {Record<string, string>} */
    this.env = {
      HOME: this.home,
      TMPDIR: join(root, "tmp"),
      PATH: `${root}/bin:${dirname(process.execPath)}:/usr/bin:/bin`,
      SHELL: "/bin/bash",
      TERM: "xterm-256color",
      LANG: "C.UTF-8",
      LEASEHOLD_HOME: join(this.home, "leasehold"),
      LEASEHOLD_WORKERD: join(folderOf(store, WORKERD), "node_modules/workerd/bin/workerd"),
    };
  }

  /** Makes a repository with src/a.txt to src/h.txt, runs `init` there, and commits. */
  async create() {
    await this.model.listen();
    mkdirSync(this.env.TMPDIR);
    this.write("../bin/leasehold", recorder(this.binary, this.root), 0o755);
    // A login shell resets PATH.
    this.write("../home/.bash_profile", `export PATH='${this.env.PATH}'\n`);
    this.write("../home/.gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n");
    for (const name of "abcdefgh") this.write(`src/${name}.txt`, `first\n\n\n\n${LAST_LINE}\n`);
    this.editor.configure(this);
    this.sh("git init -q && git add -A && git commit -qm start");
    this.sh(`leasehold init ${this.editor.name} && git add -A && git commit -qm init && leasehold claims`);
  }

  /**
   * @param {string} path Absolute, or from the repository's root.
   * @param {string | object} content An object is written as JSON.
   * @param {number} [mode]
   */
  write(path, content, mode) {
    const file = resolve(this.repo, path);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, typeof content === "string" ? content : JSON.stringify(content), { mode });
  }

  /** @param {string} path Absolute, or from the repository's root. */
  read(path) {
    return readFileSync(resolve(this.repo, path), "utf8");
  }

  /**
   * Runs a command as the user would, outside the editor. It must succeed.
   * @param {string} command
   */
  sh(command, cwd = this.repo) {
    const { status, stdout, stderr } = spawnSync("bash", ["-c", command], { cwd, env: this.env, encoding: "utf8" });
    assert.equal(status, 0, `${command}\n${stdout}${stderr}`);
    return stdout.trim();
  }

  /**
   * Starts a command and does not wait for it. It ends with the namespace at the latest.
   * @param {string} command
   */
  background(command) {
    spawn("bash", ["-c", command], { cwd: this.repo, env: this.env, stdio: "ignore" });
  }

  /** Adds a second checkout, on the branch `other`. */
  addWorktree() {
    this.sh("git worktree add -q ../other");
    return join(this.root, "other");
  }

  /** The worktree that the editor has last made for itself. */
  newestWorktree() {
    return dirname(this.sh('cat "$(ls -t .git/worktrees/*/gitdir | head -n 1)"'));
  }

  /** @param {string} paths Separated by spaces. */
  rivalClaims(paths, cwd = this.repo) {
    this.sh(`leasehold --agent rival claim --ttl 3000 -m "other work" ${paths}`, cwd);
  }

  /** @returns {{ claims: { id: string, owner: string, paths: string[] }[], waiters: unknown[] }} */
  listing() {
    return JSON.parse(this.sh("leasehold claims --json"));
  }

  /** @param {string} path */
  claimOn(path) {
    return this.listing().claims.find((claim) => claim.paths.includes(path));
  }

  /** @param {string} path */
  holderOf(path) {
    return this.claimOn(path)?.owner;
  }

  heldPaths() {
    const { claims } = this.listing();
    return claims.flatMap((claim) => claim.paths).sort();
  }

  /** @param {string} path */
  async untilFree(path) {
    await until(`${path} is free`, () => !this.holderOf(path));
  }

  /**
   * Starts the editor headless, and waits for its first request to the model.
   * @param {string} name
   * @param {Launch} [launch]
   */
  async start(name, launch = {}) {
    const cwd = launch.cwd ?? this.repo;
    const flags = this.editor.headless(promptFor(name), launch);
    const child = spawn(this.program, flags, { cwd, env: this.env, stdio: ["ignore", "inherit", "inherit"], detached: true });
    return new Agent(this, name, cwd, child).ready();
  }

  /**
   * Starts the editor's terminal UI, and waits for its first request to the model.
   * @param {string} name
   */
  async startInTerminal(name) {
    assert.ok(this.editor.terminal);
    const { flags, dialogs } = this.editor.terminal;
    const terminal = new Terminal(this, name, [this.program, ...flags(promptFor(name))]);
    await terminal.answerDialogs(dialogs, () => Boolean(this.model.openQuestion(name)));
    return { terminal, agent: await new Agent(this, name, this.repo).ready() };
  }
}
