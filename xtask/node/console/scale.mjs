// 300 servers with 100 tools each. The times are printed; what is asserted is that the page stays small.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { Tab } from "./browser.mjs";
import { startGateway } from "./processes.mjs";

const [SERVERS, TOOLS] = [300, 100];
const MAX_ELEMENTS = 3000;

/** @returns {Promise<import("node:http").Server>} One server for each path. */
async function startFarm() {
  const tools = Array.from({ length: TOOLS }, (_, at) => ({
    name: `get_report_${at}`,
    description: `Returns report number ${at}.`,
    inputSchema: { type: "object" },
  }));
  const serverInfo = { name: "farm", version: "1" };
  const results = {
    initialize: { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo },
    "tools/list": { tools },
  };
  const server = createServer(async (request, response) => {
    const { id, method } = request.method === "POST" ? await json(request).catch(() => ({})) : {};
    if (id === undefined) {
      return response.writeHead(method ? 202 : 405).end();
    }
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify({ jsonrpc: "2.0", id, result: results[method] ?? {} }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server;
}

export async function hundredsOfServers() {
  const farm = await startFarm();
  const entries = Array.from({ length: SERVERS }, (_, at) => [
    `team${at}`,
    { url: `http://127.0.0.1:${farm.address().port}/${at}`, type: "http", protocol: "legacy" },
  ]);
  const gateway = await startGateway("large", { mcpServers: Object.fromEntries(entries) });
  const tab = await Tab.open(gateway.url);
  await tab.signIn();
  await tab.page.getByText("300 servers · 30,000 tools").waitFor({ timeout: 120_000 });
  const step = async (what, act, words) => {
    const started = Date.now();
    await act();
    await tab.sees(words);
    console.log(`  ${what}: ${Date.now() - started} ms`);
    const elements = await tab.page.evaluate(() => document.querySelectorAll("*").length);
    assert.ok(elements < MAX_ELEMENTS, `${elements} elements after ${what}`);
  };
  const type = (text) => () => tab.page.locator("input[type=search]").fill(text);
  await step("loading the servers", () => tab.page.reload(), "200 more servers");
  await tab.shoot("large-servers");
  await step("filtering them", type("team299"), "team299");
  await step("loading the tools", () => tab.go("tools"), "1 to 100 of 30,000");
  await step("the next page", () => tab.press("Next"), "101 to 200 of 30,000");
  await tab.shoot("large-tools");
  await step("the first search", type("team299 report_77"), "team299_get_report_77");
  await step("another search", type("team123 report_45"), "team123_get_report_45");
  await tab.close();
  gateway.stop();
  farm.close();
}
