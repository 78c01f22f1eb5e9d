// The picture in the README: real servers, after five minutes of real calls.

import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { startIssuer, startWiki } from "../oauth-peers.mjs";
import { finish, Tab } from "./browser.mjs";
import { connect, DIRECTORY, realServer, startGateway, startTaskServer } from "./processes.mjs";

const SECONDS = 300;

const files = join(DIRECTORY, "files");
mkdirSync(files);
writeFileSync(join(files, "notes.txt"), "Some notes.");
const wiki = await startWiki((await startIssuer()).url);
const gateway = await startGateway("picture", {
  mcpServers: {
    everything: realServer("everything"),
    filesystem: realServer("filesystem", files),
    memory: { ...realServer("memory"), env: { MEMORY_FILE_PATH: join(files, "memory.jsonl") } },
    releases: await startTaskServer(),
    wiki: { url: wiki.url, auth: "oauth" },
  },
});
const client = await connect(`${gateway.url}/mcp`);
const call = (name, args) => client.callTool({ name, arguments: args });
await client.listTools();

const started = Date.now();
for (let second = 0; second < SECONDS; second++) {
  const repeat = async (most, period, work) => {
    const swell = Math.sin(second / period) + 0.5 * Math.sin((2.7 * second) / period);
    for (let done = 0; done < most * (0.45 + 0.35 * swell); done++) {
      await work();
    }
  };
  const path = join(files, second % 61 < 3 ? "missing.txt" : "notes.txt");
  await repeat(8, 23, () => call("everything_get-sum", { a: second, b: 1 }));
  await repeat(5, 13, () => call("filesystem_read_text_file", { path }));
  await repeat(3, 37, () => call("memory_search_nodes", { query: "notes" }));
  if (second % 70 < 25) {
    await call("releases_run_tests", { seconds: 0 });
  }
  await pause(started + (second + 1) * 1000 - Date.now());
}

const options = { viewport: { width: 1200, height: 690 }, deviceScaleFactor: 1.5 };
const tab = await Tab.open(gateway.url, options);
await tab.signIn();
await tab.sees("in 5 minutes");
await tab.sees("Needs login");
await tab.shoot("console");
await tab.close();
await finish(0);
