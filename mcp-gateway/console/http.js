// One request to the gateway. Paths are relative, so that a proxy may put it under a prefix.

import { parseExactly } from "./json.js";

const PATIENCE_MS = 30_000;

export class HttpError extends Error {
  /**
   * @param {number} status Zero if there was no reply.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * @typedef {object} Sending
 * @property {string | null} [token]
 * @property {unknown} [body]
 * @property {AbortSignal} [signal] Takes the place of the time limit.
 * @property {boolean} [isExact] Whether the reply holds someone's data, whose numbers must not round.
 */

/**
 * @param {string} method
 * @param {string} path
 * @param {Sending} sending
 * @returns {Promise<any>}
 */
export async function send(method, path, { token, body, signal, isExact }) {
  const headers = new Headers(token ? { authorization: `Bearer ${token}` } : {});
  if (body !== undefined) {
    headers.set("content-type", "application/json");
  }
  let response;
  let text;
  try {
    response = await fetch(path, {
      method,
      headers,
      body: JSON.stringify(body),
      cache: "no-store",
      signal: signal ?? AbortSignal.timeout(PATIENCE_MS),
    });
    text = await response.text();
  } catch {
    throw new HttpError(0, "The gateway does not answer");
  }
  if (!response.ok) {
    throw new HttpError(response.status, detailIn(text) ?? `HTTP status ${response.status}`);
  }
  return isExact ? parseExactly(text) : JSON.parse(text);
}

/**
 * @param {string} text A proxy's error page is no JSON.
 * @returns {string | undefined}
 */
function detailIn(text) {
  try {
    const { detail, error } = JSON.parse(text);
    return detail ?? error.message;
  } catch {
    return undefined;
  }
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}
