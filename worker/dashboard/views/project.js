// One project, live.

import { h } from "../dom.js";
import { pages } from "../feed.js";
import { Finder } from "../finder.js";
import { contention, spans } from "../history.js";
import { projectFrame } from "./frame.js";
import { breakLease } from "./lease.js";
import { activity, contended, queue } from "./lists.js";
import { stats } from "./parts.js";
import { pools } from "./pools.js";
import { timeline } from "./timeline.js";
import { tree } from "./tree.js";

/** @import { Socket } from "../socket.js" */

const LEASES = 100;
/** The timeline and the pools are drawn from this many pages of the newest leases. */
const LEASE_PAGES = 3;
const LOG_PAGES = 5;
const ENTRIES = 1_000;

/** @param {Shell} shell @param {string} name @returns {Page} */
export function projectPage(shell, name) {
  /** The history is read once a connection, and events extend it. @type {Map<number, Entry>} */
  const log = new Map();
  let [connection, logReadOn] = [0, -1];

  /** @type {Finder<Lease>} */
  const held = new Finder(LEASES, () => frame.reload());

  /** @param {Socket} socket @param {Totals} totals */
  async function load(socket, totals) {
    if (logReadOn !== connection) {
      const started = connection;
      const found = await pages(socket, "claims_log", { limit: 200 }, "before", LOG_PAGES);
      for (const entry of found.flatMap((page) => page.entries)) log.set(entry.seq, entry);
      logReadOn = started;
    }
    await held.load((args) => socket.call("claims_list", { all: true, ...args }), (page) => page.claims);
    const listed = await pages(socket, "claims_list", { all: true, limit: 200 }, "before", LEASE_PAGES);
    const leases = listed.flatMap((page) => page.claims);
    const waiters = /** @type {Waiter[]} */ (listed[0].waiters);
    const allLeases = !listed.at(-1)?.truncated;
    // Later entries wait for the next load, so that the history is never ahead of the leases.
    const entries = [...log.values()].filter(({ seq }) => seq <= totals.seq).sort((a, b) => a.seq - b.seq);
    const derived = { spans: spans(entries, leases, waiters, allLeases), contention: contention(entries) };
    return { leases, waiters, entries, ...derived };
  }

  const frame = projectFrame(
    shell,
    name,
    "leases",
    {
      load,
      deadlines: () => held.rows.map((lease) => Date.parse(lease.expires_at)),
      showsLeases: true,
      event(entry) {
        log.set(entry.seq, entry);
        log.delete(entry.seq - ENTRIES);
      },
      reset() {
        log.clear();
        connection += 1;
      },
    },
    body,
  );

  const mayBreak = shell.account.key.role === "admin";
  const drawTree = tree(shell.redraw, held, mayBreak ? (lease) => breakLease(frame.socket, lease) : undefined);
  const drawTimeline = timeline(shell.redraw);
  const drawActivity = activity(shell.redraw);

  /** @param {Awaited<ReturnType<typeof load>>} data @param {Totals} totals @returns {Child} */
  function body(data, totals) {
    const { leases, waiters, entries } = data;
    const knownSince = entries[0]?.seq > 1 ? Date.parse(entries[0].at) : 0;
    return [
      stats([
        ["Leases", totals.claims],
        ["Paths and locks", totals.paths],
        ["Agents", totals.agents_active],
        ["Waiting", totals.waiting],
      ]),
      h(
        "div",
        { class: "columns" },
        h(
          "div",
          {},
          drawTree(waiters),
          drawTimeline(data.spans, knownSince),
        ),
        h(
          "div",
          {},
          queue(waiters, totals.waiting),
          pools(leases, waiters),
          contended(data.contention, entries.length),
          drawActivity(entries),
        ),
      ),
    ];
  }

  return frame.page;
}
