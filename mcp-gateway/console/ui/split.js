// A list beside the item that is chosen from it. A narrow window shows one or the other.

import { rememberQuery } from "../route.js";
import { h } from "./dom.js";
import { button } from "./parts.js";
import { walk } from "./pickers.js";

/** @import { Follow, Route } from "../route.js" */
/** @import { Child } from "./dom.js" */

/**
 * @param {AbortSignal} signal
 * @param {Child} filters
 * @param {(pane: HTMLElement, item: string, signal: AbortSignal) => void} showItem
 */
export function split(signal, filters, showItem) {
  const list = h("div.items");
  const pane = h("section.pane", { "aria-label": "Details", tabindex: -1 });
  const master = h("div.master", { onkeydown: walk }, h("div.filters", {}, filters), list);
  const element = h("div.split.card", {}, master, pane);
  let visit = new AbortController();
  /** @type {string | undefined} */
  let chosen;
  signal.addEventListener("abort", () => visit.abort());

  const choose = (/** @type {string} */ item) => {
    if (item === chosen) {
      return;
    }
    const [isFirst, left] = [chosen === undefined, list.querySelector("[aria-current]")];
    chosen = item;
    visit.abort();
    visit = new AbortController();
    element.classList.toggle("has-item", item !== "");
    pane.replaceChildren();
    showItem(pane, item, visit.signal);
    if (!isFirst) {
      /** @type {HTMLElement | null} */ (item ? pane : left)?.focus();
    }
  };
  pane.onkeydown = ({ key }) => {
    if (key === "Escape") {
      /** @type {HTMLElement | null} */ (list.querySelector("[aria-current]"))?.focus();
    }
  };
  /**
   * Shows the item that `first` names, and then that of each later route.
   * @param {Route} first
   * @param {Record<string, string>} filter Kept in the URL, whichever item is chosen.
   * @param {() => void} drawList
   * @returns {Follow}
   */
  const followFrom = (first, filter, drawList) => {
    const follow = (/** @type {Route} */ { item }) => {
      rememberQuery(filter);
      choose(item);
      drawList();
    };
    follow(first);
    return follow;
  };
  return { element, list, followFrom, isChosen: (/** @type {string} */ item) => item === chosen };
}

/**
 * @param {{key: string, href: string, isChosen: boolean}} link
 * @param {Child} title
 * @param {Child} aside
 * @param {Child} summary
 */
export function listItem({ key, href, isChosen }, title, aside, summary) {
  return h(
    "a.item",
    { key, href, "data-stop": true, "aria-current": isChosen || undefined },
    h("span.item-head", {}, title, aside),
    h("span.clipped.muted", {}, summary),
  );
}

/**
 * A button that leads nowhere stays, so that neither moves from under the pointer or the focus.
 * @param {string} position
 * @param {false | (() => unknown)} back
 * @param {false | (() => unknown)} forward
 */
export function pager(position, back, forward) {
  const step = (/** @type {string} */ label, /** @type {typeof back} */ turn) =>
    Object.assign(button(label, turn || (() => {})), { ariaDisabled: String(!turn) });
  const parts = [step("Previous", back), h("span", {}, position), step("Next", forward)];
  return (back || forward) && h("div.more", {}, parts);
}
