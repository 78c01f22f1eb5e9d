// What is particular to a server that is a process: its sandbox and its log.

import { api, queryString } from "../api.js";
import { Feed, overview } from "../feeds.js";
import { codeBlock } from "../ui/code.js";
import { h } from "../ui/dom.js";
import { badge, notice, section } from "../ui/parts.js";

/** @import { ServerStatus } from "../api.js" */

/** What is left of a terminal's colours once the gateway has taken out control characters. */
const COLOUR_CODES = /\[\d{1,2}(;\d{1,3})*m(?![a-z]?\])/g;
const MAX_LOG_CHARS = 100_000;

/**
 * @param {string} server
 * @returns {Feed<{text: string}>}
 */
export function logFeed(server) {
  return new Feed(1.5, async () => {
    const transport = overview.value?.servers.get(server)?.transport ?? "stdio";
    return transport === "stdio"
      ? api("GET", `console/log${queryString({ server })}`)
      : { text: "" };
  });
}

/**
 * @param {ServerStatus} status
 * @param {string} [log] A gateway with no config file keeps none.
 */
export function processSections(status, log) {
  return (
    status.transport === "stdio" && [sandboxSection(status), logSection(log || status.stderr_tail)]
  );
}

/** @param {ServerStatus} status */
function sandboxSection({ sandbox, sandbox_refusals: refusals, enabled, state }) {
  const none = `It can do all that the gateway's user can. Add "sandbox": true to its entry to confine it.`;
  const refused = refusals.length > 0 && notice("warn", "It was refused", refusals.join("\n"));
  const isKnown = sandbox || (enabled && state !== "failed");
  return (
    isKnown &&
    section(
      "Sandbox",
      sandbox ? badge("Enforced", "good") : badge("None"),
      h("div.stack.padded", {}, h("p.prose", {}, sandbox ?? none), refused),
    )
  );
}

/** @param {string} log */
function logSection(log) {
  const text = log.replace(COLOUR_CODES, "").trimEnd().slice(-MAX_LOG_CHARS);
  const body = text
    ? h("div.tail", {}, codeBlock("the end of stderr", text))
    : h("p.muted.padded", {}, "It has written nothing.");
  return section("Standard error", null, body);
}
