// The first screen: what needs a person, and the tenant's projects.

import { request } from "../api.js";
import { h } from "../dom.js";
import { fetched } from "../feed.js";
import { ago, count, date, projectTitle } from "../format.js";
import { WATCHED, attention } from "./attention.js";
import { address, card, empty, heading, liveness, loading, note, search, table } from "./parts.js";

const ROWS = 200;
const NEEDS = 50;
/** No socket tells of a new project. */
const LIST_EVERY_MS = 5_000;

/** @param {Shell} shell @returns {Page} */
export function projectsPage(shell) {
  const watcher = attention(shell);
  const feed = fetched(shell, load, LIST_EVERY_MS);
  const problem = () => feed.problem || watcher.problem();
  let filter = "";

  async function load() {
    const { projects } = await request("GET", "/v1/projects");
    if (!shell.signal.aborted) watcher.follow(projects);
    return projects;
  }

  function needs() {
    const found = watcher.needs();
    const rows = found.slice(0, NEEDS).map(({ key, row }) => h("li", { "data-key": key }, row));
    const calm = empty("Nothing needs you", "Questions, conflicts, long waits and quarantined devices are listed here.");
    return card(
      "Needs you",
      null,
      rows.length ? h("ol", { class: "rows needs" }, rows) : feed.data && watcher.isLoaded() ? calm : loading(problem()),
      found.length > NEEDS && note(`Showing ${NEEDS} of ${found.length}.`),
      feed.data?.length > WATCHED && note(`This covers the ${WATCHED} most recently active projects.`),
    );
  }

  /** @param {Project} project */
  function row({ name, created_at, active_at }) {
    const facts = watcher.factsOf(name);
    const figures = [facts?.totals.claims, facts?.totals.waiting].map((figure) => figure?.toLocaleString() ?? "–");
    // The server counts this page's own reads as activity.
    const active = ago(facts?.lastEventAt ?? active_at);
    return { key: name, cells: [h("a", { href: address(name) }, projectTitle(name)), ...figures, active, date(created_at)] };
  }

  /** @param {Project[]} projects */
  function list(projects) {
    if (!projects.length) {
      return empty("No projects yet", "A project appears with its first claim. In a checkout:", "leasehold claim README.md");
    }
    const found = projects.filter(({ name }) => name.toLowerCase().includes(filter.trim().toLowerCase()));
    if (!found.length) return empty("No match", "No project has that in its name.");
    return [
      table(["Project", "Leases", "Waiting", "Last active", "Created"], found.slice(0, ROWS).map(row)),
      found.length > ROWS && note(`Showing ${ROWS} of ${count(found.length, "project")}. Filter to find the others.`),
    ];
  }

  const draw = () => [
    heading("Projects", liveness({ problem: problem(), data: feed.data && watcher.isLoaded() })),
    needs(),
    card(
      "All projects",
      search("Filter projects", filter, (text) => {
        filter = text;
        shell.redraw();
      }),
      feed.data ? list(feed.data) : loading(feed.problem),
    ),
  ];
  return { title: "Projects", problem, needs: () => watcher.needs().reduce((sum, { count }) => sum + count, 0), draw };
}
