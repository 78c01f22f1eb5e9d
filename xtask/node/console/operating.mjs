// An operator's jobs: finding a failure, a whole call, a task and a user's client on two replicas,
// and seeing a server's sandbox and download.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { Tab, until } from "./browser.mjs";
import { JOB } from "./odd-server.mjs";
import { connect, DIRECTORY, realServer, startDatabase, startGateway } from "./processes.mjs";

/** @param {string} user */
const keyOf = (user) => `the-key-of-${user}-0123456789abcdef`;

export async function onTwoReplicas() {
  const odd = { command: "node", args: [join(import.meta.dirname, "odd-server.mjs"), DIRECTORY] };
  const config = {
    mcpServers: {
      everything: { ...realServer("everything"), sandbox: false },
      odd: { ...odd, sandbox: false, task_toolsets: [{ name: "job", ...JOB }] },
    },
    gateway: {
      database: startDatabase(),
      auth: { keys: ["ada", "bob"].map((user) => ({ key: keyOf(user), user })), login: {} },
      tasks: {
        webhook: {
          url: "http://127.0.0.1:1/",
          secret: `whsec_${btoa("s".repeat(24))}`,
          max_attempts: 1,
        },
      },
    },
  };
  const [one, other] = [
    await startGateway("replica-1", config),
    await startGateway("replica-2", config),
  ];
  const as = (user) => connect(`${one.url}/mcp`, { authorization: `Bearer ${keyOf(user)}` });
  const [ada, bob, tab] = [await as("ada"), await as("bob"), await Tab.asAdmin(other.url)];
  await findAFailure(tab, ada, bob);
  await recordAndTryAgain(tab, ada);
  await findATask(tab, ada, bob);
  await signAClientOut(tab, one.url);
  await Promise.all([ada.close(), bob.close(), tab.close()]);
  one.stop();
  other.stop();
}

/** @type {(tab: Tab, ada: object, bob: object) => Promise<void>} */
async function findAFailure(tab, ada, bob) {
  const told = await ada.callTool({ name: "everything_get-sum", arguments: { a: "two", b: 2 } });
  assert.ok(told.isError);
  for (let round = 0; round < 250; round++) {
    await bob.callTool({ name: "everything_echo", arguments: {} });
  }
  await tab.go("calls");
  await tab.press("Next");
  await tab.sees("Page 2");
  await tab.find("searchbox").fill("everything_get-sum");
  await tab.find("button", "get-sum").click();
  assert.equal(await tab.find("group", "the reason").textContent(), told.content[0].text);
  await tab.sees("console-run 1", tab.page.getByRole("dialog"));
  await tab.shoot("failure");
  await tab.press("Close");
  await tab.find("searchbox").fill("");
  await tab.find("button", "echo").first().waitFor();
  await tab.shoot("failures");
  await tab.fill("User", "ada");
  await until(async () => (await tab.find("row").count()) === 2);
}

/** @type {(tab: Tab, ada: object) => Promise<void>} */
async function recordAndTryAgain(tab, ada) {
  await tab.go("servers/everything");
  await tab.press("Record calls");
  await tab.shoot("record");
  await tab.press("Record");
  await tab.sees("are recorded whole until");
  await tab.shoot("recording");
  await tab.go("calls?outcome=ok&user=ada");
  await until(async () => {
    await ada.callTool({ name: "everything_get-sum", arguments: { a: 20, b: 22 } });
    return (await tab.find("button", "get-sum").count()) > 0;
  });
  await tab.press("Stop recording");
  await tab.find("button", "get-sum").first().click();
  await tab.sees("The sum of 20 and 22 is 42", tab.page.getByRole("dialog"));
  await tab.shoot("whole-call");
  await tab.press("Try again");
  await tab.fill(/^b number/, "23");
  await tab.press("Run");
  await tab.sees("The sum of 20 and 23 is 43");
}

/** @type {(tab: Tab, ada: object, bob: object) => Promise<void>} */
async function findATask(tab, ada, bob) {
  const start = async (client) =>
    (await client.callTool({ name: "odd_job_start", arguments: {} })).structuredContent.task_id;
  const id = await start(ada);
  await tab.go(`tasks/${id}`);
  await tab.press("Abandon");
  await tab.press("Abandon");
  await tab.sees("Its event was not delivered");
  for (let round = 0; round < 110; round++) {
    await start(bob);
  }
  const shows = (count) => until(async () => (await tab.page.locator(".item").count()) === count);
  for (const [query, count] of [
    ["", 100],
    ["user=ada", 1],
    ["status=failed", 1],
    [`q=${id.slice(-12)}`, 1],
    ["delivery=delivered", 0],
    ["delivery=dead_letter&q=abandoned", 1],
  ]) {
    await tab.go("servers");
    await tab.find("heading", "Servers").waitFor();
    await tab.go(`tasks/${id}?${query}`);
    await tab.sees("job_start", tab.find("region", "Details"));
    await tab.page
      .getByRole("status", { name: "Loading the tasks" })
      .waitFor({ state: "detached" });
    await shows(count);
  }
  await tab.sees("ada", tab.find("region", "Details"));
  await tab.find("region", "Details").getByRole("link", { name: "odd" }).waitFor();
  await tab.shoot("task-filters");

  await tab.find("combobox", "Delivery").selectOption("Delivered");
  await shows(0);
  await tab.find("combobox", "Delivery").selectOption("Any delivery");
  await shows(1);
  await tab.find("searchbox").fill("");
  await shows(100);
  await tab.fill("User", "ada");
  await shows(1);
  await tab.find("combobox", "Server").selectOption("everything");
  await shows(0);
}

/** @type {(tab: Tab, base: string) => Promise<void>} */
async function signAClientOut(tab, base) {
  const [redirect_uri, code_verifier] = [`${base}/healthz`, "v".repeat(43)];
  const post = async (path, body, headers) =>
    (await fetch(base + path, { method: "POST", body, headers })).json();
  const wishes = {
    client_name: "An editor",
    redirect_uris: [redirect_uri],
    token_endpoint_auth_method: "none",
  };
  const { client_id } = await post("/oauth/register", JSON.stringify(wishes), {
    "content-type": "application/json",
  });
  const code_challenge = createHash("sha256").update(code_verifier).digest("base64url");
  const asked = {
    client_id,
    redirect_uri,
    response_type: "code",
    code_challenge,
    code_challenge_method: "S256",
  };
  const consent = await Tab.open(`${base}/oauth/authorize?${new URLSearchParams(asked)}`);
  await consent.page.locator("input[type=password]").fill(keyOf("ada"));
  await consent.page.keyboard.press("Enter");
  await consent.page.waitForURL(/code=/);
  const code = new URL(consent.page.url()).searchParams.get("code");
  await consent.page.context().close();
  const grant = { grant_type: "authorization_code", client_id, code, code_verifier };
  const { access_token } = await post("/oauth/token", new URLSearchParams(grant));
  const status = async () =>
    (
      await fetch(`${base}/oauth/accounts`, {
        headers: { authorization: `Bearer ${access_token}` },
      })
    ).status;
  assert.equal(await status(), 200);

  await tab.find("link", "Accounts").click();
  await tab.find("link", "ada").click();
  await tab.sees("An editor");
  await tab.shoot("accounts");
  await tab.find("region", "Details").getByRole("button", { name: "Sign out" }).click();
  await tab.press("Sign out");
  await until(async () => (await status()) === 401);
}

export async function whatASandboxEnforces() {
  const secret = join(DIRECTORY, "confined", "config.json");
  const nosy = { command: "sh", args: ["-c", `cat ${secret} >&2; exit 1`], sandbox: true };
  const gateway = await startGateway("confined", { mcpServers: { nosy } });
  const tab = await Tab.asAdmin(gateway.url, "servers/nosy");
  await tab.sees("Enforced", tab.find("region", "Sandbox"));
  await tab.sees(secret, tab.find("region", "Sandbox"));
  await tab.sees("Permission denied", tab.find("region", "Standard error"));
  await tab.find("region", "Standard error").scrollIntoViewIfNeeded();
  await tab.shoot("sandbox");
  await tab.close();
  gateway.stop();
}

export async function aDownloadShowsUntilItEnds() {
  const { promise: refused, resolve: refuse } = Promise.withResolvers();
  const registry = createServer((_, response) => refused.then(() => response.writeHead(404).end()));
  await once(registry.listen(0, "127.0.0.1"), "listening");
  const env = {
    npm_config_cache: join(DIRECTORY, "downloading", "npm"),
    npm_config_noproxy: "127.0.0.1",
    npm_config_registry: `http://127.0.0.1:${registry.address().port}/`,
    npm_config_update_notifier: "false",
  };
  const atlas = { command: "npx", args: ["-y", "atlas"], env };
  const gateway = await startGateway("downloading", { mcpServers: { atlas } });
  const tab = await Tab.asAdmin(gateway.url);
  await tab.sees(/^Downloading$/);
  await tab.go("servers/atlas");
  await tab.sees("Its package is being downloaded");
  await tab.sees(/downloading atlas \([1-9]\d* s\)/);
  await tab.shoot("download");
  refuse();
  await tab.sees("404", tab.find("region", "Standard error"));
  await tab.page.getByText("Its package is being downloaded").waitFor({ state: "detached" });
  await tab.close();
  gateway.stop();
  registry.close();
}
