// What the servers work on: a project with a git repository in it, and a page on loopback.

import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { ENVIRONMENT } from "./processes.mjs";
import { settings } from "./settings.mjs";

export const PROJECT = join(settings.directory, "project");
export const REPOSITORY = join(PROJECT, "library");
export const BROWSER_CONFIG = join(settings.directory, "playwright.json");

const PAGE = `<!doctype html>
<title>Doorbell</title>
<link rel="icon" href="data:,">
<h1>Nobody is home</h1>
<button onclick="document.querySelector('h1').textContent = 'Come in'">Ring</button>`;

const BROWSER_ARGUMENTS = [
  "--disable-gpu",
  "--disable-quic",
  "--no-proxy-server",
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

export function writeProject() {
  mkdirSync(join(PROJECT, "notes"), { recursive: true });
  writeFileSync(join(PROJECT, "notes/shopping.txt"), "Tea and 世界 🦀\n");
  copyFileSync(
    join(settings.checkout, "xtask/python/plain_server.py"),
    join(PROJECT, "plain_server.py"),
  );
  // Playwright's sandbox for the browser needs privileges that root and containers lack.
  const launchOptions = { args: BROWSER_ARGUMENTS, chromiumSandbox: false };
  writeFileSync(BROWSER_CONFIG, JSON.stringify({ browser: { launchOptions } }));

  mkdirSync(REPOSITORY);
  const git = (...args) => execFileSync("git", args, { cwd: REPOSITORY, env: ENVIRONMENT });
  git("init", "--quiet", "--initial-branch=main");
  writeFileSync(join(REPOSITORY, ".gitignore"), ".mcp.json\n");
  writeFileSync(join(REPOSITORY, "poem.txt"), "Roses are red.\n");
  git("add", ".");
  git("-c", "user.name=Ada", "-c", "user.email=ada@example.com", "commit", "-m", "Begin a poem");
  writeFileSync(join(REPOSITORY, "poem.txt"), "Roses are red.\nViolets are blue.\n");
}

/** @returns {Promise<string>} The page's URL. */
export async function servePage() {
  const server = createServer((_, response) => {
    response.writeHead(200, { "content-type": "text/html" }).end(PAGE);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${server.address().port}/`;
}
