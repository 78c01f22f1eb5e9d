// Audit records as a table, each of whose rows opens to show the rest.

import { api, queryString } from "../api.js";
import { Feed } from "../feeds.js";
import { pretty } from "../json.js";
import { hrefOf } from "../route.js";
import { codeBlock } from "../ui/code.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { clock, dateAndTime, duration, NONE, sentenceCase } from "../ui/format.js";
import { badge, facts, pending, table } from "../ui/parts.js";

/** @import { AuditRecord } from "../api.js" */

/** @type {[string, string][]} */
const COLUMNS = [
  ["Time", "time"],
  ["What", "name"],
  ["Server", "word.from-medium"],
  ["User", "word.from-wide"],
  ["Outcome", "state"],
  ["Took", "figure.from-medium"],
];
/** @type {Record<string, import("../ui/parts.js").Tone | undefined>} */
const TONES = { ok: "good", tool_error: "warn", error: "bad", denied: "bad" };

/**
 * @param {() => {limit: number, kind: string, server: string}} query
 * @returns {Feed<AuditRecord[]>}
 */
export function recordsFeed(query) {
  return new Feed(2, async () => {
    return (await api("GET", `audit${queryString(query())}`, { isExact: true })).records.map(plain);
  });
}

/**
 * Only the arguments need their exact digits.
 * @param {AuditRecord} record
 * @returns {AuditRecord}
 */
function plain(record) {
  return { ...record, duration_ms: JSON.parse(pretty(record.duration_ms ?? null)) };
}

/**
 * @param {{value?: AuditRecord[], error?: unknown}} records
 * @param {Element} ifNone
 */
export function recordsTable({ value, error }, ifNone) {
  if (!value) {
    return pending(error, "the calls");
  }
  return value.length > 0 ? table("Recent calls", COLUMNS, value.map(row)) : ifNone;
}

/** @param {AuditRecord} record */
function row(record) {
  const { action, target } = record;
  const opener = h(
    "button.opener.clipped",
    { type: "button", "data-stop": true, onclick: () => showRecord(record) },
    target && action !== "tools/call" && h("span.muted", {}, `${action} `),
    h("bdi", {}, target ?? action),
  );
  const cells = [
    h("time.muted", { datetime: record.at }, clock(Date.parse(record.at))),
    opener,
    h("span.clipped", {}, record.server ?? NONE),
    h("span.clipped", {}, record.user ?? NONE),
    outcomeBadge(record),
    duration(record.duration_ms),
  ];
  const filled = cells.map((cell, at) => h(`td.${COLUMNS[at][1]}`, {}, cell));
  return h("tr.linked", { key: record.sequence }, filled);
}

/** @param {AuditRecord} record */
function outcomeBadge({ outcome }) {
  return badge(outcome === "ok" ? "OK" : sentenceCase(outcome), TONES[outcome]);
}

/** @param {AuditRecord} record */
function showRecord(record) {
  const { server, detail, duration_ms } = record;
  const content = h(
    "div.stack",
    {},
    facts([
      ["Outcome", outcomeBadge(record)],
      ["Took", duration_ms !== null && duration(duration_ms)],
      ["Action", record.action],
      ["Server", server && h("a", { href: hrefOf("servers", server) }, server)],
      ["User", record.user],
      ["Thread", record.thread],
      ["Time", dateAndTime(record.at)],
    ]),
    detail && [h("h3", {}, "Detail"), codeBlock("the detail", detail)],
    record.arguments != null && [
      h("h3", {}, "Arguments"),
      codeBlock("the arguments", pretty(record.arguments)),
    ],
  );
  openDialog(record.target ?? record.action, () => content);
}
