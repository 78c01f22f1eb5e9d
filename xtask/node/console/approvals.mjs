// Calls that wait for a person.

import assert from "node:assert/strict";
import { Tab } from "./browser.mjs";
import { MARKUP } from "./odd-server.mjs";
import { connect, realServer, startGateway } from "./processes.mjs";

/** @returns {Promise<void>} */
export async function approveAndDeny() {
  const gateway = await startGateway("approvals", {
    mcpServers: { everything: realServer("everything") },
    gateway: { policy: [{ tools: ["everything/echo"], action: "ask", reason: MARKUP }] },
  });
  const tab = await Tab.open(gateway.url);
  await tab.signIn();
  const client = await connect(`${gateway.url}/mcp`);
  const message = `${MARKUP} ${"long ".repeat(25_000)}\u202ethe end`;
  const call = () => client.callTool({ name: "everything_echo", arguments: { message } });

  const approved = call();
  await tab.find("link", /Approvals.*1 waiting/).click();
  await tab.find("heading", "everything / echo").waitFor();
  const shown = await tab.find("group", "the arguments").textContent();
  assert.deepEqual(JSON.parse(shown), { message });
  assert.ok(shown.includes("\\u202ethe end"));
  await tab.shoot("approval");
  await tab.press("Approve");
  assert.equal((await approved).content[0].text, `Echo: ${message}`);
  await tab.sees("Nothing is waiting");
  await tab.find("link", "Approvals").waitFor();

  const denied = call();
  await tab.press("Deny");
  assert.match((await denied).content[0].text, /a person denied it/);
  await tab.sees("Nothing is waiting");
  tab.assertQuiet();
  await client.close();
  await tab.close();
  gateway.stop();
}
