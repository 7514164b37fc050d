// The tenant's projects.

import { request } from "../api.js";
import { h } from "../dom.js";
import { fetched } from "../feed.js";
import { ago, count, date, projectTitle } from "../format.js";
import { empty, heading, loading, note, search, table } from "./parts.js";

const ROWS = 200;

/** @param {Shell} shell @returns {Page} */
export function projectsPage(shell) {
  const feed = fetched(shell, () => request("GET", "/v1/projects"));
  let filter = "";

  /** @param {{name: string, created_at: string, active_at: string}[]} projects */
  function list(projects) {
    if (!projects.length) {
      return empty(
        "No projects yet",
        "A project appears with its first call. In a checkout:",
        "leasehold claim README.md",
      );
    }
    const found = projects.filter(({ name }) => name.toLowerCase().includes(filter.toLowerCase()));
    if (!found.length) return empty("No match", "No project has that in its name.");
    const rows = found.slice(0, ROWS).map(({ name, created_at, active_at }) => ({
      key: name,
      cells: [h("a", { href: `#${new URLSearchParams({ project: name })}` }, projectTitle(name)), ago(active_at), date(created_at)],
    }));
    return [
      table(["Project", "Last active", "Created"], rows),
      found.length > ROWS && note(`Showing ${ROWS} of ${count(found.length, "project")}. Filter to find the others.`),
    ];
  }

  const draw = () => [
    heading(
      "Projects",
      search("Filter projects", filter, (text) => {
        filter = text;
        shell.redraw();
      }),
    ),
    h("section", { class: "card" }, feed.data ? list(feed.data.projects) : loading(feed.problem)),
  ];
  return { title: "Projects", problem: () => feed.problem, draw };
}
