// One object, edited in a form or as JSON. What was entered in one carries over to the other.

import { messageOf } from "../http.js";
import { isObject, parseExactly, pretty } from "../json.js";
import { h } from "../ui/dom.js";
import { segments } from "../ui/pickers.js";
import { field, Mistake, textArea } from "./field.js";

/**
 * @template T
 * @typedef {object} Editor
 * @property {HTMLElement} element
 * @property {(isFinal: boolean) => T} read Throws a {@link Mistake}. Only a final reading minds
 *   what is missing.
 */

/** @typedef {Record<string, any>} Members */

/**
 * @param {string} title
 * @param {Members | undefined} initial
 * @param {(value: Members | undefined) => Editor<Members>} makeForm
 * @param {string} [jsonHint]
 * @returns {Editor<Members>}
 */
export function formOrJson(title, initial, makeForm, jsonHint) {
  let editor = makeForm(initial);
  const change = (/** @type {string} */ mode) => {
    try {
      const value = editor.read(false);
      const next = mode === "form" ? makeForm(value) : objectAsJson(title, value, jsonHint);
      editor.element.replaceWith(next.element);
      editor = next;
    } catch (error) {
      if (!(error instanceof Mistake)) {
        throw error;
      }
      error.show();
      return false;
    }
  };
  /** @type {[string, string][]} */
  const modes = [
    ["form", "Form"],
    ["json", "JSON"],
  ];
  const head = h("div.spread", {}, h("h3", {}, title), segments("Edit as", modes, "form", change));
  return {
    element: h("div.stack", {}, head, editor.element),
    read: (isFinal) => editor.read(isFinal),
  };
}

/**
 * @param {string} title
 * @param {Members} value
 * @param {string} [hint]
 * @returns {Editor<Members>}
 */
function objectAsJson(title, value, hint) {
  const control = textArea(pretty(value), { rows: 10, class: "mono tall" });
  const read = () => {
    const parsed = jsonIn(control) ?? {};
    if (!isObject(parsed)) {
      throw new Mistake(control, "This must be a JSON object.");
    }
    return parsed;
  };
  return { element: field(h("span.unseen", {}, `${title} as JSON`), control, hint), read };
}

/**
 * @param {HTMLTextAreaElement} control
 * @returns {unknown} Undefined if it is blank.
 */
export function jsonIn(control) {
  try {
    return control.value.trim() ? parseExactly(control.value) : undefined;
  } catch (error) {
    throw new Mistake(control, `This is not JSON: ${messageOf(error)}`);
  }
}
