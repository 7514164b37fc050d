// The pieces that several views share.

import { h } from "../dom.js";
import { clock, now } from "../format.js";

const SOON_MS = 30_000;
const HUES_KEPT = 5_000;

/** @type {Map<string, number>} */
const hues = new Map();

/** @param {string} title @param {Child} tools @param {Child[]} body */
export function card(title, tools, ...body) {
  const head = h("div", { class: "head" }, h("h2", {}, title), tools);
  return h("section", { class: "card", "aria-label": title, "data-key": title }, head, body);
}

/** @param {string} title @param {Child[]} rest */
export function heading(title, ...rest) {
  const breakable = title.split(/(?<=\/)/).map((part, at) => [at > 0 && h("wbr"), part]);
  return h("div", { class: "title" }, h("h1", {}, breakable), rest);
}

/** @param {{problem: string, data: unknown}} feed */
export function liveness({ problem, data }) {
  return problem ? badge("Offline", "bad") : data ? badge("Live", "good dot") : badge("Connecting");
}

/** @param {string} text */
export function badge(text, tone = "") {
  return h("span", { class: `badge ${tone}` }, text);
}

/** @param {[string, string | number][]} figures */
export function stats(figures) {
  const items = figures.map(([label, value]) => h("div", {}, h("dt", {}, label), h("dd", {}, value.toLocaleString())));
  return h("dl", { class: "stats card" }, items);
}

/** @param {string} title @param {string} text @param {string} [example] */
export function empty(title, text, example) {
  return h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, text), example && command(example));
}

/** @param {string} problem */
export function loading(problem) {
  return h("p", { class: "empty" }, problem ? "Nothing has loaded yet." : "Loading…");
}

/** @param {string} text */
export function command(text) {
  return h("code", { class: "command" }, text);
}

/** A text that is to be taken elsewhere. @param {string} label @param {string} text */
export function copyable(label, text) {
  /** @param {{target: HTMLElement}} event */
  async function onclick({ target }) {
    target.parentElement?.querySelector("textarea")?.select();
    // Plain http has no clipboard.
    const isCopied = await navigator.clipboard?.writeText(text).then(() => true, () => false);
    target.textContent = isCopied ? "Copied" : "Selected: copy it with the keyboard";
  }
  return h(
    "div",
    { class: "copyable" },
    h("textarea", { class: "secret", "aria-label": label, readonly: true, rows: 4 }, text),
    h("button", { type: "button", "aria-live": "polite", onclick }, "Copy"),
  );
}

/** @param {string} text */
export function note(text) {
  return h("p", { class: "note" }, text);
}

/** @param {string} text */
export function block(text, kind = "") {
  return h("span", { class: `block ${kind}` }, text);
}

/** A name that opens what it names. @param {string} key Keeps the focus through updates. @param {Child} label @param {() => unknown} onclick */
export function opener(key, label, onclick) {
  return h("button", { class: "link", "data-focus": `open ${key}`, onclick }, label);
}

/** A style that gives an agent the same colour all over the page. @param {string} name */
export function colour(name) {
  if (hues.size > HUES_KEPT) hues.clear();
  // Golden-ratio steps keep the first agents far apart. Red and amber are left for losses and waits.
  if (!hues.has(name)) hues.set(name, Math.round(115 + ((0.3 + hues.size * 0.618) % 1) * 220));
  return `--hue:${hues.get(name)}`;
}

/** @param {string} name */
export function agent(name) {
  return h("span", { class: "agent", style: colour(name) }, name);
}

/** Who is behind an agent's name, as far as that is known. @param {Resources | Api.WaiterRow | Api.BranchRow} row */
export function who({ key_name, editor, machine, branch }) {
  return [key_name, editor, machine, branch].filter(Boolean).join(" · ");
}

/** @param {number} share From 0 to 1. */
export function meter(share) {
  return h("span", { class: "meter", style: `--share:${Math.min(1, Math.max(0, share)).toFixed(3)}` });
}

/** @param {number} until @param {number} [lengthMs] */
export function countdown(until, lengthMs) {
  const left = until - now();
  const attributes = { class: left < SOON_MS ? "countdown soon" : "countdown", role: "timer", title: "Time left" };
  return h("span", attributes, clock(left), lengthMs ? meter(left / lengthMs) : null);
}

/**
 * Cells carry their column's name, for the stacked layout on a phone.
 * @param {string[]} columns @param {{key: string, cells: Child[]}[]} rows
 */
export function table(columns, rows) {
  const cell = (/** @type {Child} */ content, /** @type {number} */ at) =>
    h("td", { "data-label": columns[at] }, h("div", {}, content));
  return h(
    "table",
    {},
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        columns.map((name) => (name ? h("th", { scope: "col" }, name) : h("td"))),
      ),
    ),
    h(
      "tbody",
      {},
      rows.map(({ key, cells }) => h("tr", { "data-key": key }, cells.map(cell))),
    ),
  );
}

/** @param {string} label @param {string} value @param {(text: string) => void} changed */
export function search(label, value, changed) {
  const oninput = (/** @type {{target: HTMLInputElement}} */ { target }) => changed(target.value);
  return h("input", { type: "search", maxlength: 200, placeholder: label, "aria-label": label, "data-focus": label, value, oninput });
}

/** The address of a project's page. @param {string} project @param {Tab} tab */
export function address(project, tab = "leases") {
  return `#${new URLSearchParams({ project, tab })}`;
}

/**
 * Buttons of which one is chosen.
 * @template Key
 * @param {string} label @param {[Key, string][]} options @param {Key} chosen @param {(key: Key) => void} choose
 */
export function choices(label, options, chosen, choose) {
  const buttons = options.map(([key, text]) => h("button", { "aria-pressed": String(key === chosen), onclick: () => choose(key) }, text));
  return h("div", { class: "choices", role: "group", "aria-label": label }, buttons);
}
