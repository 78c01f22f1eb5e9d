// A legacy stdio server that lists the tools in the file named by its argument, however odd they are.
// It uses no SDK, because one would refuse them.

import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";

const RESULTS = {
  initialize: {
    protocolVersion: "2025-11-25",
    capabilities: { tools: {} },
    serverInfo: { name: "odd", version: "1" },
  },
  ping: {},
  "tools/list": { tools: JSON.parse(readFileSync(process.argv[2], "utf8")) },
  "tools/call": { content: [{ type: "text", text: "Done." }], structuredContent: {} },
};

for await (const line of createInterface(process.stdin)) {
  const { id, method } = JSON.parse(line);
  const result = RESULTS[method];
  const reply = result ? { result } : { error: { code: -32601, message: "no such method" } };
  if (id !== undefined) {
    console.log(JSON.stringify({ jsonrpc: "2.0", id, ...reply }));
  }
}
