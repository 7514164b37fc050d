// What an agent wants of a person, and the answer to it.

import { ask, field } from "../dialog.js";
import { h } from "../dom.js";
import { ago, shortId } from "../format.js";
import { agent, badge } from "./parts.js";

/** @import { Socket } from "../socket.js" */

/** @type {Record<string, string>} */
const TRIGGERS = { message_to_human: "asks", task_blocked: "is blocked", claims_refused: "is stuck" };

/** @param {Socket} socket @param {Question} item */
function answer(socket, item) {
  ask({
    title: `Answer ${item.agent}`,
    body: [
      h("p", { class: "prose", tabindex: 0 }, item.text),
      h("p", { class: "muted" }, `Question ${shortId(item.id)}`),
      field("Reply", h("textarea", { name: "reply", rows: 4 }), "Leave it empty to close this without a word."),
    ],
    action: "Send and close",
    submit: ({ reply }, request_id) => socket.call("escalation_answer", { id: item.id, reply, request_id }),
    refusals: { not_found: "Nothing was sent: this question has been closed since you opened it." },
  });
}

/** @param {Question} item @param {Socket | undefined} socket Of one who may answer. @param {Child} [where] */
export function question(item, socket, where) {
  const verb = h("span", { class: "muted" }, TRIGGERS[item.trigger] ?? item.trigger);
  const age = h("span", { class: "end" }, ago(item.at));
  const button = socket && { "aria-label": `Answer ${item.agent}`, "data-focus": item.id, onclick: () => answer(socket, item) };
  return [
    h("div", { class: "line" }, agent(item.agent), verb, item.tag && badge(item.tag, "warn"), where, age),
    h("div", { class: "question" }, h("p", { class: "prose" }, item.text), button && h("button", button, "Answer")),
  ];
}
