// A project's board: what needs a person, tasks, messages and notes.

import { ask, inspect } from "../dialog.js";
import { h } from "../dom.js";
import { Finder } from "../finder.js";
import { ago, moment, shortId } from "../format.js";
import { projectFrame } from "./frame.js";
import { agent, badge, block, card, choices, empty, note, opener, search, stats } from "./parts.js";
import { question } from "./question.js";

const ROWS = 50;
/** @type {Record<string, [label: string, tone: string]>} */
const STATUSES = {
  todo: ["To do", ""],
  in_progress: ["In progress", "good"],
  blocked: ["Blocked", "warn"],
  done: ["Done", ""],
  cancelled: ["Cancelled", ""],
};

/** @param {Shell} shell @param {string} name @returns {Page} */
export function boardPage(shell, name) {
  let [status, query] = ["", ""];
  const reload = () => frame.reload();
  /** @type {Finder<Question>} */
  const questions = new Finder(ROWS, reload);
  /** @type {Finder<Task>} */
  const tasks = new Finder(ROWS, reload);
  /** @type {Finder<Message>} */
  const messages = new Finder(ROWS, reload);

  /** @param {import("../socket.js").Socket} socket */
  async function load(socket) {
    const [notes] = await Promise.all([
      socket.call("memory_search", { limit: ROWS, query: query.trim() }),
      questions.load((args) => socket.call("escalation_list", args), (page) => page.items),
      tasks.load((args) => socket.call("task_list", { ...args, status }), (page) => page.tasks),
      messages.load((args) => socket.call("message_list", { ...args, all: true }), (page) => page.messages),
    ]);
    return notes;
  }

  const frame = projectFrame(shell, name, "board", { load, deadlines: () => [], matters }, body);

  /** @param {string} permalink */
  async function read(permalink) {
    const shown = await frame.socket.call("memory_read", { name: permalink }).then(
      (result) => result.note,
      (error) => ({ title: "This note cannot be shown", body: error.message }),
    );
    ask({ title: shown.title, body: h("p", { class: "prose whole", tabindex: 0 }, shown.body), action: "Close" });
  }

  /** @param {Api.FoundNotes} notes @param {Totals} totals @returns {Child} */
  function body(notes, totals) {
    /** @type {[string, string][]} */
    const statuses = Object.entries(STATUSES).map(([key, [label]]) => [key, label]);
    const chooser = choices("Status", [["", "All"], ...statuses], status, (chosen) => {
      status = chosen;
      tasks.restart();
    });
    const finder = search("Search notes", query, (text) => {
      query = text;
      reload();
    });
    const answering = shell.account.key.role === "admin" ? frame.socket : undefined;
    return [
      stats([
        ["Need you", totals.needs_you],
        ["Open tasks", totals.tasks_open],
        ["Finished tasks", totals.tasks_done],
        ["Notes", totals.memory],
      ]),
      h(
        "div",
        { class: "columns board" },
        h(
          "div",
          {},
          card(
            "Needs you",
            totals.lead && h("span", { class: "muted" }, "Led by ", h("strong", {}, totals.lead)),
            rows(questions.rows, (item) => question(item, answering)) ??
              empty("Nothing needs you", "Agents' questions for a person wait here, as do blocked agents with no lead."),
            questions.pager(),
          ),
          card(
            "Tasks",
            [tasks.box("Search tasks"), chooser],
            rows(tasks.rows, task) ??
              (tasks.query
                ? empty("No task matches", "None has that text in its title, description, paths, owner or id.")
                : empty("No tasks", "Agents take them in order.", 'leasehold task add "TITLE"')),
            tasks.pager(),
          ),
          card(
            "Notes",
            finder,
            rows(notes.notes, (digest) => excerpt(digest, read)) ??
              empty(query ? "No note matches" : "No notes", "Agents leave them for the agents that come after."),
            notes.truncated && note(`Showing the first ${notes.count}. Search to find the others.`),
          ),
        ),
        h(
          "div",
          {},
          card(
            "Messages",
            null,
            rows(messages.rows, message) ?? empty("No messages", "What agents tell each other is listed here."),
            messages.pager(),
          ),
        ),
      ),
    ];
  }

  return frame.page;
}

/** Of leases, only the lead's changes what this page shows. @param {Entry} [entry] */
function matters(entry) {
  return !entry || entry.paths.some((path) => /^\.(leasehold|tirith)\/lead$/i.test(path));
}

/**
 * A list, or nothing if it would be empty.
 * @template {{id?: string, permalink?: string}} Row
 * @param {Row[]} listed @param {(row: Row) => Child} draw
 */
function rows(listed, draw) {
  const items = listed.map((row) => h("li", { "data-key": row.id ?? row.permalink }, draw(row)));
  return items.length ? h("ol", { class: "rows" }, items) : undefined;
}

/** @param {string} time @param {Child[]} parts */
function line(time, ...parts) {
  return h("div", { class: "line" }, parts, h("span", { class: "end" }, ago(time)));
}

/** @param {Task} row */
function showTask(row) {
  const code = (/** @type {string} */ text) => h("code", { class: "block" }, text);
  inspect(row.title, [
    ["Status", STATUSES[row.status]?.[0] ?? row.status],
    ["Description", row.description],
    ["Blocked by", row.reason],
    ["Owner", row.owner],
    ["Finished by", row.by],
    ["Branch", row.branch],
    ["Commit", row.commit],
    ["Priority", row.priority],
    ["Paths", row.paths.map(code)],
    ["Comes after", row.depends_on.map(shortId).map(code)],
    ["Notes", row.notes.map(({ by, at, text }) => [block(`${by}, ${ago(at)}`, "muted"), block(text)])],
    ["Created", `${moment(row.created_at)} by ${row.created_by}`],
    ["Id", code(row.id)],
  ]);
}

/** @param {Task} row */
function task(row) {
  const [label, tone] = STATUSES[row.status] ?? [row.status, ""];
  const who = row.owner ?? row.by;
  const facts = [shortId(row.id), row.priority && `priority ${row.priority}`, ...row.paths.slice(0, 3)];
  return [
    line(row.updated_at, badge(label, tone), opener(row.id, row.title, () => showTask(row)), who && agent(who)),
    h("code", { class: "muted" }, facts.filter(Boolean).join(" · ") + (row.paths.length > 3 ? " …" : "")),
    row.reason && h("p", { class: "prose" }, row.reason),
  ];
}

/** @param {Message} row */
function message(row) {
  const to = row.to === "*" ? "everyone" : row.to;
  return [
    line(row.at, agent(row.from), h("span", { class: "muted" }, "to"), h("span", {}, to)),
    h("p", { class: "prose" }, row.text),
  ];
}

/** @param {Digest} row @param {(permalink: string) => void} read */
function excerpt(row, read) {
  const title = opener(row.permalink, row.title, () => read(row.permalink));
  return [line(row.updated_at, badge(row.kind), title), h("p", { class: "muted" }, row.excerpt)];
}
