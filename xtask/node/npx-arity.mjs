// Prints which of npx's options take a value, as the pinned npm sees it.

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import { compileFunction } from "node:vm";

const npx = fileURLToPath(new URL("node_modules/npm/bin/npx-cli.js", import.meta.url));
const requireInNpm = createRequire(npx);
const { definitions, shorthands } = requireInNpm("@npmcli/config/lib/definitions");
const source = readFileSync(npx, "utf8").replace(/^#!.*/, "");
const runNpx = compileFunction(source, ["require", "process", "console"]);

// The arguments that npx hands to npm, which is not started.
function rewritten(...words) {
  const argv = ["node", "npx", ...words];
  const load = (name) => (name === "../lib/cli.js" ? () => {} : requireInNpm(name));
  runNpx(Object.assign(load, { resolve: requireInNpm.resolve }), { argv }, { error() {} });
  return argv.slice(3);
}

// npx has a few names of its own, which appear only as literals in its source.
const literals = [...source.matchAll(/^\s*(?:case )?'([a-z][a-z-]*)'[,:]$/gm)].map(
  ([, name]) => name,
);
const names = new Set([...Object.keys(definitions), ...Object.keys(shorthands), ...literals]);

const table = {
  version: requireInNpm("../package.json").version,
  switches: [],
  values: [],
  texts: [],
};
for (const name of names) {
  const words = rewritten(`--${name}`, "first", "second");
  const type = definitions[words[0].slice(2)]?.type;
  if (words[words.indexOf("--") + 1] === "first") {
    table.switches.push(name);
  } else if (type === String) {
    table.texts.push(name);
  } else if (type !== undefined || !words.includes("first")) {
    table.values.push(name);
  }
}
console.log(JSON.stringify(table));
