// A listing that the server searches and pages.

import { h } from "./dom.js";
import { search } from "./views/parts.js";

/** @typedef {{next_before?: string, total: number}} Listing */

/** @template Row */
export class Finder {
  #typed = "";
  /** Where each page after the first starts, up to the one that is shown. @type {string[]} */
  #starts = [];
  /** Rises when the person asks for other rows. */
  #wish = 0;
  #shown = { wish: 0, query: "", next: "", remaining: 0, rows: /** @type {Row[]} */ ([]) };
  #size;
  #changed;

  /** @param {number} size Rows a page. @param {() => void} changed Has `load` called again. */
  constructor(size, changed) {
    this.#size = size;
    this.#changed = changed;
  }

  get rows() {
    return this.#shown.rows;
  }

  /** What `rows` were found by. */
  get query() {
    return this.#shown.query;
  }

  get isBusy() {
    return this.#shown.wish !== this.#wish;
  }

  /**
   * The server ends a long search's page early, so this asks until it has a full one.
   * @template {Listing} Reply
   * @param {(args: object) => Promise<Reply>} ask @param {(reply: Reply) => Row[]} rowsOf
   * @returns {Promise<void>}
   */
  async load(ask, rowsOf) {
    const [wish, query] = [this.#wish, this.#typed.trim()];
    /** @type {Row[]} */
    const rows = [];
    let next = this.#starts.at(-1);
    let remaining;
    do {
      const reply = await ask({ limit: this.#size - rows.length, before: next, query: query || undefined });
      if (wish !== this.#wish) return;
      rows.push(...rowsOf(reply));
      next = reply.next_before;
      remaining = query ? 0 : reply.total - rowsOf(reply).length;
    } while (next && rows.length < this.#size);
    // All that this page had has ended.
    if (!rows.length && this.#starts.pop()) return this.load(ask, rowsOf);
    this.#shown = { wish, query, next: next ?? "", remaining, rows };
  }

  /** Goes back to the first page, as when a filter has changed. */
  restart() {
    this.#turnTo([]);
  }

  /** @param {string[]} starts */
  #turnTo(starts) {
    this.#starts = starts;
    this.#wish += 1;
    this.#changed();
  }

  /** @param {string} label */
  box(label) {
    return search(label, this.#typed, (text) => {
      this.#typed = text;
      this.restart();
    });
  }

  pager() {
    const { next, remaining } = this.#shown;
    if (!next && !this.#starts.length && !this.isBusy) return null;
    const button = (/** @type {string} */ label, /** @type {string[] | false} */ starts) =>
      h("button", { "aria-disabled": String(!starts), onclick: () => starts && !this.isBusy && this.#turnTo(starts) }, label);
    const place = `Page ${this.#starts.length + 1}${remaining ? `; ${remaining.toLocaleString()} older` : ""}`;
    return h(
      "div",
      { class: "note pager" },
      h("span", { "aria-live": "polite" }, this.isBusy ? "Asking the server…" : place),
      button("Newer", this.#starts.length > 0 && this.#starts.slice(0, -1)),
      button("Older", next !== "" && [...this.#starts, next]),
    );
  }
}
