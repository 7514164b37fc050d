// Who holds what, as a tree of paths.

import { h } from "../dom.js";
import { count, names } from "../format.js";
import { agent, badge, card, clipped, countdown, empty, note, search, who } from "./parts.js";

const ROWS = 400;
const DEPTH = 8;

/** @typedef {{label: string, children: Map<string, Branch>, holds: {name: string, lease: Lease}[]}} Branch */

/** @param {string} label @returns {Branch} */
function branch(label) {
  return { label, children: new Map(), holds: [] };
}

/** @param {string} path */
function segments(path) {
  const parts = path === "." ? ["(whole project)"] : path.split("/").filter(Boolean);
  return [...parts.slice(0, DEPTH), parts.slice(DEPTH).join("/")].filter(Boolean);
}

/** @param {Lease[]} leases @param {string} filter */
function grow(leases, filter) {
  const [paths, locks] = [branch(""), branch("Named locks")];
  let matched = 0;
  for (const lease of leases) {
    const isWanted = `${lease.owner}\n${lease.reason}\n${who(lease)}`.toLowerCase().includes(filter);
    names(lease).forEach((name, index) => {
      if (!(isWanted || name.toLowerCase().includes(filter)) || ++matched > ROWS) return;
      const lock = lease.locks?.[index - lease.paths.length];
      let at = lock ? locks : paths;
      for (const label of lock ? [lock] : segments(name)) {
        const child = at.children.get(label.toLowerCase()) ?? branch(label);
        at.children.set(label.toLowerCase(), child);
        at = child;
      }
      at.holds.push({ name, lease });
    });
  }
  return { paths, locks, matched };
}

/** Joins a directory that only leads to one thing with that thing. @param {Branch} node @returns {Branch} */
function joined(node) {
  if (node.holds.length || node.children.size !== 1) return node;
  const [only] = node.children.values();
  return joined({ ...only, label: `${node.label}/${only.label}` });
}

/** @param {() => void} redraw @param {(lease: Lease) => void} [breakLease] */
export function tree(redraw, breakLease) {
  /** @type {Set<string>} */
  const folded = new Set();
  /** @type {Map<string, number>} */
  const wanted = new Map();
  let filter = "";

  /** @param {string} label @param {Branch["holds"][0]} hold */
  function row(label, { name, lease }) {
    const waiting = wanted.get(name.toLowerCase());
    const button = {
      class: "quiet",
      "aria-label": `Break ${lease.owner}'s lease on ${name}`,
      "data-focus": `${lease.id} ${name}`,
      onclick: () => breakLease?.(lease),
    };
    return h(
      "li",
      { class: "hold", "data-key": `${lease.id} ${name}` },
      h(
        "div",
        { class: "what" },
        h("code", { title: name }, label),
        lease.mode && badge("shared"),
        waiting ? badge(`${waiting} waiting`, "warn") : null,
        clipped(lease.reason, "muted reason"),
      ),
      h("div", { class: "holder" }, agent(lease.owner), clipped(who(lease), "muted who")),
      countdown(Date.parse(lease.expires_at), lease.ttl_secs * 1000),
      breakLease && h("button", button, "Break"),
    );
  }

  /** @param {Branch} node @param {string} key @param {string} label */
  function group(node, key, label) {
    const isOpen = !folded.has(key) || filter !== "";
    const onclick = () => {
      if (!folded.delete(key)) folded.add(key);
      redraw();
    };
    return h(
      "li",
      { "data-key": key },
      h("button", { class: "fold", "aria-expanded": String(isOpen), "data-focus": key, onclick }, label),
      isOpen &&
        h(
          "ul",
          {},
          node.holds.map((hold) => row("(all of it)", hold)),
          items(node, key),
        ),
    );
  }

  /** @param {Branch} parent @param {string} key @returns {Child} */
  function items(parent, key) {
    const nodes = [...parent.children.values()].map(joined);
    nodes.sort((a, b) => Math.sign(b.children.size) - Math.sign(a.children.size) || a.label.localeCompare(b.label));
    return nodes.map((node) =>
      node.children.size
        ? group(node, `${key}/${node.label}`, `${node.label}/`)
        : node.holds.map((hold) => row(node.label, hold)),
    );
  }

  /** @param {Lease[]} leases @param {Waiter[]} waiters @param {number} total Of leases, if some were not loaded. */
  return (leases, waiters, total) => {
    wanted.clear();
    for (const name of waiters.flatMap(names))
      wanted.set(name.toLowerCase(), (wanted.get(name.toLowerCase()) ?? 0) + 1);
    const { paths, locks, matched } = grow(leases, filter.toLowerCase());
    const unlisted = leases.reduce((sum, lease) => sum + (lease.paths_more ?? 0) + (lease.locks_more ?? 0), 0);
    const nothing = leases.length
      ? empty("No match", "No path, agent or reason here has that text.")
      : empty(
          "Nothing is held",
          "Leases appear as agents take them. Try one:",
          'leasehold claim README.md -m "trying it"',
        );
    return card(
      "Held now",
      search("Filter leases", filter, (text) => {
        filter = text;
        redraw();
      }),
      matched
        ? h("ul", { class: "tree" }, items(paths, ""), locks.children.size > 0 && group(locks, "locks", locks.label))
        : nothing,
      matched > ROWS && note(`Showing ${ROWS} of ${count(matched, "path")}. Filter to find the others.`),
      total > 0 && note(`Only the newest ${leases.length} of ${count(total, "lease")} are loaded.`),
      unlisted > 0 && note(`Not loaded: ${count(unlisted, "more path")} of very large leases.`),
    );
  };
}
