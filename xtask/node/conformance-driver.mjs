// The "client" that the conformance suite starts. The scenario's server judges the gateway: this
// driver makes that server the gateway's only upstream, then uses the gateway as a host would.
//
// The suite appends the server's URL to the command. cargo xtask sets DRIVER_ERA (the era that the
// driver speaks to the gateway), DRIVER_DIRECTORY and DRIVER_GATEWAY. Without a gateway the driver
// talks to the server itself, which tests the driver.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { authEntry, runAuth } from "./conformance-auth.mjs";
import { scenarios } from "./conformance-scenarios.mjs";

const { DRIVER_ERA, DRIVER_DIRECTORY, DRIVER_GATEWAY } = process.env;
const { MCP_CONFORMANCE_SCENARIO, MCP_CONFORMANCE_CONTEXT } = process.env;
const UPSTREAM = "scenario";
// Under the suite's own limit, which would end only the shell around this process.
const DEADLINE_MS = 25_000;

const isAuth = MCP_CONFORMANCE_SCENARIO.startsWith("auth/");
const scenario = scenarios[isAuth ? "auth" : MCP_CONFORMANCE_SCENARIO];
if (!scenario) {
  throw new Error(`the driver has no steps for the scenario ${MCP_CONFORMANCE_SCENARIO}`);
}
setTimeout(() => {
  throw new Error(`the scenario took over ${DEADLINE_MS} ms`);
}, DEADLINE_MS).unref();

const upstreamUrl = process.argv.at(-1);
const context = JSON.parse(MCP_CONFORMANCE_CONTEXT ?? "{}");
if (isAuth) {
  const places = configure(authEntry(MCP_CONFORMANCE_SCENARIO, context));
  const login = [DRIVER_GATEWAY, "login", UPSTREAM, ...places];
  await runAuth(MCP_CONFORMANCE_SCENARIO, login, () => driveThroughGateway(places));
} else if (DRIVER_GATEWAY) {
  await driveThroughGateway(configure({ tool_name_prefix: false }));
} else {
  await drive(upstreamUrl);
}
console.log("finished");

/**
 * The upstream's era is left for the gateway to find out, as it is for a user.
 * @param {object} keys More of the upstream's entry.
 * @returns {string[]} The options that name the config and the data directory.
 */
function configure(keys) {
  const config = join(DRIVER_DIRECTORY, "config.json");
  const mcpServers = { [UPSTREAM]: { url: upstreamUrl, type: "http", ...keys } };
  writeFileSync(config, JSON.stringify({ mcpServers }));
  return ["--config", config, "--data-dir", join(DRIVER_DIRECTORY, "data")];
}

/**
 * @param {string[]} places
 * @returns {Promise<void>}
 */
async function driveThroughGateway(places) {
  const args = ["serve", "--listen", "127.0.0.1:0", ...places];
  const gateway = spawn(DRIVER_GATEWAY, args, { stdio: ["ignore", "pipe", "inherit"] });
  process.on("exit", () => gateway.kill("SIGKILL"));
  const exited = once(gateway, "exit");
  try {
    const url = await announcedUrl(gateway);
    await drive(scenario.needsServerRoute ? `${url}/servers/${UPSTREAM}` : url);
  } finally {
    gateway.kill("SIGTERM");
    await exited;
  }
}

/**
 * @param {import("node:child_process").ChildProcess} gateway
 * @returns {Promise<string>}
 */
function announcedUrl(gateway) {
  return new Promise((resolve, reject) => {
    createInterface(gateway.stdout)
      .once("line", (line) => resolve(line.replace("Listening on ", "")))
      .once("close", () => reject(new Error("the gateway ended before it listened")));
  });
}

/**
 * @param {string} url
 * @returns {Promise<void>}
 */
async function drive(url) {
  const client = new Client(
    { name: "conformance-driver", version: "1" },
    {
      capabilities: { elicitation: { form: { applyDefaults: true } } },
      versionNegotiation: { mode: DRIVER_ERA === "legacy" ? "legacy" : { pin: "2026-07-28" } },
    },
  );
  client.setRequestHandler("elicitation/create", ({ params }) => ({
    action: "accept",
    content: "confirmed" in params.requestedSchema.properties ? { confirmed: true } : {},
  }));
  await client.connect(new StreamableHTTPClientTransport(new URL(url)));
  try {
    await scenario.run(client, context);
  } finally {
    await client.close();
  }
}
