// Compares what a client saw through the gateway with what it saw directly.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { comparable, ENTRIES, expectedLists } from "./allowed-changes.mjs";
import { settings } from "./settings.mjs";

/** @import { Client, Outcome, Server, Step, Transcript } from "./steps.mjs" */

const EXCERPT_LENGTH = 240;
const SECTION = "What the gateway changes";

/** @returns {string[]} Each allowed change that the manual does not list. */
export function undocumentedChanges() {
  const manual = readFileSync(join(settings.checkout, "docs/protocol.md"), "utf8");
  const section = manual.split("\n## ").find((it) => it.startsWith(SECTION)) ?? "";
  return Object.values(ENTRIES)
    .filter((words) => !section.replace(/\s+/g, " ").includes(words))
    .map((words) => `"${SECTION}" in docs/protocol.md has no entry with "${words}"`);
}

/**
 * @param {Server[]} servers
 * @param {Transcript[]} direct One for each server.
 * @returns {string[]} Each step that did not do directly what it is there to do.
 */
export function failedSteps(servers, direct) {
  return servers.flatMap(({ name, steps }, index) =>
    steps.flatMap((step, number) => {
      const seen = JSON.stringify(direct[index].outcomes[number]);
      return step.shows.test(seen) ? [] : `${title(name, step)} lacks ${step.shows}: ${cut(seen)}`;
    }),
  );
}

/**
 * @param {Server[]} servers
 * @param {Transcript[]} direct One for each server.
 * @param {Transcript} relayed With the steps of all servers, in their order.
 * @param {{client: Client, cwd: string, hasThread: boolean}} caller
 * @returns {string[]} Each difference that is not allowed.
 */
export function compare(servers, direct, relayed, caller) {
  const found = [];
  if (relayed.revision !== caller.client.revision) {
    found.push(`the client spoke ${relayed.revision}, not ${caller.client.revision}`);
  }
  const lists = [];
  const outcomes = relayed.outcomes.values();
  for (const [index, server] of servers.entries()) {
    const isModernToLegacy = direct[index].revision !== relayed.revision;
    const circumstances = { ...caller, server, isModernToLegacy };
    lists.push(expectedLists(direct[index].lists, circumstances));
    for (const [number, step] of server.steps.entries()) {
      const pair = [direct[index].outcomes[number], outcomes.next().value];
      const [expected, actual] = comparable(...pair.map((it) => masked(it, step)), {
        ...circumstances,
        step,
      });
      const place = `${title(server.name, step)}: `;
      const haveSameFate = fate(expected) === fate(actual);
      found.push(...(haveSameFate ? differences : whole)(expected, actual, place));
    }
  }
  for (const [list, entries] of Object.entries(relayed.lists)) {
    const expected = lists.flatMap((it) => it[list]);
    found.push(...differences(byIdentity(expected), byIdentity(entries), `list of ${list}: `));
  }
  return found;
}

/** @type {(outcome: Outcome) => "error" | "tool error" | "result"} */
function fate({ error, result }) {
  if (error) {
    return "error";
  }
  return result.isError || result.is_error ? "tool error" : "result";
}

/**
 * @param {object[]} entries Of a list, whose order is the gateway's own.
 * @returns {Record<string, object[]>}
 */
function byIdentity(entries) {
  return Object.groupBy(entries, (entry) => entry.uri ?? entry.uriTemplate ?? entry.name);
}

/**
 * @param {Outcome} outcome
 * @param {Step} step
 * @returns {Outcome} A copy without what varies.
 */
function masked(outcome, { varies }) {
  return JSON.parse(JSON.stringify(outcome), (_, value) =>
    varies && typeof value === "string" ? value.replaceAll(varies, "VARIES") : value,
  );
}

/** @type {(direct: unknown, relayed: unknown, place: string) => string[]} */
function differences(direct, relayed, place) {
  const areContainers = [direct, relayed].every((it) => typeof it === "object" && it !== null);
  if (areContainers && Array.isArray(direct) === Array.isArray(relayed)) {
    const keys = new Set([...Object.keys(direct), ...Object.keys(relayed)]);
    return [...keys].flatMap((key) => differences(direct[key], relayed[key], `${place}/${key}`));
  }
  return direct === relayed ? [] : whole(direct, relayed, place);
}

/**
 * Shows two unequal values around the first place where their texts differ.
 * @type {(direct: unknown, relayed: unknown, place: string) => string[]}
 */
function whole(direct, relayed, place) {
  const [left, right] = [direct, relayed].map((it) => JSON.stringify(it) ?? "nothing");
  const same = left.split("").findIndex((letter, at) => letter !== right[at]);
  const from = Math.max(0, same - EXCERPT_LENGTH / 2);
  return [`${place}\n  direct:  ${cut(left, from)}\n  gateway: ${cut(right, from)}`];
}

/** @type {(server: string, step: Step) => string} */
function title(server, { params, needs }) {
  return `${server} ${params.name ?? params.uri}${needs === "view" ? " from its view" : ""}`;
}

/** @type {(text: string, from?: number) => string} */
function cut(text, from = 0) {
  const end = from + EXCERPT_LENGTH;
  return `${from > 0 ? "..." : ""}${text.slice(from, end)}${end < text.length ? "..." : ""}`;
}
