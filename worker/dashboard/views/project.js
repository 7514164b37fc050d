// One project, live.

import { ask, field } from "../dialog.js";
import { h } from "../dom.js";
import { follow, pages } from "../feed.js";
import { projectTitle, setClock, summary } from "../format.js";
import { contention, spans } from "../history.js";
import { requestKey } from "../socket.js";
import { activity, contended, queue } from "./lists.js";
import { heading, liveness, loading, stats, tabs } from "./parts.js";
import { pools } from "./pools.js";
import { timeline } from "./timeline.js";
import { tree } from "./tree.js";

/** @import { Socket } from "../socket.js" */

const LEASE_PAGES = 3;
const LOG_PAGES = 5;
const ENTRIES = 1_000;

/** @param {Shell} shell @param {string} name @returns {Page} */
export function projectPage(shell, name) {
  /** The history is read once a connection, and events extend it. @type {Map<number, Entry>} */
  const log = new Map();
  let [connection, logReadOn] = [0, -1];

  /** @param {Socket} socket */
  async function load(socket) {
    if (logReadOn !== connection) {
      const started = connection;
      const found = await pages(socket, "claims_log", { limit: 200 }, "before", LOG_PAGES);
      for (const entry of found.flatMap((page) => page.entries)) log.set(entry.seq, entry);
      logReadOn = started;
    }
    /** @type {Totals} */
    const totals = await socket.call("status");
    setClock(Date.parse(totals.now));
    const listed = await pages(socket, "claims_list", { all: true, limit: 200 }, "before", LEASE_PAGES);
    const leases = listed.flatMap((page) => page.claims);
    const waiters = /** @type {Waiter[]} */ (listed[0].waiters);
    const allLeases = !listed.at(-1)?.truncated;
    // Later entries wait for the next load, so that the history is never ahead of the leases.
    const entries = [...log.values()].filter(({ seq }) => seq <= totals.seq).sort((a, b) => a.seq - b.seq);
    const derived = { spans: spans(entries, leases, waiters, allLeases), contention: contention(entries) };
    return { totals, leases, allLeases, waiters, entries, ...derived };
  }

  const feed = follow(shell, {
    base: `/v1/projects/${encodeURIComponent(name)}`,
    probe: "status",
    load,
    deadlines: ({ leases }) => leases.map((lease) => Date.parse(lease.expires_at)),
    matters: (entry) => entry !== undefined,
    event(entry) {
      log.set(entry.seq, entry);
      log.delete(entry.seq - ENTRIES);
    },
    reset() {
      log.clear();
      connection += 1;
    },
  });

  /** @param {Lease} lease */
  function breakLease(lease) {
    ask({
      title: "Break this lease?",
      body: [
        h("p", {}, h("strong", {}, lease.owner), " loses ", h("code", {}, summary(lease, 5)), "."),
        h("p", { class: "muted" }, "It is told on its next call, and may be writing until then."),
        field("Reason", h("input", { name: "reason", required: true, autocomplete: "off" }), "Shown to the holder."),
      ],
      action: "Break lease",
      danger: true,
      submit: ({ reason }) => feed.socket.call("claim_break", { claim_id: lease.id, reason, request_id: requestKey() }),
    });
  }

  const drawTree = tree(shell.redraw, shell.account.key.role === "admin" ? breakLease : undefined);
  const drawTimeline = timeline(shell.redraw);

  function body() {
    if (!feed.data) return loading(feed.problem);
    const { totals, leases, allLeases, waiters, entries } = feed.data;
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
          drawTree(leases, waiters, allLeases ? 0 : totals.claims),
          drawTimeline(feed.data.spans, knownSince),
        ),
        h(
          "div",
          {},
          queue(waiters, totals.waiting),
          pools(leases, waiters),
          contended(feed.data.contention, entries.length),
          activity(entries),
        ),
      ),
    ];
  }

  return { title: name, problem: () => feed.problem, draw: () => [heading(projectTitle(name), liveness(feed), tabs(name, "leases")), body()] };
}
