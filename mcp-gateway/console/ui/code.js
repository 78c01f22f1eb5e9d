// Text that is shown as it is, and copied.

import { h } from "./dom.js";
import { count } from "./format.js";
import { iconButton } from "./parts.js";
import { toast } from "./toast.js";

/** Laying out more would freeze the tab. */
const MAX_SHOWN_CHARS = 100_000;

/**
 * @param {string} label
 * @param {string} text
 * @param {number} [mostChars]
 */
export function codeBlock(label, text, mostChars = MAX_SHOWN_CHARS) {
  const hidden = text.length - mostChars;
  const props = { tabindex: 0, role: "group", "aria-label": label };
  return h(
    "div.code",
    { key: label },
    h("pre", props, text.slice(0, mostChars)),
    iconButton("copy", `Copy ${label}`, () => copy(text)),
    hidden > 0 && h("p.hint", {}, `${count(hidden, "more character")}; a copy has them all.`),
  );
}

/**
 * @param {string} label
 * @param {string} text
 */
export function foldedCode(label, text) {
  return h("details", { key: label }, h("summary", {}, label), codeBlock(label, text));
}

/** @param {string} text */
async function copy(text) {
  if (!navigator.clipboard) {
    throw new Error("This browser copies only over HTTPS or on loopback. Select the text instead.");
  }
  await navigator.clipboard.writeText(text);
  toast("Copied");
}
