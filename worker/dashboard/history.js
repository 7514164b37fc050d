// Reads holds, waits and contention out of history entries, given oldest first.

import { names, summary } from "./format.js";

/**
 * @param {Entry[]} entries @param {Lease[]} leases @param {Waiter[]} waiters
 * @param {boolean} allLeases Whether `leases` is every live lease.
 */
export function spans(entries, leases, waiters, allLeases) {
  /** @type {Span[]} */
  const found = [];
  /** @type {Map<string, {span: Span, held: Set<string>, seen: number}>} */
  const open = new Map();
  /** @param {string} agent @param {Span["kind"]} kind @param {Resources} row @param {number} start */
  const add = (agent, kind, row, start, end = Infinity) => {
    const span = { agent, kind, start, end, what: summary(row) };
    found.push(span);
    return span;
  };
  /** @param {string} id @param {string[]} gone @param {number} at */
  const shrink = (id, gone, at) => {
    const hold = open.get(id);
    if (!hold) return;
    for (const name of gone) hold.held.delete(name);
    if (hold.held.size) return;
    hold.span.end = at;
    open.delete(id);
  };

  for (const entry of entries) {
    const { agent, event, claim_id: id = "" } = entry;
    const [at, named, hold] = [Date.parse(entry.at), names(entry).map((name) => name.toLowerCase()), open.get(id)];
    if (hold) hold.seen = at;
    if (entry.waited_ms) add(agent, "waited", entry, at - entry.waited_ms, at);
    if (event === "refused") add(agent, "refused", entry, at, at);

    if (event === "granted" || event === "transferred") {
      // Claiming again can move paths to a new lease, with no entry for the old one.
      for (const [other, { span }] of open) if (other !== id && span.agent === agent) shrink(other, named, at);
      if (hold && event === "granted") {
        for (const name of named) hold.held.add(name);
        continue;
      }
      if (hold) hold.span.end = at;
      open.set(id, { span: add(agent, "held", entry, at), held: new Set(named), seen: at });
    } else if (event === "released" || event === "expired" || event === "broken") {
      // With no grant in sight, it began before the oldest entry.
      const span = hold?.span ?? add(agent, "held", entry, Date.parse(entries[0].at), at);
      if (event !== "released") span.kind = "lost";
      shrink(id, event === "released" ? named : [...(hold?.held ?? [])], at);
    }
  }

  for (const lease of leases) {
    if (!open.delete(lease.id)) add(lease.owner, "held", lease, Date.parse(lease.claimed_at));
  }
  if (allLeases) for (const { span, seen } of open.values()) span.end = seen;
  for (const waiter of waiters) add(waiter.agent, "waited", waiter, Date.parse(waiter.since));
  return found.sort((a, b) => a.start - b.start);
}

/** What blocked claims asked for, most often first. @param {Entry[]} entries */
export function contention(entries) {
  /** @type {Map<string, Contention>} */
  const found = new Map();
  for (const entry of entries) {
    const isBlocked = entry.event === "refused" || entry.event === "queued";
    if (!isBlocked && !entry.waited_ms) continue;
    for (const name of names(entry)) {
      const row = found.get(name.toLowerCase()) ?? { name, blocked: 0, waitedMs: 0 };
      row.blocked += Number(isBlocked);
      row.waitedMs += entry.waited_ms ?? 0;
      found.set(name.toLowerCase(), row);
    }
  }
  return [...found.values()]
    .filter((row) => row.blocked)
    .sort((a, b) => b.blocked - a.blocked || b.waitedMs - a.waitedMs);
}
