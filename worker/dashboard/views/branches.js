// A project's live branches, which pairs of them conflict and where, and the files that conflict most.

import { h } from "../dom.js";
import { ago, count } from "../format.js";
import { projectFrame } from "./frame.js";
import { agent, badge, block, card, empty, meter, note, stats, who } from "./parts.js";

/** The kind of a file whose merge cannot be foretold. */
const UNKNOWN = "unknown";

/**
 * @typedef {object} Pair
 * @property {string} key
 * @property {Api.BranchSide[]} sides The base branch has no checkout, and comes last.
 * @property {Api.BranchConflict[]} files
 */

/** @param {Shell} shell @param {string} name @returns {Page} */
export function branchesPage(shell, name) {
  /** @param {import("../socket.js").Socket} socket */
  async function load(socket) {
    const list = await socket.call("conflicts_list");
    return { list, conflicts: pairs(list.conflicts), overlaps: pairs(list.overlaps) };
  }

  /** @param {Awaited<ReturnType<typeof load>>} data */
  function body({ list, conflicts, overlaps }) {
    const { branches = [], hot_files: hotFiles = [], conflicts_more: conflictsMore = 0, overlaps_more: overlapsMore = 0 } = list;
    if (!branches.length) {
      const text = "A checkout appears once its edit hooks report a change, or when you run this in it.";
      return card("Live branches", null, empty("No branch has reported yet", text, "leasehold conflicts"));
    }
    return [
      stats([
        ["Live branches", branches.length],
        ["Pairs at odds", conflicts.length],
        ["Conflicts", list.conflicts.length + conflictsMore],
        ["Clean overlaps", list.overlaps.length + overlapsMore],
      ]),
      h(
        "div",
        { class: "columns" },
        h(
          "div",
          {},
          card(
            "Conflicts",
            null,
            conflicts.length ? pairList(conflicts) : empty("No conflicts", "No checkout has found one in its latest work."),
            conflictsMore > 0 && note(`${conflictsMore.toLocaleString()} more are not shown.`),
            list.truncated && note("A branch has more changes than are compared, so some may be missing."),
          ),
          overlaps.length > 0 &&
            card(
              "Clean overlaps",
              h("span", { class: "muted" }, "changed on both sides, and git can merge them"),
              pairList(overlaps),
              overlapsMore > 0 && note(`${overlapsMore.toLocaleString()} more are not shown.`),
            ),
        ),
        h("div", {}, liveBranches(branches, conflicts), mostConflicted(hotFiles)),
      ),
    ];
  }

  const source = { load, deadlines: () => [], matters: () => false, showsBranches: true };
  return projectFrame(shell, name, "branches", source, body).page;
}

/** Groups files by their two sides, the pair with the most first. @param {Api.BranchConflict[]} files */
export function pairs(files) {
  /** @type {Map<string, Pair>} */
  const found = new Map();
  for (const file of files) {
    const other = { checkout: file.checkout ?? "", agent: file.agent, branch: file.branch };
    const sides = file.side ? [file.side, other] : [other];
    if (other.checkout) sides.sort((a, b) => a.branch.localeCompare(b.branch) || a.checkout.localeCompare(b.checkout));
    const key = sides.map((side) => side.checkout).join(" ");
    const pair = found.get(key) ?? { key, sides, files: [] };
    pair.files.push(file);
    found.set(key, pair);
  }
  return [...found.values()].sort((a, b) => b.files.length - a.files.length || a.key.localeCompare(b.key));
}

/** @param {Pair[]} shown */
function pairList(shown) {
  const side = (/** @type {Api.BranchSide} */ { branch, agent: name }) => [
    h("strong", {}, branch),
    name ? agent(name) : badge("base"),
  ];
  const row = (/** @type {Pair} */ { key, sides, files }) =>
    h(
      "li",
      { "data-key": key },
      h(
        "div",
        { class: "line sides" },
        sides.map((one, at) => [at > 0 && h("span", { class: "muted" }, "and"), side(one)]),
        h("span", { class: "end" }, count(files.length, "file")),
      ),
      files.map(fileLine),
    );
  return h("ol", { class: "rows pairs" }, shown.map(row));
}

/** @param {Api.BranchConflict} file */
function fileLine({ path, kind, lines, side }) {
  const ranges = lines.map(([first, last]) => (last > first ? `${first}–${last}` : first)).join(", ");
  const noun = /^\d+$/.test(ranges) ? "line" : "lines";
  return h(
    "div",
    { class: "line file" },
    h("code", {}, path),
    kind !== "clean" && badge(kind.replaceAll("_", " "), kind === UNKNOWN ? "warn" : "bad"),
    ranges && h("span", { class: "end" }, `${noun} ${ranges}`, side && ` in ${side.branch}`),
  );
}

/** @param {Api.BranchRow[]} branches @param {Pair[]} conflicts */
function liveBranches(branches, conflicts) {
  const row = (/** @type {Api.BranchRow} */ branch) => {
    const own = conflicts.filter(({ sides }) => sides.some((side) => side.checkout === branch.checkout));
    const files = own.reduce((sum, pair) => sum + pair.files.length, 0);
    return h(
      "li",
      { "data-key": branch.checkout },
      h(
        "div",
        { class: "line" },
        h("strong", {}, branch.branch),
        files > 0 && badge(count(files, "conflict"), "bad"),
        h("span", { class: "end", title: "Its last report" }, ago(branch.reported_at)),
      ),
      h(
        "div",
        { class: "line" },
        agent(branch.agent),
        h("span", { class: "end" }, branch.truncated && "over ", count(branch.files, "file"), " changed"),
      ),
      block(who({ ...branch, branch: "" }), "muted who"),
    );
  };
  return card("Live branches", null, h("ol", { class: "rows" }, branches.map(row)));
}

/** @param {Api.HotFile[]} files */
function mostConflicted(files) {
  const rows = files.map(({ path, pairs: amount }) =>
    h(
      "li",
      {},
      h("div", { class: "line" }, h("code", {}, path), h("span", { class: "end" }, count(amount, "pair"))),
      meter(amount / files[0].pairs),
    ),
  );
  return card(
    "Files that conflict most",
    null,
    rows.length ? h("ol", { class: "rows contended" }, rows) : empty("None", "No file is known to conflict."),
  );
}
