// Getting into the console, and from it into a client.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer, request as forward } from "node:http";
import { promisify } from "node:util";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { FAR_HOST, Tab, until } from "./browser.mjs";
import { ADMIN_KEY, connect, realServer, startGateway } from "./processes.mjs";

/** @import { Scene } from "./run.mjs" */

const TOKEN = "the-key-of-a-client-0123456789";

/** @param {Tab} tab */
const stored = (tab) => tab.page.evaluate(() => Object.values(localStorage).join());

/** @param {Scene} scene */
export async function theLinkWorksOnce({ tab, gateway }) {
  await tab.find("heading", "Servers").waitFor();
  assert.equal(tab.page.url(), `${gateway.url}/#/servers`);
  assert.ok(!(gateway.link + (await stored(tab))).includes(ADMIN_KEY));
  await tab.page.reload();
  await tab.find("heading", "Servers").waitFor();

  const other = await Tab.open(gateway.url);
  await other.provoking(400, async () => {
    await other.page.goto(gateway.link);
    await other.sees("This link has been used");
  });
  await other.provoking(401, async () => {
    await other.signIn("not the key");
    await other.sees("does not know this key");
  });
  await other.shoot("sign-in");
  await other.signIn();
  await other.find("heading", "Servers").waitFor();
  assert.equal(await stored(other), "");

  // The policy is in force, and this tab would have noticed a violation.
  const attempt = other.page.evaluate(() => document.body.insertAdjacentHTML("beforeend", "<b>"));
  other.assertQuiet();
  await assert.rejects(attempt, /TrustedHTML/);
  assert.throws(() => other.assertQuiet());
  await other.page.context().close();
}

/** @param {Scene} scene */
export async function behindAPathPrefix({ gateway }) {
  const proxy = createServer((request, response) => {
    const { method, headers, url } = request;
    const path = url.match(/^\/prefix(\/.*)/)?.[1] ?? "/outside-the-prefix";
    const onward = forward(gateway.url + path, { method, headers }, (reply) =>
      reply.pipe(response.writeHead(reply.statusCode, reply.headers)),
    );
    request.pipe(onward).on("error", () => response.destroy());
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  const base = `http://127.0.0.1:${proxy.address().port}/prefix/`;
  const tab = await Tab.open(`${base}#/connect`);
  await tab.signIn();
  await tab.sees(`claude mcp add --transport http gateway ${base}mcp`);
  await tab.close();
  proxy.close();
}

/** @param {Scene} scene */
export async function signOut({ tab, gateway }) {
  const [token] = (await stored(tab)).match(/\w{32}/);
  await tab.provoking(401, async () => {
    // The request is held until a poll has been refused, which must not pass for a lost sign-in.
    const { promise: held, resolve: hold } = Promise.withResolvers();
    await tab.page.route("**/console/session", hold);
    await tab.press("Sign out");
    await tab.sees(/Trying again|Your sign-in has ended/);
    assert.equal(await tab.page.getByText("Your sign-in has ended").count(), 0);
    await Promise.all([tab.page.waitForEvent("load"), (await held).continue()]);
    await tab.find("heading", "Sign in to the console").waitFor();
  });
  const headers = { authorization: `Bearer ${token}` };
  assert.equal((await fetch(`${gateway.url}/api/mcp/servers`, { headers })).status, 401);
}

export async function inboundAuthAndSnippets() {
  const gateway = await startGateway("guarded", {
    mcpServers: { "it's all": realServer("everything") },
    gateway: {
      auth: { keys: [{ key: TOKEN, user: "agent" }] },
      groups: { echoes: { include: ["*/echo"] } },
      tool_search: { enabled: true },
    },
  });
  const tab = await Tab.open(`${gateway.url}/#/tools?q=echo`);
  await tab.provoking(403, async () => {
    await tab.signIn(TOKEN);
    await tab.sees("This token is not an admin's");
  });
  await tab.signIn();
  await tab.find("link", /_echo/).click();
  await tab.fill(/^message/, "behind auth");
  await tab.press("Run");
  await tab.sees("Echo: behind auth");

  await tab.find("link", "Connect").click();
  await tab.sees("Clients need a token");
  await tab.shoot("connect");
  await tab.find("combobox").selectOption("Only it's all");
  const url = `${gateway.url}/mcp/servers/it%27s%20all`;
  const copied = async (client) => {
    await tab.find("radio", client).check();
    await tab.press("Copy the snippet");
    return tab.page.evaluate(() => navigator.clipboard.readText());
  };
  const clients = await tab.find("radiogroup", "Client").locator("label").allTextContents();
  assert.ok(clients.length > 5);
  for (const client of clients) {
    const snippet = await copied(client);
    assert.ok(snippet.includes(url) && /token/i.test(snippet), snippet);
    assert.ok(!snippet.includes(ADMIN_KEY) && !snippet.includes(TOKEN), snippet);
  }

  const env = { ...process.env, MCP_GATEWAY_TOKEN: TOKEN };
  const curl = await promisify(execFile)("sh", ["-c", await copied("curl")], { env });
  assert.match(curl.stdout, /"name":"echo"/);
  await tab.find("combobox").selectOption("The group echoes");
  const filledIn = (await copied("Cursor")).replace(/\$\{env:(\w+)\}/, (_, name) => env[name]);
  const entry = JSON.parse(filledIn).mcpServers.gateway;
  assert.equal(entry.url, `${gateway.url}/mcp/groups/echoes`);
  const client = await connect(entry.url, entry.headers);
  assert.match(JSON.stringify(await client.listTools()), /_echo/);
  await client.close();
  await tab.close();
  gateway.stop();
}

export async function signOutWithALinkInAnotherTabOrNoGateway() {
  const gateway = await startGateway("sign-out", { mcpServers: {} }, { onTerminal: true });
  const tab = await Tab.asAdmin(gateway.url);
  const other = await tab.page.context().newPage();
  await other.goto(gateway.link);
  await other.getByRole("heading", { name: "Servers" }).waitFor();
  await other.close();
  const headers = { authorization: `Bearer ${await stored(tab)}` };
  await tab.provoking("401|net::ERR_", async () => {
    await tab.press("Sign out");
    await tab.find("heading", "Sign in to the console").waitFor();
    assert.equal((await fetch(`${gateway.url}/api/mcp/servers`, { headers })).status, 401);

    await tab.signIn();
    await tab.page.route("**/console/session", (route) => route.abort());
    await tab.press("Sign out");
    await tab.sees("the gateway was not told");
  });
  await tab.close();
  gateway.stop();
}

export async function connectFollowsTheGatewayAndCopiesOverPlainHttp() {
  const mcpServers = {
    on: { ...realServer("memory"), lazy: true },
    off: { command: "npx", enabled: false },
  };
  const gateway = await startGateway("connect", { mcpServers });
  const config = {
    mcpServers,
    gateway: { public_url: gateway.url.replace("127.0.0.1", FAR_HOST) },
  };
  writeFileSync(gateway.file, JSON.stringify(config));
  const headers = { authorization: `Bearer ${ADMIN_KEY}` };
  await until(
    async () =>
      (await (await fetch(`${gateway.url}/api/mcp/console`, { headers })).json()).public_url,
  );
  const tab = await Tab.asAdmin(config.gateway.public_url, "connect");
  assert.equal(await tab.page.evaluate(() => navigator.clipboard), undefined);
  const choices = () => tab.find("combobox").locator("option").allTextContents();
  await until(async () => (await choices()).join() === "Every server,Only on");
  await tab.find("combobox").selectOption("Only on");

  const client = new Client({ name: "an-editor", version: "2.1" });
  await client.connect(new StdioClientTransport({ ...gateway.attach, cwd: import.meta.dirname }));
  await tab.sees("an-editor 2.1", tab.find("region", "Attached clients"));
  await tab.sees(import.meta.dirname, tab.find("region", "Attached clients"));
  await tab.shoot("attached");
  await client.close();
  await tab.find("region", "Attached clients").waitFor({ state: "detached" });

  mcpServers.on.enabled = false;
  config.gateway.auth = { keys: [{ key: TOKEN, user: "agent" }] };
  writeFileSync(gateway.file, JSON.stringify(config));
  await tab.sees("Clients need a token");
  await until(async () => (await choices()).join() === "Every server");
  await tab.press("Copy the snippet");
  await tab.sees("Copied");
  await tab.go("servers");
  await tab.find("searchbox").press("Control+V");
  assert.match(await tab.find("searchbox").inputValue(), /^claude mcp add .*\/mcp .*Bearer/);
  await tab.close();
  gateway.stop();
}
