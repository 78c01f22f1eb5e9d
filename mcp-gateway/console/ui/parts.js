// The small pieces that every page is made of.

import { messageOf } from "../http.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { toast } from "./toast.js";

/**
 * @import { Child } from "./dom.js"
 * @import { IconName } from "./icons.js"
 * @typedef {"good" | "warn" | "bad" | "info"} Tone
 */

export function brand() {
  const mark = h("img", { src: "console/icon.svg", alt: "", width: 24, height: 24 });
  return h("div.brand", {}, mark, h("span", {}, "mcp-gateway"));
}

/**
 * @param {Child} title
 * @param {Child} summary
 * @param {...Child} actions
 */
export function pageHead(title, summary, ...actions) {
  const words = h("div", {}, h("h1", { tabindex: -1 }, title), h("p.muted", {}, summary));
  return h("div.page-head", {}, words, h("div.row", {}, ...actions));
}

/**
 * @param {string} title
 * @param {Child} aside
 * @param {...Child} content
 */
export function section(title, aside, ...content) {
  const head = h("div.section-head", {}, h("h2", {}, title), aside);
  return h("section.card", { key: title, "aria-label": title }, head, ...content);
}

/**
 * Runs `work` with `control` marked busy, unless it is already. Disabling it would lose the focus.
 * @param {Element} control
 * @param {() => unknown} work
 */
export async function whileBusy(control, work) {
  if (control.ariaBusy) {
    return;
  }
  control.ariaBusy = "true";
  try {
    await work();
  } finally {
    control.ariaBusy = null;
  }
}

/**
 * @param {() => unknown} work
 * @returns {(event: Event & {currentTarget: Element}) => void} A handler that reports a failure.
 */
export function action(work) {
  return ({ currentTarget }) =>
    void whileBusy(currentTarget, work).catch((error) => toast(messageOf(error), "bad"));
}

/**
 * @param {string} label
 * @param {() => unknown} work
 * @param {{look?: "primary" | "danger" | "quiet", symbol?: IconName}} [options]
 */
export function button(label, work, { look, symbol } = {}) {
  const props = { type: "button", key: label, "data-look": look, onclick: action(work) };
  return h("button.button", props, symbol && icon(symbol), label);
}

/**
 * @param {string} label
 * @param {"primary" | "danger"} [look]
 */
export function submitButton(label, look = "primary") {
  return h("button.button", { type: "submit", "data-look": look }, label);
}

/**
 * @param {IconName} symbol
 * @param {string} label
 * @param {() => unknown} work
 */
export function iconButton(symbol, label, work) {
  const props = { type: "button", "aria-label": label, title: label, onclick: action(work) };
  return h("button.icon-button", props, icon(symbol));
}

/**
 * @param {string} href
 * @param {string} label
 */
export function backLink(href, label) {
  return h("a.back", { href }, icon("back"), label);
}

/**
 * @param {string} label
 * @param {Tone} [tone]
 */
export function badge(label, tone) {
  return h("span.badge", { "data-tone": tone }, label);
}

/**
 * @param {Tone} tone
 * @param {string} title
 * @param {string | null} [detail] In the gateway's or a server's own words.
 * @param {...Child} more
 */
export function notice(tone, title, detail, ...more) {
  const words = [h("strong", {}, title), detail && h("p.verbatim", {}, detail)];
  const props = { "data-tone": tone, role: tone === "bad" ? "alert" : undefined };
  return h("div.notice", props, icon(tone), h("div", {}, words, ...more));
}

/**
 * @param {IconName} symbol
 * @param {string} title
 * @param {Child} advice
 * @param {...Child} actions
 */
export function empty(symbol, title, advice, ...actions) {
  return h("div.empty", {}, icon(symbol), h("strong", {}, title), h("p", {}, advice), ...actions);
}

/**
 * What stands in for data that has not arrived.
 * @param {unknown} error
 * @param {string} what
 */
export function pending(error, what) {
  if (error !== undefined) {
    return empty("bad", `Cannot load ${what}`, messageOf(error));
  }
  const bars = [h("i"), h("i"), h("i")];
  return h("div.loading", { role: "status", "aria-label": `Loading ${what}` }, bars);
}

/** @param {[string, Child][]} pairs Those with no value are left out. */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value || value === 0);
  const item = (/** @type {[string, Child]} */ [term, value]) =>
    h("div", { key: term }, h("dt", {}, term), h("dd", {}, value));
  return h("dl.facts", {}, given.map(item));
}

/**
 * @param {string} label
 * @param {[string, string][]} columns Each a heading, and the classes of its cells.
 * @param {Child} rows
 */
export function table(label, columns, rows) {
  const heads = columns.map(([name, classes]) => h(`th.${classes}`, { scope: "col" }, name));
  const head = h("thead", {}, h("tr", {}, heads));
  return h("table", { "aria-label": label }, head, h("tbody", {}, rows));
}
