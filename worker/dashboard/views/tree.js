// Who holds what, as a tree of paths.

import { h } from "../dom.js";
import { count, names } from "../format.js";
import { showLease } from "./lease.js";
import { agent, badge, block, card, countdown, empty, note, opener, who } from "./parts.js";

/** Names that are drawn of one lease. Opening it shows them all. */
const NAMES = 20;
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
  let undrawn = 0;
  for (const lease of leases) {
    const all = [...names(lease).entries()];
    // The server may have found the lease by its holder or reason.
    const matching = all.filter(([, name]) => name.toLowerCase().includes(filter));
    const wanted = matching.length ? matching : all;
    undrawn += Math.max(0, wanted.length - NAMES) + (lease.paths_more ?? 0) + (lease.locks_more ?? 0);
    for (const [index, name] of wanted.slice(0, NAMES)) {
      const lock = lease.locks?.[index - lease.paths.length];
      let at = lock ? locks : paths;
      for (const label of lock ? [lock] : segments(name)) {
        const child = at.children.get(label.toLowerCase()) ?? branch(label);
        at.children.set(label.toLowerCase(), child);
        at = child;
      }
      at.holds.push({ name, lease });
    }
  }
  return { paths, locks, undrawn };
}

/** Joins a directory that only leads to one thing with that thing. @param {Branch} node @returns {Branch} */
function joined(node) {
  if (node.holds.length || node.children.size !== 1) return node;
  const [only] = node.children.values();
  return joined({ ...only, label: `${node.label}/${only.label}` });
}

/** @param {() => void} redraw @param {import("../finder.js").Finder<Lease>} held @param {(lease: Lease) => void} [breakLease] */
export function tree(redraw, held, breakLease) {
  /** @type {Set<string>} */
  const folded = new Set();
  /** @type {Map<string, number>} */
  const wanted = new Map();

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
        opener(`${lease.id} ${name}`, h("code", {}, label), () => showLease(lease)),
        lease.mode && badge("shared"),
        waiting ? badge(`${waiting} waiting`, "warn") : null,
        block(lease.reason, "muted reason"),
      ),
      h("div", { class: "holder" }, agent(lease.owner), block(who(lease), "muted who")),
      countdown(Date.parse(lease.expires_at), lease.ttl_secs * 1000),
      breakLease && h("button", button, "Break"),
    );
  }

  /** @param {Branch} node @param {string} key @param {string} label */
  function group(node, key, label) {
    const isOpen = !folded.has(key) || held.query !== "";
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

  /** @param {Waiter[]} waiters */
  return (waiters) => {
    wanted.clear();
    for (const name of waiters.flatMap(names))
      wanted.set(name.toLowerCase(), (wanted.get(name.toLowerCase()) ?? 0) + 1);
    const { paths, locks, undrawn } = grow(held.rows, held.query.toLowerCase());
    const nothing = held.query
      ? empty("No match", "No lease has that text in a path, holder, reason, branch or id.")
      : empty("Nothing is held", "Leases appear as agents take them. Try one:", 'leasehold claim README.md -m "trying it"');
    return card(
      "Held now",
      held.box("Filter leases"),
      held.rows.length
        ? h("ul", { class: "tree" }, items(paths, ""), locks.children.size > 0 && group(locks, "locks", locks.label))
        : nothing,
      undrawn > 0 && note(`Not drawn: ${count(undrawn, "more path")} of large leases. Filter, or open the lease.`),
      held.pager(),
    );
  };
}
