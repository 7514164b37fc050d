// Modal forms. They live outside the page, so live updates do not touch them.

import { PATIENCE_MS, Refusal, Unanswered, messageOf } from "./api.js";
import { h } from "./dom.js";

const STILL_WAITING = "The server has not answered yet, so it is not known whether this has happened.";
const UNKNOWN = "The server did not answer, so it is not known whether this has happened.";

/**
 * @param {object} form
 * @param {string} form.title
 * @param {Child} form.body
 * @param {string} form.action The label of the button that submits.
 * @param {boolean} [form.danger]
 * @param {(values: Record<string, string>, requestKey: string) => Promise<unknown>} [form.submit] What it throws is shown.
 * @param {Record<string, string>} [form.refusals] What to say in place of the server's message, by status.
 * @param {string} [form.ifUnknown] What to do when the outcome is unknown.
 * @returns {Promise<void>} Settles when the dialog has closed and its request has ended.
 */
export function ask({ title, body, action, danger, submit, refusals = {}, ifUnknown = "It is safe to try again." }) {
  /** @type {Promise<void> | undefined} */
  let pending;
  /** The same request has the same key, so that sending it again cannot act twice. @type {Map<string, string>} */
  const keys = new Map();
  const failure = h("p", { class: "failure", role: "alert" });
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const confirm = h("button", { class: danger ? "danger" : "primary" }, action);
  const actions = h("div", { class: "actions" }, submit && cancel, confirm);
  const form = h("form", { onsubmit }, h("h2", { id: "dialog-title" }, title), body, failure, actions);
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-labelledby": "dialog-title" }, form);
  dialog.addEventListener("cancel", (event) => cancel.disabled && event.preventDefault());

  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    pending ??= send().finally(() => (pending = undefined));
  }

  /** @param {boolean} isBusy */
  function showBusy(isBusy) {
    form.ariaBusy = confirm.ariaDisabled = String(isBusy);
    confirm.textContent = isBusy ? "Working…" : action;
    cancel.disabled = isBusy;
  }

  async function send() {
    const values = valuesOf(form);
    // Plain http has no `randomUUID`.
    const key = keys.get(JSON.stringify(values)) ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
    keys.set(JSON.stringify(values), key);
    failure.textContent = "";
    showBusy(true);
    const slow = setTimeout(() => {
      failure.textContent = STILL_WAITING;
      Object.assign(cancel, { disabled: false, textContent: "Close" });
    }, PATIENCE_MS);
    try {
      await submit?.(values, key);
      dialog.close();
    } catch (error) {
      const worded = error instanceof Refusal ? refusals[error.status] : undefined;
      failure.textContent = error instanceof Unanswered ? `${UNKNOWN} ${ifUnknown}` : (worded ?? messageOf(error));
    }
    clearTimeout(slow);
    showBusy(false);
  }

  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      // The button that opened it may have gone with its row.
      if (document.activeElement === document.body) document.querySelector("main")?.focus({ preventScroll: true });
      resolve(pending);
    };
  });
}

/** Shows all that is known of one thing. A fact with no value is left out. @param {string} title @param {[string, Child][]} facts */
export function inspect(title, facts) {
  const known = facts.filter(([, value]) => (Array.isArray(value) ? value.length : value));
  const rows = known.map(([label, value]) => [h("dt", {}, label), h("dd", {}, value)]);
  return ask({ title, body: h("dl", { class: "facts", tabindex: 0 }, rows), action: "Close" });
}

/** The field in which an admin says why a lease is broken. */
export function reasonField() {
  return field("Reason", h("input", { name: "reason", required: true, autocomplete: "off" }), "Shown to the holder.");
}

/** @param {HTMLFormElement} form @returns {Record<string, string>} */
export function valuesOf(form) {
  return Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value).trim()]));
}

/** @param {string} label @param {HTMLElement} control @param {string} [hint] */
export function field(label, control, hint) {
  return h("label", {}, h("span", {}, label), control, hint && h("small", {}, hint));
}
