// Modal forms. They live outside the page, so live updates do not touch them.

import { messageOf } from "./api.js";
import { h } from "./dom.js";

/**
 * @param {object} form
 * @param {string} form.title
 * @param {Child} form.body
 * @param {string} form.action The label of the button that submits.
 * @param {boolean} [form.danger]
 * @param {(values: Record<string, string>) => Promise<unknown>} [form.submit] What it throws is shown.
 * @returns {Promise<void>} Settles when the dialog has closed.
 */
export function ask({ title, body, action, danger, submit }) {
  let isBusy = false;
  const failure = h("p", { class: "failure", role: "alert" });
  const form = h(
    "form",
    { onsubmit },
    h("h2", { id: "dialog-title" }, title),
    body,
    failure,
    h(
      "div",
      { class: "actions" },
      submit && h("button", { type: "button", onclick: () => dialog.close() }, "Cancel"),
      h("button", { class: danger ? "danger" : "primary" }, action),
    ),
  );
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-labelledby": "dialog-title" }, form);

  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    try {
      await submit?.(valuesOf(form));
      dialog.close();
    } catch (error) {
      failure.textContent = messageOf(error);
    }
    isBusy = false;
  }

  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      // The button that opened it may have gone with its row.
      if (document.activeElement === document.body) document.querySelector("main")?.focus({ preventScroll: true });
      resolve();
    };
  });
}

/** @param {HTMLFormElement} form @returns {Record<string, string>} */
export function valuesOf(form) {
  return Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value).trim()]));
}

/** @param {string} label @param {HTMLElement} control @param {string} [hint] */
export function field(label, control, hint) {
  return h("label", {}, h("span", {}, label), control, hint && h("small", {}, hint));
}
