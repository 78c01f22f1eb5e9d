// What a server's state means to an operator.

import { sentenceCase } from "../ui/format.js";
import { badge } from "../ui/parts.js";

/** @import { ServerStatus } from "../api.js" */

/** @type {Record<string, import("../ui/parts.js").Tone | undefined>} */
const TONES = {
  ready: "good",
  starting: "info",
  stalled: "warn",
  reconnecting: "warn",
  needs_login: "warn",
  failed: "bad",
};

/** @param {ServerStatus} status */
export function isDown({ state }) {
  return ["reconnecting", "needs_login", "failed"].includes(state);
}

/** @param {ServerStatus} status */
export function needsAttention(status) {
  if (status.state === "stalled") return true;
  return isDown(status) || status.warnings.length + status.changed_tools.length > 0;
}

/** @param {ServerStatus} status */
export function stateBadge({ state, download }) {
  return badge(sentenceCase(download ? "downloading" : state), TONES[state]);
}
