// Modal dialogs. The browser keeps the focus inside one, and gives it back afterwards.

import { form } from "../forms/field.js";
import { h } from "./dom.js";
import { button, iconButton, submitButton } from "./parts.js";

/**
 * @param {string} title
 * @param {(close: () => void) => import("./dom.js").Child} content
 */
export function openDialog(title, content) {
  /** @type {() => void} */
  const close = () => dialog.close();
  const head = h("div.section-head", {}, h("h2", {}, title), iconButton("close", "Close", close));
  const dialog = h("dialog", { "aria-label": title }, head, content(close));
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
  const first = ":is(input:not([type=radio]), textarea, a, .button)";
  /** @type {HTMLElement | null} */ (dialog.querySelector(first))?.focus();
}

/**
 * Asks before something that cannot be undone.
 * @param {string} title
 * @param {string} consequence
 * @param {string} verb
 * @param {() => Promise<unknown>} work
 */
export function confirmThen(title, consequence, verb, work) {
  openDialog(title, (close) =>
    form(
      () => work().then(close),
      [h("p", {}, consequence)],
      [button("Keep it", close), submitButton(verb, "danger")],
    ),
  );
}
