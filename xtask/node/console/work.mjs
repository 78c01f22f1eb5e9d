// Tools, tasks and calls.

import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { until } from "./browser.mjs";
import { LONG, MARKUP, REPEATED } from "./odd-server.mjs";
import { ADMIN_KEY, connect, DIRECTORY } from "./processes.mjs";

/**
 * @import { Tab } from "./browser.mjs"
 * @import { Scene } from "./run.mjs"
 */

/**
 * @param {Tab} tab
 * @param {string} name
 */
async function openTool(tab, name) {
  await tab.go(`tools/${name}`);
  await tab.find("heading", name).waitFor();
}

/** @param {Tab} tab */
const result = (tab) => tab.find("region", "Result");

/** @param {Scene} scene */
export async function searchAndTry({ tab }) {
  await tab.go("tools");
  await tab.find("combobox", "Server").selectOption("ci");
  await tab.sees("2 tools found");
  await tab.find("searchbox").fill("add two numbers");
  await tab.sees("No tool matches");
  await tab.find("combobox", "Server").selectOption("All servers");
  await tab.find("link", /^everything_get-sum/).click();
  await tab.fill(/^a number/, "2");
  await tab.fill(/^b number/, "3.5");
  await tab.press("Run");
  await tab.sees("The sum of 2 and 3.5 is 5.5", result(tab));
  await tab.shoot("tool");

  await tab.provoking(404, async () => {
    await tab.go("tools/absent");
    await tab.sees("No server has this tool");
  });
}

/** @param {Scene} scene */
export async function everyKindOfField({ tab }) {
  const sent = async () => {
    await tab.press("Run");
    const request = await result(tab).getByRole("group", { name: "text" }).textContent();
    return request;
  };
  await openTool(tab, "odd_order");
  await tab.press("Run");
  await tab.sees("This is required");
  await tab.fill(/^title/, "two\nlines");
  assert.ok((await sent()).includes('"arguments":{"title":"two\\nlines","size":"small"}'));

  await tab.fill(/^id integer from 1/, "1.5");
  await tab.press("Run");
  await tab.sees("This must be a whole number");
  await tab.fill(/^id/, "12345678901234567891");
  await tab.fill(/^weight number/, ".5");
  await tab.find("combobox", /^urgent/).selectOption("false");
  await tab.find("combobox", /^size/).selectOption("Not set");
  await tab.find("checkbox", "tue").check();
  await tab.fill(/^tags/, "a\nb\n");
  await tab.fill(/^city/, "Oslo");
  await tab.fill(/^extra/, "[null]");
  await tab.shoot("form");
  const all =
    '{"title":"two\\nlines","id":12345678901234567891,"weight":0.5,"urgent":false,' +
    '"days":["tue"],"tags":["a","b"],"address":{"city":"Oslo"},"extra":[null]}';
  assert.ok((await sent()).includes(`"arguments":${all}`));

  // What no field could hold survives the way through the form.
  const unusual = '{"title":"","id":"x","size":"huge","tags":[],"address":{},"unknown":1.0}';
  await tab.find("radio", "JSON").check();
  await tab.fill("Arguments as JSON", "{");
  await tab.find("radio", "Form").click();
  await tab.sees("This is not JSON");
  await tab.fill("Arguments as JSON", unusual);
  await tab.find("radio", "Form").check();
  assert.ok((await sent()).includes(`"arguments":${unusual}`));
}

/** @param {Scene} scene */
export async function markupStaysText({ tab }) {
  const showsAsText = async (times) => {
    const count = async () =>
      (await tab.page.locator("main").textContent()).split(MARKUP).length - 1;
    await until(async () => (await count()) >= times);
    assert.equal(
      await tab.page.locator("main :is(script, img:not(.picture), a:not([href^='#']))").count(),
      0,
    );
  };
  await tab.go("servers/odd");
  await showsAsText(2);
  await tab.go("servers");
  await tab.find("link", MARKUP).click();
  await tab.sees(MARKUP, tab.page.locator("h1"));

  await openTool(tab, "odd_markup");
  await showsAsText(5);
  await tab.press("Run");
  await tab.sees(MARKUP, result(tab));
  await tab.sees('"__proto__":"kept"', result(tab));
  await tab.sees("javascript:alert(3)", result(tab));
  await until(
    async () =>
      (await result(tab)
        .getByRole("img")
        .evaluate((it) => it.naturalWidth)) === 1,
  );
  await showsAsText(6);
  await tab.shoot("markup");
  await openTool(tab, "odd_refuse");
  await tab.press("Run");
  await tab.sees(MARKUP, result(tab));
}

/** @param {Scene} scene */
export async function watchAnswerAndCancelTasks({ tab, gateway }) {
  const details = tab.find("region", "Details");
  const start = async (tool, fields = {}) => {
    await openTool(tab, tool);
    for (const [name, value] of Object.entries(fields)) {
      await tab.fill(new RegExp(`^${name}`), value);
    }
    await tab.press("Run");
    await tab.find("link", "Watch the task").click();
  };
  await start("ci_start_release", { version: "2.0", seconds: "600" });
  await tab.sees("Working", details);
  await tab.press("Cancel task");
  await tab.press("Cancel task");
  await tab.sees("Cancelled", details);

  await start("odd_ask");
  await tab.sees(MARKUP, tab.find("region", "Question"));
  await tab.fill(/^colour/, "green");
  await tab.page.waitForResponse(/tasks\/mcp-task/);
  await tab.press("Answer");
  await tab.sees('{"action":"accept","content":{"colour":"green"}}', details);

  await start("odd_job_start");
  await tab.sees('"choices"', tab.find("region", "Question"));
  await tab.fill("Your answer", "2");
  await tab.find("radio", "JSON").check();
  await tab.shoot("task-without-schema");
  await tab.press("Answer");
  await tab.sees('"answer": 2', details);
  await start("odd_job_start");
  await tab.press("Decline");
  await tab.sees('"action": "decline"', details);
  await start("odd_job_start");
  await tab.press("Abandon");
  await tab.press("Abandon");
  await tab.sees("The task failed", details);

  await start("ci_start_release", { version: "1.4", seconds: "0" });
  await tab.sees("1.4 is built. Which channel gets it?");
  await tab.find("combobox", /^channel/).selectOption("stable");
  await tab.shoot("task");
  await tab.press("Answer");
  await tab.sees('"channel": "stable"', details);
  await tab.find("combobox", "Status").selectOption("Unfinished");
  await tab.sees("No task matches");

  // The task ends while the question whether to cancel it is open.
  await start("odd_job_start");
  await tab.page.getByText("The task has ended").waitFor({ state: "detached" });
  await tab.press("Cancel task");
  const path = `${gateway.url}/api/mcp/tasks/${tab.page.url().match(/mcp-task[\w-]+/)}`;
  const headers = { authorization: `Bearer ${ADMIN_KEY}` };
  assert.ok((await fetch(`${path}/abandon`, { method: "POST", headers })).ok);
  await tab.press("Cancel task");
  await tab.sees("The task has ended, as failed");
}

/** @param {Scene} scene */
export async function awkwardFieldsAndResults({ tab }) {
  await openTool(tab, "odd_edit");
  await tab.find("radio", "JSON").check();
  await tab.fill("Arguments as JSON", '{"note": "", "days": ["tue", "mon"]}');
  await tab.find("radio", "Form").check();
  await tab.fill(/^note string/, "2024");
  await tab.press("Add an item");
  await tab.press("Run");
  await tab.sees(
    '{"note":"2024","days":["tue","mon"],"edits":[{"old":"","times":0}]}',
    result(tab),
  );
  await tab.shoot("template");
  await tab.fill(/^edits/, "[");
  await tab.press("Run");
  await tab.sees("This is not JSON");
  assert.equal(await tab.page.locator(".outcome").textContent(), "");

  await openTool(tab, "odd_exact");
  await tab.press("Run");
  await tab.sees(REPEATED, result(tab));
  await result(tab).getByText("Structured content").click();
  await tab.sees('"beside": true', result(tab));
  const saved = tab.page.waitForEvent("download");
  await tab.find("button", "Download").first().click();
  assert.equal(readFileSync(await (await saved).path(), "utf8"), LONG);
}

/** @param {Scene} scene */
export async function progressAndQuestions({ tab }) {
  await openTool(tab, "everything_trigger-long-running-operation");
  await tab.fill(/^duration/, "120");
  await tab.fill(/^steps/, "600");
  await tab.press("Run");
  await tab.sees(/^\d+ of 600$/, result(tab));
  await tab.shoot("progress");
  await tab.press("Stop");
  await tab.sees("Stopped.");

  await openTool(tab, "curious_ask");
  await tab.press("Run");
  await tab.sees(MARKUP, tab.find("region", "Question"));
  await tab.fill(/^colour/, "red");
  await tab.shoot("question");
  await tab.press("Answer");
  await tab.sees('{"action":"accept","content":{"colour":"red"}}', result(tab));
}

/**
 * It follows the tasks: while a cancelled call may still run, a child's question goes to no one.
 * @param {Scene} scene
 */
export async function stopATry({ tab }) {
  await openTool(tab, "odd_wait");
  await tab.press("Run");
  await until(() => existsSync(join(DIRECTORY, "waiting")));
  await tab.press("Stop");
  await tab.sees("Stopped.");
  await until(() => existsSync(join(DIRECTORY, "cancelled")));
}

/** @param {Scene} scene */
export async function chartsAndRecentCalls({ tab, gateway }) {
  await tab.go("servers/everything");
  const [calls, latency] = [tab.find("slider", "Calls"), tab.find("slider", "Latency")];
  const reads = (chart, pattern) =>
    until(async () => pattern.test(await chart.getAttribute("aria-valuetext")));
  await reads(calls, /^1 call, 0 errors/);
  const client = await connect(`${gateway.url}/mcp`, { "x-mcp-user": "<b>agent</b>" });
  for (let round = 0; round < 12; round++) {
    await client.callTool({ name: "everything_echo", arguments: { message: "hello" } });
  }
  await assert.rejects(client.callTool({ name: "odd_refuse" }));
  await client.close();
  await reads(calls, /^13 calls, 0 errors/);
  await reads(latency, /^p50 [\d.]+ m?s, p95 [\d.]+ m?s/);
  assert.notEqual(await calls.locator(".bars").first().getAttribute("d"), "");
  await tab.sees("<b>agent</b>", tab.find("region", "Recent calls"));
  await tab.shoot("server");

  await tab.find("link", "All calls").click();
  await until(async () => (await tab.find("button", /echo/).count()) === 12);
  await tab.find("combobox", "Server").selectOption("All servers");
  await tab
    .find("button", /refuse/)
    .first()
    .waitFor();
  await tab.shoot("calls");
  await tab.find("searchbox").fill("agent refuse");
  await tab.find("combobox", "Outcome").selectOption("Error");
  await until(async () => (await tab.find("row").count()) === 2);
  await tab.find("button", /refuse/).click();
  await tab.sees("tools/call", tab.page.getByRole("dialog"));
  await tab.shoot("call");
  await tab.press("Close");
  await tab.find("searchbox").fill("");
  await tab.find("combobox", "Outcome").selectOption("Any outcome");
  await tab.find("radio", "Admin changes").check();
  await tab.sees(/restart/, tab.find("table"));
}
