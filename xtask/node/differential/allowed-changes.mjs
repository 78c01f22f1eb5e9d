// Every difference that the run allows. Each function turns what a client got directly into what it
// must get through the gateway, or removes from both what belongs to one hop.

/** @import { Client, Outcome, Server, Step, Transcript } from "./steps.mjs" */

/**
 * @typedef {object} Circumstances
 * @property {Client} client
 * @property {Server} server
 * @property {Step} step
 * @property {string} cwd The client's.
 * @property {boolean} hasThread
 * @property {boolean} isModernToLegacy
 */

/** Words of each entry under "What the gateway changes" in docs/protocol.md that is relied on here. */
export const ENTRIES = {
  hop: "progress tokens",
  names: "Names, URIs and schemas",
  paths: "workspace paths",
  modernToLegacy: "For a modern client of a legacy server",
  legacyToModern: "For a legacy client of a modern server",
  roots: "forward_roots",
};

/**
 * Entry `names`.
 * @type {(server: string, name: string) => string}
 */
export const exposedName = (server, name) => `${server}_${name}`;

/**
 * @param {Transcript["lists"]} direct
 * @param {Pick<Circumstances, "client" | "server" | "isModernToLegacy">} circumstances
 * @returns {Transcript["lists"]}
 */
export function expectedLists(direct, { client, server, isModernToLegacy }) {
  const { tools = [], prompts = [], ...others } = structuredClone(direct);
  // Entry `modernToLegacy`. That era's tools have no such member, so its SDK drops it.
  for (const tool of isModernToLegacy ? tools : []) {
    delete tool.execution;
  }
  // Entry `names`. An app's view calls its server's tools by their own names.
  const isApp = tools.some((tool) => tool._meta?.ui?.resourceUri);
  const forViews = (client.hasApps && isApp ? tools : [])
    .filter((tool) => tool._meta?.ui?.visibility?.includes("app") ?? true)
    .map(({ _meta, ...tool }) => ({
      ...tool,
      _meta: { ..._meta, ui: { ..._meta?.ui, visibility: ["app"] } },
    }));
  const exposed = (entry) => ({ ...entry, name: exposedName(server.name, entry.name) });
  return { ...others, tools: [...tools.map(exposed), ...forViews], prompts: prompts.map(exposed) };
}

/**
 * @param {Outcome} direct
 * @param {Outcome} relayed
 * @param {Circumstances} circumstances
 * @returns {[Outcome, Outcome]} The two, which must now be equal.
 */
export function comparable(direct, relayed, circumstances) {
  const { client, server, step, cwd, hasThread, isModernToLegacy } = circumstances;
  let [expected, actual] = [JSON.stringify(direct), JSON.stringify(relayed)];
  // Entry `paths`. The server named these files from its working directory.
  if (hasThread) {
    actual = actual.replaceAll("/mnt/user-data/workspace/", "");
  }
  // Entry `roots`. Directly, a file server swaps its own folder for the client's root.
  if (client.hasRoots && server.folder) {
    expected = expected.replaceAll(new RegExp(`${literal(cwd)}(?!/)`, "g"), () => server.folder);
  }
  [expected, actual] = [JSON.parse(expected), JSON.parse(actual)];

  // Entry `hop`.
  for (const question of [expected, actual].flatMap((outcome) => outcome.asked ?? [])) {
    const { progressToken: _, ...meta } = question._meta ?? {};
    question._meta = meta;
  }
  const isRead = step.method === "resources/read";
  // Entry `modernToLegacy`. These hints forbid caching.
  if (isModernToLegacy && isRead && expected.result) {
    Object.assign(expected.result, { ttlMs: 0, cacheScope: "private" });
  }
  // Entry `legacyToModern`. A server of both eras is modern to a client that cannot be asked.
  if (client.answersNothing && isRead && expected.error?.code === -32602) {
    expected.error.code = -32002;
    expected.error.message = expected.error.message.replace("-32602", "-32002");
  }
  return [expected, actual];
}

/** @type {(text: string) => string} */
const literal = (text) => text.replace(/[^\w/]/g, "\\$&");
