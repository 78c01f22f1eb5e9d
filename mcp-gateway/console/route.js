// The page in the URL's fragment: `#/tools/NAME?server=wiki`.

import { queryString, segment } from "./api.js";

/**
 * @typedef {{page: string, item: string, query: URLSearchParams}} Route
 * @typedef {(route: Route) => void} Follow Shows another item of the same page.
 * @typedef {(root: HTMLElement, route: Route, signal: AbortSignal) => Follow | void} Page
 */

/** @returns {Route} */
export function currentRoute() {
  const [, page = "", item = "", query] = location.hash.match(/^#\/(\w*)\/?([^?]*)(.*)/) ?? [];
  // Unlike `decodeURIComponent`, this does not throw at a stray `%`.
  const decoded = new URLSearchParams(`item=${item}`).get("item") ?? "";
  return { page, item: decoded, query: new URLSearchParams(query) };
}

/**
 * @param {string} page
 * @param {string} [item]
 * @param {Record<string, string>} [query]
 */
export function hrefOf(page, item = "", query = {}) {
  return `#/${page}${item && `/${segment(item)}`}${queryString(query)}`;
}

/** @param {Record<string, string>} query Kept for a reload and for Back, with no new history. */
export function rememberQuery(query) {
  const { page, item } = currentRoute();
  history.replaceState(null, "", hrefOf(page, item, query));
}
