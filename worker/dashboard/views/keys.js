// Lists, creates and revokes keys.

import { request } from "../api.js";
import { ask, field } from "../dialog.js";
import { h } from "../dom.js";
import { fetched } from "../feed.js";
import { count, date, now } from "../format.js";
import { badge, clipped, empty, heading, loading, note, search, table } from "./parts.js";

const ROWS = 200;
const ROLES = {
  agent: "takes and releases leases",
  viewer: "only reads",
  relay: "connects devices",
  admin: "also breaks leases and manages keys",
};

/** @param {Key} key */
function stateOf({ revoked_at, expires_at }) {
  return revoked_at ? "revoked" : expires_at && Date.parse(expires_at) <= now() ? "expired" : "active";
}

/** Returns the new key, unless the dialog is cancelled. */
async function create() {
  let secret = "";
  const roles = Object.entries(ROLES).map(([role, what]) => h("option", { value: role }, `${role}: ${what}`));
  await ask({
    title: "New key",
    body: [
      field("Name", h("input", { name: "name", required: true, autocomplete: "off", placeholder: "ci" })),
      field("Role", h("select", { name: "role" }, roles)),
      field("Projects", h("textarea", { name: "projects", rows: 2 }), "One a line. Leave empty for all."),
      field("Expires in days", h("input", { name: "days", type: "number", min: 1 }), "Leave empty for never."),
    ],
    action: "Create key",
    async submit({ name, role, projects, days }) {
      const limits = {
        projects: projects
          .split("\n")
          .map((line) => line.trim())
          .filter(Boolean),
        expires_in_days: days ? Number(days) : undefined,
      };
      secret = (await request("POST", "/v1/keys", { name, role, ...limits })).key;
    },
  });
  return secret;
}

/** @param {string} secret */
function reveal(secret) {
  const text = h("textarea", { class: "secret", readonly: true, rows: 4 }, secret);
  async function onclick() {
    text.select();
    try {
      await navigator.clipboard.writeText(secret);
      copy.textContent = "Copied";
    } catch {
      // Plain http has no clipboard.
      copy.textContent = "Selected: copy it with the keyboard";
    }
  }
  const copy = h("button", { type: "button", "aria-live": "polite", onclick }, "Copy");
  const hint = "It is shown only once. Give it to leasehold login, or set it as LEASEHOLD_KEY.";
  return ask({ title: "Copy your key now", body: [field("Key", text, hint), copy], action: "Done" });
}

/** @param {Shell} shell @returns {Page} */
export function keysPage(shell) {
  const feed = fetched(shell, () => request("GET", "/v1/keys"));
  let filter = "";

  async function add() {
    const secret = await create();
    feed.refresh();
    if (secret) reveal(secret);
  }

  /** @param {Key} key */
  async function revoke(key) {
    await ask({
      title: "Revoke this key?",
      body: [
        h("p", {}, h("strong", {}, key.name), " stops working within 30 seconds. This cannot be undone."),
        key.id === shell.account.key.id && h("p", {}, "You signed in with it, so you will be signed out."),
      ],
      action: "Revoke key",
      danger: true,
      submit: () => request("DELETE", `/v1/keys/${encodeURIComponent(key.id)}`),
    });
    feed.refresh();
  }

  /** @param {Key} key */
  function row(key) {
    const isActive = stateOf(key) === "active";
    const cells = [
      [h("strong", {}, key.name), key.id === shell.account.key.id && badge("yours")],
      key.role,
      clipped(key.projects.join(", ") || "all"),
      date(key.created_at),
      key.expires_at ? date(key.expires_at) : "never",
      badge(stateOf(key), isActive ? "good" : ""),
      isActive &&
        h("button", { class: "quiet", "aria-label": `Revoke ${key.name}`, onclick: () => revoke(key) }, "Revoke"),
    ];
    return { key: key.id, cells };
  }

  /** @param {Key[]} keys */
  function list(keys) {
    if (!keys.length)
      return empty("No keys yet", "Give each machine or team its own, so that one can be revoked alone.");
    const found = keys.filter(({ name }) => name.toLowerCase().includes(filter.toLowerCase()));
    if (!found.length) return empty("No match", "No key has that in its name.");
    found.sort((a, b) => Number(stateOf(b) === "active") - Number(stateOf(a) === "active"));
    return [
      table(["Name", "Role", "Projects", "Created", "Expires", "State", ""], found.slice(0, ROWS).map(row)),
      found.length > ROWS && note(`Showing ${ROWS} of ${count(found.length, "key")}. Filter to find the others.`),
    ];
  }

  const draw = () => [
    heading(
      "Keys",
      search("Filter keys", filter, (text) => {
        filter = text;
        shell.redraw();
      }),
      h("button", { class: "primary", onclick: add }, "New key"),
    ),
    h("section", { class: "card" }, feed.data ? list(feed.data.keys) : loading(feed.problem)),
  ];
  return { title: "Keys", problem: () => feed.problem, draw };
}
