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
import { scenarios } from "./conformance-scenarios.mjs";

const { DRIVER_ERA, DRIVER_DIRECTORY, DRIVER_GATEWAY } = process.env;
const { MCP_CONFORMANCE_SCENARIO, MCP_CONFORMANCE_CONTEXT } = process.env;
const UPSTREAM = "scenario";
// Under the suite's own limit, which would end only the shell around this process.
const DEADLINE_MS = 25_000;

const scenario = scenarios[MCP_CONFORMANCE_SCENARIO];
if (!scenario) {
  throw new Error(`the driver has no steps for the scenario ${MCP_CONFORMANCE_SCENARIO}`);
}
setTimeout(() => {
  throw new Error(`the scenario took over ${DEADLINE_MS} ms`);
}, DEADLINE_MS).unref();

const upstreamUrl = process.argv.at(-1);
if (DRIVER_GATEWAY) {
  const gateway = startGateway(upstreamUrl);
  const exited = once(gateway, "exit");
  try {
    const url = await announcedUrl(gateway);
    await drive(scenario.needsServerRoute ? `${url}/servers/${UPSTREAM}` : url);
  } finally {
    gateway.kill("SIGTERM");
    await exited;
  }
} else {
  await drive(upstreamUrl);
}
console.log("finished");

/**
 * The upstream's era is left for the gateway to find out, as it is for a user.
 * @param {string} url
 * @returns {import("node:child_process").ChildProcess}
 */
function startGateway(url) {
  const config = join(DRIVER_DIRECTORY, "config.json");
  const mcpServers = { [UPSTREAM]: { url, type: "http", tool_name_prefix: false } };
  writeFileSync(config, JSON.stringify({ mcpServers }));
  const data = join(DRIVER_DIRECTORY, "data");
  const args = ["serve", "--listen", "127.0.0.1:0", "--config", config, "--data-dir", data];
  const gateway = spawn(DRIVER_GATEWAY, args, { stdio: ["ignore", "pipe", "inherit"] });
  process.on("exit", () => gateway.kill("SIGKILL"));
  return gateway;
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
    await scenario.run(client, JSON.parse(MCP_CONFORMANCE_CONTEXT ?? "{}"));
  } finally {
    await client.close();
  }
}
