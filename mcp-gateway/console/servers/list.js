// Every server at a glance.

import { overview, stats } from "../feeds.js";
import { hrefOf, rememberQuery } from "../route.js";
import { sparkline } from "../ui/chart.js";
import { h, patch } from "../ui/dom.js";
import { count, duration, NONE, number } from "../ui/format.js";
import { button, empty, pageHead, pending, table } from "../ui/parts.js";
import { searchBox, segments, walk } from "../ui/pickers.js";
import { enabledSwitch } from "./changes.js";
import { addServer } from "./editor.js";
import { isDown, needsAttention, stateBadge } from "./state.js";
import { slotsOf, trafficCharts } from "./traffic.js";

/** @import { ServerStatus } from "../api.js" */

const PAGE = 100;
/** @type {[string, string][]} */
const VIEWS = [
  ["", "All"],
  ["attention", "Needs attention"],
  ["off", "Off"],
];
/** @type {[string, string][]} */
const COLUMNS = [
  ["Server", "name"],
  ["State", "state"],
  ["Tools", "figure.from-medium"],
  ["Last 5 minutes", "trend.from-wide"],
  ["Calls", "figure.from-medium"],
  ["Errors", "figure.from-wide"],
  ["p95", "figure.from-wide"],
  ["On", "toggle"],
];

/** @type {import("../route.js").Page} */
export function serversPage(root, { query }, signal) {
  const filter = { q: query.get("q") ?? "", view: query.get("view") ?? "" };
  let limit = PAGE;
  const narrow = (/** @type {Partial<typeof filter>} */ change) => {
    rememberQuery(Object.assign(filter, change));
    draw();
  };
  const [summary, rows, charts] = [h("span"), h("div"), trafficCharts(signal)];
  const filters = h(
    "div.filters",
    {},
    searchBox("Filter servers", filter.q, (q) => narrow({ q })),
    segments("Show", VIEWS, filter.view, (view) => narrow({ view })),
  );
  const add = () => button("Add server", addServer, { look: "primary", symbol: "add" });
  root.append(pageHead("Servers", summary, add()), charts);
  root.append(h("div.card", { onkeydown: walk }, filters, rows));

  const showMore = () => {
    limit += PAGE;
    draw();
  };
  const draw = () => {
    const all = [...(overview.value?.servers ?? [])];
    charts.hidden = filters.hidden = overview.value?.servers.size === 0;
    patch(summary, overview.value ? summaryOf(all.map(([, status]) => status)) : "Loading…");
    const found = all.filter(([name, status]) => passes(name, status, filter));
    if (!overview.value) {
      patch(rows, pending(overview.error, "the servers"));
    } else if (all.length === 0) {
      const advice = "Add one here or to the config file. Its tools reach your clients at once.";
      patch(rows, empty("servers", "No servers yet", advice, add()));
    } else if (found.length === 0) {
      patch(rows, empty("search", "No server matches", "Change the filter to see more."));
    } else {
      const rest = found.length - limit;
      const more = [`${count(rest, "more server")}`, button("Show more", showMore)];
      const shown = found.slice(0, limit).map(([name, status]) => row(name, status));
      patch(rows, table("Servers", COLUMNS, shown), rest > 0 && h("div.more", {}, more));
    }
  };
  overview.watch(signal, draw);
  stats.watch(signal, draw);
}

/**
 * @param {string} name
 * @param {ServerStatus} status
 * @param {{q: string, view: string}} filter
 */
function passes(name, status, { q, view }) {
  const isInView =
    view === "off" ? !status.enabled : view !== "attention" || needsAttention(status);
  return isInView && name.toLowerCase().includes(q.trim().toLowerCase());
}

/** @param {ServerStatus[]} all */
function summaryOf(all) {
  const tools = all.reduce((sum, { tools }) => sum + tools, 0);
  const [down, off] = [all.filter(isDown).length, all.filter(({ enabled }) => !enabled).length];
  const parts = [count(all.length, "server"), down && `${down} down`, off && `${off} off`];
  return [...parts, count(tools, "tool")].filter(Boolean).join(" · ");
}

/**
 * @param {string} name
 * @param {ServerStatus} status
 */
function row(name, status) {
  const traffic = stats.value?.servers.get(name);
  const slots = stats.value && traffic?.points.length ? slotsOf(stats.value, [traffic]) : [];
  const [calls, errors] = [slots.map((slot) => slot.calls), slots.map((slot) => slot.errors)];
  const link = h("a.clipped", { href: hrefOf("servers", name), "data-stop": true }, name);
  const figure = (/** @type {number | undefined} */ value) => (value ? number(value) : NONE);
  const cells = [
    [link, remark(status)],
    stateBadge(status),
    figure(status.tools),
    sparkline(calls, errors),
    figure(traffic?.calls),
    h("span", { "data-tone": traffic?.errors ? "bad" : undefined }, figure(traffic?.errors)),
    duration(traffic?.points.at(-1)?.p95_ms),
    enabledSwitch(name, status.enabled),
  ];
  const filled = cells.map((cell, at) => h(`td.${COLUMNS[at][1]}`, {}, cell));
  return h("tr.linked", { key: name }, filled);
}

/** @param {ServerStatus} status The one thing most worth knowing of it. */
function remark(status) {
  const { error, warnings, changed_tools, transport, protocol_version } = status;
  if (isDown(status) && error) {
    return h("span.clipped.muted", {}, error);
  }
  const worry = changed_tools.length
    ? `${count(changed_tools.length, "changed tool")} to approve`
    : warnings.length > 0 && count(warnings.length, "warning");
  return h(
    "span.clipped.muted",
    {},
    [transport, protocol_version].filter(Boolean).join(" · "),
    worry && [" · ", h("span", { "data-tone": "warn" }, worry)],
  );
}
