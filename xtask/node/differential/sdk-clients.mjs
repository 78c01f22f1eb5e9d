// The official TypeScript SDKs as clients: 1.x for the legacy era, and 2.x for the modern one.

import * as sdk2 from "@modelcontextprotocol/client";
import { StdioClientTransport as Stdio2 } from "@modelcontextprotocol/client/stdio";
import { Client as Client1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as Stdio1 } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as Http1 } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import {
  CreateMessageRequestSchema,
  ElicitRequestSchema,
} from "@modelcontextprotocol/sdk/types.js";
import { ENVIRONMENT, openLog } from "./processes.mjs";
import { USER_ANSWER } from "./steps.mjs";

/** @import { Client, Connection, Outcome, Transcript } from "./steps.mjs" */

const IDENTITY = { name: "differential", version: "1" };
const QUESTIONS = { elicitation: { form: {} }, sampling: {} };
const APPS = {
  extensions: { "io.modelcontextprotocol/ui": { mimeTypes: ["text/html;profile=mcp-app"] } },
};
const ANSWERS = {
  elicitation: USER_ANSWER,
  sampling: {
    role: "assistant",
    model: "scripted",
    content: { type: "text", text: "Mostly harmless." },
  },
};

const SDKS = {
  legacy: {
    create: (capabilities) => new Client1(IDENTITY, { capabilities }),
    Http: Http1,
    Stdio: Stdio1,
    elicitation: ElicitRequestSchema,
    sampling: CreateMessageRequestSchema,
  },
  modern: {
    revision: "2026-07-28",
    create: (capabilities) =>
      new sdk2.Client(IDENTITY, { capabilities, versionNegotiation: { mode: "auto" } }),
    Http: sdk2.StreamableHTTPClientTransport,
    Stdio: Stdio2,
    elicitation: "elicitation/create",
    sampling: "sampling/createMessage",
  },
};

const METHODS = {
  "tools/call": "callTool",
  "resources/read": "readResource",
  "prompts/get": "getPrompt",
};

const LISTS = {
  tools: { capability: "tools", method: "listTools" },
  prompts: { capability: "prompts", method: "listPrompts" },
  resources: { capability: "resources", method: "listResources" },
  resourceTemplates: { capability: "resources", method: "listResourceTemplates" },
};

/**
 * @param {"legacy" | "modern"} era
 * @param {Pick<Client, "hasApps" | "answersNothing">} [options]
 * @returns {Client}
 */
export function sdkClient(era, { hasApps, answersNothing } = {}) {
  const capabilities = { ...(!answersNothing && QUESTIONS), ...(hasApps && APPS) };
  return {
    name: era,
    revision: SDKS[era].revision,
    hasApps,
    answersNothing,
    canTake: (step) => (step.era ?? era) === era && !(answersNothing && step.needs in QUESTIONS),
    run: (connections, cwd, label) =>
      Promise.all(connections.map((it) => use(SDKS[era], capabilities, it, cwd, label))),
  };
}

/**
 * @param {typeof SDKS.legacy | typeof SDKS.modern} sdk
 * @param {object} capabilities
 * @param {Connection} connection
 * @param {string} cwd
 * @param {string} label
 * @returns {Promise<Transcript>}
 */
async function use(sdk, capabilities, { entry, steps }, cwd, label) {
  const client = sdk.create(capabilities);
  const asked = [];
  for (const [kind, answer] of Object.entries(ANSWERS)) {
    if (capabilities[kind]) {
      client.setRequestHandler(sdk[kind], (request) => {
        asked.push(request.params);
        return answer;
      });
    }
  }
  const transport = entry.url
    ? new sdk.Http(new URL(entry.url), { requestInit: { headers: entry.headers } })
    : new sdk.Stdio({ ...entry, cwd, env: ENVIRONMENT, stderr: openLog(label) });
  try {
    await client.connect(transport);
    const lists = await readLists(client);
    const outcomes = [];
    for (const { method, params } of steps) {
      const outcome = await outcomeOf(client[METHODS[method]](params));
      outcomes.push({ ...outcome, asked: asked.splice(0) });
    }
    return { revision: client.getNegotiatedProtocolVersion?.(), lists, outcomes };
  } finally {
    await client.close();
  }
}

/**
 * @param {Client1 | sdk2.Client} client
 * @returns {Promise<Transcript["lists"]>}
 */
async function readLists(client) {
  const lists = {};
  for (const [list, { capability, method }] of Object.entries(LISTS)) {
    const isOffered = client.getServerCapabilities()[capability];
    lists[list] = isOffered ? (await client[method]())[list] : [];
  }
  return lists;
}

/**
 * @param {Promise<unknown>} request
 * @returns {Promise<Outcome>}
 */
function outcomeOf(request) {
  return request.then(
    (result) => ({ result }),
    ({ code, message, data }) => ({ error: { code, message, data } }),
  );
}
