// A program in a tmux server of its own.

import { execFileSync } from "node:child_process";
import { join } from "node:path";

import { until } from "./until.js";

/** @import { World } from "./world.js" */

/** @typedef {{ shows: RegExp, keys: string[] }} Dialog */

export class Terminal {
  /** @type {(...words: string[]) => string} */
  #tmux;

  /**
   * @param {World} world
   * @param {string} name
   * @param {string[]} command
   */
  constructor(world, name, command) {
    const flags = ["-f", "/dev/null", "-S", join(world.root, `tmux-${name}`)];
    this.#tmux = (...words) => execFileSync("tmux", [...flags, ...words], { cwd: world.repo, env: world.env, encoding: "utf8" });
    this.#tmux("start-server", ";", "set", "-g", "remain-on-exit", "on", ";", "new-session", "-d", "-x", "140", "-y", "50", ...command);
    process.on("exit", (code) => code && console.log(`The terminal of ${name} shows:\n${this.screen()}`));
  }

  screen() {
    return this.#tmux("capture-pane", "-p").replace(/\n+/g, "\n");
  }

  /** @param {string[]} keys In tmux's names, such as `Escape`. */
  press(...keys) {
    this.#tmux("send-keys", ...keys);
  }

  /**
   * Answers the dialogs that appear, until the editor is past them. A dialog may be drawn before it takes keys, so one that
   * stays is answered again.
   * @param {Dialog[]} dialogs
   * @param {() => boolean} isPast
   */
  async answerDialogs(dialogs, isPast) {
    const answer = () => {
      if (isPast()) return true;
      const screen = this.screen();
      const dialog = dialogs.find(({ shows }) => shows.test(screen));
      if (dialog) this.press(...dialog.keys);
      return false;
    };
    await until("the editor is past its dialogs", answer, 1000);
  }
}
