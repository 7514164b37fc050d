// What waits for a person, in the most recent projects and among the devices.

import { h } from "../dom.js";
import { follow } from "../feed.js";
import { count, duration, hasOnlyLocks, now, projectTitle, summary } from "../format.js";
import { pairs } from "./branches.js";
import { followFleet } from "./devices.js";
import { projectRoute } from "./frame.js";
import { address, agent, badge, block } from "./parts.js";
import { question } from "./question.js";

export const WATCHED = 20;
const LONG_WAIT_MS = 120_000;
/** Each project is read less often than on its own page, since many are read. */
const GAP_MS = 5_000;
const QUESTIONS = 5;

/** @typedef {{key: string, count: number, row: Child}} Need */

/** @param {import("../socket.js").Socket} socket @param {string} name */
async function load(socket, name) {
  const [totals, branches, log] = await Promise.all([
    socket.call("status"),
    hasOnlyLocks(name) ? { conflicts: [] } : socket.call("conflicts_list"),
    socket.call("claims_log", { limit: 1 }),
  ]);
  const questions = totals.needs_you ? (await socket.call("escalation_list", { limit: QUESTIONS })).items : [];
  return { totals, questions, conflicts: pairs(branches.conflicts), lastEventAt: log.entries.at(0)?.at };
}

/** @param {Shell} shell @param {string} name */
function watch(shell, name) {
  const own = new AbortController();
  const signal = AbortSignal.any([shell.signal, own.signal]);
  /** @type {import("../feed.js").Source<Awaited<ReturnType<typeof load>>>} */
  const source = { ...projectRoute(name), load: (socket) => load(socket, name), deadlines: () => [], showsBranches: true, gapMs: GAP_MS };
  return { feed: follow({ ...shell, signal }, source), stop: () => own.abort() };
}

/** @param {string} key @param {Child[]} parts @returns {Need} */
function need(key, ...parts) {
  return { key, count: 1, row: h("div", { class: "line" }, parts) };
}

/** @param {string} href @param {string} text */
function link(href, text) {
  return h("a", { href }, text);
}

/** @param {Api.WaiterRow[]} waiters */
function longWaits(waiters) {
  return waiters.filter(({ since }) => now() - Date.parse(since) >= LONG_WAIT_MS);
}

/** @param {Api.WaiterRow} waiter @param {string} what @param {HTMLElement} where */
function waitNeed(waiter, what, where) {
  const waited = h("span", {}, `has waited ${duration(now() - Date.parse(waiter.since))} for `, h("code", {}, what));
  return need(`wait ${waiter.agent} ${what} ${where.textContent}`, badge("long wait", "warn"), agent(waiter.agent), waited, where);
}

/** @param {Shell} shell @param {string} name @param {ReturnType<typeof watch>["feed"]} feed @returns {Need[]} */
function projectNeeds(shell, name, { data, socket }) {
  if (!data) return [];
  const where = (/** @type {Tab} */ tab) => link(address(name, tab), projectTitle(name));
  const answering = shell.account.key.role === "admin" ? socket : undefined;
  const asked = data.questions.map((item) => ({ key: item.id, count: 1, row: question(item, answering, where("board")) }));
  const more = data.totals.needs_you - asked.length;
  const conflicts = data.conflicts.map(({ key, sides, files }) => {
    const text = `${sides.map((side) => side.branch).join(" and ")}, in ${count(files.length, "file")}`;
    return need(`conflict ${name} ${key}`, badge("conflict", "bad"), h("span", {}, text), where("branches"));
  });
  return [
    ...asked,
    ...(more > 0 ? [{ ...need(`more ${name}`, `${count(more, "more question")} in`, where("board")), count: more }] : []),
    ...conflicts,
    ...longWaits(data.totals.waiters).map((waiter) => waitNeed(waiter, summary(/** @type {Waiter} */ (waiter)), where("leases"))),
  ];
}

/** @param {Device} device @returns {Need[]} */
function deviceNeeds({ id, condition, quarantine = "", queue = [] }) {
  const where = () => link("#view=devices", "Devices");
  const waits = longWaits(queue).map((waiter) => waitNeed(waiter, id, where()));
  if (condition !== "quarantined") return waits;
  return [need(`device ${id}`, badge("quarantined", "bad"), h("code", {}, id), block(quarantine), where()), ...waits];
}

/** @param {Shell} shell */
export function attention(shell) {
  /** @type {Map<string, ReturnType<typeof watch>>} */
  const watched = new Map();
  const fleet = followFleet(shell, GAP_MS);
  const feeds = () => [fleet, ...[...watched.values()].map(({ feed }) => feed)].filter((feed) => !feed.isRefused);
  return {
    /** @param {Project[]} projects Most recently active first. */
    follow(projects) {
      const names = projects.slice(0, WATCHED).map(({ name }) => name);
      for (const [name, { stop }] of watched) {
        if (!names.includes(name) && watched.delete(name)) stop();
      }
      for (const name of names) if (!watched.has(name)) watched.set(name, watch(shell, name));
    },
    /** @param {string} name */
    factsOf: (name) => watched.get(name)?.feed.data,
    isLoaded: () => feeds().every((feed) => feed.data),
    problem: () => feeds().find((feed) => feed.problem)?.problem ?? "",
    needs: () => [
      ...[...watched].flatMap(([name, { feed }]) => projectNeeds(shell, name, feed)),
      ...(fleet.data?.devices ?? []).flatMap(deviceNeeds),
    ],
  };
}
