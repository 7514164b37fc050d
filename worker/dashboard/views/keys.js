// Lists, creates and revokes keys, and makes invitations.

import { request } from "../api.js";
import { ask, field } from "../dialog.js";
import { h } from "../dom.js";
import { fetched } from "../feed.js";
import { count, date, now } from "../format.js";
import { badge, block, copyable, empty, heading, loading, note, search, table } from "./parts.js";

const ROWS = 200;
const NAME_RULE = "Latin letters, digits, - _ and . only, such as build-box.";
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

function terms() {
  const roles = Object.entries(ROLES).map(([role, what]) => h("option", { value: role }, `${role}: ${what}`));
  return [
    field("Role", h("select", { name: "role" }, roles)),
    field("Projects", h("textarea", { name: "projects", rows: 2 }), "One a line; a clone URL works too. Leave empty for all."),
  ];
}

/** @param {string} text */
function lines(text) {
  return text.split("\n").map((line) => line.trim()).filter(Boolean);
}

async function createKey() {
  let key = "";
  await ask({
    title: "New key",
    body: [
      field("Name", h("input", { name: "name", required: true, autocomplete: "off", placeholder: "ci" }), NAME_RULE),
      terms(),
      field("Expires in days", h("input", { name: "days", type: "number", min: 1 }), "Leave empty for never."),
    ],
    action: "Create key",
    ifUnknown: "If the list shows a new key of this name, revoke it: nobody has seen its secret.",
    async submit({ name, role, projects, days }) {
      const expires_in_days = days ? Number(days) : undefined;
      ({ key } = await request("POST", "/v1/keys", { name, role, projects: lines(projects), expires_in_days }));
    },
  });
  const hint = "It is shown only once. Give it to leasehold login, or set it as LEASEHOLD_KEY.";
  if (key) ask({ title: "Copy your key now", body: [copyable("Key", key), h("p", {}, hint)], action: "Done" });
}

async function invite() {
  let code = "";
  await ask({
    title: "Invite a teammate",
    body: [field("Name", h("input", { name: "name", autocomplete: "off" }), `Optional. ${NAME_RULE}`), terms()],
    action: "Make the link",
    ifUnknown: "Make another; a link that nobody uses ends within an hour.",
    async submit({ name, role, projects }) {
      ({ code } = await request("POST", "/v1/invites", { name, role, projects: lines(projects) }));
    },
  });
  const body = [copyable("Link", `${location.origin}/join#${code}`), h("p", {}, "It works once, within an hour.")];
  if (code) ask({ title: "Send this link to one person", body, action: "Done" });
}

/** @param {string} id @param {boolean} endsLeases */
async function revokeKey(id, endsLeases) {
  const path = `/v1/keys/${encodeURIComponent(id)}`;
  await request("DELETE", path);
  for (let from = endsLeases ? "" : null; from !== null; ) {
    from = (await request("POST", `${path}/release`, { from })).next;
  }
}

/** @param {Shell} shell @returns {Page} */
export function keysPage(shell) {
  const feed = fetched(shell, () => request("GET", "/v1/keys"));
  let filter = "";

  /** @param {Key} key */
  async function revoke(key) {
    await ask({
      title: "Revoke this key?",
      body: [
        h("p", {}, h("strong", {}, key.name), " (", h("code", {}, key.id), ") stops working within 30 seconds. This cannot be undone."),
        key.id === shell.account.key.id && h("p", {}, "You signed in with it, so you will be signed out."),
        key.id !== shell.account.key.id &&
          h("label", { class: "check" }, h("input", { type: "checkbox", name: "release" }), "End its leases and devices too"),
      ],
      action: "Revoke key",
      danger: true,
      submit: ({ release }) => revokeKey(key.id, Boolean(release)),
    });
    feed.refresh();
  }

  /** @param {Key} key */
  function row(key) {
    const isActive = stateOf(key) === "active";
    const cells = [
      [h("strong", {}, key.name), key.id === shell.account.key.id && badge("yours"), key.grant && badge(`OAuth: ${key.grant.client}`)],
      key.role,
      block(key.projects.join(", ") || "all"),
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
    const found = keys.filter(({ name }) => name.toLowerCase().includes(filter.trim().toLowerCase()));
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
      h("button", { onclick: () => createKey().then(feed.refresh) }, "New key"),
      h("button", { class: "primary", onclick: invite }, "Invite"),
    ),
    h("section", { class: "card" }, feed.data ? list(feed.data.keys) : loading(feed.problem)),
  ];
  return { title: "Keys", problem: () => feed.problem, draw };
}
