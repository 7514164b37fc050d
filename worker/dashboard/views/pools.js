// The locks that are divided into slots, and the pools that are waited for.

import { h } from "../dom.js";
import { count } from "../format.js";
import { agent, badge, card } from "./parts.js";

/** @typedef {{name: string, size?: number, taken: [string, string][], waiting: number}} Pool */

/**
 * The server knows a pool only by its members, and so only while someone waits for it.
 * @param {Lease[]} leases @param {Waiter[]} waiters
 */
function find(leases, waiters) {
  /** @type {Map<string, Pool>} */
  const pools = new Map();
  const named = (/** @type {string} */ name) => {
    const pool = pools.get(name) ?? { name, taken: [], waiting: 0 };
    pools.set(name, pool);
    return pool;
  };
  for (const { locks = [], slots, owner } of leases) {
    if (slots) named(locks.at(-1) ?? "").taken.push([`slot ${slots.join(", ")}`, owner]);
  }
  for (const { any_of, any_of_more = 0, locks = [], slots } of waiters) {
    for (const lock of slots ? locks : []) Object.assign(named(lock), { size: slots }).waiting += 1;
    if (!any_of) continue;
    const members = any_of.toSorted();
    const pool = Object.assign(named(members.join(", ")), { size: members.length + any_of_more });
    pool.waiting += 1;
    pool.taken = leases.flatMap(({ locks = [], owner }) =>
      locks.filter((lock) => members.includes(lock)).map((lock) => /** @type {[string, string]} */ ([lock, owner])),
    );
  }
  return [...pools.values()];
}

/** @param {Lease[]} leases @param {Waiter[]} waiters */
export function pools(leases, waiters) {
  const rows = find(leases, waiters).map(({ name, size, taken, waiting }) =>
    h(
      "li",
      { "data-key": name },
      h(
        "div",
        { class: "line" },
        h("code", {}, name),
        waiting > 0 && badge(`${waiting} waiting`, "warn"),
        h("span", { class: "end" }, count(taken.length, "holder"), size && `, room for ${size}`),
      ),
      taken.map(([member, owner]) => h("div", { class: "line" }, h("span", { class: "muted" }, member), agent(owner))),
    ),
  );
  return rows.length > 0 && card("Pools and slots", null, h("ol", { class: "rows" }, rows));
}
