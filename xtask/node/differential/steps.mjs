// What a client does, and what it saw.

/**
 * @typedef {object} Step
 * @property {"tools/call" | "resources/read" | "prompts/get"} method
 * @property {{name?: string, uri?: string, arguments?: object}} params With the server's own names.
 * @property {RegExp} shows What the direct outcome must have, so that two failures are no match.
 * @property {RegExp} [varies] Text that differs between two direct runs.
 * @property {"legacy"} [era] Only a client of this era gets a result directly.
 * @property {"elicitation" | "sampling" | "view"} [needs] What the client must have for it.
 */

/**
 * @typedef {object} Server
 * @property {string} name
 * @property {{command: string, args: string[]} | {type: "http", url: string}} entry
 * @property {string} [folder] What a file server may read, unless it is given roots.
 * @property {Step[]} steps
 */

/**
 * @typedef {object} Outcome
 * @property {unknown} [result]
 * @property {{code?: number, message: string, data?: unknown}} [error]
 * @property {object[]} [asked] The params of the questions that the client was asked meanwhile.
 */

/**
 * @typedef {object} Transcript What a client saw over one connection.
 * @property {string} [revision] Only the modern SDK tells.
 * @property {Record<string, object[]>} lists
 * @property {Outcome[]} outcomes One for each step.
 */

/**
 * @typedef {object} Connection
 * @property {string} name
 * @property {object} entry As in `mcpServers`.
 * @property {Step[]} steps
 */

/**
 * @typedef {object} Client
 * @property {string} name
 * @property {string} [revision] What its transcript of the gateway must say.
 * @property {boolean} [answersNothing] Whether it declares no elicitation, sampling or roots.
 * @property {boolean} [hasRoots] Whether it gives its working directory as a root.
 * @property {boolean} [hasApps] Whether it declares the MCP Apps extension.
 * @property {(step: Step) => boolean} canTake
 * @property {(connections: Connection[], cwd: string, label: string) => Promise<Transcript[]>} run
 */

/** What every client answers to an elicitation. */
export const USER_ANSWER = { action: "accept", content: { name: "Ada Quill" } };

/**
 * @param {string} name
 * @param {object} args
 * @param {RegExp} shows
 * @param {Partial<Step>} [more]
 * @returns {Step}
 */
export function call(name, args, shows, more) {
  return { method: "tools/call", params: { name, arguments: args }, shows, ...more };
}

/**
 * @param {string} uri
 * @param {RegExp} shows
 * @returns {Step}
 */
export function read(uri, shows) {
  return { method: "resources/read", params: { uri }, shows };
}

/**
 * @param {string} name
 * @param {object} args
 * @param {RegExp} shows
 * @returns {Step}
 */
export function prompt(name, args, shows) {
  return { method: "prompts/get", params: { name, arguments: args }, shows };
}
