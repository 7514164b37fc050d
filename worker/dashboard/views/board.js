// A project's board: what needs a person, tasks, messages and notes.

import { ask, field } from "../dialog.js";
import { h } from "../dom.js";
import { follow } from "../feed.js";
import { ago, count, setClock } from "../format.js";
import { requestKey } from "../socket.js";
import { agent, badge, card, empty, heading, liveness, loading, note, search, stats, tabs } from "./parts.js";

const ROWS = 50;
/** @type {Record<string, [label: string, tone: string]>} */
const STATUSES = {
  todo: ["To do", ""],
  in_progress: ["In progress", "good"],
  blocked: ["Blocked", "warn"],
  done: ["Done", ""],
  cancelled: ["Cancelled", ""],
};
/** @type {Record<string, string>} */
const TRIGGERS = { message_to_human: "asks", task_blocked: "is blocked", claims_refused: "is stuck" };

/** @param {Shell} shell @param {string} name @returns {Page} */
export function boardPage(shell, name) {
  let [status, query] = ["", ""];

  /** @param {import("../socket.js").Socket} socket */
  async function load(socket) {
    const [totals, questions, tasks, messages, notes] = await Promise.all([
      socket.call("status"),
      socket.call("escalation_list", { limit: ROWS }),
      socket.call("task_list", { limit: ROWS, status }),
      socket.call("message_list", { limit: ROWS, all: true }),
      socket.call("memory_search", { limit: ROWS, query }),
    ]);
    setClock(Date.parse(totals.now));
    return { totals, questions, tasks, messages, notes };
  }

  const base = `/v1/projects/${encodeURIComponent(name)}`;
  const feed = follow(shell, { base, probe: "status", load, deadlines: () => [], matters });

  /** @param {Question} question */
  function answer(question) {
    ask({
      title: `Answer ${question.agent}`,
      body: [
        h("p", { class: "prose" }, question.text),
        field("Reply", h("textarea", { name: "reply", rows: 4 }), "Leave it empty to close this without a word."),
      ],
      action: "Send and close",
      submit: ({ reply }) =>
        feed.socket.call("escalation_answer", { id: question.id, reply, request_id: requestKey() }),
    });
  }

  /** @param {string} permalink */
  async function read(permalink) {
    const shown = await feed.socket.call("memory_read", { name: permalink }).then(
      (result) => result.note,
      (error) => ({ title: "This note cannot be shown", body: error.message }),
    );
    ask({ title: shown.title, body: h("p", { class: "prose whole", tabindex: 0 }, shown.body), action: "Close" });
  }

  /** @param {string} chosen @param {string} label */
  function choice(chosen, label) {
    const onclick = () => {
      status = chosen;
      feed.refresh();
      shell.redraw();
    };
    return h("button", { "aria-pressed": String(chosen === status), onclick }, label);
  }

  function body() {
    if (!feed.data) return loading(feed.problem);
    const { totals, questions, tasks, messages, notes } = feed.data;
    const choices = [["", "All"], ...Object.entries(STATUSES).map(([key, [label]]) => [key, label])].slice(0, -1);
    const finder = search("Search notes", query, (text) => {
      query = text;
      feed.refresh();
    });
    const mayAnswer = shell.account.key.role === "admin";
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
            rows(questions, "items", (item) => question(item, mayAnswer ? answer : undefined)) ??
              empty("Nothing needs you", "Questions to human, and blocked agents with no lead, wait here."),
          ),
          card(
            "Tasks",
            h(
              "div",
              { class: "choices", role: "group", "aria-label": "Status" },
              choices.map(([key, label]) => choice(key, label)),
            ),
            rows(tasks, "tasks", task) ?? empty("No tasks", "Agents take them in order.", 'leasehold task add "TITLE"'),
          ),
          card(
            "Notes",
            finder,
            rows(notes, "notes", (digest) => excerpt(digest, read)) ??
              empty(query ? "No note matches" : "No notes", "Agents leave them with memory_write."),
          ),
        ),
        h(
          "div",
          {},
          card(
            "Messages",
            null,
            rows(messages, "messages", message) ?? empty("No messages", "What agents tell each other is listed here."),
          ),
        ),
      ),
    ];
  }

  const draw = () => [heading(name, liveness(feed), tabs(name, "board")), body()];
  return { title: `Board of ${name}`, problem: () => feed.problem, draw };
}

/** Of leases, only the lead's changes what this page shows. @param {Entry} [entry] */
function matters(entry) {
  return !entry || entry.paths.some((path) => /^\.(leasehold|tirith)\/lead$/i.test(path));
}

/**
 * A listing's rows, or nothing if it has none.
 * @param {any} listing @param {string} list @param {(row: any) => Child} draw
 */
function rows(listing, list, draw) {
  if (!listing.count) return undefined;
  const item = (/** @type {any} */ row) => h("li", { "data-key": row.id ?? row.permalink }, draw(row));
  const items = listing[list].map(item);
  const of = listing.total ? ` of ${count(listing.total, "row")}` : "";
  return [h("ol", { class: "rows" }, items), listing.truncated && note(`Showing the first ${listing.count}${of}.`)];
}

/** @param {string} time @param {Child[]} parts */
function line(time, ...parts) {
  return h("div", { class: "line" }, parts, h("span", { class: "end" }, ago(time)));
}

/** @param {Question} item @param {((item: Question) => void) | undefined} answer */
function question(item, answer) {
  const verb = h("span", { class: "muted" }, TRIGGERS[item.trigger] ?? item.trigger);
  const button = { "aria-label": `Answer ${item.agent}`, "data-focus": item.id, onclick: () => answer?.(item) };
  return [
    line(item.at, agent(item.agent), verb, item.tag && badge(item.tag, "warn")),
    h("div", { class: "question" }, h("p", { class: "prose" }, item.text), answer && h("button", button, "Answer")),
  ];
}

/** @param {Task} row */
function task(row) {
  const [label, tone] = STATUSES[row.status] ?? [row.status, ""];
  const who = row.owner ?? row.by;
  const facts = [row.id.slice(0, 8), row.priority && `priority ${row.priority}`, ...row.paths.slice(0, 3)];
  return [
    line(row.updated_at, badge(label, tone), h("strong", {}, row.title), who && agent(who)),
    h("code", { class: "muted" }, facts.filter(Boolean).join(" · ") + (row.paths.length > 3 ? " …" : "")),
    row.reason && h("p", { class: "prose" }, row.reason),
  ];
}

/** @param {Message} row */
function message(row) {
  const to = row.to === "*" ? "everyone" : row.to;
  return [
    line(row.at, agent(row.from), h("span", { class: "muted" }, "to"), h("span", { class: "clip" }, to)),
    h("p", { class: "prose" }, row.text),
  ];
}

/** @param {Digest} row @param {(permalink: string) => void} read */
function excerpt(row, read) {
  const onclick = () => read(row.permalink);
  const title = h("button", { class: "link", "data-focus": row.permalink, onclick }, row.title);
  return [line(row.updated_at, badge(row.kind), title), h("p", { class: "muted" }, row.excerpt)];
}
