// Keeps a page's data current: it loads again when the server says so, or a countdown ends.

import { messageOf } from "./api.js";
import { now } from "./format.js";
import { Socket } from "./socket.js";

const SETTLE_MS = 100;
/** The dashboard's calls count against the tenant's rate, so a busy project is read no faster than this. */
const GAP_MS = 1_000;
const HIDDEN_GAP_MS = 15_000;
const RETRY_MS = 10_000;

/**
 * @template Data
 * @typedef {object} Source
 * @property {string} base
 * @property {string} probe
 * @property {(socket: Socket) => Promise<Data>} load
 * @property {(data: Data) => number[]} deadlines
 * @property {(entry: Entry) => void} [event]
 * @property {() => void} [reset]
 * @property {(entry?: Entry) => boolean} [matters] Whether a change calls for a load. One with no entry is no lease's.
 * @property {number} [gapMs] The least time between two loads.
 * @property {boolean} [showsLeases] A lease that is claimed again calls for a load.
 * @property {boolean} [showsBranches] A checkout's report calls for a load.
 */

/**
 * @template Data
 * @param {Shell} shell @param {Source<Data>} source
 */
export function follow({ signal, redraw }, source) {
  let [isStale, isLoading, loadedAt, loadMs, timer] = [false, false, -Infinity, 0, 0];
  /** Ends the pause before a load. */
  let hurry = () => {};
  const listener = {
    reset() {
      source.reset?.();
      refresh();
    },
    /** @param {Entry} [entry] */
    changed(entry) {
      if (entry) source.event?.(entry);
      if (source.matters?.(entry) ?? true) refresh();
    },
    leasesChanged() {
      if (source.showsLeases) refresh();
    },
    branchesChanged() {
      if (source.showsBranches) refresh();
    },
    /** @param {string} why */
    down(why, isRefused = false) {
      Object.assign(feed, { problem: why, isRefused });
      redraw();
    },
  };
  const socket = new Socket(source.base, source.probe, listener, signal);
  const feed = { socket, problem: "", isRefused: false, data: /** @type {Data | undefined} */ (undefined), refresh };

  /** @param {boolean} [isAsked] A person is waiting for it. */
  async function refresh(isAsked = false) {
    isStale = true;
    if (isAsked) loadMs = 0;
    if (isLoading) return void (isAsked && hurry());
    isLoading = true;
    while (isStale) {
      // A hidden tab still keeps the count in its title. A long search is repeated seldom.
      const gap = Math.max(document.hidden ? HIDDEN_GAP_MS : (source.gapMs ?? GAP_MS), 10 * loadMs);
      await new Promise((done) => {
        hurry = () => void setTimeout(done, SETTLE_MS);
        setTimeout(done, Math.max(SETTLE_MS, isAsked ? 0 : loadedAt + Math.min(gap, HIDDEN_GAP_MS) - performance.now()));
      });
      if (!socket.isOpen) break;
      [isStale, isAsked, hurry] = [false, false, () => void (isAsked = true)];
      const started = performance.now();
      await load();
      loadedAt = performance.now();
      loadMs = loadedAt - started;
    }
    isLoading = false;
  }

  async function load() {
    let wait = RETRY_MS;
    try {
      feed.data = await source.load(socket);
      feed.problem = "";
      // Activity moves an expiry without an event.
      wait = Math.min(...source.deadlines(feed.data).filter((at) => at > now() - GAP_MS)) - now();
    } catch (error) {
      feed.problem ||= messageOf(error);
    }
    clearTimeout(timer);
    if (signal.aborted) return;
    if (wait < 2 ** 31) timer = setTimeout(refresh, wait);
    redraw();
  }

  document.addEventListener("visibilitychange", () => isStale && refresh(true), { signal });
  signal.addEventListener("abort", () => clearTimeout(timer));
  return feed;
}

/**
 * The pages of a listing, up to `most`.
 * @template {keyof Api.Replies} Tool
 * @param {Socket} socket @param {Tool} tool @param {object} args
 * @param {"before" | "after"} cursor @param {number} most
 */
export async function pages(socket, tool, args, cursor, most) {
  const found = [await socket.call(tool, args)];
  const next = () => /** @type {Record<string, unknown>} */ (found.at(-1))[`next_${cursor}`];
  while (found.length < most && next()) {
    found.push(await socket.call(tool, { ...args, [cursor]: next() }));
  }
  return found;
}

/**
 * For what the server does not push: it loads now, on coming back to the tab, and then from time to time.
 * @param {Pick<Shell, "signal" | "redraw">} shell @param {() => Promise<any>} load
 */
export function fetched({ signal, redraw }, load, everyMs = 60_000) {
  let timer = 0;
  const feed = { problem: "", data: /** @type {any} */ (undefined), refresh };
  async function refresh() {
    if (signal.aborted) return;
    try {
      feed.data = await load();
      feed.problem = "";
    } catch (error) {
      feed.problem = messageOf(error);
    }
    clearTimeout(timer);
    timer = setTimeout(refresh, document.hidden ? 60_000 : Math.min(everyMs, feed.problem ? RETRY_MS : Infinity));
    redraw();
  }
  document.addEventListener("visibilitychange", () => document.hidden || refresh(), { signal });
  addEventListener("online", refresh, { signal });
  refresh();
  return feed;
}
