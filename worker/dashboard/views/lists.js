// The queue, the most contended paths, and the latest events.

import { inspect } from "../dialog.js";
import { h } from "../dom.js";
import { ago, clock, count, duration, moment, names, now, summary } from "../format.js";
import { agent, badge, block, card, choices, empty, meter, note, opener, who } from "./parts.js";

const WAITERS = 50;
const PATHS = 5;
const EVENTS = 30;
/** @type {Record<string, string>} */
const VERBS = {
  granted: "claimed",
  expired: "ran out of time on",
  broken: "lost",
  transferred: "was handed",
  refused: "was refused",
  queued: "queued for",
  left: "stopped waiting for",
};

/** @param {Waiter[]} waiters @param {number} total */
export function queue(waiters, total) {
  const rows = waiters
    .slice(0, WAITERS)
    .map((waiter) =>
      h(
        "li",
        {},
        h(
          "div",
          { class: "line" },
          agent(waiter.agent),
          badge(waiter.position > 1 ? `${waiter.position - 1} ahead` : "next", waiter.position > 1 ? "" : "warn"),
          waiter.kept && badge("place kept"),
          h("span", { class: "end", title: "Time waited" }, clock(now() - Date.parse(waiter.since))),
        ),
        block(who(waiter), "muted who"),
        h("code", {}, summary(waiter)),
        waiter.reason && block(waiter.reason, "muted"),
      ),
    );
  return card(
    "Queue",
    null,
    rows.length
      ? h("ol", { class: "rows" }, rows)
      : empty("Nobody is waiting", "A blocked claim that asks to wait lines up here."),
    total > rows.length && note(`Showing the first ${rows.length} of ${count(total, "waiter")}.`),
  );
}

/** @param {Contention[]} paths @param {number} entries */
export function contended(paths, entries) {
  const rows = paths.slice(0, PATHS).map(({ name, blocked, waitedMs }) => {
    const figures = `${blocked}× blocked${waitedMs >= 1000 ? `, ${duration(waitedMs)}` : ""}`;
    const end = h("span", { class: "end", title: "Claims refused or queued, and the time that they waited" }, figures);
    return h("li", {}, h("div", { class: "line" }, h("code", {}, name), end), meter(blocked / paths[0].blocked));
  });
  return card(
    "Most contended",
    entries > 0 && h("span", { class: "muted" }, `last ${count(entries, "event")}`),
    rows.length
      ? h("ol", { class: "rows contended" }, rows)
      : empty("No contention", "No claim was refused or had to wait."),
  );
}

/** @param {Entry} entry */
function showEvent(entry) {
  inspect(`Event ${entry.seq}: ${entry.event}`, [
    ["Agent", [entry.agent, block(who(entry), "muted")]],
    ["On", names(entry).map((name) => h("code", { class: "block" }, name))],
    ["Its reason", entry.reason],
    [entry.event === "broken" ? "Broken by" : "By", entry.by],
    ["Why", entry.why],
    ["Waited", entry.waited_ms && duration(entry.waited_ms)],
    ["When", moment(entry.at)],
    ["Lease", entry.claim_id && h("code", {}, entry.claim_id)],
    ["Fence", entry.fence && h("code", {}, entry.fence)],
  ]);
}

/** @param {Entry} entry */
function event(entry) {
  return h(
    "li",
    { "data-key": entry.seq },
    h(
      "div",
      { class: "line" },
      agent(entry.agent),
      h("span", { class: "muted" }, VERBS[entry.event] ?? entry.event),
      h("span", { class: "end" }, ago(entry.at)),
    ),
    opener(`event ${entry.seq}`, h("code", {}, summary(entry) || "the project"), () => showEvent(entry)),
    entry.why && block(`Broken by ${entry.by}: ${entry.why}`, "muted"),
  );
}

/** @param {() => void} redraw */
export function activity(redraw) {
  let only = "";
  /** @param {string} kind */
  function choose(kind) {
    only = kind;
    redraw();
  }

  /** @param {Entry[]} entries Oldest first. */
  return (entries) => {
    const rows = entries.filter((entry) => !only || entry.event === only).slice(-EVENTS).reverse().map(event);
    return card(
      "Latest events",
      choices("Events", [["", "All"], ["broken", "Breaks"]], only, choose),
      rows.length
        ? h("ol", { class: "rows events", "aria-label": "Events" }, rows)
        : empty(only ? "No recent breaks" : "No history yet", "Grants, waits, releases and breaks are listed here."),
    );
  };
}
