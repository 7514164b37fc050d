// The queue, the most contended paths, and the latest events.

import { h } from "../dom.js";
import { ago, clock, count, duration, now, summary } from "../format.js";
import { agent, badge, card, clipped, empty, meter, note, who } from "./parts.js";

const WAITERS = 50;
const PATHS = 5;
const EVENTS = 12;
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
        clipped(who(waiter), "muted who"),
        h("code", {}, summary(waiter)),
        waiter.reason && clipped(waiter.reason, "muted"),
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

/** @param {Entry[]} entries Oldest first. */
export function activity(entries) {
  const row = (/** @type {Entry} */ entry) =>
    h(
      "li",
      { "data-key": entry.seq },
      h(
        "div",
        { class: "line" },
        agent(entry.agent),
        h("span", { class: "muted" }, VERBS[entry.event] ?? entry.event),
        h("span", { class: "end" }, ago(entry.at)),
      ),
      h("code", {}, summary(entry)),
      entry.why && clipped(`Broken by ${entry.by}: ${entry.why}`, "muted"),
    );
  const rows = entries.slice(-EVENTS).reverse().map(row);
  return card(
    "Latest events",
    null,
    rows.length
      ? h("ol", { class: "rows events", tabindex: 0, "aria-label": "Events" }, rows)
      : empty("No history yet", "Grants, waits and releases are listed here."),
  );
}
