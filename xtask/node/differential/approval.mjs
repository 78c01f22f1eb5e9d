// Claude Code behind tool search, with a model that tries to write a file through the wrappers.

import assert from "node:assert/strict";
import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { converse } from "./claude-code.mjs";
import { Gateway } from "./gateway.mjs";
import { filesystem } from "./servers.mjs";
import { settings } from "./settings.mjs";

/** @type {{name: string, answer?: object, says: RegExp}[]} What the user does, and the model is told. */
export const USERS = [
  { name: "absent", says: /needs a person's approval, and was not run/ },
  { name: "declines", answer: { action: "decline" }, says: /a person denied it/ },
  { name: "accepts", answer: { action: "accept", content: {} }, says: /Successfully wrote/ },
];

/**
 * Claude Code is told to deny the tool under its own name, and may use both wrappers.
 * @param {(typeof USERS)[number]} user
 * @param {import("./gateway.mjs").Route} route
 * @param {string} label
 * @returns {Promise<void>}
 */
export async function writeThroughWrappers({ name, answer, says }, route, label) {
  const cwd = join(settings.directory, label);
  mkdirSync(cwd);
  const gateway = new Gateway({
    name: label,
    cwd,
    file: "servers.json",
    servers: [filesystem(cwd, ".", "")],
    gateway: { tool_search: { enabled: true }, limits: { first_list_wait_seconds: 45 } },
  });
  /** @type {(tool: string, input: object) => {name: string, input: object}} */
  const call = (tool, input) => ({ name: `mcp__gateway__${tool}`, input });
  /** @type {(file: string) => object} */
  const write = (file) => ({
    name: "filesystem_write_file",
    arguments: { path: join(cwd, file), content: "x" },
  });
  const calls = [
    call("tool_search", { query: "select:filesystem_write_file" }),
    call("tool_call_read_only", { name: "filesystem_list_directory", arguments: { path: cwd } }),
    call("tool_call_read_only", write("smuggled")),
    call("tool_call", write("written")),
  ];
  try {
    const connections = [{ name: "gateway", entry: await gateway.entry(route, label) }];
    const forbidden = ["mcp__gateway__filesystem_write_file"];
    const { results } = await converse(connections, calls, { cwd, label, answer, forbidden });
    const expected = [/destructiveHint\W+true/, /servers\.json/, /not marked read-only/, says];
    for (const [index, pattern] of expected.entries()) {
      assert.match(JSON.stringify(results[index].content), pattern);
    }
  } finally {
    await gateway.stop();
  }
  const exists = ["smuggled", "written"].map((file) => existsSync(join(cwd, file)));
  assert.deepEqual(exists, [false, name === "accepts"]);
}
