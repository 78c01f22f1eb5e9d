// A short word on what has just happened, which a screen reader says too.

import { h } from "./dom.js";
import { icon } from "./icons.js";

const SECONDS = { good: 4, bad: 10 };
const MAX_SHOWN = 3;

export const toasts = h("div.toasts", { role: "status", popover: "manual" });

/**
 * @param {string} message
 * @param {"good" | "bad"} [tone]
 */
export function toast(message, tone = "good") {
  const shown = h("div.toast", { "data-tone": tone }, icon(tone), h("span", {}, message));
  // A dialog covers whatever was shown before it.
  if (document.querySelector("dialog")) {
    toasts.hidePopover();
  }
  toasts.showPopover();
  toasts.append(shown);
  if (toasts.childElementCount > MAX_SHOWN) {
    toasts.firstElementChild?.remove();
  }
  setTimeout(() => shown.remove(), SECONDS[tone] * 1000);
}
