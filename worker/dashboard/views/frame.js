// What a project's pages share: the connection, the heading and tabs, and a name that is wrong.

import { request } from "../api.js";
import { h } from "../dom.js";
import { follow } from "../feed.js";
import { hasOnlyLocks, projectTitle, setClock } from "../format.js";
import { address, badge, empty, heading, liveness, loading } from "./parts.js";

/** @import { Source } from "../feed.js" */
/** @import { Socket } from "../socket.js" */

const TABS = /** @type {const} */ ([
  ["leases", "Leases"],
  ["branches", "Branches"],
  ["board", "Board"],
]);

/** @param {string} name */
export function projectRoute(name) {
  return { base: `/v1/projects/${encodeURIComponent(name)}`, probe: "status" };
}

/**
 * @template Data
 * @param {Shell} shell @param {string} name @param {Tab} tab
 * @param {Omit<Source<Data>, "base" | "probe" | "load"> & {load: (socket: Socket, totals: Totals) => Promise<Data>}} source
 * @param {(data: Data, totals: Totals) => Child} body
 */
export function projectFrame(shell, name, tab, source, body) {
  let exists = false;

  /** @param {Socket} socket */
  async function load(socket) {
    const totals = await socket.call("status");
    setClock(Date.parse(totals.now));
    // Any name can be read, as an empty project. Only one that was written to is listed.
    exists ||= totals.seq > 0 || (await isListed(totals.project));
    return { totals, own: await source.load(socket, totals) };
  }

  const feed = follow(shell, {
    ...source,
    ...projectRoute(name),
    load,
    deadlines: ({ own }) => source.deadlines(own),
    // Every tab counts the board's questions.
    matters: (entry) => !exists || !entry || (source.matters?.(entry) ?? true),
    get showsBranches() {
      return !exists || source.showsBranches;
    },
  });
  const needs = () => feed.data?.totals.needs_you ?? 0;

  function tabs() {
    const links = TABS.map(([key, label]) => {
      const count = key === "board" && needs() > 0 && [" ", badge(String(needs()), "warn")];
      return h("a", { href: address(name, key), "aria-current": key === tab && "page" }, label, count);
    });
    return h("div", { class: "choices tabs", role: "group", "aria-label": "Project" }, links);
  }

  /** @param {Child} why */
  const missing = (why) => [
    heading(projectTitle(name)),
    h("section", { class: "card" }, why, h("p", { class: "note" }, h("a", { href: "#view=projects" }, "See the projects"))),
  ];

  function draw() {
    if (feed.isRefused) return missing(empty("This project cannot be opened", feed.problem));
    if (feed.data && !exists) {
      const text = "Check the spelling. If it is new, it appears here with its first claim, such as:";
      return missing(empty("No project has this name", text, "leasehold claim README.md"));
    }
    const content = feed.data ? body(feed.data.own, feed.data.totals) : loading(feed.problem);
    return [heading(projectTitle(name), liveness(feed), !hasOnlyLocks(name) && tabs()), content];
  }

  const title = tab === "board" ? `Board of ${name}` : projectTitle(name);
  /** @type {Page} */
  const page = { title, problem: () => (feed.isRefused ? "" : feed.problem), needs, draw };
  /** Loads again at once, for a person who has asked for something else. */
  const reload = () => {
    feed.refresh(true);
    shell.redraw();
  };
  return { page, socket: feed.socket, reload };
}

/** @param {string} project */
async function isListed(project) {
  /** @type {{projects: Project[]}} */
  const { projects } = await request("GET", "/v1/projects");
  return projects.some(({ name }) => name === project);
}
