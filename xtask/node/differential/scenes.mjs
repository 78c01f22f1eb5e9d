// Which clients use which servers, and by which routes.

import { claudeCode } from "./claude-code.mjs";
import { PROJECT, REPOSITORY, servePage, writeProject } from "./project.mjs";
import { sdkClient } from "./sdk-clients.mjs";
import * as real from "./servers.mjs";

/** @import { Route } from "./gateway.mjs" */
/** @import { Client, Server } from "./steps.mjs" */

/**
 * @typedef {object} Scene One config, and who uses it.
 * @property {string} name
 * @property {string} cwd Of the gateway, and of the servers that a client starts itself.
 * @property {string} file The config's name.
 * @property {object} [gateway] The settings that are not the defaults.
 * @property {Server[]} servers
 * @property {Client[]} clients
 * @property {Route[]} routes
 */

/** @returns {Promise<Scene[]>} */
export async function prepareScenes() {
  writeProject();
  const fastMcp = await real.startFastMcp();
  return [
    {
      name: "project",
      cwd: PROJECT,
      file: "servers.json",
      // On a busy machine, seven children may not all start within the default.
      gateway: { limits: { first_list_wait_seconds: 45 } },
      servers: [
        real.app,
        fastMcp,
        real.filesystem(PROJECT, "./notes", "shopping.txt"),
        real.git("library"),
        real.playwright(await servePage()),
        real.pythonSdk,
        real.rmcp,
        real.time,
      ],
      clients: [sdkClient("legacy"), sdkClient("modern"), claudeCode],
      routes: ["http", "thread", "stdio"],
    },
    {
      // Only in a client's own file does a bare `.` stay the project when there is a thread.
      name: "dot",
      cwd: REPOSITORY,
      file: ".mcp.json",
      servers: [real.filesystem(REPOSITORY, ".", "poem.txt"), real.git(".")],
      clients: [sdkClient("legacy"), sdkClient("modern")],
      routes: ["http", "thread"],
    },
    {
      name: "apps",
      cwd: PROJECT,
      file: "apps.json",
      servers: [real.app, real.rmcp],
      clients: [sdkClient("legacy", { hasApps: true }), sdkClient("modern", { hasApps: true })],
      routes: ["http", "thread", "stdio"],
    },
    {
      // This client crosses the era bridge to servers that it would speak to in the legacy era.
      name: "bridge",
      cwd: PROJECT,
      file: "bridge.json",
      servers: [fastMcp, real.pythonSdk, real.rmcp],
      clients: [sdkClient("legacy", { answersNothing: true })],
      routes: ["http", "thread"],
    },
  ];
}
