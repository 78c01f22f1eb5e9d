// The real servers, and the steps taken on each. A server's steps give the same results again when
// they are repeated, so the clients can take turns on one process.

import { join } from "node:path";
import { Child } from "./processes.mjs";
import { BROWSER_CONFIG, PROJECT, REPOSITORY } from "./project.mjs";
import { settings } from "./settings.mjs";
import { call, prompt, read } from "./steps.mjs";

/** @import { Server } from "./steps.mjs" */

const WELCOME = /Welcome, Ada Quill/;
const greetPlainly = call("greet", {}, WELCOME, { era: "legacy", needs: "elicitation" });
const consultPlainly = call("consult", {}, /Mostly harmless/, { era: "legacy", needs: "sampling" });

/** @type {(...args: string[]) => Server["entry"]} */
const node = (...args) => ({ command: process.execPath, args });
/** @type {(...args: string[]) => Server["entry"]} */
const python = (...args) => ({ command: settings.python, args });

/**
 * @param {string} page A URL.
 * @returns {Server}
 */
export function playwright(page) {
  const program = join(settings.programs, "@playwright/mcp/cli.js");
  const browser = ["--executable-path", settings.browser, "--config", BROWSER_CONFIG];
  const timeInFileName = { varies: /(?<=page-)\d{4}-\d\d-\d\dT[\d-]+Z/g };
  return {
    name: "playwright",
    entry: node(program, "--headless", "--isolated", ...browser),
    steps: [
      call("browser_navigate", { url: page }, /Page Title: Doorbell/, timeInFileName),
      call("browser_click", { target: "button" }, /\.click\(\)/, timeInFileName),
      call("browser_snapshot", {}, /Come in/),
      call("browser_take_screenshot", { type: "png", scale: "css" }, /iVBORw0KGgo/, timeInFileName),
      call("browser_close", {}, /close/),
    ],
  };
}

/**
 * @param {string} cwd
 * @param {string} folder Relative to `cwd`.
 * @param {string} file In that folder.
 * @returns {Server}
 */
export function filesystem(cwd, folder, file) {
  const program = "../node_modules/@modelcontextprotocol/server-filesystem/dist/index.js";
  return {
    name: "filesystem",
    entry: node(join(import.meta.dirname, program), folder),
    folder: join(cwd, folder),
    steps: [
      call("list_allowed_directories", {}, /project/),
      call("read_text_file", { path: join(cwd, folder, file) }, /Tea|Roses/),
      call("read_text_file", { path: join(cwd, folder, "gone.txt") }, /ENOENT/),
      call("read_text_file", { path: BROWSER_CONFIG }, /Access denied/),
    ],
  };
}

/**
 * @param {string} repository A relative path.
 * @returns {Server}
 */
export function git(repository) {
  const where = { repo_path: REPOSITORY };
  return {
    name: "git",
    entry: python("-m", "mcp_server_git", "--repository", repository),
    steps: [
      call("git_status", where, /modified: +poem.txt/),
      call("git_log", where, /Begin a poem/),
      call("git_diff_unstaged", where, /\+Violets are blue/),
      call("git_status", { repo_path: PROJECT }, /outside the allowed repository/),
    ],
  };
}

const noon = { source_timezone: "Asia/Tokyo", time: "12:00", target_timezone: "Asia/Kolkata" };
// Midnight may fall between two runs.
const DAY = /\d{4}-\d\d-\d\d(?=T)|(Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day/;
const DAY_AND_TIME = new RegExp(`${DAY.source}|(?<=T)\\d\\d:\\d\\d:\\d\\d(\\.\\d+)?`, "g");

/** @type {Server} */
export const time = {
  name: "time",
  entry: python("-m", "mcp_server_time", "--local-timezone", "UTC"),
  steps: [
    call("get_current_time", { timezone: "Asia/Tokyo" }, /\+09:00/, { varies: DAY_AND_TIME }),
    call("convert_time", noon, /T08:30:00\+05:30/, { varies: new RegExp(DAY, "g") }),
    call("get_current_time", { timezone: "Mars/Olympus" }, /Invalid timezone/),
  ],
};

/** @type {Server} */
export const pythonSdk = {
  name: "python",
  entry: python("./plain_server.py"),
  steps: [
    greetPlainly,
    consultPlainly,
    call("greet_in_either_era", {}, WELCOME, { needs: "elicitation" }),
    call("letters", { word: "tea" }, /"t\\?",\\?"e\\?",\\?"a/),
    call("letters", { word: "" }, /nothing to spell/),
    read("plain://notes/tea", /A note on tea/),
    prompt("review", { subject: "tea" }, /Review tea/),
  ],
};

/** @type {Server} */
export const rmcp = {
  name: "rmcp",
  entry: { command: settings.peers, args: ["plain-server"] },
  steps: [greetPlainly, consultPlainly, call("motto", {}, /Ask plainly/)],
};

/** @type {Server} */
export const app = {
  name: "app",
  entry: node(
    join(settings.programs, "@modelcontextprotocol/server-basic-vanillajs/dist/index.js"),
    "--stdio",
  ),
  steps: [
    call("get-time", {}, /\dZ/, { varies: DAY_AND_TIME }),
    read("ui://get-time/mcp-app.html", /callServerTool\(\{name:\\"get-time/),
    // The view's call, which a host passes on as it is.
    call("get-time", {}, /\dZ/, { varies: DAY_AND_TIME, needs: "view" }),
  ],
};

/** @returns {Promise<Server>} It runs until the run ends. */
export async function startFastMcp() {
  const script = join(settings.checkout, "xtask/python/fastmcp_server.py");
  const env = { FASTMCP_CHECK_FOR_UPDATES: "off" };
  const url = await new Child("fastmcp", { ...python(script), env }).listening();
  const items = [
    { name: "tea", cents: 350 },
    { name: "scone", cents: 275 },
  ];
  return {
    name: "fastmcp",
    entry: { type: "http", url },
    steps: [
      greetPlainly,
      call("bill", { order: { items } }, /625/),
      call("bill", { order: { items: [] } }, /The order is empty/),
      call("logo", {}, /iVBORw0KGgo/),
      read("shop://hours", /Nine to five/),
      read("shop://shelves/7", /Shelf 7/),
      read("shop://shelves/top", /"error":/),
      prompt("complain", { subject: "tea" }, /Complain about tea/),
    ],
  };
}
