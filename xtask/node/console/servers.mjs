// Seeing and changing servers.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { browse } from "../sign-in.mjs";
import { Tab, until } from "./browser.mjs";
import { DIRECTORY, realServer, startGateway } from "./processes.mjs";

/** @import { Scene } from "./run.mjs" */

/**
 * @param {Tab} tab
 * @param {string} name
 */
const rowOf = (tab, name) =>
  tab.find("row").filter({ has: tab.page.getByRole("link", { name, exact: true }) });

/**
 * @param {Tab} tab
 * @param {string} state
 */
const showsState = (tab, state) => tab.sees(state, tab.page.locator("h1"));

/** @param {Scene} scene */
export async function statesErrorsAndWarnings({ tab }) {
  // Odd has an unknown key, and a schema that is both repaired and named as one a model may refuse.
  const states = { everything: "Ready", wiki: "Needs login", broken: "Failed", odd: "3 warnings" };
  for (const [name, state] of Object.entries({ ...states, constructor: "Disabled" })) {
    await tab.sees(state, rowOf(tab, name));
  }
  await tab.find("radio", "Needs attention").check();
  assert.deepEqual(await tab.find("table").getByRole("link").allTextContents(), [
    "wiki",
    "odd",
    "curious",
    "broken",
  ]);
  await tab.find("searchbox").fill("nothing");
  await tab.sees("No server matches");
  await tab.find("searchbox").fill("BRO");
  await tab.find("link", "broken").click();
  await tab.sees("This server is down");
  await tab.sees("no database at db.example", tab.find("region", "Standard error"));
  await tab.shoot("server-down");
  await tab.page.goBack();
  assert.equal(await tab.find("searchbox").inputValue(), "BRO");
  await tab.go("servers/absent%");
  await tab.sees("No such server");
}

/** @param {Scene} scene */
export async function addEditSwitchAndRemove({ tab, gateway }) {
  const written = () => JSON.parse(readFileSync(gateway.file, "utf8")).mcpServers;
  const before = readFileSync(gateway.file, "utf8");
  await tab.go("servers");
  await tab.press("Add server");
  await tab.press("Add");
  await tab.sees("Give it a name");
  await tab.fill("Name", "notes");
  await tab.fill("Command", "python3 notes.py");
  await tab.press("Add variable");
  await tab.fill("Name of variable", "NOTES_TOKEN");
  await tab.fill("Value of variable", "a-secret-of-the-notes");
  await tab.provoking(400, async () => {
    await tab.press("Add");
    await tab.sees("The launch policy refuses this server");
  });
  await tab.shoot("launch-policy");
  assert.equal(readFileSync(gateway.file, "utf8"), before);

  const notes = { ...realServer("memory"), env: { NOTES_TOKEN: "a-secret-of-the-notes" } };
  await tab.fill("Command", notes.command);
  await tab.fill("Arguments", notes.args[0]);
  await tab.press("Add");
  await showsState(tab, "Ready");
  assert.deepEqual(written().notes, notes);

  await tab.press("Edit");
  assert.equal(await tab.find("textbox", "Value of variable").inputValue(), "***");
  await tab.shoot("edit");
  await tab.fill("Name of variable", "OTHER_TOKEN");
  await tab.provoking(400, async () => {
    await tab.press("Save");
    await tab.sees("A hidden secret cannot be moved");
  });
  await tab.fill("Name of variable", "NOTES_TOKEN");
  await tab.fill(/^Description/, "Things to remember");
  await tab.find("radio", "JSON").check();
  const json = await tab.find("textbox", "Entry as JSON").inputValue();
  await tab.fill("Entry as JSON", json.replace("{", '{"isolation": "shared",'));
  await tab.find("radio", "Form").check();
  await tab.press("Save");
  await tab.sees("Saved notes");
  assert.deepEqual(written().notes, {
    ...notes,
    description: "Things to remember",
    isolation: "shared",
  });
  assert.ok(!(await tab.page.content()).includes("a-secret"));

  await tab.press("Edit");
  await tab.find("radio", "Connect to a URL").check();
  await tab.fill("URL", written().ci.url);
  await tab.press("Save");
  await tab.find("link", "5 tools").waitFor();
  assert.deepEqual(Object.keys(written().notes).sort(), ["description", "isolation", "url"]);

  await tab.find("switch").click();
  await showsState(tab, "Disabled");
  assert.equal(written().notes.enabled, false);
  await tab.find("switch").click();
  await showsState(tab, "Ready");
  await tab.press("Remove");
  await tab.press("Remove");
  await tab.sees("notes is removed");
  assert.equal(readFileSync(gateway.file, "utf8"), before);

  const pasted = { url: written().ci.url, enabled: false };
  await tab.press("Add server");
  await tab.find("radio", "JSON").check();
  await tab.fill("Entry as JSON", `"a/b?": ${JSON.stringify(pasted)}, // Theirs.`);
  await tab.press("Add");
  await showsState(tab, "a/b?");
  assert.deepEqual(written()["a/b?"], pasted);
  await tab.press("Remove");
  await tab.press("Remove");
  await tab.sees("a/b? is removed");

  writeFileSync(gateway.file, "{");
  await tab.sees("The config file is broken");
  writeFileSync(gateway.file, before);
  await tab.page.getByText("The config file is broken").waitFor({ state: "detached" });
}

/** @param {Scene} scene */
export async function restartAndApprove({ tab }) {
  await tab.go("servers/odd");
  const latestStart = async () => {
    const tail = await tab.find("region", "Standard error").textContent();
    return tail.match(/started as \d+/g)?.at(-1);
  };
  await tab.sees(/Z started as \d+ <img/);
  const first = await latestStart();
  writeFileSync(join(DIRECTORY, "changed"), "");
  await tab.press("Restart");
  await until(async () => ![first, undefined].includes(await latestStart()));
  await tab.sees("1 tool changed");
  await tab.shoot("server-warnings");
  await tab.press("Approve");
  await tab.find("button", "Approve").waitFor({ state: "detached" });
}

/** @param {Scene} scene */
async function signInWithOAuth({ tab }) {
  await tab.go("servers/wiki");
  await tab.press("Sign in");
  // oidc-provider's pages load a font from the network, so they are not opened in the browser.
  const link = await tab.find("link", "Open the sign-in page").getAttribute("href");
  const [, code] = (await browse(link, "operator")).page.match(/<code>(.+)<\/code>/);
  await tab.shoot("oauth");
  await tab.provoking(400, async () => {
    await tab.fill(/^Enter the code/, "wrong");
    await tab.press("Connect");
    await tab.find("alert").waitFor();
  });
  await tab.fill(/^Enter the code/, code);
  await tab.press("Connect");
  await tab.find("link", "1 tool").click();
  await tab.find("link", /^wiki_whoami/).click();
  await tab.press("Run");
  await tab.sees("operator", tab.find("region", "Result"));

  await tab.go("servers/wiki");
  await tab.find("button", "Disconnect").waitFor();
}

/** @param {Scene} scene */
export async function disconnect({ tab }) {
  await signInWithOAuth({ tab });
  await tab.press("Disconnect");
  await tab.press("Disconnect");
  await showsState(tab, "Needs login");
}

/** @param {Scene} scene */
export async function removalSignsOut({ tab, gateway }) {
  const { wiki } = JSON.parse(readFileSync(gateway.file, "utf8")).mcpServers;
  for (const isSwitchedOff of [false, true]) {
    await signInWithOAuth({ tab });
    if (isSwitchedOff) {
      await tab.find("switch").click();
      await showsState(tab, "Disabled");
    }
    await tab.press("Remove");
    await tab.press("Remove");
    await tab.press("Add server");
    await tab.find("radio", "JSON").check();
    await tab.fill("Entry as JSON", JSON.stringify({ wiki }));
    await tab.press("Add");
    await showsState(tab, "Needs login");
  }
}

export async function readOnlyFileAndOutage() {
  const yaml =
    "mcpServers:\n  spare:\n    command: npx\n    args: [--token, hush]\n    env: {TOKEN: hush}\n    enabled: false\n";
  const gateway = await startGateway("read-only", yaml, { onTerminal: true });
  const tab = await Tab.open(gateway.link);
  await tab.provoking(409, async () => {
    await tab.find("switch").click();
    await tab.sees("The config file is read-only");
    await tab.press("OK");
    await tab.press("Add server");
    await tab.sees("Nothing can be saved from here");
    await tab.press("Cancel");
    await tab.find("link", "spare").click();
    await tab.press("Edit");
    await tab.sees("Nothing can be saved from here");
    await tab.fill("Arguments", "a-package\n--token\n***");
    await tab.press("Save");
    await tab.page.getByText("The change, for the file").click();
    await tab.sees('"args": "(make this change by hand');
    await tab.fill("Arguments", "a-package");
    await tab.press("Save");
    await tab.page.getByText("The change, for the file").click();
    await tab.sees(/"args": \[\s+"a-package"/);
    assert.doesNotMatch(
      await tab.find("group", "The change, for the file").textContent(),
      /\*\*\*|env/,
    );
    await tab.shoot("read-only");
    await tab.press("Cancel");
  });
  assert.equal(readFileSync(gateway.file, "utf8"), yaml);

  await tab.provoking("net::ERR_|401", async () => {
    gateway.stop();
    await tab.sees("The gateway does not answer");
    await tab.shoot("outage");
    const listen = new URL(gateway.url).host;
    const successor = await startGateway("empty", { mcpServers: {} }, { listen });
    await tab.sees("Your sign-in has ended");
    await tab.signIn();
    await tab.sees("No such server");
    const pages = {
      servers: "No servers yet",
      tools: "No tools yet",
      tasks: "No tasks",
      calls: "Nothing yet",
    };
    for (const [page, words] of Object.entries(pages)) {
      await tab.go(page === "calls" ? "calls?kind=call" : page);
      await tab.sees(words);
      await tab.shoot(`empty-${page}`);
    }
    await tab.close();
    successor.stop();
  });
}
