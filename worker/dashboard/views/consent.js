// Asks a person whether an OAuth client may take part in one of their projects.

import { messageOf, request } from "../api.js";
import { field, valuesOf } from "../dialog.js";
import { h } from "../dom.js";
import { fetched } from "../feed.js";
import { loading } from "./parts.js";

/** @param {Shell} shell @returns {Page} */
export function consentPage(shell) {
  const asked = { request: location.search };
  let [failure, isBusy] = ["", false];
  const feed = fetched(shell, async () => {
    /** @type {[Api.GrantPreview, Api.ProjectList]} */
    const [preview, { projects }] = await Promise.all([
      request("POST", "/v1/grants/preview", asked),
      request("GET", "/v1/projects"),
    ]);
    const names = [...shell.account.key.projects, ...projects.map(({ name }) => name)];
    return { preview, projects: [...new Set(names)].filter((name) => !name.startsWith(".leasehold/")) };
  });

  /** @param {Event & {target: HTMLFormElement}} event */
  async function onsubmit(event) {
    event.preventDefault();
    const { project, agent, devices } = valuesOf(event.target);
    [failure, isBusy] = ["", true];
    shell.redraw();
    try {
      location.assign((await request("POST", "/v1/grants", { ...asked, project, agent, devices: Boolean(devices) })).redirect);
    } catch (error) {
      [failure, isBusy] = [messageOf(error), false];
      shell.redraw();
    }
  }

  /** @param {{preview: Api.GrantPreview, projects: string[]}} data */
  function form({ preview: { client, client_host, destination, is_local, refusal }, projects }) {
    const { key, tenant } = shell.account;
    const may = key.role === "viewer" ? "read the leases and the board" : "take leases and use the board";
    const agent = client.toLowerCase().replace(/[^\p{L}\d]+/gu, "-").slice(0, 40);
    return h(
      "form",
      { onsubmit },
      h("h1", {}, "Connect ", h("bdi", {}, client), "?"),
      h("p", {}, client_host ? ["That name is published by ", h("strong", {}, client_host), "."] : "The client chose that name itself."),
      h("p", {}, "Access goes to ", h("strong", {}, destination), "."),
      is_local && h("p", { class: "caution" }, "That is a program on this computer. Go on only if you have just started it."),
      h("p", {}, `It may ${may} in one project of ${tenant.name}, until it or your key ${key.name} is revoked.`),
      field("Project", h("input", { name: "project", required: true, list: "projects", value: projects.length === 1 && projects[0] }), "As leasehold info shows it."),
      h("datalist", { id: "projects" }, projects.slice(0, 200).map((value) => h("option", { value }))),
      field("Agent name", h("input", { name: "agent", required: true, value: agent }), "Others see it on its leases."),
      h("label", { class: "check" }, h("input", { type: "checkbox", name: "devices" }), "Also let it use the team's devices"),
      h("p", { class: "failure", role: "alert" }, failure),
      h(
        "div",
        { class: "actions" },
        h("button", { type: "button", onclick: () => location.assign(refusal) }, "Refuse"),
        h("button", { class: "primary", disabled: isBusy }, isBusy ? "Connecting…" : "Connect"),
      ),
    );
  }

  const refused = () => [h("h1", {}, "This client cannot connect"), h("p", { role: "alert" }, feed.problem)];
  const draw = () => h("section", { class: "card welcome" }, feed.data ? form(feed.data) : feed.problem ? refused() : loading(""));
  return { title: "Connect a client", problem: () => "", draw };
}
