// What the driver does in each client scenario. The suite checks what reaches its server; the
// assertions here check what comes back.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";

/**
 * @typedef {import("@modelcontextprotocol/client").Client} Client
 * @typedef {object} Scenario
 * @property {(client: Client, context: object) => Promise<void>} run
 * @property {boolean} [needsServerRoute] Uses methods that only `/mcp/servers/{server}` relays.
 */

/** @type {Record<string, Scenario>} */
export const scenarios = {
  // Every `auth/` scenario; conformance-auth.mjs has what tells them apart.
  auth: {
    async run(client) {
      await listTools(client);
      assert.ok(await call(client, "scenario_test-tool", {}));
    },
  },
  initialize: { run: listTools },
  "request-metadata": { run: listTools },
  "sse-retry": { run: callEveryTool },
  "elicitation-sep1034-client-defaults": { run: callEveryTool },
  "sep-2322-client-request-state": { run: callEveryTool },
  tools_call: {
    async run(client) {
      await listTools(client);
      assert.match(await call(client, "add_numbers", { a: 19, b: 23 }), /\b42\b/);
    },
  },
  "http-standard-headers": {
    async run(client) {
      await callEveryTool(client);
      const { resources } = await client.listResources();
      await client.readResource({ uri: resources[0].uri });
      const { prompts } = await client.listPrompts();
      await client.getPrompt({ name: prompts[0].name });
    },
  },
  "http-custom-headers": {
    async run(client, { toolCalls }) {
      await listTools(client);
      for (const toolCall of toolCalls) {
        await call(client, toolCall.name, toolCall.arguments);
      }
    },
  },
  "http-invalid-tool-headers": {
    async run(client) {
      // Whatever is still listed gets called, so a bad tool that slips through is seen.
      for (const { name } of await listTools(client)) {
        await call(client, name, { region: "north" });
      }
    },
  },
  "json-schema-ref-no-deref": {
    async run(client) {
      const [tool] = await listTools(client);
      assert.match(tool.inputSchema.properties.profile.$ref, /^http:/);
    },
  },
  "json-schema-2020-12-preservation": {
    async run(client) {
      const tools = await listTools(client);
      const { inputSchema } = tools.find(({ name }) => name === "json_schema_2020_12_tool");
      await call(client, "json_schema_echo", { schema: inputSchema });
    },
  },
  "sep-2640-client-no-prefetch": { needsServerRoute: true, run: firstSkill },
  "sep-2640-client-verify-digest": skillIsRefusedFor("digest"),
  "sep-2640-client-verify-size": skillIsRefusedFor("size"),
  "sep-2640-client-verify-frontmatter": skillIsRefusedFor("frontmatter"),
};

/**
 * @param {Client} client
 * @returns {Promise<object[]>}
 */
async function listTools(client) {
  return (await client.listTools()).tools;
}

/**
 * @param {Client} client
 * @param {string} name
 * @param {object} args
 * @returns {Promise<string>} The text of a successful result.
 */
async function call(client, name, args) {
  const result = await client.callTool({ name, arguments: args });
  assert.ok(!result.isError, `${name} failed: ${JSON.stringify(result)}`);
  return result.content[0].text;
}

/**
 * @param {Client} client
 * @returns {Promise<void>}
 */
async function callEveryTool(client) {
  const tools = await listTools(client);
  assert.notEqual(tools.length, 0, "no tool was listed");
  for (const { name } of tools) {
    assert.ok(await call(client, name, {}), `${name} returned no text`);
  }
}

/**
 * @param {Client} client
 * @returns {Promise<object>}
 */
async function firstSkill(client) {
  const anything = {
    "~standard": { version: 1, vendor: "driver", validate: (value) => ({ value }) },
  };
  const { skills } = await client.request({ method: "skills/list", params: {} }, anything);
  assert.ok(skills?.length, "no skill was listed");
  return skills[0];
}

/**
 * Verifying a skill is the host's job. The gateway's is to hand over the entry and the file
 * untouched, so that the host finds exactly the flaw that the server planted.
 * @param {"size" | "digest" | "frontmatter"} planted
 * @returns {Scenario}
 */
function skillIsRefusedFor(planted) {
  return {
    needsServerRoute: true,
    async run(client) {
      const skill = await firstSkill(client);
      const entry = skill.resources.find(({ uri }) => uri === skill.uri);
      const [{ text }] = (await client.readResource({ uri: skill.uri })).contents;
      const holds = {
        size: Buffer.byteLength(text) === entry.size,
        digest: `sha256:${createHash("sha256").update(text).digest("hex")}` === entry.digest,
        frontmatter: Object.entries(skill.frontmatter).every(([key, value]) =>
          text.includes(`\n${key}: ${value}\n`),
        ),
      };
      assert.equal(
        Object.keys(holds).find((check) => !holds[check]),
        planted,
      );
    },
  };
}
