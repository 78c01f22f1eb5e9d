// Changing the config file without losing anyone's work or secrets.

import assert from "node:assert/strict";
import { chmodSync, readFileSync, writeFileSync } from "node:fs";
import { Tab } from "./browser.mjs";
import { realServer, startGateway } from "./processes.mjs";

/** @param {{file: string}} gateway */
const written = ({ file }) => JSON.parse(readFileSync(file, "utf8")).mcpServers;

/**
 * @param {Tab} tab
 * @param {string} name
 */
async function edit(tab, name) {
  await tab.go(`servers/${name}`);
  await tab.sees(name, tab.page.locator("h1"));
  await tab.press("Edit");
  await tab.page.getByRole("dialog").waitFor();
}

/** @param {Tab} tab */
async function save(tab) {
  await tab.press("Save");
  await tab.page.getByRole("dialog").waitFor({ state: "detached" });
}

export async function aFirstServerFromPastedText() {
  const gateway = await startGateway("first", undefined);
  const tab = await Tab.asAdmin(gateway.url);
  const entry = realServer("memory");
  const paste = async (text) => {
    await tab.find("radio", "JSON").check();
    await tab.fill("Entry as JSON", text);
    await tab.find("radio", "Form").click();
  };
  await tab.find("button", "Add server").first().click();
  await tab.sees("From here: node, npx, uvx.");
  for (const typed of ["mine", ""]) {
    await tab.fill("Name", typed);
    await paste('// Ours.\n{"servers": {"early": {"command": "npx",}}}');
    await tab.find("textbox", "Command").waitFor();
    assert.equal(await tab.find("textbox", "Name").inputValue(), typed || "early");
  }
  await paste('{"a": {"command": "npx"}, "b": {"command": "npx"}}');
  await tab.sees("The form shows one server, and this has 2");
  await paste(`"memory": ${JSON.stringify(entry)},`);
  await tab.press("Add variable");
  await tab.fill("Value of variable", "$ecret");
  await tab.sees("This is read as the gateway's variable ecret");
  await tab.shoot("add");
  await tab.press("Remove variable");
  await tab.press("Add");
  await tab.sees("Ready", tab.page.locator("h1"));
  assert.deepEqual(written(gateway), { memory: entry });
  await tab.close();
  gateway.stop();
}

export async function twoTabsAndAnEditor() {
  const wiki = {
    url: "http://127.0.0.1:1/old",
    headers: { Authorization: "Bearer old" },
    enabled: false,
  };
  const gateway = await startGateway("two-tabs", { mcpServers: { wiki, other: wiki } });
  const [first, second] = [await Tab.asAdmin(gateway.url), await Tab.asAdmin(gateway.url)];
  await Promise.all([edit(first, "wiki"), edit(second, "wiki")]);
  await first.fill("URL", "http://127.0.0.1:1/new");
  await first.provoking(400, async () => {
    await first.fill("Value of header", "***Bearer new");
    await first.press("Save");
    await first.sees("holds the mask");
  });
  await first.fill("Value of header", "***");
  await first.find("textbox", "Value of header").press("End");
  await first.page.keyboard.type("Bearer new");
  await save(first);
  const changed = {
    ...wiki,
    url: "http://127.0.0.1:1/new",
    headers: { Authorization: "Bearer new" },
  };
  await second.provoking(412, async () => {
    await second.fill(/^Description/, "Ours");
    await second.press("Save");
    await second.sees("Someone else has changed this server");
    await second.shoot("conflict");
    assert.deepEqual(written(gateway).wiki, changed);

    await second.press("Cancel");
    await edit(second, "wiki");
    const other = { ...wiki, description: "By hand" };
    writeFileSync(gateway.file, JSON.stringify({ mcpServers: { wiki: changed, other } }));
    await second.fill(/^Description/, "Ours");
    await save(second);
    assert.deepEqual(written(gateway), { wiki: { ...changed, description: "Ours" }, other });

    await second.press("Remove");
    await second.page.getByRole("dialog").waitFor();
    writeFileSync(gateway.file, JSON.stringify({ mcpServers: { wiki: other } }));
    await second.press("Remove");
    await second.sees("Someone else has changed this server");
    assert.deepEqual(written(gateway), { wiki: other });
  });
  await Promise.all([first.close(), second.close()]);
  gateway.stop();
}

export async function entriesAsPeopleWriteThem() {
  const mcpServers = {
    own: { command: "sh", args: ["-c", `exec node ${realServer("memory").args[0]}`] },
    line: { command: "npx", args: "-y 'a package' --token hush-hush", enabled: false },
    windsurf: { serverUrl: "http://127.0.0.1:1/mcp", enabled: false },
    "..": { command: "npx", enabled: false },
  };
  const gateway = await startGateway("as-written", { mcpServers });
  const tab = await Tab.asAdmin(gateway.url, "servers/own");
  for (const state of ["Disabled", "Ready"]) {
    await tab.find("switch").click();
    await tab.sees(state, tab.page.locator("h1"));
  }
  await edit(tab, "own");
  await tab.sees("Change those in the file");
  await tab.fill(/^Description/, "Ours");
  await save(tab);

  await edit(tab, "line");
  await tab.find("textbox", "Arguments").press("Control+End");
  await tab.page.keyboard.type(" --port\n80");
  await save(tab);
  assert.deepEqual(written(gateway).line.args, [
    "-y",
    "a package",
    "--token",
    "hush-hush",
    "--port",
    "80",
  ]);

  await edit(tab, "windsurf");
  assert.equal(await tab.find("textbox", "URL").inputValue(), mcpServers.windsurf.serverUrl);
  await tab.fill("URL", "");
  await tab.press("Save");
  await tab.sees("Give the server's URL");
  await tab.fill("URL", "http://127.0.0.1:2/mcp");
  await save(tab);
  assert.deepEqual(written(gateway).windsurf, {
    serverUrl: "http://127.0.0.1:2/mcp",
    enabled: false,
  });

  await tab.go("servers/..");
  await tab.sees("..", tab.page.locator("h1"));
  await tab.press("Remove");
  await tab.page.getByRole("dialog").waitFor();
  await tab.press("Remove");
  await tab.sees(".. is removed");
  await tab.press("Add server");
  await tab.fill("Name", "..");
  await tab.fill("Command", "node");
  await tab.provoking(422, async () => {
    await tab.press("Add");
    await tab.sees("a URL cannot hold this name");
  });
  await tab.press("Cancel");

  chmodSync(gateway.file, 0o444);
  await edit(tab, "own");
  await tab.sees("there is no permission to write it");
  await tab.provoking(409, async () => {
    await tab.fill(/^Description/, "Theirs");
    await tab.press("Save");
    await tab.sees("Make this change in the file");
  });
  await tab.close();
  gateway.stop();
}
