// Signs in, and shows the page that the URL's fragment names.

import { OFFLINE, messageOf, request, session, signIn, signOut, token } from "./api.js";
import { h, update } from "./dom.js";
import { fetched } from "./feed.js";
import { setClock } from "./format.js";
import { boardPage } from "./views/board.js";
import { branchesPage } from "./views/branches.js";
import { consentPage } from "./views/consent.js";
import { devicesPage } from "./views/devices.js";
import { joinPage } from "./views/join.js";
import { keysPage } from "./views/keys.js";
import { command, empty, loading } from "./views/parts.js";
import { projectPage } from "./views/project.js";
import { projectsPage } from "./views/projects.js";
import { usagePage } from "./views/usage.js";

const VIEWS = [
  { name: "projects", label: "Projects", open: projectsPage },
  { name: "devices", label: "Devices", open: devicesPage },
  { name: "keys", label: "Keys", open: keysPage, admin: true },
  { name: "usage", label: "Usage", open: usagePage, admin: true },
];
const TABS = new Map([
  ["branches", branchesPage],
  ["board", boardPage],
]);

const isConsent = location.pathname === "/oauth/authorize";

const [header, notice, main] = ["header", "#notice", "main"].map(
  (selector) => /** @type {HTMLElement} */ (document.querySelector(selector)),
);

/** @type {Account | undefined} */
let account;
/** @type {Page | undefined} */
let page;
let current = VIEWS[0];
let visit = new AbortController();

function views() {
  // An admin of only some projects does not manage the tenant.
  const manages = account?.key.role === "admin" && !account.key.projects.length;
  return VIEWS.filter((view) => !view.admin || manages);
}

function redraw() {
  if (!page) return;
  const problem = page.problem();
  const needs = page.needs?.();
  document.title = `${needs ? `(${needs}) ` : ""}${page.title} · Leasehold`;
  main.classList.toggle("stale", Boolean(problem));
  update(header, bar());
  update(notice, problem && h("p", {}, h("strong", {}, "Not up to date. "), problem, " Trying again by itself."));
  update(main, h("div", { "data-key": `${current.name} ${page.title}`, class: "page" }, page.draw()));
}

function bar() {
  const link = (/** @type {typeof current} */ view) =>
    h("a", { href: `#view=${view.name}`, "aria-current": view === current && "page" }, view.label);
  return [
    h("span", { class: "brand" }, h("img", { src: "/dashboard/icon.svg", alt: "" }), "Leasehold"),
    account && [
      !isConsent && h("nav", { "aria-label": "Main" }, views().map(link)),
      h(
        "div",
        { class: "account" },
        h("span", {}, account.tenant.name, h("span", { class: "muted" }, ` · ${account.key.name}`)),
        h("span", { class: "badge" }, account.key.role),
        h("button", { class: "quiet", onclick: endSession }, "Sign out"),
      ),
    ],
  ];
}

/** Ends the last page's work. */
function begin() {
  visit.abort();
  visit = new AbortController();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  return visit.signal;
}

async function endSession() {
  const ended = request("DELETE", "/v1/sessions/current");
  leave("You have signed out.");
  await ended.catch(() => token() || leave("This browser has signed out, but the server could not be told."));
}

/** @param {string} why */
function leave(why) {
  begin();
  signOut();
  account = undefined;
  const body = () => [
    h("h1", {}, "Sign in from your terminal"),
    why && h("p", { role: "alert" }, why),
    h(
      "p",
      {},
      "Run this in a checkout. It signs this browser in with a code that works once, so your key stays where it is. " +
        "This page then goes on by itself.",
    ),
    command("leasehold dashboard"),
  ];
  page = { title: "Signed out", problem: () => "", draw: () => h("section", { class: "card welcome" }, body()) };
  redraw();
}

/** Stands in for the page until the server has said whose session this is. @param {AbortSignal} signal */
function accountPage(signal) {
  const feed = fetched({ signal, redraw }, async () => {
    const found = await request("GET", "/v1/tenant");
    if (signal.aborted) return;
    account = found;
    setClock(Date.parse(found.now));
    route();
  });
  const draw = () => (feed.problem ? empty("No answer yet", "Is the server running?", "leasehold info") : loading(""));
  return { title: "Connecting", problem: () => feed.problem, draw };
}

async function route() {
  const signal = begin();
  if (location.pathname === "/join") {
    page = joinPage();
    return redraw();
  }
  const fragment = new URLSearchParams(location.hash.slice(1));
  const code = fragment.get("code");
  if (code) {
    fragment.delete("code");
    history.replaceState(null, "", `#${fragment}`);
    [account, page] = [undefined, undefined];
    try {
      await signIn(code);
    } catch (error) {
      const why = messageOf(error) === OFFLINE ? OFFLINE : "That link has been used, or is over a minute old.";
      // A used link, opened again in its own tab, should not end the session that it began.
      if (!token()) return leave(why);
    }
    return route();
  }
  if (!token()) return leave("");
  if (account) {
    const [shell, project] = [{ account, signal, redraw }, fragment.get("project")];
    current = views().find((view) => view.name === fragment.get("view")) ?? VIEWS[0];
    const openProject = TABS.get(fragment.get("tab") ?? "") ?? projectPage;
    page = isConsent ? consentPage(shell) : project ? openProject(shell, project) : current.open(shell);
  } else {
    page = accountPage(signal);
  }
  redraw();
}

session.addEventListener("end", () => leave("Your session has ended, or its key was revoked."));
session.addEventListener("change", () => {
  account = undefined;
  route();
});
addEventListener("hashchange", () => {
  route();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
// Moves the countdowns. It fetches nothing.
setInterval(() => document.hidden || redraw(), 1_000);
route();
